package lifecycle

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

// wantEachRefused declares a queue with each wrong argument beside the valid ones.
func (c *client) wantEachRefused(valid amqp.Table, wrong ...amqp.Table) {
	c.t.Helper()
	for _, args := range wrong {
		for name := range args {
			q := harness.Name(fmt.Sprint(args[name]))
			if err := c.channel().declare(q, valid, args); err == nil {
				c.t.Errorf("%#v was accepted", args)
			} else {
				wantRefusal(c.t, err, amqp.PreconditionFailed, "'"+name+"'")
				equal(c.t, "the refused queue exists", c.exists(q), false)
			}
		}
	}
}

func TestAWrongValueOfRabbitMQsArgumentsIsA406ThatNamesIt(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		for _, name := range []string{"x-message-ttl", "x-expires", "x-max-length", "x-max-length-bytes", "x-max-priority"} {
			c.wantEachRefused(nil, amqp.Table{name: -1}, amqp.Table{name: "10"}, amqp.Table{name: 10.0})
		}
		c.wantEachRefused(nil,
			amqp.Table{"x-message-ttl": millisMax + 1}, amqp.Table{"x-expires": 0}, amqp.Table{"x-max-priority": 256},
			amqp.Table{"x-overflow": "drop-tail"}, amqp.Table{"x-overflow": 1},
			amqp.Table{"x-dead-letter-exchange": 1}, amqp.Table{"x-dead-letter-routing-key": "with no exchange"},
			amqp.Table{"x-single-active-consumer": 1})
	})
}

func TestAWrongValueOfKancilsArgumentsIsA406ThatNamesIt(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		c.wantEachRefused(amqp.Table{"x-dead-letter-exchange": ""},
			amqp.Table{"x-dead-letter-strategy": "exactly-once"}, amqp.Table{"x-dead-letter-strategy": 1},
			amqp.Table{"x-delivery-limit": "3"}, amqp.Table{"x-delivery-limit": 1.5},
			amqp.Table{"x-consumer-timeout": -1}, amqp.Table{"x-consumer-timeout": "1000"})
		c.wantEachRefused(retryAfter(short),
			amqp.Table{"x-delayed-retry-min": -1}, amqp.Table{"x-delayed-retry-min": "1000"}, amqp.Table{"x-delayed-retry-min": millisMax + 1},
			amqp.Table{"x-delayed-retry-max": -1}, amqp.Table{"x-delayed-retry-max": "1000"},
			amqp.Table{"x-delayed-retry-type": "sometimes"}, amqp.Table{"x-delayed-retry-type": true},
			amqp.Table{"x-delayed-retry-multiplier": 0.5}, amqp.Table{"x-delayed-retry-multiplier": -2}, amqp.Table{"x-delayed-retry-multiplier": "twice"},
			amqp.Table{"x-delayed-retry-jitter": -1}, amqp.Table{"x-delayed-retry-jitter": 101}, amqp.Table{"x-delayed-retry-jitter": "some"})
		c.wantEachRefused(deduplicating,
			amqp.Table{"x-message-deduplication": "perhaps"}, amqp.Table{"x-deduplicate-by": 1},
			amqp.Table{"x-cache-ttl": -1}, amqp.Table{"x-cache-ttl": "long"})
	})
}

func TestAWrongExchangeArgumentIsA406ThatNamesIt(t *testing.T) {
	harness.KancilOnly(t, "RabbitMQ needs plug-ins for these types")
	t.Parallel()
	c := connect(t, harness.Start(t), "classic")
	for _, test := range []struct {
		kind, name string
		args       amqp.Table
	}{
		{"x-delayed-message", "x-delayed-type", nil},
		{"x-delayed-message", "x-delayed-type", amqp.Table{"x-delayed-type": "nonesuch"}},
		{"x-delayed-message", "x-delayed-type", amqp.Table{"x-delayed-type": "x-delayed-message"}},
		{"x-delayed-message", "x-delayed-type", amqp.Table{"x-delayed-type": 1}},
		{"x-message-deduplication", "x-cache-size", nil},
		{"x-message-deduplication", "x-cache-size", amqp.Table{"x-cache-size": 0}},
		{"x-message-deduplication", "x-cache-size", amqp.Table{"x-cache-size": "many"}},
		{"x-message-deduplication", "x-cache-ttl", amqp.Table{"x-cache-size": 1, "x-cache-ttl": -1}},
	} {
		err := c.channel().ExchangeDeclare(harness.Name("x"), test.kind, true, false, false, false, test.args)
		wantRefusal(t, err, amqp.PreconditionFailed, test.name)
	}
	err := c.ExchangeDeclare(c.delayedExchange("direct"), "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "topic"})
	wantRefusal(t, err, amqp.PreconditionFailed, "inequivalent arg 'x-delayed-type'")
}

func TestAWrongConsumerArgumentIsA406ThatNamesIt(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		q := c.queue()
		for _, args := range []amqp.Table{{"x-priority": "high"}, {"x-consumer-timeout": -1}, {"x-consumer-timeout": "1000"}} {
			_, err := c.channel().Consume(q, "", false, false, false, false, args)
			for name := range args {
				wantRefusal(t, err, amqp.PreconditionFailed, name)
			}
		}
	})
}

func TestAWrongExpirationIsA406(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		q := c.queue()
		for _, expiration := range []string{"-1", "1.5", "soon", "315360000001"} {
			c.channel().wantPublishRefused("", q, amqp.Publishing{Expiration: expiration}, "expiration")
		}
		c.wantDrained(q)
	})
}

// wantEachCompared redeclares a queue as it is, and with each argument changed.
func (c *client) wantEachCompared(args, changed amqp.Table) {
	c.t.Helper()
	q := c.queue(args)
	must(c.t, c.declare(q, args))
	for name, value := range changed {
		wantRefusal(c.t, c.channel().declare(q, args, amqp.Table{name: value}), amqp.PreconditionFailed, "inequivalent arg '"+name+"'")
	}
}

func TestARedeclareMustRepeatRabbitMQsArguments(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		c.wantEachCompared(
			amqp.Table{"x-message-ttl": 1, "x-max-length": 1, "x-dead-letter-exchange": "a"},
			amqp.Table{
				"x-message-ttl": 2, "x-max-length": 2, "x-dead-letter-exchange": "b", "x-dead-letter-routing-key": "b", "x-expires": ms(long),
				"x-max-length-bytes": 2, "x-overflow": "reject-publish", "x-max-priority": 2, "x-single-active-consumer": true,
			})
		q := c.queue(amqp.Table{"x-message-ttl": int8(100)})
		must(t, c.declare(q, amqp.Table{"x-message-ttl": int64(100)}))
		wantRefusal(t, c.declare(q), amqp.PreconditionFailed, "inequivalent arg 'x-message-ttl'")
	})
}

func TestARedeclareMustRepeatKancilsArguments(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		c.wantEachCompared(
			merged(deduplicating, retryAfter(short), amqp.Table{"x-dead-letter-exchange": "a"}),
			amqp.Table{
				"x-dead-letter-strategy": "at-least-once", "x-delivery-limit": 3, "x-delayed-retry-min": 1, "x-delayed-retry-max": ms(long),
				"x-delayed-retry-type": "failed", "x-delayed-retry-multiplier": 2, "x-delayed-retry-jitter": 10,
				"x-deduplicate-by": "message_id", "x-cache-ttl": 1,
			})
	})
}

func TestArgumentsThatTuneRabbitMQAreAccepted(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		q := c.queue(amqp.Table{
			"x-queue-mode": "lazy", "x-queue-version": 2, "x-ha-policy": "all",
			"x-queue-master-locator": "client-local", "x-queue-leader-locator": "client-local",
		})
		c.publish("", q, "m")
		c.wantDrained(q, "m")
	})
}
