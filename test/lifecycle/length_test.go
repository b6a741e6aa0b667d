package lifecycle

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// refusing returns the arguments of a queue that nacks what exceeds a length.
func refusing(length int) amqp.Table {
	return amqp.Table{"x-max-length": length, "x-overflow": "reject-publish"}
}

func TestAFullQueueDeadLettersItsOldestByDefault(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		for _, overflow := range []amqp.Table{nil, {"x-overflow": "drop-head"}} {
			q, dead := c.queueAndSink(amqp.Table{"x-max-length": 2}, overflow)
			c.publish("", q, "1", "2", "3", "4", "5")
			c.wantDrained(dead, "1", "2", "3")
			c.wantDrained(q, "4", "5")
		}
	})
}

func TestTheByteLimitCountsBodiesOnly(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		q, dead := c.queueAndSink(amqp.Table{"x-max-length-bytes": 10})
		c.send("", q, withHeaders("aaaa", amqp.Table{"ballast": make([]byte, 100)}), persistent("bbbb"), persistent("cc"))
		c.waitReady(q, 3)
		c.publish("", q, "ddddd")
		c.wantDrained(dead, "aaaa", "bbbb")
		c.wantDrained(q, "cc", "ddddd")
	})
}

func TestAMessageLargerThanTheByteLimitIsDroppedToo(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		q, dead := c.queueAndSink(amqp.Table{"x-max-length-bytes": 4})
		c.publish("", q, "fits", "too large")
		c.wantDrained(dead, "fits", "too large")
		c.wantDrained(q)
	})
}

func TestTheTighterOfBothLimitsApplies(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		q := c.queue(amqp.Table{"x-max-length": 2, "x-max-length-bytes": 6})
		c.publish("", q, "a", "b", "c")
		c.wantDrained(q, "b", "c")
		c.publish("", q, "dddd", "eeee")
		c.wantDrained(q, "eeee")
	})
}

func TestUnackedMessagesDoNotCountUntilTheyAreRequeued(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		for _, limit := range []amqp.Table{{"x-max-length": 2}, {"x-max-length-bytes": 2}} {
			q, dead := c.queueAndSink(limit)
			c.publish("", q, "1")
			d := c.get(q, "1")
			c.publish("", q, "2", "3")
			c.wantStaysEmpty(dead)
			must(t, d.Nack(false, true))
			c.wantDrained(dead, "1")
			c.wantDrained(q, "2", "3")
		}
	})
}

func TestAQueueOfLengthZeroServesAWaitingConsumer(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		q, dead := c.queueAndSink(amqp.Table{"x-max-length": 0})
		c.publish("", q, "no consumer")
		c.wantDrained(dead, "no consumer")
		s := c.subscribe(q, 0)
		c.publish("", q, "consumer")
		s.next("consumer")
	})
}

func TestRejectPublishNacksWhatWouldNotFit(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		q, dead := c.queueAndSink(refusing(2))
		c.publish("", q, "1", "2")
		c.wantNacked("", q, persistent("3"))
		c.wantNacked("", q, amqp.Publishing{Body: []byte("transient")})
		c.get(q, "1")
		c.publish("", q, "4")
		c.wantDrained(q, "2", "4")
		c.wantStaysEmpty(dead)
	})
}

func TestRejectPublishByBytesStillAdmitsASmallerMessage(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		q := c.queue(amqp.Table{"x-max-length-bytes": 6, "x-overflow": "reject-publish"})
		c.publish("", q, "aaaa")
		c.wantNacked("", q, persistent("bbb"))
		c.publish("", q, "cc")
		c.wantDrained(q, "aaaa", "cc")
	})
}

func TestEachPublishOfABurstGetsItsOwnVerdict(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		const length = 50
		full, roomy := c.queue(refusing(length)), c.queue()
		bodies := numbered(2 * length)
		var toFull, toRoomy []*amqp.DeferredConfirmation
		for _, body := range bodies {
			confirm, err := c.PublishWithDeferredConfirm("", full, false, false, persistent(body))
			must(t, err)
			toFull = append(toFull, confirm)
			confirm, err = c.PublishWithDeferredConfirm("", roomy, false, false, persistent(body))
			must(t, err)
			toRoomy = append(toRoomy, confirm)
		}
		for i, body := range bodies {
			equal(t, "the limited queue acked "+body, c.acked(toFull[i]), i < length)
			equal(t, "the other queue acked "+body, c.acked(toRoomy[i]), true)
		}
		c.wantDrained(full, bodies[:length]...)
	})
}

func TestRejectPublishDLXNacksAndDeadLetters(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		q, dead := c.queueAndSink(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish-dlx"})
		c.publish("", q, "kept")
		c.wantNacked("", q, persistent("refused"))
		wantDeaths(t, c.get(dead, "refused"), death{queue: q, reason: "maxlen", count: 1, keys: []string{q}})
		c.wantDrained(q, "kept")
	})
}

func TestARequeueMayOvershootRejectPublish(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q := c.queue(refusing(1))
		c.publish("", q, "1")
		d := c.get(q, "1")
		c.publish("", q, "2")
		must(t, d.Nack(false, true))
		c.wantDrained(q, "1", "2")
	})
}

func TestOneRefusingQueueMakesANackThoughTheOthersKeepTheMessage(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		x := c.exchange("fanout")
		full, roomy := c.bind(c.queue(refusing(1)), x, ""), c.bind(c.queue(), x, "")
		c.publish(x, "", "1")
		c.wantNacked(x, "", persistent("2"))
		c.wantDrained(full, "1")
		c.wantDrained(roomy, "1", "2")
	})
}

func TestACommitThatAFullQueueRefusesClosesTheChannel(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		q := c.queue(refusing(1))
		c.publish("", q, "1")
		tx := c.plainChannel()
		must(t, tx.Tx())
		must(t, tx.Publish("", q, false, false, persistent("2")))
		wantRefusal(t, tx.TxCommit(), amqp.PreconditionFailed, "PRECONDITION_FAILED")
		c.wantDrained(q, "1")
	})
}

func TestExpiryAnywhereMakesRoom(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		q, dead := c.queueAndSink(refusing(2))
		c.send("", q, persistent("head"), expiring("stale", short))
		c.wantDrained(dead, "stale")
		c.publish("", q, "new")
		c.wantDrained(q, "head", "new")
	})
}
