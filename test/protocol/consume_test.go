package protocol

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/internal/wire"
	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/raw"
)

func TestDeliveryTagsAreOneSequencePerChannel(t *testing.T) {
	c := connect(t, start(t))
	q := c.queue()
	c.publish("", q, "got", "got without ack", "delivered")
	first := c.get(q)
	equal(t, "messages behind the first", first.MessageCount, 2)
	second, _, err := c.Get(q, true)
	must(t, err)
	deliveries, tag := c.consume(q)
	third := receiveBodies(t, deliveries, "delivered")
	equal(t, "consumer tag", third.ConsumerTag, tag)
	equal(t, "delivery tags", [3]uint64{first.DeliveryTag, second.DeliveryTag, third.DeliveryTag}, [3]uint64{1, 2, 3})
}

func TestSettlementsDecideWhatComesBack(t *testing.T) {
	b := start(t)
	for name, test := range map[string]struct {
		settle func(*client) error
		want   []string
	}{
		"ack":          {func(c *client) error { return c.Ack(2, false) }, []string{"a again", "c again", "d"}},
		"ack multiple": {func(c *client) error { return c.Ack(2, true) }, []string{"c again", "d"}},
		"ack all":      {func(c *client) error { return c.Ack(0, true) }, []string{"d"}},
		"reject":       {func(c *client) error { return c.Reject(3, false) }, []string{"a again", "b again", "d"}},
		"nack":         {func(c *client) error { return c.Nack(2, true, false) }, []string{"c again", "d"}},
		"nack all":     {func(c *client) error { return c.Nack(0, true, false) }, []string{"d"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t, b)
			q, holder := c.queue(), c.channel()
			c.publish("", q, "a", "b", "c", "d")
			for range 3 {
				holder.get(q)
			}
			must(t, test.settle(holder))
			holder.inspect(q) // fails if the settlement was refused
			must(t, holder.Close())
			c.wantDrained(q, test.want...)
		})
	}
}

func TestRequeuedMessagesKeepTheirPlace(t *testing.T) {
	c := connect(t, start(t))
	q := c.queue()
	c.publish("", q, "a", "b", "c", "d")
	first, second, third := c.get(q), c.get(q), c.get(q)
	must(t, second.Reject(true))
	must(t, third.Nack(false, true))
	must(t, first.Reject(true))
	c.wantDrained(q, "a again", "b again", "c again", "d")
}

func TestNackRequeuesEverythingUpToItsTag(t *testing.T) {
	c := connect(t, start(t))
	q := c.queue()
	c.publish("", q, "a", "b", "held", "d")
	c.get(q)
	second := c.get(q)
	c.get(q)
	must(t, second.Nack(true, true))
	c.wantDrained(q, "a again", "b again", "d")
}

func TestDeliveryIsSettledOnlyOnce(t *testing.T) {
	c := connect(t, start(t))
	q := c.queue()
	c.publish("", q, "a", "b", "c")
	for _, noAck := range []bool{false, true} {
		ch := c.channel()
		d, _, err := ch.Get(q, noAck)
		must(t, err)
		if !noAck {
			must(t, d.Ack(false))
		}
		must(t, d.Ack(true))
		ch.wantClosed(406, "PRECONDITION_FAILED - unknown delivery tag 1")
	}
	c.wantDrained(q, "c")
}

func TestRecoverRedeliversUnderNewTags(t *testing.T) {
	forEachQueueType(t, func(t *testing.T, c *client) {
		q := c.queue()
		c.publish("", q, "a", "b")
		deliveries, _ := c.consume(q)
		receiveBodies(t, deliveries, "a", "b")
		must(t, c.Recover(true)) //nolint:staticcheck // the library deprecates it, and applications still call it
		again := receiveBodies(t, deliveries, "a", "b")
		equal(t, "redelivered", again.Redelivered, true)
		equal(t, "delivery tag", again.DeliveryTag, 4)
	})
}

func TestLostConnectionRequeuesItsDeliveries(t *testing.T) {
	forEachQueueType(t, func(t *testing.T, c *client) {
		q := c.queue()
		c.publish("", q, "a", "b")
		crashing := connectRaw(t, c.broker)
		raw.Call[*wire.BasicConsumeOk](crashing, 1, &wire.BasicConsume{Queue: q})
		for range 2 {
			raw.Expect[*wire.BasicDeliver](crashing, 1)
			crashing.Content()
		}
		crashing.Drop()
		c.wantDrained(q, "a again", "b again")
		equal(t, "consumers", c.inspect(q).Consumers, 0)
	})
}

func TestNoAckDeliveriesNeverComeBack(t *testing.T) {
	c := connect(t, start(t))
	q, consumer := c.queue(), c.channel()
	deliveries, err := consumer.Consume(q, "", true, false, true, false, nil)
	must(t, err)
	consumer.publish("", q, "a", "b") // from its own channel: no-local is ignored
	receiveBodies(t, deliveries, "a", "b")
	must(t, consumer.Close())
	c.wantDrained(q)
}

func TestCancelStopsDeliveriesAndRequeuesNothing(t *testing.T) {
	c := connect(t, start(t))
	q, consumer := c.queue(), c.channel()
	c.publish("", q, "acked late", "held")
	deliveries, tag := consumer.consume(q)
	receiveBodies(t, deliveries, "acked late", "held")
	must(t, consumer.Cancel(tag, false))
	c.publish("", q, "new")
	c.wantDrained(q, "new")
	must(t, consumer.Ack(1, false))
	must(t, consumer.Close())
	c.wantDrained(q, "held again")
}

func TestNothingIsDeliveredAfterCancelOk(t *testing.T) {
	const count = 3000
	b := start(t)
	c, consumer := connect(t, b), connectRaw(t, b)
	q := c.queue()
	c.publishNumbered("", q, amqp.Transient, count, 64)
	raw.Call[*wire.BasicConsumeOk](consumer, 1, &wire.BasicConsume{Queue: q, ConsumerTag: "brief", NoAck: true})
	consumer.Send(1, &wire.BasicCancel{ConsumerTag: "brief"})
	delivered := 0
	for consumer.Next().Method.ID() != wire.IDBasicCancelOk {
		consumer.Content()
		delivered++
	}
	roundTrip(t, consumer)
	c.waitReady(q, count-delivered)
}

func TestConsumersTakeTurns(t *testing.T) {
	forEachQueueType(t, func(t *testing.T, c *client) {
		q := c.queue()
		var consumers []<-chan amqp.Delivery
		for range 3 {
			deliveries, _ := c.channel().consume(q)
			consumers = append(consumers, deliveries)
		}
		c.publish("", q, "0", "1", "2", "3", "4", "5")
		for _, deliveries := range consumers {
			first, second := receive(t, deliveries), receive(t, deliveries)
			equal(t, "messages between a consumer's turns", second.Body[0]-first.Body[0], 3)
		}
	})
}

func TestBurstIsSharedEvenly(t *testing.T) {
	c := connect(t, start(t))
	q := c.queue()
	first, _ := c.channel().consume(q)
	second, _ := c.channel().consume(q)
	c.publishNumbered("", q, amqp.Transient, 20, 8)
	for range 10 {
		receive(t, first)
		receive(t, second)
	}
	c.wantDrained(q)
}

func TestExclusiveConsumerAllowsGetAndASuccessor(t *testing.T) {
	c := connect(t, start(t))
	q, owner := c.queue(), c.channel()
	must(t, owner.Qos(1, 0, false))
	deliveries, err := owner.Consume(q, "owner", false, true, false, false, nil)
	must(t, err)
	c.publish("", q, "delivered", "got")
	receiveBodies(t, deliveries, "delivered")
	c.wantDrained(q, "got")
	must(t, owner.Cancel("owner", false))
	successor, _ := c.consume(q)
	c.publish("", q, "next")
	receiveBodies(t, successor, "next")
}

func TestDeletingAQueueCancelsItsConsumers(t *testing.T) {
	b := start(t)
	for name, capabilities := range map[string][]string{"notified": {"consumer_cancel_notify"}, "old client": nil} {
		t.Run(name, func(t *testing.T) {
			hello := raw.Guest()
			hello.Capabilities = capabilities
			c, consumer := connect(t, b), connectRawAs(t, b, hello)
			q := c.queue()
			c.publish("", q, "held")
			raw.Call[*wire.BasicConsumeOk](consumer, 1, &wire.BasicConsume{Queue: q, ConsumerTag: "tag"})
			raw.Expect[*wire.BasicDeliver](consumer, 1)
			consumer.Content()

			_, err := c.QueueDelete(q, false, false, false)
			must(t, err)
			if capabilities != nil {
				equal(t, "cancel", *raw.Expect[*wire.BasicCancel](consumer, 1), wire.BasicCancel{ConsumerTag: "tag", NoWait: true})
				raw.Call[*wire.BasicConsumeOk](consumer, 1, &wire.BasicConsume{Queue: c.queue(), ConsumerTag: "tag"})
			}
			consumer.Send(1, &wire.BasicAck{DeliveryTag: 1})
			roundTrip(t, consumer)
		})
	}
}

func TestLateRequeueDoesNotReachANewQueueOfTheSameName(t *testing.T) {
	c := connect(t, start(t))
	q := harness.Name("q")
	declare := func() {
		_, err := c.QueueDeclare(q, true, false, false, false, nil)
		must(t, err)
	}
	declare()
	c.publish("", q, "old")
	old := c.get(q)
	_, err := c.QueueDelete(q, false, false, false)
	must(t, err)
	declare()
	c.publish("", q, "new")
	must(t, old.Reject(true))
	c.wantDrained(q, "new")
}
