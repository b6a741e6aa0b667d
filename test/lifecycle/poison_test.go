package lifecycle

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

// fail gets and requeues the message at the head so many times.
func (c *client) fail(queue, body string, times int) {
	c.t.Helper()
	for range times {
		must(c.t, c.get(queue, body).Nack(false, true))
	}
}

func TestEveryKindOfRequeueCountsAsADelivery(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		c.rabbitMQOnlyOn("quorum")
		q := c.queue(amqp.Table{"x-delivery-limit": 10})
		c.publish("", q, "m")
		want := amqp.Table{"x-delivery-count": nil}
		for i, way := range requeues {
			ch := c.channel()
			d := ch.get(q, "m")
			wantHeaders(t, d, want)
			must(t, way.requeue(ch, d))
			want["x-delivery-count"] = int64(i + 1)
		}
		wantHeaders(t, c.subscribe(q, 0).next("m"), want)
	})
}

func TestALimitOfNAllowsOneMoreDeliveryThanN(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		c.rabbitMQOnlyOn("quorum")
		for _, limit := range []int{0, 2} {
			q, dead := c.queueAndSink(amqp.Table{"x-delivery-limit": limit})
			c.publish("", q, "poison", "good")
			s := c.subscribe(q, 1)
			for range limit + 1 {
				must(t, s.next("poison").Reject(true))
			}
			s.next("good")
			d := c.get(dead, "poison")
			want := death{queue: q, reason: "delivery_limit", count: 1, keys: []string{q}}
			wantDeaths(t, d, want)
			wantHeaders(t, d, firstAndLast(want, want))
		}
	})
}

func TestAMessageThatKeepsKillingItsConsumerIsDeadLettered(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		c.rabbitMQOnlyOn("quorum")
		q, dead := c.queueAndSink(amqp.Table{"x-delivery-limit": 1})
		c.publish("", q, "poison")
		for range 2 {
			s := connect(t, c.broker, c.label).subscribe(q, 0)
			s.next("poison")
			must(t, s.conn.Close())
		}
		c.wantDrained(dead, "poison")
	})
}

func TestAStatedLimitDropsAMessageWithNoDeadLetterExchange(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		c.rabbitMQOnlyOn("quorum")
		q := c.queue(amqp.Table{"x-delivery-limit": 1})
		c.publish("", q, "m")
		c.fail(q, "m", 2)
		c.wantStaysEmpty(q)
	})
}

func TestOnlyAQuorumQueueWithADeadLetterExchangeDefaultsToTwenty(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		q, dead := c.queueAndSink()
		c.publish("", q, "m")
		c.fail(q, "m", 21)
		if c.label == "quorum" {
			q = dead
		}
		c.wantDrained(q, "m")
	})
}

func TestNoDefaultLimitDropsAMessage(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		q := c.queue()
		c.publish("", q, "m")
		c.fail(q, "m", 30)
		c.wantDrained(q, "m")
	})
}

func TestALimitOfMinusOneIsNoLimit(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		q, _ := c.queueAndSink(amqp.Table{"x-delivery-limit": -1})
		c.publish("", q, "m")
		c.fail(q, "m", 30)
		c.wantDrained(q, "m")
	})
}

func TestAPlainQueueCountsDeliveriesOnlyIfItIsQuorum(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q := c.queue()
		c.publish("", q, "m")
		c.fail(q, "m", 2)
		want := map[string]amqp.Table{"quorum": {"x-delivery-count": int64(2)}}
		equalTables(t, "headers", c.get(q, "m").Headers, want[c.label])
	})
}

func TestADeadLetterStartsAfreshInItsNextQueue(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		harness.KancilOnly(t, "RabbitMQ's count follows a dead letter")
		next := c.queue(amqp.Table{"x-delivery-limit": 1})
		q := c.queue(deadLettersTo(next), amqp.Table{"x-delivery-limit": 2})
		c.publish("", q, "m")
		c.fail(q, "m", 3)
		d := c.get(next, "m")
		equal(t, "redelivered", d.Redelivered, false)
		wantHeaders(t, d, amqp.Table{"x-delivery-count": nil})
		must(t, d.Nack(false, true))
		wantHeaders(t, c.get(next, "m"), amqp.Table{"x-delivery-count": int64(1)})
	})
}

func TestAPublishersOwnDeliveryCountIsNotBelieved(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		q := c.queue(amqp.Table{"x-delivery-limit": 2})
		c.send("", q, withHeaders("m", amqp.Table{"x-delivery-count": int64(99)}))
		c.fail(q, "m", 1)
		wantHeaders(t, c.get(q, "m"), amqp.Table{"x-delivery-count": int64(1)})
	})
}

func TestAConsumerTimeoutCountsAsADelivery(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		q, dead := c.queueAndSink(amqp.Table{"x-delivery-limit": 0, "x-consumer-timeout": ms(short)})
		c.publish("", q, "m")
		c.subscribe(q, 0).next("m")
		c.wantDrained(dead, "m")
	})
}
