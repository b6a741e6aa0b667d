package lifecycle

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAMessageExpiresAtTheLowerOfItsOwnAndItsQueuesTTL(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		for _, test := range []struct {
			args    amqp.Table
			message amqp.Publishing
		}{
			{amqp.Table{"x-message-ttl": ms(short)}, persistent("the queue's alone")},
			{nil, expiring("its own alone", short)},
			{amqp.Table{"x-message-ttl": ms(short)}, expiring("the queue's is lower", long)},
			{amqp.Table{"x-message-ttl": ms(long)}, expiring("its own is lower", short)},
		} {
			q, dead := c.queueAndSink(test.args)
			published := time.Now()
			c.send("", q, test.message)
			c.get(dead, string(test.message.Body))
			notBefore(t, string(test.message.Body), published, short)
			c.wantDrained(q)
		}
	})
}

func TestAMessageExpiresWithNoDeadLetterExchange(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		q := c.queue()
		c.send("", q, expiring("stale", short), persistent("fresh"))
		c.wantDrained(q, "fresh")
	})
}

func TestALiveMessageIsDeliveredWithItsExpiration(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q := c.queue(amqp.Table{"x-message-ttl": millisMax})
		c.send("", q, expiring("m", long))
		equal(t, "expiration", c.get(q, "m").Expiration, "3600000")
	})
}

func TestMessagesExpireBehindALongLivedHeadInOrderOfDeadline(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		q, dead := c.queueAndSink()
		published := time.Now()
		c.send("", q, expiring("head", long), expiring("first", short), persistent("immortal"), expiring("second", 2*short))
		c.get(dead, "first")
		notBefore(t, "the first expiry", published, short)
		c.get(dead, "second")
		notBefore(t, "the second expiry", published, 2*short)
		c.wantDrained(q, "head", "immortal")
	})
}

func TestALaterMessageWithAnEarlierDeadlineExpiresOnEveryPriority(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		q, dead := c.queueAndSink(amqp.Table{"x-max-priority": 2})
		for priority := range uint8(3) {
			lasting, brief := expiring("lasting", long), expiring("brief", short)
			lasting.Priority, brief.Priority = priority, priority
			c.send("", q, lasting, brief)
		}
		c.wantDrained(dead, "brief", "brief", "brief")
		c.wantDrained(q, "lasting", "lasting", "lasting")
	})
}

func TestAnUnackedMessageDoesNotExpireButKeepsItsDeadline(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		const ttl = 3 * short
		q, dead := c.queueAndSink(amqp.Table{"x-message-ttl": ms(ttl)})
		s := c.subscribe(q, 0)
		c.publish("", q, "acked", "requeued")
		acked, requeued := s.next("acked"), s.next("requeued")
		time.Sleep(ttl)
		c.wantStaysEmpty(dead)
		must(t, acked.Ack(false))
		must(t, requeued.Nack(false, true)) // with a new deadline it would reach the consumer
		c.wantDrained(dead, "requeued")
		wantSilence(t, s.deliveries)
	})
}

func TestTTLZeroReachesOnlyAConsumerThatHasRoom(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		q, dead := c.queueAndSink(amqp.Table{"x-message-ttl": 0})
		c.publish("", q, "no consumer")
		c.wantDrained(dead, "no consumer")
		s := c.subscribe(q, 1)
		c.publish("", q, "room")
		s.next("room")
		c.publish("", q, "no room")
		c.wantDrained(dead, "no room")
	})
}

func TestExpirationZeroReachesAWaitingConsumer(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		q, dead := c.queueAndSink()
		c.send("", q, expiring("no consumer", 0))
		c.wantDrained(dead, "no consumer")
		s := c.subscribe(q, 0)
		c.send("", q, expiring("consumer", 0))
		s.next("consumer")
	})
}

func TestEachQueueExpiresItsOwnCopy(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		x := c.exchange("fanout")
		brief, dead := c.queueAndSink(amqp.Table{"x-message-ttl": ms(short)})
		c.bind(brief, x, "")
		lasting := c.bind(c.queue(), x, "")
		c.publish(x, "", "m")
		c.wantDrained(dead, "m")
		c.wantDrained(lasting, "m")
	})
}

func TestAnUnusedQueueExpiresDespitePublishesAndWithoutDeadLetters(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		declared := time.Now()
		q, dead := c.queueAndSink(amqp.Table{"x-expires": ms(2 * short)})
		c.waitGone(q)
		notBefore(t, "the queue's expiry", declared, 2*short)
		equal(t, "the queue exists", c.exists(q), false)
		c.wantStaysEmpty(dead)
	})
}

func TestAConsumerHoldsOffQueueExpiry(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		const lease = time.Second
		q := c.queue(amqp.Table{"x-expires": ms(lease)})
		s := c.subscribe(q, 0)
		time.Sleep(lease + short)
		c.publish("", q, "still there")
		must(t, s.next("still there").Ack(false))
		left := time.Now()
		must(t, s.Close())
		c.waitGone(q)
		notBefore(t, "the queue's expiry", left, lease)
	})
}

func TestGetAndDeclareRenewAQueue(t *testing.T) {
	const lease = time.Second
	args := amqp.Table{"x-expires": ms(lease)}
	t.Parallel()
	for name, renew := range map[string]func(c *client, q string){
		"get":     func(c *client, q string) { c.wantDrained(q) },
		"declare": func(c *client, q string) { must(c.t, c.declare(q, args)) },
		"passive": func(c *client, q string) { c.inspect(q) },
	} {
		t.Run(name, func(t *testing.T) {
			eachLabel(t, func(t *testing.T, c *client) {
				c.rabbitMQOnlyOn("classic")
				q := c.queue(args)
				time.Sleep(short)
				renewed := time.Now()
				renew(c, q)
				c.waitGone(q)
				notBefore(t, "the queue's expiry", renewed, lease)
			})
		})
	}
}
