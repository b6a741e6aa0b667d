package lifecycle

import (
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestADeadlineSurvivesARestart(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client) {
		const ttl = time.Second
		q, dead := c.queueAndSink()
		published := time.Now()
		c.send("", q, expiring("head", long), expiring("m", ttl))
		c.restart()
		c.get(dead, "m")
		notBefore(t, "the expiry", published, ttl)
		c.wantDrained(q, "head")
	})
}

func TestWhatFallsDueWhileTheBrokerIsDownFindsEveryDefinition(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client) {
		const wait = time.Second
		// Each source is declared before the way to its target.
		dlx := harness.Name("x")
		q := c.queue(amqp.Table{"x-message-ttl": ms(wait), "x-dead-letter-exchange": dlx})
		x := c.delayedExchange("fanout")
		must(t, c.ExchangeDeclare(dlx, "fanout", true, false, false, false, nil))
		dead, due := c.bind(c.queue(), dlx, ""), c.bind(c.queue(), x, "")
		c.publish("", q, "expired")
		c.send(x, "", delayed("due", wait))
		c.restartAfter(wait)
		c.wantDrained(q) // a deadline that began anew would leave it here
		wantDeaths(t, c.get(dead, "expired"), death{queue: q, reason: "expired", count: 1, keys: []string{q}})
		c.get(due, "due")
	})
}

func TestAnUnusedQueueStillExpiresAfterARestart(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client) {
		brief, lasting := c.queue(amqp.Table{"x-expires": ms(3 * short)}), c.queue(amqp.Table{"x-expires": ms(long)})
		c.restart()
		c.waitGone(brief)
		equal(t, "the other queue exists", c.exists(lasting), true)
	})
}

func TestLimitsCountRecoveredMessages(t *testing.T) {
	eachStop(t, func(_ *testing.T, c *client) {
		byBytes, byCount := c.queue(amqp.Table{"x-max-length-bytes": 4}), c.queue(refusing(1))
		c.publish("", byBytes, "aa", "bb", "cc")
		c.publish("", byCount, "kept")
		c.wantNacked("", byCount, persistent("refused before"))
		c.flush()
		c.restart()
		c.publish("", byBytes, "dd")
		c.wantDrained(byBytes, "cc", "dd")
		c.wantNacked("", byCount, persistent("refused after"))
		c.wantDrained(byCount, "kept")
	})
}

func TestPrioritiesSurviveARestart(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client) {
		q := c.queue(amqp.Table{"x-max-priority": 9})
		c.send("", q, withPriority("1a", 1), withPriority("acked", 9), withPriority("5a", 5), withPriority("1b", 1), withPriority("9", 9))
		must(t, c.get(q, "acked").Ack(false))
		c.get(q, "9")
		c.flush()
		c.restart()
		c.send("", q, withPriority("5b", 5))
		c.wantDrained(q, "9", "5a", "5b", "1a", "1b")
	})
}

func TestDeathsAreStillCountedAfterARestart(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client) {
		q := c.queue(amqp.Table{"x-dead-letter-exchange": ""})
		c.publish("", q, "m")
		must(t, c.get(q, "m").Reject(false))
		c.waitReady(q, 1)
		c.flush()
		c.restart()
		must(t, c.get(q, "m").Reject(false))
		wantDeaths(t, c.get(q, "m"), death{queue: q, reason: "rejected", count: 2, keys: []string{q}})
	})
}

func TestNoMessageIsLostWhenTheBrokerStopsAmidDeadLettering(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client) {
		q, dead := c.queueAndSink()
		bodies := numbered(1000)
		c.publish("", q, bodies...)
		s := c.subscribe(q, 0)
		for _, body := range bodies[:len(bodies)/2] {
			must(t, s.next(body).Reject(false))
		}
		c.restart()
		found := map[string]bool{}
		left, moved := c.subscribe(q, 0), c.subscribe(dead, 0)
		for len(found) < len(bodies) {
			select {
			case d := <-left.deliveries:
				found[string(d.Body)] = true
			case d := <-moved.deliveries:
				found[string(d.Body)] = true
			case <-time.After(harness.Patience):
				t.Fatalf("lost: %v", slices.DeleteFunc(bodies, func(body string) bool { return found[body] }))
			}
		}
		equal(t, "an empty delivery came", found[""], false)
	})
}

func TestAKeptDeadLetterSurvivesARestart(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client) {
		dlx := c.exchange("fanout")
		q := c.queue(atLeastOnce, amqp.Table{"x-dead-letter-exchange": dlx})
		c.publish("", q, "m")
		must(t, c.get(q, "m").Reject(false))
		c.wantStaysEmpty(q)
		c.flush()
		c.restart()
		c.wantDrained(q)
		wantDeaths(t, c.get(c.bind(c.sink(), dlx, ""), "m"), death{queue: q, reason: "rejected", count: 1, keys: []string{q}})
	})
}

func TestDelayedMessagesSurviveARestartEvenIfTransient(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client) {
		const delay = 2 * time.Second
		x := c.delayedExchange("fanout")
		q := c.bind(c.queue(), x, "")
		c.send(x, "", delayed("delivered before", time.Millisecond), delayed("far", 2000*long))
		must(t, c.get(q, "delivered before").Ack(false))
		transient := delayed("transient", delay)
		transient.DeliveryMode = amqp.Transient
		published := time.Now()
		c.send(x, "", transient, delayed("persistent", delay))
		c.restart()
		c.get(q, "transient")
		notBefore(t, "the message", published, delay)
		c.wantDrained(q, "persistent")
		c.waitReady(waiting(x), 1)
	})
}

func TestARetryKeepsWaitingAfterARestart(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client) {
		const wait = time.Second
		brief, lasting := c.queue(retryAfter(wait)), c.queue(retryAfter(long))
		c.publish("", brief, "m")
		c.publish("", lasting, "m")
		nacked := time.Now()
		c.fail(brief, "m", 1)
		c.fail(lasting, "m", 1)
		c.flush()
		c.restart()
		d := c.get(brief, "m")
		notBefore(t, "the retry", nacked, wait)
		wantHeaders(t, d, amqp.Table{"x-delivery-count": int64(1)})
		c.wantDrained(lasting)
		purged, err := c.QueuePurge(lasting, false)
		must(t, err)
		equal(t, "purged", purged, 1)
	})
}

func TestTheDeliveryCountSurvivesARestartWhichDoesNotRaiseIt(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client) {
		q, dead := c.queueAndSink(amqp.Table{"x-delivery-limit": 2})
		c.publish("", q, "m")
		c.fail(q, "m", 2)
		c.subscribe(q, 0).next("m")
		c.flush()
		c.restart()
		d := c.get(q, "m")
		wantHeaders(t, d, amqp.Table{"x-delivery-count": int64(2)})
		must(t, d.Nack(false, true))
		c.wantDrained(dead, "m")
	})
}

func TestKeysSurviveARestart(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client) {
		plain, cached := c.queue(deduplicating), c.queue(deduplicating, amqp.Table{"x-cache-ttl": ms(long)})
		for _, q := range []string{plain, cached} {
			transient := keyed("transient", "transient")
			transient.DeliveryMode = amqp.Transient
			c.send("", q, keyed("consumed", "consumed"), keyed("queued", "queued"), transient)
			must(t, c.get(q, "consumed").Ack(false))
		}
		c.flush()
		c.restart()
		c.restart()
		for _, q := range []string{plain, cached} {
			c.send("", q, keyed("consumed again", "consumed"), keyed("queued again", "queued"))
		}
		wantTransient := "transient again"
		if c.label == "quorum" { // which keeps every message, and so its key
			wantTransient = "transient"
		}
		for q, want := range map[string][]string{plain: {"consumed again", "queued"}, cached: {"queued"}} {
			c.send("", q, keyed("transient again", "transient"))
			equalSlices(t, "messages", slices.Sorted(slices.Values(c.drain(q))), append(want, wantTransient))
		}
	})
}

func TestACacheTTLRunsWhileTheBrokerIsDown(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client) {
		const ttl = time.Second
		q := c.queue(deduplicating, amqp.Table{"x-cache-ttl": ms(ttl)})
		c.send("", q, keyed("original", "key"))
		must(t, c.get(q, "original").Ack(false))
		c.flush()
		c.restartAfter(ttl + short)
		c.send("", q, keyed("later", "key"))
		c.wantDrained(q, "later")
	})
}

func TestAConfirmedDuplicateHasADurableOriginal(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client) {
		q := c.queue(deduplicating)
		must(t, connect(t, c.broker, c.label).plainChannel().Publish("", q, false, false, keyed("m", "key")))
		c.send("", q, keyed("m", "key"))
		c.restart()
		c.wantDrained(q, "m")
	})
}

func TestADeduplicationExchangeKeepsItsKeysOverARestart(t *testing.T) {
	eachStop(t, func(_ *testing.T, c *client) {
		x := c.deduplicatingExchange(100)
		q := c.bind(c.queue(), x, "")
		c.send(x, "", keyed("a", "a"))
		c.restart()
		c.send(x, "", keyed("a again", "a"), keyed("b", "b"))
		c.wantDrained(q, "a", "b")
	})
}
