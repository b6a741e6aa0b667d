package lifecycle

import (
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

func retryAfter(wait time.Duration) amqp.Table { return amqp.Table{"x-delayed-retry-min": ms(wait)} }

// requeues are the ways to give a delivery back, each with its retry type.
var requeues = []struct {
	name, retryType string
	requeue         func(ch *client, d amqp.Delivery) error
}{
	{"nack", "returned", func(_ *client, d amqp.Delivery) error { return d.Nack(false, true) }},
	{"recover", "returned", func(ch *client, _ amqp.Delivery) error { return ch.Recover(true) }}, //nolint:staticcheck // old clients still send it
	{"reject", "failed", func(_ *client, d amqp.Delivery) error { return d.Reject(true) }},
	{"lost channel", "failed", func(ch *client, _ amqp.Delivery) error { return ch.Close() }},
}

// wantWaits nacks one message again and again, and checks the least time until each return.
func (c *client) wantWaits(args amqp.Table, waits ...time.Duration) {
	c.t.Helper()
	q := c.queue(args)
	s := c.subscribe(q, 0)
	c.publish("", q, "m")
	d := s.next("m")
	for i, wait := range waits {
		nacked := time.Now()
		must(c.t, d.Nack(false, true))
		d = s.next("m")
		notBefore(c.t, "the retry", nacked, wait)
		equal(c.t, "redelivered", d.Redelivered, true)
		wantHeaders(c.t, d, amqp.Table{"x-delivery-count": int64(i + 1)})
	}
}

func TestOthersFlowWhileARequeuedMessageWaits(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		q := c.queue(retryAfter(long))
		s := c.subscribe(q, 1)
		c.publish("", q, "failing", "1", "2")
		must(t, s.next("failing").Nack(false, true))
		must(t, s.next("1").Ack(false))
		must(t, s.next("2").Ack(false))
		wantSilence(t, s.deliveries)
		equal(t, "ready", c.inspect(q).Messages, 0)
	})
}

func TestALinearWaitGrowsByTheMinimum(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		const step = 100 * time.Millisecond
		c.wantWaits(merged(retryAfter(step), amqp.Table{"x-delayed-retry-max": ms(long)}), step, 2*step, 3*step)
	})
}

func TestALinearWaitWithNoMaximumStaysAtTheMinimum(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		const step, retries = 5 * time.Millisecond, 120 // growing waits would add up to 36 s
		began := time.Now()
		c.wantWaits(retryAfter(step), slices.Repeat([]time.Duration{step}, retries)...)
		if took := time.Since(began); took > harness.Patience {
			t.Fatalf("%d retries took %v, so the wait grew", retries, took)
		}
	})
}

func TestAnExponentialWaitGrowsByTheMultiplier(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		const step = 40 * time.Millisecond
		c.wantWaits(merged(retryAfter(step), amqp.Table{"x-delayed-retry-multiplier": 3}), step, 3*step, 9*step)
		c.wantWaits(merged(retryAfter(step), amqp.Table{"x-delayed-retry-multiplier": 2.5}), step, step*5/2, step*25/4)
	})
}

func TestTheMaximumCapsTheWait(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		const least = 50 * time.Millisecond // uncapped, the third wait would outlast the test's patience
		c.wantWaits(merged(retryAfter(least), amqp.Table{"x-delayed-retry-multiplier": 100, "x-delayed-retry-max": ms(short)}),
			least, short, short)
	})
}

func TestJitterSpreadsRetriesWithinItsPercentage(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		const wait = time.Second
		q := c.queue(retryAfter(wait), amqp.Table{"x-delayed-retry-jitter": 50, "x-delayed-retry-max": ms(long)})
		s := c.subscribe(q, 0)
		bodies := numbered(100)
		c.publish("", q, bodies...)
		last := s.next(bodies...)
		nacked := time.Now()
		must(t, last.Nack(true, true))
		var again []string
		for range bodies {
			again = append(again, string(receive(t, s.deliveries).Body))
			notBefore(t, "a retry", nacked, wait/2)
		}
		equal(t, "the retries kept their order", slices.IsSorted(again), false)
		slices.Sort(again)
		equalSlices(t, "retried", again, bodies)
	})
}

func TestTheRetryTypeChoosesWhichRequeuesWait(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		var held []string
		for _, retryType := range []string{"", "all", "failed", "returned", "disabled"} {
			for _, way := range requeues {
				args := retryAfter(long)
				if retryType != "" {
					args["x-delayed-retry-type"] = retryType
				}
				q, body := c.queue(args), way.name+" under type "+retryType
				c.publish("", q, body)
				ch := c.channel()
				must(t, way.requeue(ch, ch.get(q, body)))
				if retryType == "" || retryType == "all" || retryType == way.retryType {
					held = append(held, q)
				} else {
					c.get(q, body)
				}
			}
		}
		c.wantStaysEmpty(held...)
	})
}

func TestADueRetryGoesAheadOfTheOthersOfItsPriority(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		q := c.queue(retryAfter(short), amqp.Table{"x-max-priority": 2})
		c.send("", q, withPriority("retried", 1), withPriority("peer", 1), withPriority("lower", 0))
		d := c.get(q, "retried")
		c.send("", q, withPriority("higher", 2))
		must(t, d.Nack(false, true))
		c.wantDrained(q, "higher", "retried", "peer", "lower")
	})
}

func TestAMessageThatWaitsForARetryStillExpires(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		q, dead := c.queueAndSink(retryAfter(long))
		s := c.subscribe(q, 0)
		published := time.Now()
		c.send("", q, expiring("m", 3*short))
		must(t, s.next("m").Nack(false, true))
		d := c.get(dead, "m")
		notBefore(t, "the expiry", published, 3*short)
		wantDeaths(t, d, death{queue: q, reason: "expired", count: 1, keys: []string{q}, expiration: "600"})
	})
}

func TestAMessageThatWaitsForARetryBlocksIfEmptyUntilItIsPurged(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		q := c.queue(retryAfter(long))
		c.publish("", q, "waiting")
		must(t, c.get(q, "waiting").Nack(false, true))
		equal(t, "ready", c.inspect(q).Messages, 0)
		_, err := c.channel().QueueDelete(q, false, true, false)
		wantRefusal(t, err, amqp.PreconditionFailed, "not empty")

		c.publish("", q, "ready")
		purged, err := c.QueuePurge(q, false)
		must(t, err)
		equal(t, "purged", purged, 2)
		_, err = c.QueueDelete(q, false, true, false)
		must(t, err)
	})
}

func TestTheLastFailureIsDeadLetteredWithoutAWait(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		limited, dead := c.queueAndSink(retryAfter(long), amqp.Table{"x-delivery-limit": 0})
		c.publish("", limited, "over the limit", "not requeued")
		must(t, c.get(limited, "over the limit").Nack(false, true))
		must(t, c.get(limited, "not requeued").Reject(false))
		c.wantDrained(dead, "over the limit", "not requeued")
	})
}
