<?php
// Everyday uses of php-amqplib, which logs in with AMQPLAIN.

declare(strict_types=1);

require 'PhpAmqpLib/autoload.php';

use PhpAmqpLib\Channel\AMQPChannel;
use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Exception\AMQPProtocolChannelException;
use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;

const PATIENCE = 30;

function expect(string $what, mixed $got, mixed $want): void
{
    if ($got !== $want) {
        throw new RuntimeException(sprintf('%s: got %.500s, want %.500s', $what, var_export($got, true), var_export($want, true)));
    }
}

/** Runs $body with a channel and a durable queue of its own. */
function scenario(string $name, callable $body): void
{
    $url = parse_url(getenv('AMQP_URL') ?: throw new RuntimeException('AMQP_URL must name the broker'));
    $connection = new AMQPStreamConnection($url['host'], $url['port'], $url['user'], $url['pass'], read_write_timeout: PATIENCE);
    $channel = $connection->channel();
    [$queue] = $channel->queue_declare(uniqid('php-', true), durable: true, auto_delete: false);
    $body($channel, $queue);
    $connection->close();
    echo "ok: $name\n";
}

/** Consumes and acknowledges $count messages, and returns their bodies. */
function take(AMQPChannel $channel, string $queue, int $count): array
{
    $bodies = [];
    $channel->basic_consume($queue, callback: function (AMQPMessage $message) use (&$bodies) {
        $bodies[] = $message->getBody();
        $message->ack();
    });
    while (count($bodies) < $count) {
        $channel->wait(timeout: PATIENCE);
    }
    return $bodies;
}

scenario('a confirmed batch is worked off in order', function (AMQPChannel $channel, string $queue) {
    $acked = 0;
    $channel->set_ack_handler(function () use (&$acked) {
        $acked++;
    });
    $channel->confirm_select();
    $jobs = array_map(fn (int $i) => "job $i", range(1, 500));
    foreach ($jobs as $job) {
        $channel->batch_basic_publish(new AMQPMessage($job, ['delivery_mode' => 2]), '', $queue);
    }
    $channel->publish_batch();
    $channel->wait_for_pending_acks(PATIENCE);
    expect('confirms', $acked, count($jobs));
    $channel->basic_qos(0, 10, false);
    expect('jobs', take($channel, $queue, count($jobs)), $jobs);
});

scenario('a topic exchange routes and returns', function (AMQPChannel $channel, string $queue) {
    $returns = [];
    $channel->set_return_listener(function (int $code, string $text, string $exchange, string $key) use (&$returns) {
        $returns[] = "$code $text $key";
    });
    $channel->confirm_select();
    $channel->exchange_declare($queue, 'topic');
    $channel->queue_bind($queue, $queue, 'order.*');
    foreach (['order.paid', 'user.created'] as $key) {
        $channel->basic_publish(new AMQPMessage($key), $queue, $key, mandatory: true);
    }
    $channel->wait_for_pending_acks_returns(PATIENCE);
    expect('returns', $returns, ['312 NO_ROUTE user.created']);
    expect('routed', take($channel, $queue, 1), ['order.paid']);
});

scenario('a committed message comes back whole after a reject', function (AMQPChannel $channel, string $queue) {
    $headers = ['count' => PHP_INT_MAX, 'flag' => false, 'list' => [1, 'two'], 'nested' => ['text' => 'é']];
    $body = random_bytes(1 << 20);
    $channel->tx_select();
    $channel->basic_publish(new AMQPMessage($body, ['application_headers' => new AMQPTable($headers)]), '', $queue);
    $channel->tx_commit();
    $channel->basic_get($queue)->reject(true);
    $channel->tx_commit();
    $message = $channel->basic_get($queue);
    $got = $message->get('application_headers')->getNativeData();
    ksort($got);
    expect('redelivered', $message->isRedelivered(), true);
    expect('headers', $got, $headers);
    expect('body', md5($message->getBody()), md5($body));
});

scenario('a missing queue throws', function (AMQPChannel $channel) {
    $refusal = null;
    try {
        $channel->queue_declare('nonesuch', passive: true);
    } catch (AMQPProtocolChannelException $e) {
        $refusal = [$e->getCode(), $e->getMessage()];
    }
    expect('refusal', $refusal, [404, "NOT_FOUND - no queue 'nonesuch' in vhost '/'"]);
});
