package amqp

import (
	"cmp"
	"slices"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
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

// removals yields the messages that the transaction takes out of their queues.
func (t *transaction) removals(yield func(shard.QueueID, store.Seq) bool) {
	for i, d := range t.deliveries {
		if t.outcomes[i] <= shard.Rejected && !yield(d.from.Queue(), d.seq) {
			return
		}
	}
}

// checkHeld fails if a failover has taken back any of some deliveries, which
// others may then handle again.
func checkHeld(deliveries []delivery) error {
	if slices.ContainsFunc(deliveries, func(d delivery) bool { return d.from.Lost() }) {
		return broker.ErrPartial
	}
	return nil
}

func (ch *channel) selectTransactions() error {
	if ch.confirming {
		return wire.Errorf(wire.PreconditionFailed, "cannot switch from confirm to tx mode")
	}
	if ch.transaction == nil {
		t := &transaction{Transaction: ch.publisher().NewTransaction()}
		ch.show(func() { ch.transaction = t })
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
	if err := checkHeld(t.deliveries); err != nil {
		return err
	}
	if err := t.Commit(ch.sendReturn, t.removals); err != nil || len(t.deliveries) == 0 {
		return err
	}
	for i, d := range t.deliveries {
		ch.addSettlement(d, t.outcomes[i])
	}
	settled := t.deliveries
	t.deliveries, t.outcomes = nil, nil
	ch.endBatch()
	return cmp.Or(ch.session.Sync(), checkHeld(settled))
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
