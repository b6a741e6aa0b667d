package broker

import (
	"errors"
	"log/slog"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// A queue is a definition with its messages.
type queue struct {
	*shard.Queue // nil once the deletion is finished
	definition   *catalog.Queue
	broker       *Broker
}

func (b *Broker) queue(definition *catalog.Queue) queue {
	q, _ := b.queues.Load(definition.ID())
	return queue{q, definition, b}
}

// observer is the broker as its catalog sees it.
type observer Broker

func (o *observer) QueueAdded(q *catalog.Queue) {
	options := shard.QueueOptions{AutoDelete: q.AutoDelete}
	switch {
	case !q.Lasts():
		options.Keep = store.KeepNone
	case q.Label() == catalog.Quorum:
		options.Keep = store.KeepAll
	default:
		options.Keep = store.KeepPersistent
	}
	o.queues.Store(q.ID(), o.shard.Declare(shard.QueueID(q.ID()), options))
}

// finishDeletion removes the definition of a queue that the shard has deleted.
// Anyone who finds such a queue may call it.
func (q queue) finishDeletion() error {
	if err := q.definition.Drop(); err != nil {
		return err
	}
	if found, ok := q.broker.queues.LoadAndDelete(q.definition.ID()); ok {
		found.Forget()
	}
	return nil
}

// refusal puts an error of the shard in RabbitMQ's words.
func (q queue) refusal(err error) error {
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

func (s *Session) findQueue(name string) (queue, error) {
	s.due.Run()
	definition, err := s.vhost.Queue(catalog.CleanName(name), s.id)
	if err != nil {
		return queue{}, err
	}
	q := s.broker.queue(definition)
	if q.Queue == nil {
		return queue{}, definition.NotFound()
	}
	return q, nil
}

// A QueueStatus answers a declare.
type QueueStatus struct {
	Name      string
	Ready     int
	Consumers int
}

// status fails if the queue is being deleted.
func (q queue) status() (QueueStatus, error) {
	if q.Queue != nil {
		if status := q.Status(); !status.Deleted {
			return QueueStatus{q.definition.Name, status.Ready, status.Consumers}, nil
		}
	}
	return QueueStatus{}, q.definition.NotFound()
}

// InspectQueue is a passive declare.
func (s *Session) InspectQueue(name string) (QueueStatus, error) {
	q, err := s.findQueue(name)
	if err != nil {
		return QueueStatus{}, err
	}
	return q.status()
}

// DeclareQueue makes a queue, or checks that an equivalent one exists. An empty
// name asks for a new one. The spec's owner is set from exclusive.
func (s *Session) DeclareQueue(spec catalog.QueueSpec, exclusive bool) (QueueStatus, error) {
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
		if created {
			s.adopt(definition)
		}
		q := s.broker.queue(definition)
		if status, deleted := q.status(); deleted == nil {
			return status, definition.CheckEquivalent(&spec)
		}
		if err := q.finishDeletion(); err != nil {
			return QueueStatus{}, err
		}
	}
}

func (s *Session) adopt(definition *catalog.Queue) {
	for _, name := range definition.IdleArguments() {
		s.broker.notices.idle("queue argument", name, slog.String("queue", definition.Name))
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

func (s *Session) deleteQueue(q queue, ifUnused, ifEmpty bool) (int, error) {
	ready, err := q.Delete(ifUnused, ifEmpty, s.due)
	if err != nil {
		return 0, q.refusal(err)
	}
	return ready, s.finishDeletion(q)
}

func (s *Session) finishDeletion(q queue) error {
	s.due.Run()
	delete(s.exclusive, q.definition)
	return q.finishDeletion()
}
