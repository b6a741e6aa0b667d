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
async function take(channel, queue, count) {
  const consumerTag = randomUUID();
  const messages = [];
  await new Promise((resolve, reject) => {
    channel.consume(queue, (message) => {
      channel.ack(message);
      if (messages.push(message) === count) resolve();
    }, { consumerTag }).catch(reject);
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
