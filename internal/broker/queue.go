package broker

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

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
	isStream   bool
	declared   atomic.Bool // Queue is set
	place      int         // in the roster
	meter      stats.Meter
	events     atomic.Pointer[events]
	owner      atomic.Pointer[Session]
	redrive    atomic.Pointer[redrive] // the latest
	debt       *debt                   // the forwarder's own; nil while no letter is kept
}

// queue returns nil once the deletion is finished.
func (b *Broker) queue(definition *catalog.Queue) *queue {
	q, _ := b.queues.Load(definition.ID())
	return q
}

// observer is the broker as its catalog sees it.
type observer Broker

func (o *observer) QueueAdded(definition *catalog.Queue) {
	q := &queue{definition: definition, broker: (*Broker)(o)}
	rules := definition.Settings()
	options := shard.QueueOptions{AutoDelete: definition.AutoDelete, Listener: (*listener)(q), Meter: &q.meter}
	stream, _ := definition.Group()
	if q.isStream = rules.Label == settings.Stream; definition.Holds() == nil && stream == nil {
		q.meter.Init(o.sampler, &definition.VHost().Meter, (*gauge)(q))
	} else {
		q.meter.Init(o.sampler, nil, (*gauge)(q))
	}
	switch {
	case !definition.Lasts():
		options.Keep = store.KeepNone
	case rules.Label != settings.Classic || rules.Relay != settings.NoRelay:
		options.Keep = store.KeepAll
	default:
		options.Keep = store.KeepPersistent
	}
	if stream == nil {
		q.Queue = o.shard.Declare(shard.QueueID(definition.ID()), options, rules)
	} else {
		options.Keep = store.KeepAll
		q.Queue = (*Broker)(o).queue(stream).DeclareGroup(shard.QueueID(definition.ID()), options, rules)
	}
	q.declared.Store(true)
	if !definition.Hidden() {
		o.roster.add(q)
		o.connections.count(&o.connections.churn.QueuesCreated)
	}
	o.queues.Store(definition.ID(), q)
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
		due.Run()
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
	if q == nil {
		return definition.Drop()
	}
	if err := q.Drain(); err != nil {
		return storageError(err)
	}
	if err := definition.Drop(); err != nil {
		return err
	}
	q.forget()
	return nil
}

func (q *queue) forget() {
	if _, found := q.broker.queues.LoadAndDelete(q.definition.ID()); found {
		if q.Forget(); !q.definition.Hidden() {
			q.broker.roster.remove(q)
			q.broker.connections.count(&q.broker.connections.churn.QueuesDeleted)
		}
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
