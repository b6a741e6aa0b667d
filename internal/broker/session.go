package broker

import (
	"crypto/subtle"
	"errors"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/wire"
)

// The only user, which is why it may not connect from other machines.
const (
	guestName     = "guest"
	guestPassword = "guest"
)

// Why a login is refused. They are for the log, not for the client.
var (
	ErrBadCredentials = errors.New("unknown user or wrong password")
	ErrNotLoopback    = errors.New("guest may connect only from the broker's own machine")
)

// A User is someone who has logged in.
type User struct{ name string }

// Name returns the user's name.
func (u User) Name() string { return u.name }

// Login checks a user's password.
func (b *Broker) Login(name string, password []byte, fromLoopback bool) (User, error) {
	switch {
	case name != guestName || subtle.ConstantTimeCompare(password, []byte(guestPassword)) != 1:
		return User{}, ErrBadCredentials
	case !fromLoopback:
		return User{}, ErrNotLoopback
	}
	return User{name}, nil
}

// A Session is one user's work in one vhost, such as a connection. It belongs
// to one goroutine, and so does all that it makes.
//
// Any call may wait for the disk, and runs the session's flush list first.
type Session struct {
	broker *Broker
	id     catalog.OwnerID
	user   User
	vhost  *catalog.VHost
	due    *flush.List

	exclusive        map[*catalog.Queue]struct{}
	transactionBytes int
	backlog          Backlog
}

// NewSession opens a vhost. The session notes in due what it leaves to flush.
func (b *Broker) NewSession(user User, vhost string, due *flush.List) (*Session, error) {
	v := b.catalog.VHost(vhost)
	if v == nil {
		return nil, wire.Errorf(wire.NotAllowed, "vhost %s not found", vhost)
	}
	return &Session{broker: b, id: catalog.OwnerID(b.lastSession.Add(1)), user: user, vhost: v, due: due}, nil
}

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
	s.due.Run()
	return storageError(s.broker.shard.Sync())
}

// Close deletes the session's exclusive queues.
func (s *Session) Close() {
	for definition := range s.exclusive {
		if q := s.broker.queue(definition); q != nil {
			_, _ = s.deleteQueue(q, false, false) // Broker.Failed reports the only possible error
		}
	}
}

// storageError hides the paths in an error of the disk, which the log has.
func storageError(err error) error {
	if err == nil {
		return nil
	}
	return wire.Errorf(wire.InternalError, "the broker's storage failed; see its log")
}
