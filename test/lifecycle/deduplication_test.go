package lifecycle

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

const keyHeader = "x-deduplication-header"

var deduplicating = amqp.Table{"x-message-deduplication": true}

func keyed(body, key string) amqp.Publishing { return withHeaders(body, amqp.Table{keyHeader: key}) }

func (c *client) deduplicatingExchange(size int, args ...amqp.Table) string {
	c.t.Helper()
	return c.exchange("x-message-deduplication", amqp.Table{"x-cache-size": size}, merged(args...))
}

// waitAdmitted publishes the message until it reaches the empty queue, and takes it.
func (c *client) waitAdmitted(exchange, queue string, message amqp.Publishing) {
	c.t.Helper()
	harness.Eventually(c.t, func() error {
		c.send(exchange, queue, message)
		if c.inspect(queue).Messages == 0 {
			return errors.New("the key is still held")
		}
		return nil
	})
	c.wantDrained(queue, string(message.Body))
}

func TestADuplicateIsConfirmedAndDropped(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		q, dead := c.queueAndSink(deduplicating)
		c.send("", q, keyed("a", "a"), keyed("a in the same burst", "a"), keyed("b", "b"))
		equal(t, "a mandatory duplicate came back", c.returned("", q, keyed("a later", "a")), false)
		wantHeaders(t, c.get(q, "a"), amqp.Table{keyHeader: "a"})
		c.wantDrained(q, "b")
		c.wantDrained(dead)
	})
}

func TestAMessageWithNoKeyPasses(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		for _, by := range []amqp.Table{nil, {"x-deduplicate-by": "message_id"}, {"x-deduplicate-by": "order"}} {
			q := c.queue(deduplicating, by)
			c.publish("", q, "m", "m")
			c.wantDrained(q, "m", "m")
		}
	})
}

func TestDeduplicationFalseKeepsDuplicates(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		q := c.queue(amqp.Table{"x-message-deduplication": false})
		c.send("", q, keyed("1", "key"), keyed("2", "key"))
		c.wantDrained(q, "1", "2")
	})
}

func TestTheKeyIsWhatDeduplicateByNames(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		message := func(body, id, correlation, order string) amqp.Publishing {
			m := withHeaders(body, amqp.Table{"order": order, keyHeader: "ignored"})
			m.MessageId, m.CorrelationId = id, correlation
			return m
		}
		for by, want := range map[string][]string{
			"message_id":     {"first", "same correlation", "same order"},
			"correlation_id": {"first", "same id", "same order"},
			"order":          {"first", "same id", "same correlation"},
		} {
			q := c.queue(deduplicating, amqp.Table{"x-deduplicate-by": by})
			c.send("", q, message("first", "1", "1", "1"), message("same id", "1", "2", "2"),
				message("same correlation", "3", "1", "3"), message("same order", "4", "4", "1"))
			c.wantDrained(q, want...)
		}
	})
}

func TestAKeyMayBeAStringAByteArrayOrAnInteger(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		q := c.queue(deduplicating)
		c.send("", q,
			withHeaders("bytes", amqp.Table{keyHeader: []byte{0, 255}}), withHeaders("bytes again", amqp.Table{keyHeader: []byte{0, 255}}),
			withHeaders("7", amqp.Table{keyHeader: int64(7)}), withHeaders("7 narrower", amqp.Table{keyHeader: int16(7)}),
			withHeaders("8", amqp.Table{keyHeader: int64(8)}))
		c.wantDrained(q, "bytes", "7", "8")
	})
}

func TestKeysAreComparedExactly(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		q := c.queue(deduplicating)
		prefix := strings.Repeat("k", 5000)
		keys := append(numbered(2000), "a", "A", "a ", "a\x00", prefix, prefix+"1", prefix+"2")
		var messages []amqp.Publishing
		for _, key := range keys {
			messages = append(messages, keyed(key, key))
		}
		c.send("", q, messages...)
		c.send("", q, messages...)
		equal(t, "ready", c.inspect(q).Messages, len(keys))
		c.subscribe(q, 0).next(keys...)
	})
}

func TestRacingPublishersLeaveOneMessageForEachKey(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		q := c.queue(deduplicating)
		publishers := []*client{c, connect(t, c.broker, c.label), connect(t, c.broker, c.label)}
		keys := numbered(200)
		var confirms []*amqp.DeferredConfirmation
		for _, key := range keys {
			for _, p := range publishers {
				confirm, err := p.PublishWithDeferredConfirm("", q, false, false, keyed(key, key))
				must(t, err)
				confirms = append(confirms, confirm)
			}
		}
		for _, confirm := range confirms {
			equal(t, "acked", c.acked(confirm), true)
		}
		equalSlices(t, "messages", slices.Sorted(slices.Values(c.drain(q))), keys)
	})
}

func TestEachQueueHasItsOwnKeys(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		x := c.exchange("fanout")
		a, b, plain := c.bind(c.queue(deduplicating), x, ""), c.bind(c.queue(deduplicating), x, ""), c.bind(c.queue(), x, "")
		c.send("", a, keyed("direct", "key"))
		c.send(x, "", keyed("1", "key"), keyed("2", "key"))
		c.wantDrained(a, "direct")
		c.wantDrained(b, "1")
		c.wantDrained(plain, "1", "2")
	})
}

func TestAKeyIsHeldWhileItsMessageIsUnackedOrRequeued(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		q := c.queue(deduplicating, retryAfter(short))
		c.send("", q, keyed("original", "key"))
		d := c.get(q, "original")
		c.send("", q, keyed("while unacked", "key"))
		must(t, d.Nack(false, true))
		c.send("", q, keyed("while waiting", "key"))
		must(t, c.get(q, "original").Ack(false))
		c.send("", q, keyed("after the ack", "key"))
		c.wantDrained(q, "after the ack")
	})
}

func TestAKeyIsReleasedHoweverItsMessageLeaves(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		for way, leave := range map[string]func(q string){
			"no-ack get": func(q string) { c.wantDrained(q, "original") },
			"reject":     func(q string) { must(t, c.get(q, "original").Reject(false)) },
			"limit":      func(q string) { c.fail(q, "original", 1) },
			"overflow":   func(q string) { c.publish("", q, "pusher") },
			"purge": func(q string) {
				_, err := c.QueuePurge(q, false)
				must(t, err)
			},
		} {
			q := c.queue(deduplicating, amqp.Table{"x-max-length": 1, "x-delivery-limit": 0})
			c.send("", q, keyed("original", "key"))
			leave(q)
			c.send("", q, keyed("after "+way, "key"))
			c.wantDrained(q, "after "+way)
		}

		q := c.queue(deduplicating)
		brief := keyed("original", "key")
		brief.Expiration = "1"
		c.send("", q, brief)
		c.waitReady(q, 0)
		c.waitAdmitted("", q, keyed("after expiry", "key"))
	})
}

func TestARefusedMessageHoldsNoKey(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		q := c.queue(deduplicating, refusing(1), amqp.Table{"x-cache-ttl": ms(long)})
		c.send("", q, keyed("filler", "filler"))
		c.wantNacked("", q, keyed("refused", "key"))
		c.send("", q, keyed("a duplicate needs no room", "filler"))
		c.wantDrained(q, "filler")
		c.send("", q, keyed("sent again", "key"))
		c.wantDrained(q, "sent again")
	})
}

func TestACacheTTLHoldsAKeyAfterItsMessageIsConsumed(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		q := c.queue(deduplicating, amqp.Table{"x-cache-ttl": ms(3 * short)})
		published := time.Now()
		c.send("", q, keyed("original", "key"))
		c.wantDrained(q, "original")
		c.waitAdmitted("", q, keyed("later", "key")) // so duplicates do not prolong it either
		notBefore(t, "the key's release", published, 3*short)
	})
}

func TestAKeyOutlastsItsCacheTTLWhileItsMessageIsQueued(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		q := c.queue(deduplicating, amqp.Table{"x-cache-ttl": 10})
		c.send("", q, keyed("original", "key"))
		time.Sleep(short)
		c.send("", q, keyed("duplicate", "key"))
		c.wantDrained(q, "original")
	})
}

func TestDeletingAQueueForgetsItsKeys(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		args := merged(deduplicating, amqp.Table{"x-cache-ttl": ms(long)})
		q := c.queue(args)
		c.send("", q, keyed("old", "key"))
		_, err := c.QueueDelete(q, false, false, false)
		must(t, err)
		must(t, c.declare(q, args))
		c.send("", q, keyed("new", "key"))
		c.wantDrained(q, "new")
	})
}

func TestADeadLetterThatReturnsToItsQueueIsNoDuplicate(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		work := harness.Name("q")
		wait := c.queue(deadLettersTo(work), amqp.Table{"x-message-ttl": 10})
		must(t, c.declare(work, deadLettersTo(wait), deduplicating, amqp.Table{"x-cache-ttl": ms(long)}))
		c.send("", work, keyed("m", "key"))
		for range 2 {
			must(t, c.get(work, "m").Reject(false))
		}
		must(t, c.get(work, "m").Ack(false))
		c.send("", work, keyed("duplicate", "key"))
		c.wantDrained(work)
	})
}

func TestADeduplicationExchangeFansOutEachKeyOnce(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		x := c.deduplicatingExchange(100)
		queues := []string{c.bind(c.queue(), x, "one"), c.bind(c.queue(), x, "other")}
		c.send(x, "any", keyed("a", "a"), keyed("a again", "a"), persistent("no key"), persistent("no key"), keyed("b", "b"))
		for _, q := range queues {
			c.wantDrained(q, "a", "no key", "no key", "b")
		}
		equal(t, "a mandatory duplicate came back", c.returned(x, "any", keyed("a once consumed", "a")), false)
		c.wantStaysEmpty(queues...)
	})
}

func TestADeduplicationExchangeForgetsItsOldestKeysBeyondItsSize(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		x := c.deduplicatingExchange(2)
		q := c.bind(c.queue(), x, "")
		for _, key := range []string{"a", "b", "c", "b", "c", "a"} {
			c.send(x, "", keyed(key, key))
		}
		c.wantDrained(q, "a", "b", "c", "a")
	})
}

func TestADeduplicationExchangeForgetsAKeyAfterItsOwnOrTheMessagesTTL(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		ttl := amqp.Table{"x-cache-ttl": ms(2 * short)}
		for _, test := range []struct{ args, headers amqp.Table }{{ttl, nil}, {nil, ttl}, {amqp.Table{"x-cache-ttl": ms(long)}, ttl}} {
			x := c.deduplicatingExchange(100, test.args)
			q := c.bind(c.queue(), x, "")
			published := time.Now()
			c.send(x, "", withHeaders("original", merged(test.headers, amqp.Table{keyHeader: "key"})))
			c.wantDrained(q, "original")
			c.waitAdmitted(x, q, keyed("later", "key"))
			notBefore(t, "the key's release", published, 2*short)
		}
	})
}

func TestATransactionMayReplaceAMessageByOneWithItsKey(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		q := c.queue(deduplicating)
		c.send("", q, keyed("original", "key"))
		tx := c.plainChannel()
		must(t, tx.Tx())
		d, _, err := tx.Get(q, false)
		must(t, errors.Join(err, d.Ack(false)))
		for _, body := range []string{"replacement", "duplicate"} {
			must(t, tx.Publish("", q, false, false, keyed(body, "key")))
		}
		must(t, tx.TxCommit())
		c.wantDrained(q, "replacement")
	})
}
