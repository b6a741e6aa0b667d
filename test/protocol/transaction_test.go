package protocol

import (
	"bytes"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (c *client) transaction() *client {
	c.t.Helper()
	tx := c.plainChannel()
	must(c.t, tx.Tx())
	return tx
}

func TestPublishesTakeEffectAtCommit(t *testing.T) {
	forEachQueueType(t, func(t *testing.T, c *client) {
		tx := c.transaction()
		q := tx.queue()
		tx.publish("", q, "rolled back")
		must(t, tx.TxRollback())
		tx.publish("", q, "a", "b")
		tx.wantDrained(q)
		must(t, tx.TxCommit())
		must(t, tx.TxCommit())
		tx.publish("", q, "abandoned")
		must(t, tx.Close())
		c.wantDrained(q, "a", "b")
	})
}

func TestTransactionCarriesLargeBodies(t *testing.T) {
	tx := connect(t, start(t)).transaction()
	q, body := tx.queue(), noise(4*mib)
	tx.publish("", q, string(body[1:]))
	must(t, tx.TxRollback())
	tx.publish("", q, string(body))
	must(t, tx.TxCommit())
	equal(t, "body intact", bytes.Equal(tx.get(q).Body, body), true)
	tx.wantDrained(q)
}

func TestSettlementsTakeEffectAtCommit(t *testing.T) {
	c := connect(t, start(t))
	q, tx := c.queue(), c.transaction()
	c.publish("", q, "acked", "requeued", "dropped", "never committed")
	must(t, tx.get(q).Ack(false))
	must(t, tx.get(q).Nack(false, true))
	must(t, tx.get(q).Reject(false))
	last := tx.get(q)
	equal(t, "ready before the commit", tx.inspect(q).Messages, 0)
	must(t, tx.TxCommit())
	c.wantDrained(q, "requeued again")
	must(t, last.Ack(false))
	must(t, tx.Close())
	c.wantDrained(q, "never committed again")
}

func TestRollbackLeavesDeliveriesUnacknowledged(t *testing.T) {
	c := connect(t, start(t))
	q, tx := c.queue(), c.transaction()
	c.publish("", q, "a", "b")
	first := tx.get(q)
	must(t, tx.get(q).Ack(true))
	must(t, tx.TxRollback())
	equal(t, "ready after the rollback", tx.inspect(q).Messages, 0)
	must(t, first.Ack(false))
	must(t, tx.TxCommit())
	must(t, tx.Close())
	c.wantDrained(q, "b again")
}

func TestReturnsComeAtCommit(t *testing.T) {
	tx := connect(t, start(t)).transaction()
	returns := tx.NotifyReturn(make(chan amqp.Return, 1))
	must(t, tx.Publish("", "nobody", true, false, amqp.Publishing{Body: []byte("back")}))
	tx.queue()
	equal(t, "returns before the commit", len(returns), 0)
	must(t, tx.TxCommit())
	equal(t, "returned body", string(receive(t, returns).Body), "back")
}

func TestMissingExchangeFailsATransactionAtOnce(t *testing.T) {
	tx := connect(t, start(t)).transaction()
	tx.publish("nonesuch", "", "lost")
	tx.wantClosed(404, "NOT_FOUND - no exchange 'nonesuch' in vhost '/'")
}

func TestTransactionRoutesAMessageWhenItIsPublished(t *testing.T) {
	tx := connect(t, start(t)).transaction()
	x := tx.exchange("direct", nil)
	early, late := tx.boundQueue(x, "k"), tx.queue()
	tx.publish(x, "k", "m")
	must(t, tx.QueueUnbind(early, "k", x, nil))
	must(t, tx.QueueBind(late, "k", x, false, nil))
	must(t, tx.ExchangeDelete(x, false, false))
	must(t, tx.TxCommit())
	tx.wantDrained(early, "m")
	tx.wantDrained(late)
}
