package broker

import (
	"context"
	"errors"
	"slices"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/password"
	"github.com/kancilmq/kancil/internal/wire"
)

// ErrNotLoopback is why a login is refused. Like the errors of package password,
// it is for the log and not for the client.
var ErrNotLoopback = errors.New("this user may connect only from the broker's own machine; add a user with a password of their own, or see loopback_users")

// A User is someone who has logged in.
type User struct {
	name  string
	owner bool
}

// Owner is whoever controls the data directory. It has every right and no login.
var Owner = User{owner: true}

// Name returns the user's name, which is empty for Owner.
func (u User) Name() string { return u.name }

// Login checks a user's password, which may take a while.
func (b *Broker) Login(ctx context.Context, name string, secret []byte, fromLoopback bool) (User, error) {
	stored, _ := catalog.Get(b.catalog, catalog.User{Name: name})
	if err := b.passwords.Verify(ctx, name, stored.Hash(), secret); err != nil {
		return User{}, err
	}
	if name == b.options.GuestLike && string(secret) == guest && !fromLoopback {
		return User{}, ErrNotLoopback
	}
	return b.LoginExternal(name, fromLoopback)
}

// LoginExternal admits a user whose identity has been proved in another way.
func (b *Broker) LoginExternal(name string, fromLoopback bool) (User, error) {
	if _, exists := catalog.Get(b.catalog, catalog.User{Name: name}); !exists {
		return User{}, password.ErrWrong
	}
	if !fromLoopback && slices.Contains(b.options.LoopbackUsers, name) {
		return User{}, ErrNotLoopback
	}
	return User{name: name}, nil
}

// HashPassword checks a new password and returns its hash.
func (b *Broker) HashPassword(ctx context.Context, secret []byte) (password.Hash, error) {
	if check := b.options.CheckPassword; check != nil {
		if err := check(string(secret)); err != nil {
			return password.Hash{}, refuse("%v", err)
		}
	}
	return b.passwords.New(ctx, secret)
}

// Tags returns a user's tags as they are now.
func (b *Broker) Tags(u User) []string {
	if u.owner {
		return []string{"administrator"}
	}
	stored, _ := catalog.Get(b.catalog, catalog.User{Name: u.name})
	return stored.Tags
}

// Grant returns what the user may do in a vhost now.
func (u User) Grant(v *catalog.VHost) *catalog.Grant {
	if u.owner {
		return catalog.Everything
	}
	return v.Grant(u.name)
}

// allowedMax bounds the names that a session remembers having been allowed.
const allowedMax = 256

type allowance struct {
	right catalog.Right
	name  string
}

// AllowQueue fails unless the session has a right to a queue's name.
func (s *Session) AllowQueue(right catalog.Right, name string) error {
	return s.allow(right, "queue", name)
}

// AllowExchange fails unless the session has a right to an exchange's name.
func (s *Session) AllowExchange(right catalog.Right, name string) error {
	if name == "" {
		name = "amq.default"
	}
	return s.allow(right, "exchange", name)
}

func (s *Session) allow(right catalog.Right, kind, name string) error {
	grant := s.user.Grant(s.vhost)
	if grant.AllowsAll(right) {
		return nil
	}
	if grant != s.allowedBy || len(s.allowed) == allowedMax {
		s.allowedBy, s.allowed = grant, map[allowance]bool{}
	}
	if a := (allowance{right, name}); s.allowed[a] || grant.Allows(right, name) {
		s.allowed[a] = true
		return nil
	}
	return wire.Errorf(wire.AccessRefused, "%s access to %s '%s' in vhost '%s' refused for user '%s'", right, kind, name, s.vhost.Name(), s.user.name)
}

func (s *Session) allowKey(right catalog.Right, x *catalog.Exchange, key []byte) error {
	if s.user.Grant(s.vhost).AllowsKey(right, x, key) {
		return nil
	}
	return wire.Errorf(wire.AccessRefused, "%s access to topic '%s' in %s refused for user '%s'", right, key, x, s.user.name)
}

var errRevoked = errors.New("the user may no longer read the queue")

// AccessChanged ends the connections and the consumers that have lost their
// right. Every other use of a right is checked as it happens.
func (o *observer) AccessChanged() {
	b := (*Broker)(o)
	b.rulesMu.Lock() // so that no call returns while another is acting on its change
	defer b.rulesMu.Unlock()
	narrowed := b.member != nil // where other nodes have the connections
	for _, s := range b.Connections() {
		grant := s.user.Grant(s.vhost)
		narrowed = s.heeded.Swap(grant) != grant && !grant.AllowsAll(catalog.Read) || narrowed
		_, exists := catalog.Get(b.catalog, catalog.User{Name: s.user.name})
		switch {
		case s.vhost.Deleted():
			s.Disconnect("broker forced connection closure with reason 'vhost '" + s.vhost.Name() + "' is deleted'")
		case grant.Admitted():
		case !exists:
			s.Disconnect("user '" + s.user.name + "' is deleted")
		default:
			s.Disconnect("access to vhost '" + s.vhost.Name() + "' is revoked for user '" + s.user.name + "'")
		}
	}
	if !narrowed {
		return
	}
	var due flush.List
	for _, q := range b.queues.All() {
		for _, c := range q.Consumers() {
			s := c.Sink.(*part).sub.session
			if !q.definition.Hidden() && !s.user.Grant(s.vhost).Allows(catalog.Read, q.definition.Name) && q.Evict(c.Sink, errRevoked, &due) {
				b.expired.add(q.definition)
			}
		}
		due.Run()
	}
}
