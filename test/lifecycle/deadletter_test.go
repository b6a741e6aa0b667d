package lifecycle

import (
	"maps"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/internal/wire"
	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/raw"
)

var (
	testsBegan  = time.Now().Truncate(time.Second)
	atLeastOnce = amqp.Table{"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}
)

// death is an entry of x-death, without its time.
type death struct {
	queue, reason string
	count         int64
	exchange      string
	keys          []string
	expiration    string
}

func (d death) table() amqp.Table {
	table := amqp.Table{"count": d.count, "reason": d.reason, "queue": d.queue, "exchange": d.exchange, "routing-keys": array(d.keys...)}
	if d.expiration != "" {
		table["original-expiration"] = d.expiration
	}
	return table
}

// array returns the only form in which amqp091-go takes and gives a field array.
func array[T any](items ...T) []any {
	values := make([]any, len(items))
	for i, item := range items {
		values[i] = item
	}
	return values
}

// wantDeaths checks the whole of x-death, latest first.
func wantDeaths(t *testing.T, d amqp.Delivery, want ...death) {
	t.Helper()
	entries, _ := d.Headers["x-death"].([]any)
	if len(entries) != len(want) {
		t.Fatalf("x-death is %#v, want %+v", d.Headers["x-death"], want)
	}
	for i, entry := range entries {
		table, _ := entry.(amqp.Table)
		if at, _ := table["time"].(time.Time); at.Before(testsBegan) || at.After(time.Now()) {
			t.Fatalf("the time in %#v is not a timestamp of this run", entry)
		}
		table = maps.Clone(table)
		delete(table, "time")
		equalTables(t, "entry of x-death", table, want[i].table())
	}
}

func firstAndLast(first, last death) amqp.Table {
	return amqp.Table{
		"x-first-death-queue": first.queue, "x-first-death-reason": first.reason, "x-first-death-exchange": first.exchange,
		"x-last-death-queue": last.queue, "x-last-death-reason": last.reason, "x-last-death-exchange": last.exchange,
	}
}

func TestADeadLetterHasExactlyRabbitMQsHeaders(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		for _, test := range []struct {
			reason string
			args   amqp.Table
			kill   func(q string) error
		}{
			{"rejected", nil, func(q string) error { return c.get(q, "m").Reject(false) }},
			{"rejected", nil, func(q string) error { return c.get(q, "m").Nack(false, false) }},
			{"expired", amqp.Table{"x-message-ttl": 1}, nil},
			{"maxlen", amqp.Table{"x-max-length": 0}, nil},
		} {
			x, dlx := c.exchange("direct"), c.exchange("direct")
			dead := c.bind(c.sink(), dlx, "key")
			q := c.bind(c.queue(amqp.Table{"x-dead-letter-exchange": dlx}, test.args), x, "key")
			c.send(x, "key", withHeaders("m", amqp.Table{"own": int16(7)}))
			if test.kill != nil {
				must(t, test.kill(q))
			}
			d := c.get(dead, "m")
			want := death{queue: q, reason: test.reason, count: 1, exchange: x, keys: []string{"key"}}
			wantDeaths(t, d, want)
			delete(d.Headers, "x-death")
			equalTables(t, "the other headers", d.Headers, merged(firstAndLast(want, want), amqp.Table{"own": int16(7)}))
			equal(t, "exchange", d.Exchange, dlx)
			equal(t, "routing key", d.RoutingKey, "key")
			c.wantDrained(q)
		}
	})
}

func TestTheFieldsOfADeathComeInRabbitMQsOrder(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q, dead := c.queueAndSink()
		c.send("", q, expiring("m", time.Millisecond))
		c.waitReady(dead, 1)

		conn := raw.Dial(t, c.broker.Addr)
		conn.Handshake(raw.Guest())
		raw.Call[*wire.BasicGetOk](conn, 1, &wire.BasicGet{Queue: dead, NoAck: true})
		encoded, _ := conn.Content()
		var properties wire.Properties
		must(t, properties.Parse(encoded))
		deaths, _ := properties.Headers().Get("x-death")
		var fields []string
		for entry := range deaths.Items() {
			table, _ := entry.Table()
			for name, value := range table.All() {
				fields = append(fields, string(name)+":"+string(rune(value.Kind)))
			}
		}
		equalSlices(t, "fields", fields,
			[]string{"count:l", "reason:S", "queue:S", "time:T", "exchange:S", "routing-keys:A", "original-expiration:S"})
	})
}

func TestADeadLetterKeepsItsPropertiesButNotItsExpiration(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q, dead := c.queueAndSink()
		body := string(make([]byte, 300_000))
		sent := amqp.Publishing{
			ContentType: "type", ContentEncoding: "encoding", DeliveryMode: amqp.Persistent, Priority: 3,
			CorrelationId: "correlation", ReplyTo: "reply", Expiration: "3600000", MessageId: "id",
			Timestamp: time.Unix(1e9, 0), Type: "kind", UserId: "guest", AppId: "app", Body: []byte(body),
		}
		c.send("", q, sent)
		must(t, c.get(q, body).Nack(false, true))
		must(t, c.get(q, body).Reject(false))
		d := c.get(dead, body)
		wantDeaths(t, d, death{queue: q, reason: "rejected", count: 1, keys: []string{q}, expiration: "3600000"})
		equalSlices(t, "text properties",
			[]string{d.ContentType, d.ContentEncoding, d.CorrelationId, d.ReplyTo, d.Expiration, d.MessageId, d.Type, d.UserId, d.AppId},
			[]string{"type", "encoding", "correlation", "reply", "", "id", "kind", "guest", "app"})
		equalSlices(t, "mode, priority and timestamp",
			[]int64{int64(d.DeliveryMode), int64(d.Priority), d.Timestamp.Unix()}, []int64{2, 3, 1e9})
		equal(t, "redelivered", d.Redelivered, false)
		equal(t, "routing key", d.RoutingKey, dead)
	})
}

func TestAMultipleNackDeadLettersInOrder(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q, dead := c.queueAndSink()
		bodies := numbered(100)
		c.publish("", q, bodies...)
		must(t, c.subscribe(q, 0).next(bodies...).Nack(true, false))
		c.wantDrained(dead, bodies...)
	})
}

func TestARejectInATransactionDeadLettersAtCommit(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q, dead := c.queueAndSink()
		c.publish("", q, "m")
		tx := c.plainChannel()
		must(t, tx.Tx())
		must(t, tx.get(q, "m").Reject(false))
		c.wantStaysEmpty(dead)
		must(t, tx.TxCommit())
		c.wantDrained(dead, "m")
	})
}

func TestADeadLetterFollowsItsCCKeysUnlessTheQueueNamesAKey(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		x, dlx := c.exchange("direct"), c.exchange("direct")
		byKey, byCC, byName := c.bind(c.sink(), dlx, "key"), c.bind(c.sink(), dlx, "cc"), c.bind(c.sink(), dlx, "named")
		q := c.bind(c.queue(amqp.Table{"x-dead-letter-exchange": dlx}), x, "key")
		named := c.bind(c.queue(amqp.Table{"x-dead-letter-exchange": dlx, "x-dead-letter-routing-key": "named"}), x, "key")
		c.send(x, "key", withHeaders("m", amqp.Table{"CC": array("cc"), "BCC": array("bcc")}))

		must(t, c.get(q, "m").Reject(false))
		for _, dead := range []string{byKey, byCC} {
			d := c.get(dead, "m")
			wantDeaths(t, d, death{queue: q, reason: "rejected", count: 1, exchange: x, keys: []string{"key", "cc"}})
			wantHeaders(t, d, amqp.Table{"CC": array("cc"), "BCC": nil})
			equal(t, "routing key", d.RoutingKey, "key")
		}
		must(t, c.get(named, "m").Reject(false))
		wantDeaths(t, c.get(byName, "m"), death{queue: named, reason: "rejected", count: 1, exchange: x, keys: []string{"key", "cc"}})
		c.wantStaysEmpty(byKey, byCC, byName)
	})
}

func TestADeadLetterExchangeMayBeInternalAndHaveAnAlternate(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		alternate, dlx := c.exchange("fanout"), harness.Name("x")
		dead := c.bind(c.sink(), alternate, "")
		q := c.queue(amqp.Table{"x-dead-letter-exchange": dlx}) // before the exchange exists
		must(t, c.ExchangeDeclare(dlx, "direct", true, false, true, false, amqp.Table{"alternate-exchange": alternate}))
		c.publish("", q, "m")
		must(t, c.get(q, "m").Reject(false))
		c.wantDrained(dead, "m")
	})
}

func TestDeathsAreCountedByQueueAndReasonLatestFirst(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		work := harness.Name("q")
		wait := c.queue(deadLettersTo(work), amqp.Table{"x-message-ttl": 10})
		must(t, c.declare(work, deadLettersTo(wait)))
		c.publish("", work, "m")
		d := c.get(work, "m")
		for count := int64(1); count <= 3; count++ {
			must(t, d.Reject(false))
			d = c.get(work, "m")
			first := death{queue: work, reason: "rejected", count: count, keys: []string{work}}
			last := death{queue: wait, reason: "expired", count: count, keys: []string{wait}}
			wantDeaths(t, d, last, first)
			wantHeaders(t, d, firstAndLast(first, last))
		}
	})
}

func TestARepublishedDeathIsPassedThroughButNotBelieved(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q, dead := c.queueAndSink()
		claim := death{queue: q, reason: "rejected", count: 5, keys: []string{q}}
		for _, count := range []amqp.Table{{"count": int64(5)}, {"count": int8(5)}, {"count": "5"}} {
			headers := amqp.Table{"x-death": array(merged(claim.table(), amqp.Table{"time": time.Unix(1e9, 0)}, count))}
			c.send("", q, withHeaders("m", headers))
			d := c.get(q, "m")
			wantHeaders(t, d, headers)
			must(t, d.Reject(false))
			wantDeaths(t, c.get(dead, "m"), death{queue: q, reason: "rejected", count: 1, keys: []string{q}})
		}
	})
}

func TestAMalformedDeathHeaderIsTolerated(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q, dead := c.queueAndSink()
		for _, headers := range []amqp.Table{{"x-death": "text"}, {"x-death": array(int32(1))}, {"x-death": array(amqp.Table{})}} {
			c.send("", q, withHeaders("m", headers))
			must(t, c.get(q, "m").Reject(false))
			wantDeaths(t, c.get(dead, "m"), death{queue: q, reason: "rejected", count: 1, keys: []string{q}})
		}
	})
}

func TestARepublishedDeathDoesNotCountAsACycle(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q, dead := c.queueAndSink(amqp.Table{"x-message-ttl": 1})
		claim := death{queue: dead, reason: "expired", count: 1, keys: []string{dead}}
		c.send("", q, withHeaders("m", amqp.Table{"x-death": array(merged(claim.table(), amqp.Table{"time": time.Unix(1e9, 0)}))}))
		wantDeaths(t, c.get(dead, "m"), death{queue: q, reason: "expired", count: 1, keys: []string{q}})
	})
}

func TestTwoFullQueuesThatDeadLetterIntoEachOtherComeToRest(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		toA, toB := c.exchange("fanout"), c.exchange("fanout")
		a := c.bind(c.queue(amqp.Table{"x-max-length": 1, "x-dead-letter-exchange": toB}), toA, "")
		b := c.bind(c.queue(amqp.Table{"x-max-length": 1, "x-dead-letter-exchange": toA}), toB, "")
		witness := c.bind(c.bind(c.sink(), toA, ""), toB, "")
		c.publish("", a, "a")
		c.publish("", b, "b")
		c.publish("", a, "extra")
		// "a" pushes out "b", which pushes out "extra", which pushes out "a", which has been in a.
		// In a cluster the letters of two queues may reach a third in either order.
		c.waitReady(witness, 4)
		equalSlices(t, "dead letters", slices.Sorted(slices.Values(c.drain(witness))), []string{"a", "a", "b", "extra"})
		c.wantStaysEmpty(witness)
		equalSlices(t, "what is left", append(c.drain(a), c.drain(b)...), []string{"b", "extra"})
	})
}

func TestACycleIsCutForEachTargetSeparately(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		dlx := c.exchange("fanout")
		q := c.bind(c.queue(amqp.Table{"x-message-ttl": 10, "x-dead-letter-exchange": dlx}), dlx, "")
		innocent := c.bind(c.sink(), dlx, "")
		c.publish("", q, "m")
		c.get(innocent, "m")
		c.wantStaysEmpty(q, innocent)
	})
}

func TestARejectedMessageMayReturnToItsOwnQueue(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q := c.queue(amqp.Table{"x-dead-letter-exchange": ""})
		c.publish("", q, "m")
		for range 3 {
			must(t, c.get(q, "m").Reject(false))
		}
		wantDeaths(t, c.get(q, "m"), death{queue: q, reason: "rejected", count: 3, keys: []string{q}})
	})
}

func TestPurgeDeleteAndAckNeverDeadLetter(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q, dead := c.queueAndSink(amqp.Table{"x-message-ttl": ms(long)})
		c.publish("", q, "acked", "purged")
		must(t, c.get(q, "acked").Ack(false))
		purged, err := c.QueuePurge(q, false)
		must(t, err)
		equal(t, "purged", purged, 1)
		c.publish("", q, "deleted")
		_, err = c.QueueDelete(q, false, false, false)
		must(t, err)
		c.wantStaysEmpty(dead)
	})
}

// deadEnds set up a dead-letter exchange that cannot take a message. They return
// a repair, which returns the queue that then gets dead letters.
var deadEnds = map[string]func(c *client, dlx string) (repair func() string){
	"missing exchange": func(c *client, dlx string) func() string {
		return func() string {
			must(c.t, c.ExchangeDeclare(dlx, "fanout", true, false, false, false, nil))
			return c.bind(c.sink(), dlx, "")
		}
	},
	"no binding": func(c *client, dlx string) func() string {
		must(c.t, c.ExchangeDeclare(dlx, "fanout", true, false, false, false, nil))
		return func() string { return c.bind(c.sink(), dlx, "") }
	},
	"full queue": func(c *client, dlx string) func() string {
		must(c.t, c.ExchangeDeclare(dlx, "fanout", true, false, false, false, nil))
		dead := c.bind(c.queue(refusing(1), amqp.Table{"x-queue-type": "classic"}), dlx, "")
		c.publish("", dead, "filler")
		return func() string {
			must(c.t, c.get(dead, "filler").Ack(false))
			return dead
		}
	},
}

func TestADeadLetterThatNobodyTakesIsDroppedByDefault(t *testing.T) {
	t.Parallel()
	for name, deadEnd := range deadEnds {
		t.Run(name, func(t *testing.T) {
			eachLabel(t, func(t *testing.T, c *client) {
				dlx := harness.Name("x")
				repair := deadEnd(c, dlx)
				q := c.queue(amqp.Table{"x-dead-letter-exchange": dlx})
				c.publish("", q, "lost", "found")
				must(t, c.get(q, "lost").Reject(false))
				c.flush()
				time.Sleep(2 * short) // nothing tells a client that the attempt is over
				dead := repair()
				must(t, c.get(q, "found").Reject(false))
				c.get(dead, "found")
				c.wantStaysEmpty(q, dead)
			})
		})
	}
}

func TestAtLeastOnceKeepsADeadLetterUntilSomebodyTakesIt(t *testing.T) {
	t.Parallel()
	for name, deadEnd := range deadEnds {
		t.Run(name, func(t *testing.T) {
			eachKancilLabel(t, func(t *testing.T, c *client) {
				dlx := harness.Name("x")
				repair := deadEnd(c, dlx)
				q := c.queue(amqp.Table{"x-dead-letter-exchange": dlx, "x-dead-letter-strategy": "at-least-once"})
				c.publish("", q, "m")
				must(t, c.get(q, "m").Reject(false))
				c.wantStaysEmpty(q)
				wantDeaths(t, c.get(repair(), "m"), death{queue: q, reason: "rejected", count: 1, keys: []string{q}})
			})
		})
	}
}

func TestAtLeastOnceDeliversInOrderWhenNothingIsWrong(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		q, dead := c.queueAndSink(atLeastOnce, amqp.Table{"x-message-ttl": 1})
		bodies := numbered(20)
		c.publish("", q, bodies...)
		c.wantDrained(dead, bodies...)
	})
}
