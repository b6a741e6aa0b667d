package lifecycle

import (
	"errors"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestKeptLettersReachAFullQueueInOrder(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		dead := c.queue(refusing(20))
		q := c.queue(deadLettersTo(dead), atLeastOnce, amqp.Table{"x-message-ttl": 0})
		bodies := numbered(700)
		c.publish("", q, bodies...)
		s := c.subscribe(dead, 5)
		for _, body := range bodies {
			must(c.t, s.next(body).Ack(false))
		}
	})
}

func TestALetterIsKeptWhileItsFullTargetIsRedeclared(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		dlx := c.exchange("fanout")
		other, full := c.bind(c.queue(), dlx, ""), c.bind(c.queue(refusing(0)), dlx, "")
		c.publish("", c.queue(amqp.Table{"x-dead-letter-exchange": dlx, "x-message-ttl": 0}, atLeastOnce), "m")
		c.wantDrained(other, "m")
		_, err := c.QueueDelete(full, false, false, false)
		must(t, err)
		c.wantStaysEmpty(other)
		_, err = c.QueueDeclare(full, true, false, false, false, nil)
		must(t, err)
		c.wantDrained(c.bind(full, dlx, ""), "m")
		c.wantDrained(other)
	})
}

func TestAMessagePastItsLimitMayComeBackThroughAWaitQueue(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		work := harness.Name("q")
		wait := c.queue(deadLettersTo(work), amqp.Table{"x-message-ttl": 1})
		_, err := c.QueueDeclare(work, true, false, false, false, merged(deadLettersTo(wait), amqp.Table{"x-delivery-limit": 0}))
		must(t, err)
		c.publish("", work, "m")
		c.fail(work, "m", 2)
		c.wantDrained(work, "m")
	})
}

func TestAPersistentMessageOutlastsATransientOneWithItsKey(t *testing.T) {
	eachStop(t, func(_ *testing.T, c *client) {
		q := c.queue(deduplicating)
		transient := keyed("m", "key")
		transient.DeliveryMode = amqp.Transient
		c.send("", q, transient, keyed("m", "key"))
		c.restart()
		c.wantDrained(q, "m")
	})
}

func TestAnAutoDeleteQueueGoesWithTheChannelOfAConsumerThatTimedOut(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		q, err := c.QueueDeclare("", false, true, false, false, amqp.Table{"x-consumer-timeout": ms(short)})
		must(t, err)
		c.publish("", q.Name, "m")
		s := c.subscribe(q.Name, 1)
		s.next("m")
		c.waitReady(q.Name, 1)
		must(t, s.Close())
		harness.Eventually(t, func() error {
			if c.exists(q.Name) {
				return errors.New("the queue is still there")
			}
			return nil
		})
	})
}
