package lifecycle

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestHigherPrioritiesLeaveFirstAndEachKeepsItsOrder(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		q := c.queue(amqp.Table{"x-max-priority": 255})
		c.send("", q, persistent("absent"), withPriority("1a", 1), withPriority("255", 255), withPriority("64", 64),
			withPriority("1b", 1), withPriority("0", 0), withPriority("63", 63))
		c.waitReady(q, 7)
		c.subscribe(q, 0).next("255", "64", "63", "1a", "1b", "absent", "0")
	})
}

func TestAPriorityAboveTheMaximumCountsAsTheMaximum(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		q := c.queue(amqp.Table{"x-max-priority": 2})
		c.send("", q, withPriority("1", 1), withPriority("2a", 2), withPriority("200", 200), withPriority("2b", 2))
		c.get(q, "2a")
		equal(t, "priority", c.get(q, "200").Priority, 200)
		c.wantDrained(q, "2b", "1")
	})
}

func TestPriorityIsIgnoredWithoutAMaximum(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		for _, args := range []amqp.Table{nil, {"x-max-priority": 0}} {
			q := c.queue(args)
			c.send("", q, withPriority("low", 0), withPriority("high", 9))
			c.wantDrained(q, "low", "high")
		}
	})
}

func TestARequeuedMessageReturnsToItsPlaceWithinItsPriority(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		q := c.queue(amqp.Table{"x-max-priority": 5})
		c.send("", q, withPriority("1a", 1), withPriority("1b", 1))
		d := c.get(q, "1a")
		c.send("", q, withPriority("5", 5))
		must(t, d.Nack(false, true))
		c.wantDrained(q, "5", "1a", "1b")
	})
}

func TestAnUrgentMessageOvertakesTheBacklogOfABusyConsumer(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		q := c.queue(amqp.Table{"x-max-priority": 1})
		s := c.subscribe(q, 1)
		c.publish("", q, "1", "2", "3")
		d := s.next("1")
		c.send("", q, withPriority("urgent", 1))
		must(t, d.Ack(false))
		s.next("urgent")
	})
}

func TestPurgeEmptiesEveryPriority(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		q := c.queue(amqp.Table{"x-max-priority": 9})
		c.send("", q, withPriority("0", 0), withPriority("4", 4), withPriority("9", 9))
		purged, err := c.QueuePurge(q, false)
		must(t, err)
		equal(t, "purged", purged, 3)
		c.wantDrained(q)
	})
}

func TestOverflowDropsTheOldestOfTheLowestPriority(t *testing.T) {
	eachKancilLabel(t, func(_ *testing.T, c *client) {
		q, dead := c.queueAndSink(amqp.Table{"x-max-priority": 9, "x-max-length": 3})
		c.send("", q, withPriority("9", 9), withPriority("1a", 1), withPriority("1b", 1), withPriority("5", 5))
		c.wantDrained(dead, "1a")
		c.send("", q, withPriority("0", 0))
		c.wantDrained(dead, "0")
		c.wantDrained(q, "9", "5", "1b")
	})
}
