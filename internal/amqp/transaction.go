package amqp

import (
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/wire"
)

var errNotTransactional = wire.Errorf(wire.PreconditionFailed, "channel is not transactional")

// A transaction is the messages and settlements that wait for tx.commit.
type transaction struct {
	*broker.Transaction
	deliveries []delivery
	outcomes   []shard.Outcome // of deliveries
}

func (t *transaction) hold(d delivery, outcome shard.Outcome) {
	t.deliveries, t.outcomes = append(t.deliveries, d), append(t.outcomes, outcome)
}

func (ch *channel) selectTransactions() error {
	if ch.confirming {
		return wire.Errorf(wire.PreconditionFailed, "cannot switch from confirm to tx mode")
	}
	if ch.transaction == nil {
		ch.transaction = &transaction{Transaction: ch.publisher().NewTransaction()}
	}
	return nil
}

// commit settles only once the messages are safe, so that a crash or a refusal
// between the two repeats work and never loses it.
func (ch *channel) commit() error {
	t := ch.transaction
	if t == nil {
		return errNotTransactional
	}
	if err := t.Commit(ch.sendReturn); err != nil || len(t.deliveries) == 0 {
		return err
	}
	for i, d := range t.deliveries {
		ch.addSettlement(d, t.outcomes[i])
	}
	t.deliveries, t.outcomes = nil, nil
	ch.endBatch()
	return ch.session.Sync()
}

func (ch *channel) rollback() error {
	t := ch.transaction
	if t == nil {
		return errNotTransactional
	}
	t.Rollback()
	if len(t.deliveries) > 0 {
		ch.out.mu.Lock()
		defer ch.out.mu.Unlock()
		ch.unacked.restore(t.deliveries)
		t.deliveries, t.outcomes = nil, nil
	}
	return nil
}
