package protocol

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

// forEachStop runs a test twice. Its restart function kills the broker in one
// run and sends SIGTERM in the other, and returns a client of the new process.
func forEachStop(t *testing.T, test func(t *testing.T, c *client, restart func() *client)) {
	t.Helper()
	t.Parallel()
	for name, stop := range map[string]func(*harness.Broker){
		"kill": (*harness.Broker).Kill, "SIGTERM": (*harness.Broker).Terminate,
	} {
		t.Run(name, func(t *testing.T) {
			b := startProcess(t)
			test(t, connect(t, b), func() *client {
				stop(b)
				b.Restart()
				return connect(t, b)
			})
		})
	}
}

func TestDurableDefinitionsSurvive(t *testing.T) {
	forEachStop(t, func(t *testing.T, c *client, restart func() *client) {
		fallback := c.exchange("fanout", nil)
		topic, headers := c.exchange("topic", alternate(fallback)), c.exchange("headers", nil)
		must(t, c.ExchangeBind(headers, "a.#", topic, false, nil))
		leftovers, builtIn := c.boundQueue(fallback, ""), c.boundQueue("amq.direct", "key")
		quorum := amqp.Table{"x-queue-type": "quorum"}
		c.queueArgs = quorum
		matched := c.queue()
		must(t, c.QueueBind(matched, "", headers, false, amqp.Table{"n": int32(1)}))

		c = restart()
		c.send(topic, "a.b", amqp.Publishing{Headers: amqp.Table{"n": int32(1)}, Body: []byte("match")})
		c.send(topic, "a.b", amqp.Publishing{Headers: amqp.Table{"n": int32(2)}, Body: []byte("mismatch")})
		c.publish(topic, "b", "unmatched")
		c.publish("amq.direct", "key", "direct")
		c.wantDrained(matched, "match")
		c.wantDrained(leftovers, "unmatched")
		c.wantDrained(builtIn, "direct")
		_, err := c.QueueDeclare(matched, true, false, false, false, quorum)
		must(t, err)
		_, err = c.QueueDeclare(matched, true, false, false, false, nil)
		equal(t, "redeclare as classic failed", err != nil, true)
	})
}

func TestTransientThingsDoNotSurvive(t *testing.T) {
	forEachStop(t, func(t *testing.T, c *client, restart func() *client) {
		must(t, c.ExchangeDeclare("transient", "fanout", false, false, false, false, nil))
		durable := c.boundQueue("transient", "")
		_, err := c.QueueDeclare("transient", false, false, false, false, nil)
		must(t, err)
		_, err = c.QueueDeclare("exclusive", true, false, true, false, nil)
		must(t, err)
		c.publish("", "transient", "persistent in a transient queue")
		c.publish("", durable, "before")
		c.send("", durable, amqp.Publishing{Body: []byte("transient")})
		c.publish("", durable, "after")

		c = restart()
		equal(t, "transient queue exists", c.hasQueue("transient"), false)
		equal(t, "exclusive queue exists", c.hasQueue("exclusive"), false)
		equal(t, "transient exchange exists", c.hasExchange("transient"), false)
		must(t, c.ExchangeDeclare("transient", "fanout", false, false, false, false, nil))
		equal(t, "returned for want of the old binding", c.returned("transient", ""), true)
		c.wantBodies(durable, "before", "after")
	})
}

// wantBodies is wantDrained for when a crash may have set any redelivered flag.
func (c *client) wantBodies(queue string, want ...string) {
	c.t.Helper()
	got := c.drain(queue)
	for i := range got {
		got[i] = strings.TrimSuffix(got[i], " again")
	}
	equalSlices(c.t, "messages in "+queue, got, want)
}

func TestRemovalsSurvive(t *testing.T) {
	forEachStop(t, func(t *testing.T, c *client, restart func() *client) {
		x, deletedExchange := c.exchange("direct", nil), c.exchange("direct", nil)
		unbound, deleted, replaced := c.boundQueue(x, "key"), c.queue(), c.queue()
		c.publish("", replaced, "old")
		must(t, c.QueueUnbind(unbound, "key", x, nil))
		must(t, c.ExchangeDelete(deletedExchange, false, false))
		for _, q := range []string{deleted, replaced} {
			_, err := c.QueueDelete(q, false, false, false)
			must(t, err)
		}
		_, err := c.QueueDeclare(replaced, true, false, false, false, nil)
		must(t, err)
		c.publish("", replaced, "new")

		c = restart()
		equal(t, "deleted queue exists", c.hasQueue(deleted), false)
		equal(t, "deleted exchange exists", c.hasExchange(deletedExchange), false)
		equal(t, "returned for want of a binding", c.returned(x, "key"), true)
		c.wantBodies(replaced, "new")
	})
}

func TestConfirmedAndCommittedMessagesSurvive(t *testing.T) {
	forEachStop(t, func(t *testing.T, c *client, restart func() *client) {
		x := c.exchange("fanout", nil)
		copies, many, committed := []string{c.boundQueue(x, ""), c.boundQueue(x, "")}, c.queue(), c.queue()
		large := noise(9 * mib)
		c.send(x, "key", everyProperty())
		c.publish(x, "key", string(large))
		c.publishNumbered("", many, amqp.Persistent, 3000, 100)
		tx := c.transaction()
		tx.publish("", committed, "committed")
		must(t, tx.TxCommit())
		tx.publish("", committed, "not committed")

		restart()
		c = restart()
		for _, q := range copies {
			d := c.get(q)
			wantEveryProperty(t, d)
			equal(t, "exchange and key", [2]string{d.Exchange, d.RoutingKey}, [2]string{x, "key"})
			equal(t, "large body intact", bytes.Equal(c.get(q).Body, large), true)
		}
		c.consumeNumbered(many, 3000, 100)
		c.wantBodies(committed, "committed")
	})
}

func TestOddNamesSurvive(t *testing.T) {
	forEachStop(t, func(t *testing.T, c *client, restart func() *client) {
		names := oddNames()
		for _, name := range names {
			_, err := c.QueueDeclare(name, true, false, false, false, nil)
			must(t, err)
			c.publish("", name, name)
		}
		c = restart()
		for _, name := range names {
			c.wantBodies(name, name)
		}
	})
}

func TestStopInMidStreamLosesNothingConfirmed(t *testing.T) {
	forEachStop(t, func(t *testing.T, c *client, restart func() *client) {
		const publishedMax = 20_000
		q := c.queue()
		confirms := c.NotifyPublish(make(chan amqp.Confirmation, publishedMax))
		stopped := make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < publishedMax && err == nil; i++ {
				err = c.Publish("", q, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(strconv.Itoa(i))})
			}
			stopped <- err
		}()
		confirmed := 0
		for ; confirmed < 1000; confirmed++ {
			equal(t, "acked", receive(t, confirms).Ack, true)
		}

		after := restart()
		_ = receive(t, stopped) // the publisher may have finished or lost its connection
		for confirm := range confirms {
			if confirm.Ack {
				confirmed = int(confirm.DeliveryTag)
			}
		}
		kept := after.inspect(q).Messages
		if kept < confirmed {
			t.Fatalf("%d messages are left of %d confirmed", kept, confirmed)
		}
		deliveries, _ := after.consume(q)
		for i := range kept {
			receiveBodies(t, deliveries, strconv.Itoa(i))
		}
	})
}

func TestHeldDeliveryComesBackFlagged(t *testing.T) {
	forEachStop(t, func(t *testing.T, c *client, restart func() *client) {
		q := c.queue()
		c.publish("", q, "held")
		c.get(q)
		c.publish("", q, "never delivered")
		c = restart()
		d := c.get(q)
		equal(t, "body", string(d.Body), "held")
		equal(t, "redelivered", d.Redelivered, true)
		c.wantBodies(q, "never delivered")
	})
}

func TestSIGTERMClosesConnectionsAndLosesNothing(t *testing.T) {
	b := startProcess(t)
	c := connect(t, b)
	q, purged := c.queue(), c.filledQueue()
	c.publish("", q, "acked", "held", "rejected", "requeued", "untouched")
	must(t, c.get(q).Ack(false))
	c.get(q)
	must(t, c.get(q).Reject(false))
	must(t, c.get(q).Reject(true))
	unconfirmed := c.plainChannel()
	unconfirmed.publish("", q, "unconfirmed")
	_, err := unconfirmed.QueuePurge(purged, false)
	must(t, err)
	c.inspect(q)
	unresponsive := connectRaw(t, b) // never sends close-ok

	b.Terminate()
	const forced = "CONNECTION_FORCED - broker forced connection closure with reason 'shutdown'"
	c.wantClosed(320, forced)
	equal(t, "close", unresponsive.Refusal(), "connection 320 0/0 "+forced)
	b.Restart()
	c = connect(t, b)
	c.wantDrained(q, "held again", "requeued again", "untouched", "unconfirmed")
	c.wantDrained(purged)
}

func TestNewMessagesAreNotTakenForSettledOnes(t *testing.T) {
	forEachStop(t, func(t *testing.T, c *client, restart func() *client) {
		q := c.queue()
		for round := range 3 {
			c.send("", q, amqp.Publishing{Body: []byte("transient")})
			must(t, c.get(q).Ack(false))
			c = restart()
			body := fmt.Sprint("round ", round)
			c.publish("", q, body)
			c = restart()
			c.wantBodies(q, body)
			// A confirm covers what was journaled before it, such as that removal.
			c.publish("", c.queue(), "sync")
		}
	})
}

func TestHashExchangesMapKeysAsBeforeARestart(t *testing.T) {
	forEachStop(t, func(t *testing.T, c *client, restart func() *client) {
		for _, kind := range []string{"x-consistent-hash", "x-modulus-hash"} {
			x := c.exchange(kind, nil)
			leaver, twice := c.boundQueue(x, "7"), c.boundQueue(x, "10", "20")
			queues := []string{twice, c.boundQueue(x, "20"), c.boundQueue(x, "30"), c.boundQueue(x, "10")}
			must(t, c.QueueUnbind(twice, "10", x, nil))
			must(t, c.QueueUnbind(leaver, "7", x, nil))
			before := c.spread(x, queues, byKey)
			equal(t, "the binding that is left routes", share(before, twice) > 0, true)
			c = restart()
			equalSlices(t, "queues after the restart", c.spread(x, queues, byKey), before)
		}
	})
}
