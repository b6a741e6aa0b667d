// Package meshtest is an in-memory network with faults, for simulations inside
// a testing/synctest bubble.
//
// Invariant: a connection delivers a prefix of what was written to it, in order,
// and reports EOF only after all of it.
//
// One mutex, Net.mu, guards every value of the package. All waiting is on a
// sync.Cond, which releases it, and no goroutine outlives a call.
package meshtest

import (
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/mesh"
)

// A Net is a set of hosts. Create it inside the bubble that uses it.
type Net struct {
	seed uint64

	mu      sync.Mutex
	hosts   map[string]*host // those that have power
	links   map[[2]string]*link
	conns   []*conn // the ends that are open or whose peers are, oldest first
	dialled signal  // wakes every Dial that waits
}

// A link is the way from one host to another. It outlasts their reboots.
type link struct {
	isCut              bool
	delayMin, delayMax time.Duration
	// Each link and each pipe has a source of its own, so that the order in which
	// unrelated goroutines run does not change what they draw.
	random *rand.Rand
}

func (l *link) drawDelay(random *rand.Rand) time.Duration {
	return l.delayMin + time.Duration(random.Int64N(int64(l.delayMax-l.delayMin)+1))
}

// New returns a network without faults or delays.
func New(seed uint64) *Net {
	n := &Net{seed: seed, hosts: map[string]*host{}, links: map[[2]string]*link{}}
	n.dialled.L = &n.mu
	return n
}

func (n *Net) linkLocked(from, to string) *link {
	key := [2]string{from, to}
	if n.links[key] == nil {
		hash := fnv.New64a()
		hash.Write([]byte(from + ":" + to))
		n.links[key] = &link{random: rand.New(rand.NewPCG(n.seed, hash.Sum64()))}
	}
	return n.links[key]
}

// Host returns the machine whose addresses are "name:port", and powers it on if
// it is off. Connections to its previous life are then reset.
func (n *Net) Host(name string) mesh.Network {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.hosts[name] == nil {
		n.hosts[name] = &host{net: n, name: name, listeners: map[int]*listener{}}
		for _, c := range n.conns {
			if c.host.name == name {
				c.out.finishLocked(errReset)
			}
		}
		n.dialled.Broadcast()
	}
	return n.hosts[name]
}

// PowerOff fails the host's connections, listeners and later calls. What it had
// in flight is lost, and its peers hear nothing until it is back.
func (n *Net) PowerOff(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	h := n.hosts[name]
	if h == nil {
		return
	}
	delete(n.hosts, name)
	h.isOff = true
	for _, l := range h.listeners {
		l.failLocked(errPowerOff)
	}
	for _, c := range n.conns {
		if c.host == h {
			c.out.loseFlightsLocked()
			c.failLocked(errPowerOff)
		}
	}
	n.forgetLocked()
	n.dialled.Broadcast()
}

// Cut stalls bytes, closes and connection attempts that go from one host to
// another. The opposite direction is not affected.
func (n *Net) Cut(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.linkLocked(from, to)
	for _, c := range n.conns {
		if c.in.link == l {
			c.in.landLocked()
		}
	}
	l.isCut = true
}

// Heal lets all that Cut has stalled go on.
func (n *Net) Heal(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.linkLocked(from, to).isCut = false
	n.wakeAllLocked()
}

// HealAll undoes every Cut. Delays stay.
func (n *Net) HealAll() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.links {
		l.isCut = false
	}
	n.wakeAllLocked()
}

func (n *Net) wakeAllLocked() {
	for _, c := range n.conns {
		c.changed.Broadcast()
	}
	n.dialled.Broadcast()
}

// Delay makes each later write, close and connection attempt from one host to
// another take from least to most. Order is kept within a connection.
func (n *Net) Delay(from, to string, least, most time.Duration) {
	if least < 0 || most < least {
		panic("meshtest: Delay needs 0 <= least <= most")
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.linkLocked(from, to)
	l.delayMin, l.delayMax = least, most
}

// Reset breaks every connection between two hosts at once. Each end can still
// read a random prefix of what it had not read, short of what a Cut holds back.
func (n *Net) Reset(a, b string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	there, back := n.linkLocked(a, b), n.linkLocked(b, a)
	for _, c := range n.conns {
		if c.in.link == there || c.in.link == back {
			c.in.resetLocked()
		}
	}
}

// forgetLocked drops the connections that neither end can use.
func (n *Net) forgetLocked() {
	n.conns = slices.DeleteFunc(n.conns, func(c *conn) bool { return c.err != nil && c.peer.err != nil })
}
