package streams

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestAStreamMustLast(t *testing.T) {
	c := start(t)
	for _, flags := range []struct {
		durable, autoDelete, exclusive bool
		refusal                        string
	}{
		{false, false, false, "invalid property 'non-durable'"},
		{true, true, false, "invalid property 'auto-delete'"},
		{true, false, true, "invalid property 'exclusive-owner'"},
	} {
		_, err := c.another().QueueDeclare(harness.Name("s"), flags.durable, flags.autoDelete, flags.exclusive, false, amqp.Table{"x-queue-type": "stream"})
		expect.Refusal(t, err, amqp.PreconditionFailed, flags.refusal)
	}
}

func TestAStreamRefusesTheArgumentsOfQueues(t *testing.T) {
	c := start(t)
	for name, value := range (amqp.Table{
		"x-message-ttl": 1000, "x-expires": 1000, "x-dead-letter-exchange": "x", "x-max-length": 5,
		"x-max-priority": 5, "x-overflow": "drop-head", "x-delivery-limit": 3, "x-single-active-consumer": true,
	}) {
		expect.Refusal(t, c.another().declare(harness.Name("s"), amqp.Table{name: value}), amqp.PreconditionFailed, "invalid arg '"+name+"'")
	}
}

func TestAStreamTakesWhatRabbitMQsClientsDeclare(t *testing.T) {
	c := start(t)
	for _, args := range []amqp.Table{
		{"x-max-age": "7D", "x-max-length-bytes": int64(20e9), "x-stream-max-segment-size-bytes": 100_000_000},
		{"x-max-age": "1Y"}, {"x-max-age": "2M"}, {"x-max-age": "3h"}, {"x-max-age": "90m"},
		{"x-max-age": "31536000s"}, // libraries spell every duration in seconds
		{"x-max-age": "4000000000Y"},
		{"x-initial-cluster-size": 1, "x-queue-leader-locator": "balanced", "x-stream-filter-size-bytes": 32},
	} {
		name := c.filled(1, args)
		must(t, c.declare(name, args))
		c.subscribe(name, 1, fromFirst).next("0")
	}
}

func TestARedeclareMustAgree(t *testing.T) {
	c := start(t)
	name := c.stream(amqp.Table{"x-max-age": "7D"})
	expect.Refusal(t, c.another().declare(name, amqp.Table{"x-max-age": "8D"}), amqp.PreconditionFailed, "inequivalent arg 'x-max-age'")
	expect.Refusal(t, c.another().declare(name, amqp.Table{"x-queue-type": "classic"}), amqp.PreconditionFailed, "inequivalent arg")
}

func TestAMalformedArgumentClosesOnlyTheChannel(t *testing.T) {
	c := startKancil(t)
	name := c.stream()
	for _, age := range []string{"", "7", "D", "7d", "-1h", "0s", "1.5h"} {
		expect.Refusal(t, c.another().declare(harness.Name("s"), amqp.Table{"x-max-age": age}), amqp.PreconditionFailed, "x-max-age")
		c.wantConsumeRefused(name, "x-stream-offset", from(age))
	}
	c.wantConsumeRefused(name, "x-stream-offset", from(1.5))
	c.wantConsumeRefused(name, "x-stream-group", group(""))
	c.wantConsumeRefused(name, "x-stream-filter", amqp.Table{"x-stream-filter": 7})
	c.wantConsumeRefused(name, "x-delivery-limit", group("g"), amqp.Table{"x-delivery-limit": "3"})
	c.wantConsumeRefused(name, "x-dead-letter-routing-key", group("g"), amqp.Table{"x-dead-letter-routing-key": "k"})
	c.wantConsumeRefused(c.queue(), "x-stream-group", group("g"))
}

func TestAQueueRefusesAnOffset(t *testing.T) {
	c := start(t)
	c.wantConsumeRefused(c.queue(), "x-stream-offset", fromFirst)
}

func TestAConsumerNeedsAPrefetch(t *testing.T) {
	c := start(t)
	_, err := c.tryAs("c", c.stream(), 0)
	expect.Refusal(t, err, amqp.PreconditionFailed, "consumer prefetch count is not set")
}

func TestAGlobalPrefetchServesToo(t *testing.T) {
	c := startKancil(t)
	name := c.filled(3)
	must(t, c.Qos(2, 0, true))
	deliveries, err := c.Consume(name, "", false, false, false, false, fromFirst)
	must(t, err)
	s := consumer{client: c, deliveries: deliveries}
	must(t, s.only("0", "1").Ack(false))
	s.next("2")
}

func TestNothingTakesAMessageOutOfAStream(t *testing.T) {
	c := start(t)
	name := c.filled(1)
	_, _, err := c.another().Get(name, false)
	expect.Refusal(t, err, amqp.NotImplemented, "basic.get not supported by stream queues")
	_, err = c.another().QueuePurge(name, false)
	expect.Refusal(t, err, amqp.NotImplemented, "queue.purge not supported by stream queues")
	noAck := c.another()
	must(t, noAck.Qos(1, 0, false))
	_, err = noAck.Consume(name, "", true, false, false, false, nil)
	expect.Refusal(t, err, amqp.NotImplemented, "automatic acknowledgement not supported by stream")
	c.subscribe(name, 1, fromFirst).next("0")
}

func TestDeletingAStreamCancelsItsConsumersAndForgetsItsOffsets(t *testing.T) {
	c := start(t)
	name := c.filled(2)
	s := c.subscribe(name, 1, fromFirst)
	held := s.next("0")
	_, err := c.QueueDelete(name, false, false, false)
	must(t, err)
	expect.Equal(t, "cancelled", expect.Receive(t, s.cancelled), s.tag)
	must(t, held.Ack(false))
	must(t, s.declare(name))
	s.publish(name, "again")
	expect.Equal(t, "offset", offsetOf(t, c.subscribe(name, 1, fromFirst).next("again")), 0)
}

func TestAConditionalDeleteSeesMessagesReadersAndMembers(t *testing.T) {
	c := startKancil(t)
	name := c.filled(2)
	_, err := c.another().QueueDelete(name, false, true, false)
	expect.Refusal(t, err, amqp.PreconditionFailed, "not empty")
	for _, args := range []amqp.Table{nil, group("g")} {
		s := c.subscribe(name, 1, args)
		expect.Equal(t, "passive declare", c.inspect(name), amqp.Queue{Name: name, Messages: 2, Consumers: 1})
		_, err = c.another().QueueDelete(name, true, false, false)
		expect.Refusal(t, err, amqp.PreconditionFailed, "in use")
		s.leave()
	}
	count, err := c.QueueDelete(name, true, false, false)
	must(t, err)
	expect.Equal(t, "deleted messages", count, 2)
}
