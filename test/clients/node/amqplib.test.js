'use strict';

const assert = require('node:assert/strict');
const { randomBytes, randomUUID } = require('node:crypto');
const { once } = require('node:events');
const { test } = require('node:test');
const amqp = require('amqplib');

const url = process.env.AMQP_URL;
assert.ok(url, 'AMQP_URL must name the broker');

// scenario runs body with a connection and a confirm channel of its own.
function scenario(name, body) {
  test(name, { timeout: 30_000 }, async () => {
    const connection = await amqp.connect(url);
    try {
      await body(await connection.createConfirmChannel(), connection);
    } finally {
      await connection.close();
    }
  });
}

// take resolves to the next count messages of a queue, acknowledged.
async function take(channel, queue, count, args) {
  const consumerTag = randomUUID();
  const messages = [];
  await new Promise((resolve, reject) => {
    channel.consume(queue, (message) => {
      channel.ack(message);
      if (messages.push(message) === count) resolve();
    }, { consumerTag, arguments: args }).catch(reject);
  });
  await channel.cancel(consumerTag);
  return messages;
}

const bodies = (messages) => messages.map((message) => message.content.toString());

for (const type of ['classic', 'quorum']) {
  scenario(`a ${type} work queue keeps confirmed jobs in order`, async (channel) => {
    const { queue } = await channel.assertQueue(randomUUID(), { arguments: { 'x-queue-type': type } });
    const jobs = Array.from({ length: 2000 }, (_, i) => `job ${i}`);
    for (const job of jobs) {
      if (!channel.sendToQueue(queue, Buffer.from(job), { persistent: true })) await once(channel, 'drain');
    }
    await channel.waitForConfirms();
    await channel.prefetch(20);
    assert.deepEqual(bodies(await take(channel, queue, jobs.length)), jobs);
    assert.equal((await channel.deleteQueue(queue)).messageCount, 0);
  });
}

// fillStream declares a stream whose bodies are their offsets.
async function fillStream(channel, count) {
  const { queue } = await channel.assertQueue(randomUUID(), { arguments: { 'x-queue-type': 'stream' } });
  for (let offset = 0; offset < count; offset++) channel.sendToQueue(queue, Buffer.from(`${offset}`));
  await channel.waitForConfirms();
  return queue;
}

const offsets = (messages) => messages.map((message) => message.properties.headers['x-stream-offset']);
const range = (first, end) => Array.from({ length: end - first }, (_, i) => first + i);

scenario('a stream replays from any position', async (channel) => {
  const stream = await fillStream(channel, 300);
  await channel.prefetch(20);
  for (const [position, first] of [['first', 0], [5, 5], [290, 290], ['last', 299], ['1h', 0], [{ '!': 'timestamp', value: 1 }, 0]]) {
    const messages = await take(channel, stream, 300 - first, { 'x-stream-offset': position });
    assert.deepEqual(offsets(messages), range(first, 300));
    assert.deepEqual(bodies(messages).map(Number), range(first, 300));
  }
});

scenario('a group shares a stream', async (channel, connection) => {
  const stream = await fillStream(channel, 0);
  const shares = [[], []];
  let onDone;
  const done = new Promise((resolve) => { onDone = resolve; });
  for (const share of shares) {
    const member = await connection.createChannel();
    await member.prefetch(5);
    await member.consume(stream, (message) => {
      member.ack(message);
      share.push(message);
      if (shares.flat().length === 300) onDone();
    }, { arguments: { 'x-stream-group': 'billing' } });
  }
  for (const n of range(0, 300)) channel.sendToQueue(stream, Buffer.from(`${n}`));
  await done;
  assert.ok(shares.every((share) => share.length > 0));
  assert.deepEqual(offsets(shares.flat()).sort((a, b) => a - b), range(0, 300));
});

scenario('a topic subscriber gets what it asked for', async (channel) => {
  const { exchange } = await channel.assertExchange(randomUUID(), 'topic', { autoDelete: true });
  const { queue } = await channel.assertQueue('', { exclusive: true });
  await channel.bindQueue(queue, exchange, '*.error');
  await channel.bindQueue(queue, exchange, 'audit.#');
  for (const key of ['db.error', 'db.info', 'audit.error', 'audit.login.failed']) {
    channel.publish(exchange, key, Buffer.from(key));
  }
  assert.deepEqual(bodies(await take(channel, queue, 3)), ['db.error', 'audit.error', 'audit.login.failed']);
});

scenario('a request is answered through its reply queue', async (client, connection) => {
  const server = await connection.createChannel();
  const requests = await server.assertQueue('', { exclusive: true });
  await server.consume(requests.queue, ({ content, properties }) => {
    server.sendToQueue(properties.replyTo, content.reverse(), { correlationId: properties.correlationId });
  }, { noAck: true });
  const replies = await client.assertQueue('', { exclusive: true });
  client.sendToQueue(requests.queue, Buffer.from('kancil'), { replyTo: replies.queue, correlationId: '42' });
  const [reply] = await take(client, replies.queue, 1);
  assert.deepEqual([reply.content.toString(), reply.properties.correlationId], ['licnak', '42']);
});

scenario('a large message with headers comes back after a nack', async (channel) => {
  const { queue } = await channel.assertQueue('', { exclusive: true });
  const content = randomBytes(3 << 20);
  const headers = { small: 1, large: 2 ** 40, real: 0.5, yes: true, none: null, bytes: Buffer.from([0, 255]), list: [{ a: 'é' }] };
  channel.sendToQueue(queue, content, { headers });
  await channel.waitForConfirms();
  channel.nack(await channel.get(queue));
  const message = await channel.get(queue);
  assert.ok(message.fields.redelivered);
  assert.ok(message.content.equals(content));
  assert.deepEqual(message.properties.headers, headers);
});

scenario('an unroutable mandatory message is returned', async (channel) => {
  channel.sendToQueue(randomUUID(), Buffer.from('lost'), { mandatory: true });
  const [{ fields, content }] = await once(channel, 'return');
  assert.deepEqual([fields.replyCode, fields.replyText, content.toString()], [312, 'NO_ROUTE', 'lost']);
});

scenario('a consumer hears that its queue was deleted', async (channel) => {
  const { queue } = await channel.assertQueue(randomUUID());
  let onMessage;
  const message = new Promise((resolve) => { onMessage = resolve; });
  await channel.consume(queue, onMessage);
  await channel.deleteQueue(queue);
  assert.equal(await message, null);
});

scenario('a missing queue fails the channel and not the connection', async (channel, connection) => {
  const failed = once(channel, 'error');
  await assert.rejects(channel.checkQueue('nonesuch'), /NOT_FOUND - no queue 'nonesuch' in vhost '\/'/);
  assert.equal((await failed)[0].code, 404);
  await (await connection.createChannel()).checkExchange('amq.topic');
});
