package catalog

import (
	"cmp"
	"fmt"

	"github.com/kancilmq/kancil/internal/password"
)

// A User is someone who may log in.
type User struct {
	Name             string   `json:"name"`
	PasswordHash     string   `json:"password_hash"` // empty for no password login
	HashingAlgorithm string   `json:"hashing_algorithm"`
	Tags             []string `json:"tags,omitempty"`
}

func (u User) String() string     { return fmt.Sprintf("user '%s'", u.Name) }
func (u User) identity() identity { return identity{kind: "user", name: u.Name} }

// Hash returns the user's password hash.
func (u User) Hash() password.Hash {
	return password.Hash{Algorithm: u.HashingAlgorithm, Encoded: u.PasswordHash}
}

func (u User) check() error {
	if _, err := password.Parse(u.HashingAlgorithm, u.PasswordHash); err != nil {
		return invalid("%v", err)
	}
	return checkName("user", u.Name)
}

func (u User) applyLocked(c *Catalog, present bool) error {
	if !present {
		c.removeDependentsLocked(func(id identity) bool { return id.user == u.Name })
		c.effects.accessChanged = true
	}
	return nil
}

// The names of limits.
const (
	MaxConnections = "max-connections" // of a user or a vhost
	MaxChannels    = "max-channels"    // of a user
	MaxQueues      = "max-queues"      // of a vhost
)

// A Limit bounds either a user or a vhost. A negative value is no limit.
type Limit struct {
	User  string `json:"user,omitempty"`
	VHost string `json:"vhost,omitempty"`
	Name  string `json:"name"`
	Value int64  `json:"value"`
}

func (l Limit) String() string {
	return fmt.Sprintf("limit '%s' of '%s'", l.Name, cmp.Or(l.User, l.VHost))
}

func (l Limit) identity() identity {
	return identity{kind: "limit", vhost: l.VHost, user: l.User, name: l.Name}
}

func (l Limit) check() error {
	switch ofUser := l.User != ""; {
	case ofUser == (l.VHost != ""):
		return invalid("a limit is for either a user or a vhost")
	case l.Name == MaxConnections, ofUser && l.Name == MaxChannels, !ofUser && l.Name == MaxQueues:
		return nil
	}
	return invalid("unknown limit '%s'; a user has %s and %s, and a vhost %[2]s and %[4]s", l.Name, MaxConnections, MaxChannels, MaxQueues)
}

func (Limit) applyLocked(*Catalog, bool) error { return nil }

// Reached reports whether a count leaves no room under a limit, and its value.
func (c *Catalog) Reached(like Limit, count int) (value int64, reached bool) {
	l, found := Get(c, like)
	return l.Value, found && l.Value >= 0 && int64(count) >= l.Value
}
