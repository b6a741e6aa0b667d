package broker

import (
	"errors"
	"log/slog"
	"strings"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wire"
)

// findQueue finds a queue that the session has a right to.
func (s *Session) findQueue(right catalog.Right, name string) (*queue, error) {
	name = catalog.CleanName(name)
	if err := s.AllowQueue(right, name); err != nil {
		return nil, err
	}
	return s.lookUpQueue(name)
}

func (s *Session) lookUpQueue(name string) (*queue, error) {
	s.due.Run()
	definition, err := s.vhost.Queue(name, s.id)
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
	Created   bool
	Sated     bool // as in shard.Status
}

// use fails if the queue is being deleted.
func (b *Broker) use(definition *catalog.Queue) (QueueStatus, error) {
	if q := b.queue(definition); q != nil {
		if status := q.Use(); !status.Deleted {
			if definition.Holds() != nil {
				status.Ready = status.Waiting + status.Letters
			}
			return QueueStatus{definition.Name, status.Ready, status.Consumers, false, status.Sated}, nil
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
	q, err := s.lookUpQueue(catalog.CleanName(name))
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
	name := spec.Name
	if name == "" {
		name = catalog.GenerateName(catalog.GeneratedPrefix) // one like it
	}
	if err := s.allowDeclare(s.AllowQueue, name, spec.Arguments, settings.DeadLetterExchange); err != nil {
		return QueueStatus{}, err
	}
	s.broker.connections.count(&s.broker.connections.churn.QueuesDeclared)
	for {
		definition, created, err := s.vhost.DeclareQueue(spec)
		if err != nil {
			return QueueStatus{}, err
		}
		status, deleted := s.broker.use(definition)
		switch {
		case created: // a very short x-expires may have ended it already
			s.adopt(definition)
			status.Name, status.Created = definition.Name, true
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
	if s.broker.noticeIdlePolicy(definition); definition.Owner == 0 {
		return
	}
	if s.exclusive == nil {
		s.exclusive = map[*catalog.Queue]struct{}{}
	}
	s.exclusive[definition] = struct{}{}
	if q := s.broker.queue(definition); q != nil {
		q.owner.Store(s)
	}
}

// PurgeQueue removes a queue's ready messages and returns their number.
func (s *Session) PurgeQueue(name string) (int, error) {
	q, err := s.findQueue(catalog.Read, name)
	if err != nil {
		return 0, err
	}
	if q.isStream {
		return 0, wire.Errorf(wire.NotImplemented, "queue.purge not supported by stream queues %s", q.definition)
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
	q, err := s.findQueue(catalog.Configure, name)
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
