package broker

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// A queue is a definition with its messages.
type queue struct {
	*shard.Queue
	definition *catalog.Queue
	broker     *Broker
	events     atomic.Pointer[events]
	debt       *debt // the forwarder's own; nil while no letter is kept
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
	options := shard.QueueOptions{AutoDelete: definition.AutoDelete, Listener: (*listener)(q)}
	switch {
	case !definition.Lasts():
		options.Keep = store.KeepNone
	case rules.Label == settings.Quorum || rules.Relay != settings.NoRelay:
		options.Keep = store.KeepAll
	default:
		options.Keep = store.KeepPersistent
	}
	q.Queue = o.shard.Declare(shard.QueueID(definition.ID()), options, rules)
	o.queues.Store(definition.ID(), q)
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
		q.Forget()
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

func (s *Session) findQueue(name string) (*queue, error) {
	s.due.Run()
	definition, err := s.vhost.Queue(catalog.CleanName(name), s.id)
	if err != nil {
		return nil, err
	}
	q := s.broker.queue(definition)
	if q == nil {
		return nil, definition.NotFound()
	}
	return q, nil
}

// A QueueStatus answers a declare.
type QueueStatus struct {
	Name      string
	Ready     int
	Consumers int
}

// use fails if the queue is being deleted.
func (b *Broker) use(definition *catalog.Queue) (QueueStatus, error) {
	if q := b.queue(definition); q != nil {
		if status := q.Use(); !status.Deleted {
			if definition.Holds() != nil {
				status.Ready = status.Waiting + status.Letters
			}
			return QueueStatus{definition.Name, status.Ready, status.Consumers}, nil
		}
	}
	return QueueStatus{}, definition.NotFound()
}

// InspectQueue is a passive declare. Of a delayed exchange's holder, it counts
// the messages that wait.
func (s *Session) InspectQueue(name string) (QueueStatus, error) {
	if name == ReplyTo {
		return QueueStatus{Name: name, Consumers: 1}, nil
	}
	if hidden := s.vhost.Hidden(name); hidden != nil {
		return s.broker.use(hidden)
	}
	q, err := s.findQueue(name)
	if err != nil {
		return QueueStatus{}, err
	}
	return s.broker.use(q.definition)
}

// DeclareQueue makes a queue, or checks that an equivalent one exists. An empty
// name asks for a new one. The spec's owner is set from exclusive.
func (s *Session) DeclareQueue(spec catalog.QueueSpec, exclusive bool) (QueueStatus, error) {
	if strings.HasPrefix(spec.Name, ReplyTo) {
		return s.InspectQueue(spec.Name)
	}
	s.due.Run()
	spec.Name, spec.Owner = catalog.CleanName(spec.Name), 0
	if exclusive {
		spec.Owner = s.id
	}
	for {
		definition, created, err := s.vhost.DeclareQueue(spec)
		if err != nil {
			return QueueStatus{}, err
		}
		status, deleted := s.broker.use(definition)
		switch {
		case created: // a very short x-expires may have ended it already
			s.adopt(definition)
			status.Name = definition.Name
			return status, nil
		case deleted == nil:
			return status, definition.CheckEquivalent(&spec)
		}
		if err := s.broker.finishDeletion(definition); err != nil {
			return QueueStatus{}, err
		}
	}
}

func (s *Session) adopt(definition *catalog.Queue) {
	if len(definition.Arguments) > 0 {
		s.broker.notices.idle("queue argument", settings.IdleQueueArguments(definition.Arguments), slog.String("queue", definition.Name))
	}
	if definition.Owner == 0 {
		return
	}
	if s.exclusive == nil {
		s.exclusive = map[*catalog.Queue]struct{}{}
	}
	s.exclusive[definition] = struct{}{}
}

// PurgeQueue removes a queue's ready messages and returns their number.
func (s *Session) PurgeQueue(name string) (int, error) {
	q, err := s.findQueue(name)
	if err != nil {
		return 0, err
	}
	purged, err := q.Purge()
	if err != nil {
		return 0, q.refusal(err)
	}
	if purged > 0 && q.definition.Lasts() {
		err = s.Sync() // an operator who purged must not see the messages again
	}
	return purged, err
}

// DeleteQueue removes a queue, if it exists, and returns how many messages were ready.
func (s *Session) DeleteQueue(name string, ifUnused, ifEmpty bool) (int, error) {
	q, err := s.findQueue(name)
	if refusal, ok := errors.AsType[*wire.Error](err); ok && refusal.Code == wire.NotFound {
		return 0, s.vhost.Sync()
	}
	if err != nil {
		return 0, err
	}
	return s.deleteQueue(q, ifUnused, ifEmpty)
}

func (s *Session) deleteQueue(q *queue, ifUnused, ifEmpty bool) (int, error) {
	ready, err := q.Delete(ifUnused, ifEmpty, s.due)
	if err != nil {
		return 0, q.refusal(err)
	}
	return ready, s.finishDeletion(q)
}

func (s *Session) finishDeletion(q *queue) error {
	s.due.Run()
	delete(s.exclusive, q.definition)
	return s.broker.finishDeletion(q.definition)
}
