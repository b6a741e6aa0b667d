package broker

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wire"
)

// onFakeClock runs a test against a small broker, which it may replace.
func onFakeClock(t *testing.T, test func(t *testing.T, c *client) *client) {
	synctest.Test(t, func(t *testing.T) {
		c := test(t, mustOpenClient(t, vfs.NewMem(), crampedOptions(1)))
		c.must(c.stop())
	})
}

func (c *client) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *client) mustDeclare(name string, arguments wire.Table) {
	c.t.Helper()
	_, err := c.DeclareQueue(catalog.QueueSpec{Name: name, Durable: true, Arguments: arguments}, false)
	c.must(err)
}

func (c *client) mustPublish(exchange, key string, id int, headers wire.Table) {
	c.t.Helper()
	_, err := c.publish(exchange, key, id, properties{persistent: true, headers: headers})
	c.must(err)
}

// takeAll empties a queue, and returns the ids of its messages.
func (c *client) takeAll(queue string) (ids []int) {
	c.t.Helper()
	for {
		r, err := c.get(queue, true)
		if c.must(err); r == nil {
			return ids
		}
		id, err := c.identify(r)
		c.must(err)
		ids = append(ids, id)
	}
}

func toQueue(dead string) wire.Table {
	return wire.Table{}.Append("x-dead-letter-exchange", wire.String("")).Append("x-dead-letter-routing-key", wire.String(dead))
}

func TestAQueueThatExpiresWithItsMessagesDeadLettersThemFirst(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *client) *client {
		c.mustDeclare("dead", nil)
		c.mustDeclare("q", toQueue("dead").Append("x-message-ttl", wire.Int(1000)).Append("x-expires", wire.Int(1000)))
		for id := range 300 {
			c.mustPublish("", "q", id, nil)
		}
		c.pause(time.Minute)
		if got := len(c.takeAll("dead")); got != 300 {
			t.Errorf("%d dead letters, want 300", got)
		}
		if _, err := c.InspectQueue("q"); err == nil {
			t.Error("the queue has not expired")
		}
		return c
	})
}

func TestKeptLettersHoldOffExpiryAndIfEmptyUntilPurged(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *client) *client {
		c.mustDeclare("q", toQueue("missing").Append("x-message-ttl", wire.Int(0)).Append("x-expires", wire.Int(1000)).
			Append("x-dead-letter-strategy", wire.String("at-least-once")))
		for id := range 100 {
			c.mustPublish("", "q", id, nil)
		}
		c.pause(time.Minute)
		before := c.disk.Steps()
		if c.pause(time.Minute); c.disk.Steps() != before {
			t.Errorf("keeping letters took %d disk operations in a minute", c.disk.Steps()-before)
		}
		if _, err := c.DeleteQueue("q", false, true); err == nil {
			t.Error("if-empty deleted a queue with kept letters, or it had expired")
		}
		if purged, err := c.PurgeQueue("q"); purged != 100 {
			t.Errorf("purged %d, want 100; error %v", purged, err)
		}
		return c
	})
}

func TestMessagesThatFellDueWhileTheBrokerWasDownLeaveInOrder(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *client) *client {
		c.mustDeclare("q", nil)
		c.must(c.DeclareExchange(catalog.ExchangeSpec{Name: "later", Kind: "x-delayed-message", Durable: true,
			Arguments: wire.Table{}.Append("x-delayed-type", wire.String("fanout"))}))
		c.must(c.Bind(catalog.BindingSpec{Source: "later", Destination: "q"}))
		for id := 300; id > 0; id-- {
			c.mustPublish("later", "", id, wire.Table{}.Append("x-delay", wire.Int(int64(10*id*id))))
		}
		c.settleDown()
		c.must(c.stop())
		time.Sleep(time.Hour)
		c = mustOpenClient(t, c.disk.Reboot(), c.options)
		c.pause(time.Second)
		if ids := c.takeAll("q"); len(ids) != 300 || !slices.IsSorted(ids) {
			t.Errorf("they left as %v", ids)
		}
		return c
	})
}
