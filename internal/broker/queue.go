package broker

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// A queue is a definition with its messages.
type queue struct {
	*shard.Queue
	definition *catalog.Queue
	broker     *Broker
	engine     *engine // nil on a single node
	isStream   bool
	declared   atomic.Bool // Queue is set
	place      int         // in the roster
	meter      stats.Meter
	events     atomic.Pointer[events]
	owner      atomic.Pointer[Session]
	redrive    atomic.Pointer[redrive] // the latest
	debt       *debt                   // the forwarder's own; nil while no letter is kept
}

// queue returns nil once the deletion is finished, or if another node runs it.
func (b *Broker) queue(definition *catalog.Queue) *queue {
	q, _ := b.queues.Load(definition.ID())
	return q
}

// observer is the broker as its catalog sees it.
type observer Broker

func (o *observer) QueueAdded(definition *catalog.Queue) {
	if o.member == nil {
		(*Broker)(o).declare(definition, o.shard, nil)
	} else if !o.member.host(definition) {
		return
	}
	if !definition.Hidden() {
		o.connections.count(&o.connections.churn.QueuesCreated)
	}
}

func (b *Broker) declare(definition *catalog.Queue, in *shard.Shard, e *engine) *queue {
	q := &queue{definition: definition, broker: b, engine: e}
	rules := definition.Settings()
	options := shard.QueueOptions{AutoDelete: definition.AutoDelete, Listener: (*listener)(q), Meter: &q.meter}
	stream, _ := definition.Group()
	if q.isStream = rules.Label == settings.Stream; definition.Holds() == nil && stream == nil {
		q.meter.Init(b.sampler, &definition.VHost().Meter, (*gauge)(q))
	} else {
		q.meter.Init(b.sampler, nil, (*gauge)(q))
	}
	switch {
	case !definition.Lasts():
		options.Keep = store.KeepNone
	case rules.Label != settings.Classic || rules.Relay != settings.NoRelay || in.Replicated():
		options.Keep = store.KeepAll
	default:
		options.Keep = store.KeepPersistent
	}
	if stream == nil {
		q.Queue = in.Declare(shard.QueueID(definition.ID()), options, rules)
	} else {
		options.Keep = store.KeepAll
		q.Queue = b.queue(stream).DeclareGroup(shard.QueueID(definition.ID()), options, rules)
	}
	q.declared.Store(true)
	if !definition.Hidden() {
		b.roster.add(q)
	}
	b.queues.Store(definition.ID(), q)
	return q
}

func (o *observer) QueueChanged(definition *catalog.Queue) {
	if q := (*Broker)(o).queue(definition); q != nil {
		var due flush.List
		o.rulesMu.Lock()
		q.SetRules(definition.Settings(), &due)
		o.rulesMu.Unlock()
		due.Run()
		(*Broker)(o).noticeIdlePolicy(definition)
	}
}

func (b *Broker) noticeIdlePolicy(definition *catalog.Queue) {
	b.notices.idle("policy key, on a queue such as this,", definition.IdlePolicyKeys(), slog.String("queue", definition.Name))
}

func (o *observer) QueueOrphaned(definition *catalog.Queue) {
	if q := (*Broker)(o).queue(definition); q != nil {
		var due flush.List
		_, _ = q.Delete(false, false, &due) // it has no condition to fail
		if due.Run(); o.member != nil {     // whose letters may need the catalog to go on
			o.orphans.add(q)
		} else {
			forgetOrphans([]*queue{q})
		}
	}
}

func forgetOrphans(queues []*queue) {
	for _, q := range queues {
		_ = q.Drain() // Broker.Failed reports the only possible error
		q.forget()
	}
}

// listener is a queue as the shard sees it.
type listener queue

func (l *listener) LettersWaiting()       { l.broker.outgoing.add((*queue)(l)) }
func (l *listener) Expired()              { l.broker.expired.add(l.definition) }
func (l *listener) Noticed(e shard.Event) { (*queue)(l).count(Event(e.Kind), e.Count, e.Err) }

// finishExpiries removes the definitions of queues that deleted themselves. A
// few go at a time, to share their syncs.
func (b *Broker) finishExpiries(definitions []*catalog.Queue) {
	for some := range slices.Chunk(definitions, 64) {
		var group sync.WaitGroup
		for _, definition := range some {
			group.Go(func() {
				// The sync ends the declare, should that still be under way.
				if definition.VHost().Sync() == nil {
					_ = b.finishDeletion(definition) // Broker.Failed reports the only possible error
				}
			})
		}
		group.Wait()
	}
}

// finishDeletion removes the definition of a queue that the shard has deleted,
// once its last letters are safe. Anyone who finds such a queue may call it.
func (b *Broker) finishDeletion(definition *catalog.Queue) error {
	q := b.queue(definition)
	switch {
	case b.member != nil && (q == nil || !q.Status().Deleted): // it is for the node that runs it now
		return definition.VHost().Sync()
	case q == nil:
		return definition.Drop()
	}
	err := q.Drain()
	if err == nil && q.engine != nil && definition.Lasts() { // a node that no longer leads must not decide
		err = q.engine.shard.Sync()
	}
	if err != nil {
		return storageError(err)
	}
	if err := definition.Drop(); err != nil {
		return err
	}
	q.forget()
	return nil
}

func (q *queue) forget() {
	if q.unlist() {
		if q.Forget(); !q.definition.Hidden() {
			q.broker.connections.count(&q.broker.connections.churn.QueuesDeleted)
		}
	}
}

// unlist reports whether the queue was listed.
func (q *queue) unlist() (found bool) {
	q.broker.queues.Compute(q.definition.ID(), func(listed *queue, _ bool) (*queue, xsync.ComputeOp) {
		if found = listed == q; found {
			return nil, xsync.DeleteOp
		}
		return listed, xsync.CancelOp
	})
	if found && !q.definition.Hidden() {
		q.broker.roster.remove(q)
	}
	return found
}

// withdraw follows the end of the queue's engine.
func (q *queue) withdraw() {
	q.unlist()
	q.declared.Store(false)
	if q.meter.Touch(); q.redrive.Load() != nil {
		q.redrive.Load().stop()
	}
}

// refusal puts an error of the shard in RabbitMQ's words.
func (q *queue) refusal(err error) error {
	switch {
	case errors.Is(err, shard.ErrDeleted):
		return q.definition.NotFound()
	case errors.Is(err, shard.ErrInUse):
		return wire.Errorf(wire.PreconditionFailed, "%s in use", q.definition)
	case errors.Is(err, shard.ErrNotEmpty):
		return wire.Errorf(wire.PreconditionFailed, "%s not empty", q.definition)
	case errors.Is(err, shard.ErrExclusiveUse):
		return wire.Errorf(wire.AccessRefused, "%s in exclusive use", q.definition)
	}
	return storageError(err)
}
