package lifecycle

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func delayed(body string, delay time.Duration) amqp.Publishing {
	return withHeaders(body, amqp.Table{"x-delay": ms(delay)})
}

// delayedExchange declares a delayed exchange that routes like kind.
func (c *client) delayedExchange(kind string, args ...amqp.Table) string {
	c.t.Helper()
	return c.exchange("x-delayed-message", amqp.Table{"x-delayed-type": kind}, merged(args...))
}

// waiting names the queue whose passive declare counts an exchange's delayed messages.
func waiting(exchange string) string { return "amq.delayed." + exchange }

func TestADelayedMessageArrivesWholeWithItsDelayNegated(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		x := c.delayedExchange("direct")
		q := c.bind(c.queue(), x, "key")
		message := withHeaders("m", amqp.Table{"x-delay": ms(short), "own": "header"})
		message.MessageId = "id"
		published := time.Now()
		c.send(x, "key", message)
		d := c.get(q, "m")
		notBefore(t, "the message", published, short)
		equalTables(t, "headers", d.Headers, amqp.Table{"x-delay": -ms(short), "own": "header"})
		equalSlices(t, "exchange, key and id", []string{d.Exchange, d.RoutingKey, d.MessageId}, []string{x, "key", "id"})
		equal(t, "redelivered", d.Redelivered, false)
	})
}

func TestADelayMayBeAnIntegerAFloatOrANumericString(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		const delay = 120 * time.Millisecond
		x := c.delayedExchange("fanout")
		s := c.subscribe(c.bind(c.queue(), x, ""), 0)
		for _, headers := range []amqp.Table{
			{"x-delay": int8(120)}, {"x-delay": int16(120)}, {"x-delay": int32(120)},
			{"x-delay": float32(120)}, {"x-delay": 120.5}, {"x-delay": "120"}, {"x-delay": "120.5"},
		} {
			body := fmt.Sprintf("%#v", headers)
			published := time.Now()
			c.send(x, "", withHeaders(body, headers))
			s.next(body)
			notBefore(t, body, published, delay)
		}
	})
}

func TestAMessageWithNoUsableDelayIsRoutedAtOnce(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		x := c.delayedExchange("fanout")
		q := c.bind(c.queue(), x, "")
		for _, headers := range []amqp.Table{
			nil, {"x-delay": int32(0)}, {"x-delay": -ms(long)}, {"x-delay": "soon"}, {"x-delay": ""}, {"x-delay": true}, {"x-delay": nil},
		} {
			body := fmt.Sprintf("%#v", headers)
			c.send(x, "", withHeaders(body, headers))
			equal(t, "ready after the confirm of "+body, c.inspect(q).Messages, 1)
			equalTables(t, "headers", c.get(q, body).Headers, headers)
		}
		c.send(x, "", withHeaders("not a number", amqp.Table{"x-delay": math.NaN()}))
		c.get(q, "not a number")
	})
}

func TestAnOrdinaryExchangeIgnoresTheDelayHeader(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q := c.queue()
		c.send("", q, delayed("m", long))
		wantHeaders(t, c.get(q, "m"), amqp.Table{"x-delay": ms(long)})
	})
}

func TestNoDelayedMessageIsEarlyLostOrRepeated(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		x := c.delayedExchange("fanout")
		s := c.subscribe(c.bind(c.queue(), x, ""), 0)
		due := map[string]time.Time{}
		c.send(x, "", delayed("much later", long))
		for _, body := range numbered(300) {
			delay := time.Duration(1+rand.IntN(600)) * time.Millisecond
			due[body] = time.Now().Add(delay)
			must(t, c.Publish(x, "", false, false, delayed(body, delay)))
		}
		for len(due) > 0 {
			body := string(receive(t, s.deliveries).Body)
			if at, ok := due[body]; !ok || time.Now().Before(at) {
				t.Fatalf("%q came again, or before %v", body, at)
			}
			delete(due, body)
		}
		wantSilence(t, s.deliveries)
	})
}

func TestMessagesWithTheSameDelayKeepTheirOrder(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		x := c.delayedExchange("fanout")
		q := c.bind(c.queue(), x, "")
		bodies := numbered(200)
		var messages []amqp.Publishing
		for _, body := range bodies {
			messages = append(messages, delayed(body, short))
		}
		c.send(x, "", messages...)
		c.wantDrained(q, bodies...)
	})
}

func TestADelayedMessageIsRoutedWhenItIsDue(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		x := c.delayedExchange("direct")
		before, after := c.bind(c.queue(), x, "key"), c.queue()
		c.send(x, "key", delayed("m", 2*time.Second))
		c.bind(after, x, "key")
		must(t, c.QueueUnbind(before, "key", x, nil))
		c.wantDrained(after, "m")
		c.wantDrained(before)
	})
}

func TestADelayedExchangeRoutesLikeItsDelayedType(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		topic := c.delayedExchange("topic")
		match, other := c.bind(c.queue(), topic, "a.*"), c.bind(c.queue(), topic, "b.*")
		c.send(topic, "a.b", delayed("topic", short))
		c.wantDrained(match, "topic")

		headers := c.delayedExchange("headers")
		must(t, c.QueueBind(match, "", headers, false, amqp.Table{"kind": "a"}))
		must(t, c.QueueBind(other, "", headers, false, amqp.Table{"kind": "b"}))
		c.send(headers, "", withHeaders("headers", amqp.Table{"x-delay": ms(short), "kind": "a"}))
		c.wantDrained(match, "headers")
		c.wantDrained(other)
	})
}

func TestADelayedMessageFollowsItsCCAndBCCKeys(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		x := c.delayedExchange("direct")
		queues := []string{c.bind(c.queue(), x, "key"), c.bind(c.queue(), x, "cc"), c.bind(c.queue(), x, "bcc")}
		c.send(x, "key", withHeaders("m", amqp.Table{"x-delay": ms(short), "CC": array("cc"), "BCC": array("bcc")}))
		for _, q := range queues {
			wantHeaders(t, c.get(q, "m"), amqp.Table{"CC": array("cc"), "BCC": nil})
		}
	})
}

func TestAMandatoryDelayedMessageIsNeitherReturnedNorCopiedEarly(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		alternate := c.exchange("fanout")
		spare := c.bind(c.queue(), alternate, "")
		for _, args := range []amqp.Table{nil, {"alternate-exchange": alternate}} {
			x := c.delayedExchange("direct", args)
			q := c.bind(c.queue(), x, "key")
			published := time.Now()
			equal(t, "returned", c.returned(x, "key", delayed("m", short)), false)
			c.get(q, "m")
			notBefore(t, "the message", published, short)
			c.wantStaysEmpty(q, spare)
		}
	})
}

func TestADueMessageThatMatchesNothingGoesToTheAlternateExchange(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		alternate := c.exchange("fanout")
		spare := c.bind(c.queue(), alternate, "")
		x := c.delayedExchange("direct", amqp.Table{"alternate-exchange": alternate})
		published := time.Now()
		equal(t, "returned", c.returned(x, "key", delayed("m", short)), false)
		c.get(spare, "m")
		notBefore(t, "the message", published, short)
		c.wantStaysEmpty(spare)
	})
}

func TestADueMessageThatIsUnroutableIsDropped(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		x := c.delayedExchange("direct")
		equal(t, "returned with a delay", c.returned(x, "key", delayed("m", short)), false)
		equal(t, "returned with no delay", c.returned(x, "key", persistent("m")), true)
		c.waitReady(waiting(x), 0)
		c.wantStaysEmpty(c.bind(c.queue(), x, "key"))
	})
}

func TestADelayedExchangeDelaysWhatAnotherExchangeSendsIt(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		front, x := c.exchange("fanout"), c.delayedExchange("fanout")
		must(t, c.ExchangeBind(x, "", front, false, nil))
		now, later := c.bind(c.queue(), front, ""), c.bind(c.queue(), x, "")
		published := time.Now()
		c.send(front, "", delayed("m", short))
		c.get(later, "m")
		notBefore(t, "the delayed copy", published, short)
		c.get(now, "m")
		c.wantStaysEmpty(now, later)
	})
}

func TestADueMessageIsRetriedOnlyForTheQueueThatRefusedIt(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		x := c.delayedExchange("fanout")
		full, roomy := c.bind(c.queue(refusing(1)), x, ""), c.bind(c.queue(), x, "")
		c.publish("", full, "filler")
		c.send(x, "", delayed("m", short))
		c.get(roomy, "m")
		c.wantStaysEmpty(roomy)
		c.get(full, "filler")
		c.get(full, "m")
		c.wantStaysEmpty(full, roomy)
	})
}

func TestDelaysOfYearsWaitAndAreCounted(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		x := c.delayedExchange("fanout")
		q := c.bind(c.queue(), x, "")
		equal(t, "waiting at first", c.inspect(waiting(x)).Messages, 0)
		for _, millis := range []int64{1<<31 + 1, 1<<32 + 1, 180 * 24 * ms(time.Hour), millisMax} {
			c.send(x, "", withHeaders("far", amqp.Table{"x-delay": millis}))
		}
		equal(t, "waiting", c.inspect(waiting(x)).Messages, 4)
		c.send(x, "", delayed("near", short))
		c.wantDrained(q, "near")
		c.waitReady(waiting(x), 4)
		equal(t, "a count for a missing exchange exists", c.exists(waiting("nonesuch")), false)
	})
}

func TestADelayOfMoreThanTenYearsIsRefused(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		x := c.delayedExchange("fanout")
		for _, headers := range []amqp.Table{
			{"x-delay": millisMax + 1}, {"x-delay": int64(math.MaxInt64)}, {"x-delay": 1e300}, {"x-delay": strconv.FormatInt(millisMax+1, 10)},
		} {
			c.channel().wantPublishRefused(x, "", withHeaders("m", headers), "x-delay")
		}
		equal(t, "waiting", c.inspect(waiting(x)).Messages, 0)
	})
}

func TestDeletingADelayedExchangeDropsWhatWaits(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		const delay = 2 * time.Second
		x, q := c.delayedExchange("fanout"), c.queue()
		c.send(x, "", delayed("dropped", delay))
		must(t, c.ExchangeDelete(x, false, false))
		must(t, c.ExchangeDeclare(x, "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
		equal(t, "waiting", c.inspect(waiting(x)).Messages, 0)
		c.bind(q, x, "")
		c.send(x, "", delayed("kept", delay))
		c.get(q, "kept")
	})
}

func TestADelayedPublishInATransactionNeedsItsCommit(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		x := c.delayedExchange("fanout")
		q := c.bind(c.queue(), x, "")
		tx := c.plainChannel()
		must(t, tx.Tx())
		must(t, tx.Publish(x, "", false, false, delayed("rolled back", short)))
		must(t, tx.TxRollback())
		published := time.Now()
		must(t, tx.Publish(x, "", false, false, delayed("committed", short)))
		must(t, tx.TxCommit())
		c.get(q, "committed")
		notBefore(t, "the message", published, short)
	})
}

func TestATTLStartsWhenTheDelayEnds(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		x := c.delayedExchange("fanout")
		q, dead := c.queueAndSink(amqp.Table{"x-message-ttl": ms(short)})
		c.bind(q, x, "")
		published := time.Now()
		c.send(x, "", delayed("m", 2*short))
		c.get(dead, "m")
		notBefore(t, "the expiry", published, 3*short)
	})
}
