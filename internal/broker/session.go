package broker

import (
	"sync/atomic"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/cluster"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/wire"
)

// A Session is one user's work in one vhost, such as a connection. It belongs
// to one goroutine, and so does all that it makes.
//
// Any call may wait for the disk, and runs the session's flush list first.
type Session struct {
	broker *Broker
	id     catalog.OwnerID
	number uint64 // its own, which an owner's id is not
	user   User
	vhost  *catalog.VHost
	due    *flush.List
	client Client // nil unless it is a connection

	// Meter counts the bytes and the confirms of its connection.
	Meter stats.Meter

	departed         bool
	heeded           atomic.Pointer[catalog.Grant] // the last that its consumers were checked against
	allowedBy        *catalog.Grant
	allowed          map[allowance]bool
	channels         int
	exclusive        map[*catalog.Queue]struct{}
	transactionBytes int
	backlog          Backlog
	used             proxies
}

// NewSession opens a vhost. The session notes in due what it leaves to flush.
func (b *Broker) NewSession(user User, vhost string, due *flush.List) (*Session, error) {
	if err := b.Current(); err != nil {
		return nil, err
	}
	v := b.catalog.VHost(vhost)
	if v == nil {
		return nil, wire.Errorf(wire.NotAllowed, "vhost %s not found", vhost)
	}
	s := &Session{broker: b, id: catalog.OwnerID(b.nextID()), user: user, vhost: v, due: due}
	if s.number = uint64(s.id); user.owner {
		s.id = catalog.AnyOwner
	}
	if err := s.checkAdmitted(); err != nil {
		return nil, err
	}
	s.Meter.Init(b.sampler, &v.Meter, nil)
	return s, nil
}

// nextID returns a number that no other node of a cluster gives out.
func (b *Broker) nextID() uint64 {
	var run cluster.Run
	if b.member != nil {
		run, _ = b.member.node.Run() // whoever needs one without a run is about to be refused
	}
	return uint64(run.Number)<<ownIDBits | b.lastSession.Add(1)
}

const ownIDBits = 40

func (s *Session) checkAdmitted() error {
	if !s.user.Grant(s.vhost).Admitted() {
		return wire.Errorf(wire.NotAllowed, "access to vhost '%s' refused for user '%s'", s.vhost.Name(), s.user.name)
	}
	return nil
}

// User returns who the session works for.
func (s *Session) User() User { return s.user }

// VHost returns where it works.
func (s *Session) VHost() *catalog.VHost { return s.vhost }

// A Backlog is settlements that a session's owner has gathered and not yet made.
type Backlog interface {
	// Precede makes them, after flushing its publishers, if any concerns one of
	// the queues. A message for that queue must find its key or its room free.
	Precede(queues []*catalog.Queue)
}

// SetBacklog says what settlements the session's messages must not overtake, or
// with nil that there are none.
func (s *Session) SetBacklog(backlog Backlog) { s.backlog = backlog }

// Admit waits until the broker has room for more messages.
func (s *Session) Admit() {
	if s.broker.shard.Full() {
		s.due.Run()
		s.broker.shard.Admit()
	}
}

// Sync waits until all that has been published and settled is committed.
func (s *Session) Sync() error {
	if s.due.Run(); s.broker.member != nil {
		return s.syncFar()
	}
	return storageError(s.broker.shard.Sync())
}

// Close deletes the session's exclusive queues, and takes its connection off the
// list and out of the limits.
func (s *Session) Close() { s.release(true) }

// Depart is Close for a client that has gone, whose messages are still to be
// published. Those may need its queues for direct replies.
func (s *Session) Depart() { s.release(false) }

func (s *Session) release(all bool) {
	for definition := range s.exclusive {
		if q := s.broker.queue(definition); q != nil && (all || !definition.Hidden()) {
			_, _ = s.deleteQueue(q.definition, false, false) // Broker.Failed reports the only possible error
		}
	}
	if s.client != nil && !s.departed {
		s.disconnected()
		s.departed = true
	}
}

// storageError hides the paths in an error of the disk, which the log has.
func storageError(err error) error {
	if err == nil {
		return nil
	}
	return wire.Errorf(wire.InternalError, "the broker's storage failed; see its log")
}
