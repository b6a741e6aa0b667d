package protocol

import (
	"testing"

	"github.com/kancilmq/kancil/internal/wire"
	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/raw"
)

// filledQueue declares a queue that holds the messages "1" to "5".
func (c *client) filledQueue() string {
	c.t.Helper()
	q := c.queue()
	c.publish("", q, "1", "2", "3", "4", "5")
	return q
}

func TestPrefetchLimitsEachConsumer(t *testing.T) {
	forEachQueueType(t, func(t *testing.T, c *client) {
		must(t, c.Qos(2, 0, false))
		for _, q := range []string{c.filledQueue(), c.filledQueue()} {
			deliveries, _ := c.consume(q)
			second := receiveBodies(t, deliveries, "1", "2")
			c.waitReady(q, 3)
			must(t, second.Ack(false))
			must(t, receiveBodies(t, deliveries, "3").Reject(false))
			receiveBodies(t, deliveries, "4")
			c.waitReady(q, 1)
		}
	})
}

func TestPrefetchIsFixedWhenAConsumerStarts(t *testing.T) {
	c := connect(t, start(t))
	q := c.filledQueue()
	must(t, c.Qos(1, 0, false))
	early, _ := c.consume(q)
	receiveBodies(t, early, "1")
	must(t, c.Qos(3, 0, false))
	late, _ := c.consume(q)
	receiveBodies(t, late, "2", "3", "4")
	c.wantDrained(q, "5")
}

// Celery raises its prefetch for each scheduled task that it holds, and on a
// server that is not RabbitMQ it expects that to reach its running consumer.
func TestPrefetchReachesRunningConsumersOfPyAMQP(t *testing.T) {
	harness.KancilOnly(t, "Celery treats RabbitMQ differently")
	b := start(t)
	hello := raw.Guest()
	hello.Product = "py-amqp"
	c, worker := connect(t, b), connectRawAs(t, b, hello)
	q := c.filledQueue()
	raw.Call[*wire.BasicQosOk](worker, 1, &wire.BasicQos{PrefetchCount: 1})
	raw.Call[*wire.BasicConsumeOk](worker, 1, &wire.BasicConsume{Queue: q})
	c.waitReady(q, 4)
	worker.Send(1, &wire.BasicQos{PrefetchCount: 3})
	c.wantDrained(q, "4", "5")
}

func TestGlobalPrefetchLimitsTheChannelAtOnce(t *testing.T) {
	forEachQueueType(t, func(t *testing.T, c *client) {
		if c.queueArgs["x-queue-type"] == "quorum" {
			harness.KancilOnly(t, "RabbitMQ refuses global prefetch on quorum queues")
		}
		empty, full := c.queue(), c.filledQueue()
		c.publish("", empty, "only")
		must(t, c.Qos(2, 0, true))
		first, _ := c.consume(empty)
		only := receiveBodies(t, first, "only")
		second, _ := c.consume(full)
		receiveBodies(t, second, "1")
		c.waitReady(full, 4)

		must(t, only.Ack(false)) // room that one queue frees goes to the other
		receiveBodies(t, second, "2")
		must(t, c.Qos(3, 0, true))
		receiveBodies(t, second, "3")
		c.waitReady(full, 2)

		must(t, c.Qos(1, 0, false)) // clears the channel's limit
		receiveBodies(t, second, "4", "5")
	})
}

func TestGetAndNoAckConsumersIgnorePrefetch(t *testing.T) {
	b := start(t)
	for _, global := range []bool{false, true} {
		c := connect(t, b)
		q := c.filledQueue()
		must(t, c.Qos(1, 0, global))
		c.get(q)
		c.get(q)
		deliveries, err := c.Consume(q, "", true, false, false, false, nil)
		must(t, err)
		receiveBodies(t, deliveries, "3", "4", "5")
	}
}

func TestFullConsumerIsPassedOver(t *testing.T) {
	c := connect(t, start(t))
	q, slow := c.queue(), c.channel()
	must(t, slow.Qos(1, 0, false))
	busy, _ := slow.consume(q)
	c.publish("", q, "slow")
	receiveBodies(t, busy, "slow")
	idle, _ := c.consume(q)
	c.publish("", q, "a", "b", "c")
	receiveBodies(t, idle, "a", "b", "c")
}
