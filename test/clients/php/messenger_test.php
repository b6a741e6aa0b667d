<?php
// Symfony Messenger's AMQP transport, which builds delays and retries out of
// queues with a TTL and a dead-letter exchange.

declare(strict_types=1);

require 'Symfony/Component/Messenger/autoload.php';
require 'Symfony/Component/EventDispatcher/autoload.php';
require 'Symfony/Contracts/Service/autoload.php';

use Psr\Container\ContainerInterface;
use Symfony\Component\EventDispatcher\EventDispatcher;
use Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpStamp;
use Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpTransportFactory;
use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\Event\WorkerRunningEvent;
use Symfony\Component\Messenger\EventListener\SendFailedMessageForRetryListener;
use Symfony\Component\Messenger\EventListener\SendFailedMessageToFailureTransportListener;
use Symfony\Component\Messenger\Handler\HandlersLocator;
use Symfony\Component\Messenger\MessageBus;
use Symfony\Component\Messenger\Middleware\HandleMessageMiddleware;
use Symfony\Component\Messenger\Retry\MultiplierRetryStrategy;
use Symfony\Component\Messenger\Stamp\DelayStamp;
use Symfony\Component\Messenger\Transport\Serialization\PhpSerializer;
use Symfony\Component\Messenger\Transport\TransportInterface;
use Symfony\Component\Messenger\Worker;
use Symfony\Contracts\Service\ServiceLocatorTrait;

const PATIENCE = 30;
const RETRY_WAITS_MS = [100, 200, 400];

final class Job
{
    /** The handler throws on the first $failures attempts. */
    public function __construct(public string $name, public int $failures = 0)
    {
    }
}

function expect(string $what, mixed $got, mixed $want): void
{
    if ($got !== $want) {
        throw new RuntimeException(sprintf('%s: got %s, want %s', $what, var_export($got, true), var_export($want, true)));
    }
}

function expectWait(string $what, float $from, float $to, int $milliseconds): void
{
    $waited = ($to - $from) * 1000;
    if ($waited < $milliseconds - 1) {
        throw new RuntimeException("$what came after $waited ms, want at least $milliseconds");
    }
}

/** Returns a transport with an exchange of its own and, by default, one queue. */
function transport(array $options = []): TransportInterface
{
    $url = getenv('AMQP_URL') ?: throw new RuntimeException('AMQP_URL must name the broker');
    $options += ['confirm_timeout' => PATIENCE];
    return (new AmqpTransportFactory())->createTransport($url . '/' . uniqid('symfony-'), $options, new PhpSerializer());
}

function forJobs(object $service): ContainerInterface
{
    return new class (['jobs' => fn () => $service]) implements ContainerInterface {
        use ServiceLocatorTrait;
    };
}

/** Runs a worker for $count attempts, and returns the job's name and the time of each. */
function work(TransportInterface $jobs, int $count, ?TransportInterface $failed = null): array
{
    $names = $times = [];
    $handler = function (Job $job) use (&$names, &$times) {
        $names[] = $job->name;
        $times[] = microtime(true);
        if (count(array_keys($names, $job->name)) <= $job->failures) {
            throw new RuntimeException('the job failed');
        }
    };
    $events = new EventDispatcher();
    $strategy = new MultiplierRetryStrategy(count(RETRY_WAITS_MS), RETRY_WAITS_MS[0], 2);
    $events->addSubscriber(new SendFailedMessageForRetryListener(forJobs($jobs), forJobs($strategy)));
    if ($failed) {
        $events->addSubscriber(new SendFailedMessageToFailureTransportListener(forJobs($failed)));
    }
    $deadline = time() + PATIENCE;
    $events->addListener(WorkerRunningEvent::class, function (WorkerRunningEvent $event) use (&$names, $count, $deadline) {
        if (count($names) >= $count || time() > $deadline) {
            $event->getWorker()->stop();
        }
    });
    $bus = new MessageBus([new HandleMessageMiddleware(new HandlersLocator([Job::class => [$handler]]))]);
    (new Worker(['jobs' => $jobs], $bus, $events))->run(['sleep' => 5000]);
    expect('attempts', count($names), $count);
    return [$names, $times];
}

function scenario(string $name, callable $body): void
{
    $body();
    echo "ok: $name\n";
}

scenario('a delayed job waits while another is handled', function () {
    $jobs = transport();
    $sent = microtime(true);
    $jobs->send(new Envelope(new Job('next hour'), [new DelayStamp(3_600_000)]));
    $jobs->send(new Envelope(new Job('now')));
    $jobs->send(new Envelope(new Job('later'), [new DelayStamp(300)]));
    [$names, $times] = work($jobs, 2);
    expect('jobs', $names, ['now', 'later']);
    expectWait('the delayed job', $sent, $times[1], 300);
    expect('left', $jobs->getMessageCount(), 0);
});

foreach (['classic', 'quorum'] as $label) {
    scenario("a failing job on a $label queue is retried with growing waits, then set aside", function () use ($label) {
        $jobs = transport(['queues' => [uniqid('symfony-') => ['arguments' => ['x-queue-type' => $label]]]]);
        $failed = transport();
        $jobs->send(new Envelope(new Job('hopeless', failures: PHP_INT_MAX)));
        [, $times] = work($jobs, 1 + count(RETRY_WAITS_MS), $failed);
        foreach (RETRY_WAITS_MS as $i => $wait) {
            expectWait("retry $i", $times[$i], $times[$i + 1], $wait);
        }
        expect('left', $jobs->getMessageCount(), 0);
        expect('set aside', $failed->getMessageCount(), 1);
    });
}

scenario('delayed jobs succeed on their third attempt', function () {
    $jobs = transport();
    $jobs->send(new Envelope(new Job('flaky', failures: 2), [new DelayStamp(100)]));
    $jobs->send(new Envelope(new Job('shaky', failures: 2), [new DelayStamp(100)]));
    [$names] = work($jobs, 6);
    expect('attempts', array_count_values($names), ['flaky' => 3, 'shaky' => 3]);
    expect('left', $jobs->getMessageCount(), 0);
});

scenario('a delayed job keeps its routing key', function () {
    $jobs = transport(['exchange' => ['type' => 'direct'], 'queues' => [uniqid('symfony-') => ['binding_keys' => ['mine']]]]);
    foreach (['theirs', 'mine'] as $key) {
        $jobs->send(new Envelope(new Job($key), [new DelayStamp(100), new AmqpStamp($key)]));
    }
    expect('jobs', work($jobs, 1)[0], ['mine']);
});
