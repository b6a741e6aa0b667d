package broker

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/proxy"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wire"
)

// findDefinition finds a queue that the session has a right to.
func (s *Session) findDefinition(right catalog.Right, name string) (*catalog.Queue, error) {
	name = catalog.CleanName(name)
	if err := s.AllowQueue(right, name); err != nil {
		return nil, err
	}
	s.due.Run()
	return s.vhost.Queue(name, s.id)
}

// findQueue is findDefinition for one that this node must run.
func (s *Session) findQueue(right catalog.Right, name string) (*queue, error) {
	definition, err := s.findDefinition(right, name)
	if err != nil {
		return nil, err
	}
	return s.broker.hosted(definition)
}

func (b *Broker) hosted(definition *catalog.Queue) (*queue, error) {
	switch q := b.queue(definition); {
	case q != nil:
		return q, nil
	case b.member != nil:
		return nil, ErrElsewhere
	}
	return nil, definition.NotFound()
}

func isNotFound(err error) bool {
	refusal, ok := errors.AsType[*wire.Error](err)
	return ok && refusal.Code == wire.NotFound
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
func (q *queue) use() (QueueStatus, error) {
	status := q.Use()
	if status.Deleted {
		return QueueStatus{}, q.definition.NotFound()
	}
	if q.definition.Holds() != nil {
		status.Ready = status.Waiting + status.Letters
	}
	return QueueStatus{q.definition.Name, status.Ready, status.Consumers, false, status.Sated}, nil
}

func (s *Session) use(definition *catalog.Queue) (QueueStatus, error) {
	if s.broker.member != nil {
		reply, err := s.call(definition, proxy.Request{Op: proxy.OpUse})
		if err != nil {
			return QueueStatus{}, err
		}
		return QueueStatus{definition.Name, reply.Count, reply.Consumers, false, reply.Sated}, nil
	}
	q, err := s.broker.hosted(definition)
	if err != nil {
		return QueueStatus{}, err
	}
	return q.use()
}

// InspectQueue is a passive declare. Of a delayed exchange's holder, it counts
// the messages that wait.
func (s *Session) InspectQueue(name string) (QueueStatus, error) {
	if name == ReplyTo {
		return QueueStatus{Name: name, Consumers: 1}, nil
	}
	if hidden := s.vhost.Hidden(name); hidden != nil {
		return s.use(hidden)
	}
	s.due.Run()
	definition, err := s.vhost.Queue(catalog.CleanName(name), s.id)
	if err != nil {
		return QueueStatus{}, err
	}
	return s.use(definition)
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
		if created {
			s.adopt(definition)
			if q := s.broker.queue(definition); q != nil { // a very short x-expires may have ended it already
				q.Use()
			}
			return QueueStatus{Name: definition.Name, Created: true}, nil
		}
		if status, err := s.use(definition); !isNotFound(err) {
			return status, cmp.Or(err, definition.CheckEquivalent(&spec))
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
	definition, err := s.findDefinition(catalog.Read, name)
	switch {
	case err != nil:
		return 0, err
	case definition.Label() == settings.Stream:
		return 0, wire.Errorf(wire.NotImplemented, "queue.purge not supported by stream queues %s", definition)
	case s.broker.member != nil:
		reply, err := s.call(definition, proxy.Request{Op: proxy.OpPurge})
		return reply.Count, err
	}
	q, err := s.broker.hosted(definition)
	if err != nil {
		return 0, err
	}
	purged, err := q.Purge()
	if err != nil {
		return 0, q.refusal(err)
	}
	if purged > 0 && definition.Lasts() {
		err = s.Sync() // an operator who purged must not see the messages again
	}
	return purged, err
}

// DeleteQueue removes a queue, if it exists, and returns how many messages were ready.
func (s *Session) DeleteQueue(name string, ifUnused, ifEmpty bool) (ready int, err error) {
	definition, err := s.findDefinition(catalog.Configure, name)
	if err == nil {
		ready, err = s.deleteQueue(definition, ifUnused, ifEmpty)
	}
	if isNotFound(err) {
		return 0, s.vhost.Sync()
	}
	return ready, err
}

func (s *Session) deleteQueue(definition *catalog.Queue, ifUnused, ifEmpty bool) (int, error) {
	if s.broker.member != nil {
		reply, err := s.call(definition, proxy.Request{Op: proxy.OpDelete, IfUnused: ifUnused, IfEmpty: ifEmpty})
		if err == nil {
			delete(s.exclusive, definition)
		}
		return reply.Count, err
	}
	q, err := s.broker.hosted(definition)
	if err != nil {
		return 0, err
	}
	return s.deleteHosted(q, ifUnused, ifEmpty)
}

func (s *Session) deleteHosted(q *queue, ifUnused, ifEmpty bool) (int, error) {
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
