// Package link runs the shovels and the federation links that the definitions ask for.
//
// Invariant: the links that run follow from the catalog as it is now, never from
// the changes that led there. Both ends of a link are client connections, so it
// has the rights of a user and works wherever its queues are.
//
// Manager.mu is taken before a link's, and is held while Options.Mine is called.
package link

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/transfer"
)

// Options connect a manager to its broker.
type Options struct {
	Catalog     *catalog.Catalog
	Logger      *slog.Logger
	ClusterName func() string
	// Connect opens a connection to this broker as a user, of whom "" is the
	// broker's owner. The name is unique.
	Connect func(user, name string) (net.Conn, error)
	// Mine says whether this node runs the links of a shovel, an exchange or a
	// queue. Nil means all.
	Mine func(vhost, name string) bool
	// Reassigned, unless nil, returns a channel that is closed when Mine may answer otherwise.
	Reassigned func() <-chan struct{}
}

// A Manager starts and stops the links of one node.
type Manager struct {
	options Options
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	asked   chan struct{}
	gaps    map[gap]bool // as last logged; only reconcile has them

	mu     sync.Mutex // guards the maps
	links  map[identity]*link
	ending map[identity]*link // stopped, but perhaps not done
}

// Start runs links until Close. All definitions must have been loaded.
func Start(options Options) *Manager {
	m := &Manager{options: options, asked: make(chan struct{}, 1), links: map[identity]*link{}, ending: map[identity]*link{}}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	reassigned := m.reconcile()
	m.workers.Go(func() { m.follow(reassigned) })
	return m
}

// Close stops the links, and leaves what they have declared upstream.
func (m *Manager) Close() {
	m.mu.Lock()
	m.cancel()
	m.mu.Unlock()
	m.workers.Wait()
}

// Reconcile has the manager look at the definitions and at Mine again, soon. It does not wait.
func (m *Manager) Reconcile() { poke(m.asked) }

func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (m *Manager) follow(reassigned <-chan struct{}) {
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-m.asked:
		case <-reassigned:
		case <-m.options.Catalog.Changed():
		}
		began := time.Now()
		reassigned = m.reconcile()
		rest(m.ctx, time.Since(began))
	}
}

// rest follows a look at many definitions, so that their churn costs little.
func rest(ctx context.Context, took time.Duration) {
	const shortest, longest, ratio = 10 * time.Millisecond, 5 * time.Second, 20
	_ = transfer.Sleep(ctx, min(max(shortest, ratio*took), longest)) // callers look at ctx
}

func (m *Manager) isMine(id identity) bool {
	return m.options.Mine == nil || m.options.Mine(id.vhost, id.name)
}

// reconcile returns what says that its answers from Mine are out of date.
func (m *Manager) reconcile() (reassigned <-chan struct{}) {
	if m.options.Reassigned != nil {
		reassigned = m.options.Reassigned()
	}
	// First, so that a plan for a finished link can only be from a new definition.
	m.mu.Lock()
	for _, l := range m.links {
		if l.finished.Load() {
			m.stopLocked(l, true)
		}
	}
	m.mu.Unlock()

	m.logGaps()
	plans := planAll(m.options.Catalog, m.options.ClusterName())
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.ending, func(_ identity, l *link) bool { return l.isDone() })
	for id, l := range m.links {
		switch p := plans[id]; {
		case !m.isMine(id): // perhaps because this node is behind, so a missing plan proves nothing
			m.stopLocked(l, false)
		case p == nil || p.revision != l.revision:
			if p != nil && p.declares == l.declares && p.cluster != l.cluster {
				l.logger.Warn("the cluster has a new name, so a link takes a new queue at its source; "+
					"the one with the old name still fills, so take what it holds and delete it", "old_name", l.cluster)
			}
			m.stopLocked(l, p == nil || p.declares != l.declares)
		default:
			poke(l.rebind)
		}
	}
	for id, p := range plans {
		if m.links[id] == nil && m.isMine(id) {
			m.startLocked(p)
		}
	}
	return reassigned
}

func (m *Manager) logGaps() {
	gaps := findGaps(m.options.Catalog)
	for g := range gaps {
		if !m.gaps[g] {
			m.options.Logger.Warn("a policy federates from an upstream that is not set, so that link does not run",
				"vhost", g.vhost, "policy", g.policy, "missing", g.missing)
		}
	}
	m.gaps = gaps
}

// stopLocked with forGood also removes what the link has declared upstream.
func (m *Manager) stopLocked(l *link, forGood bool) {
	l.forGood.Store(forGood)
	l.cancel()
	delete(m.links, l.identity)
	m.ending[l.identity] = l
}

func (m *Manager) startLocked(p *plan) {
	if m.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(m.ctx)
	l, previous := newLink(&m.options, p, cancel), m.ending[p.identity]
	m.links[p.identity] = l
	m.workers.Go(func() {
		defer close(l.done)
		if previous != nil {
			<-previous.done
			l.goOnFrom(previous)
		}
		if l.run(ctx); l.finished.Load() {
			m.Reconcile()
		}
		if <-ctx.Done(); l.forGood.Load() {
			l.cleanUp(m.ctx)
		}
	})
}

// Restart starts the links of this node that match anew, and reports whether there was one.
func (m *Manager) Restart(matches func(Status) bool) (found bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range slices.Collect(maps.Values(m.links)) {
		if matches(l.status()) && !l.finished.Load() {
			found = true
			m.stopLocked(l, false)
			m.startLocked(l.plan)
		}
	}
	return found
}

// Statuses returns those of the links on this node, in order.
func (m *Manager) Statuses() (all []Status) {
	m.mu.Lock()
	for _, l := range m.links {
		all = append(all, l.status())
	}
	m.mu.Unlock()
	slices.SortFunc(all, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Upstream, b.Upstream), cmp.Compare(a.ID, b.ID))
	})
	return all
}
