// Package cluster makes a node one of several. It finds the others, keeps its
// replicas of the catalog and of the shards, and says where each shard is led and
// whether the node may serve clients. What runs on a shard is its Tenant's.
//
// Invariant: while Current succeeds, the node has every definition whose -ok any
// node has sent.
//
// Node.mu is taken under a replica's lock, and is never held across a call that waits.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/mesh"
	"github.com/kancilmq/kancil/internal/proxy"
	"github.com/kancilmq/kancil/internal/replica"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

// NodeID numbers a member.
type NodeID = catalog.NodeID

// A Peer is a node as the configuration names it.
type Peer struct{ Name, Addr string }

// Options are what a node is opened with.
type Options struct {
	Name string
	// Listen is where it listens. Others dial its entry in Peers, or else that.
	Listen  string
	Peers   []Peer
	Shards  int // if it founds the cluster
	Network mesh.Network

	FS           vfs.FS
	Dir          string
	Logger       *slog.Logger
	Catalog      catalog.Options
	CatalogFiles wal.Options
	ShardFiles   wal.Options
	// MemoryBytes is what all replicas together may keep of recent records.
	MemoryBytes int64

	// Reckless is replica.Options', for the shards.
	Reckless bool
}

// A Tenant is the broker that runs on a node.
type Tenant interface {
	// Lead runs the queues of one of some shards, and Follow only keeps their store.
	// Each owns the journal, also if it fails. ErrNotYet has Lead called again soon.
	Lead(shard, shards int, j journal.Journal) (Engine, error)
	Follow(shards int, j journal.Journal) (Tenure, error)
	// ServeOwn takes a link to the queues that live on this node alone.
	ServeOwn(proxy.Conn)
	// Provision defines what the configuration asks for, before the node first serves.
	Provision() error
	// DiskRoom returns the bytes that the node's disk has above its limit, which is negative in an alarm.
	DiskRoom() int64
}

// ErrNotYet means that a shard has messages for queues that the catalog has yet to hear of.
var ErrNotYet = errors.New("the definitions are behind the messages")

// A Tenure is a machine on a replica.
type Tenure interface {
	// Done is closed when it can go on no longer.
	Done() <-chan struct{}
	Close() error
}

// An Engine is a tenure that leads.
type Engine interface {
	Tenure
	Serve(proxy.Conn)
}

// A Node is this process's part in a cluster.
type Node struct {
	options  Options
	tenant   Tenant
	catalog  *catalog.Catalog
	listener net.Listener
	web      web
	began    time.Time
	ctx      context.Context
	end      context.CancelFunc
	workers  sync.WaitGroup
	failed   chan struct{} // closed when err is set
	copying  chan struct{} // holds a token while a copy is being sent
	settling chan struct{} // holds a token while the identity is being changed

	leaseUntil atomic.Int64 // since began; 0 unless the node serves
	announce   chan struct{}

	mu       sync.Mutex    // guards the rest, and the marked fields of peers and groups
	changed  chan struct{} // closed and replaced when a leader, a member or the service may have
	identity identity
	groups   []*group // the catalog's and then the shards'; nil until the node is a member
	peers    map[NodeID]*peer
	service  service
	trouble  string // the latest reason why the node cannot join or reach others
	warned   map[string]time.Time
	err      error
}

// Open reads who the node is, and listens. The directory must be locked.
func Open(options Options) (*Node, error) {
	n := &Node{
		options: options, began: time.Now(),
		failed: make(chan struct{}), copying: make(chan struct{}, 1), settling: make(chan struct{}, 1), announce: make(chan struct{}, 1),
		changed: make(chan struct{}), peers: map[NodeID]*peer{}, warned: map[string]time.Time{},
	}
	n.catalog = catalog.NewMirror((*leader)(n), options.Catalog)
	var err error
	if n.identity, err = n.loadIdentity(); err != nil {
		return nil, err
	}
	if n.listener, err = options.Network.Listen(options.Listen); err != nil {
		return nil, fmt.Errorf("%w; stop what uses that address or choose another with --cluster-addr", err)
	}
	n.ctx, n.end = context.WithCancel(context.Background())
	n.web.init(n)
	return n, nil
}

// Catalog returns the node's mirror of the definitions.
func (n *Node) Catalog() *catalog.Catalog { return n.catalog }

// Name returns the node's own.
func (n *Node) Name() string { return n.options.Name }

// Start has the node take its part. It does not wait for the others.
func (n *Node) Start(tenant Tenant) error {
	if n.tenant = tenant; n.identity.Cluster != "" {
		if err := n.enter(n.identity); err != nil {
			return err
		}
	} else {
		n.workers.Go(n.seek)
	}
	n.workers.Go(n.accept)
	n.workers.Go(n.web.serve)
	return nil
}

// enter opens the replicas of a member, and starts all that a member does.
func (n *Node) enter(id identity) error {
	groups := make([]*group, 1+id.Shards)
	for i := range groups {
		groups[i] = newGroup(n, i, id.Shards)
	}
	if id.Founders > 0 {
		for _, g := range groups {
			if !replica.Exists(g.options) {
				if err := replica.Found(g.options, replica.Node(id.ID), 0); err != nil {
					return err
				}
			}
		}
	}
	n.mu.Lock()
	n.identity = id
	n.mu.Unlock()
	for i, g := range groups {
		if err := g.open(); err != nil {
			for _, opened := range groups[:i+1] {
				_ = opened.close() // err says more
			}
			return err
		}
	}
	n.mu.Lock()
	n.groups = groups
	for _, m := range id.Members {
		n.meetLocked(m.ID, m.Name, m.Addr)
	}
	n.mu.Unlock()
	for _, g := range groups {
		n.workers.Go(g.run)
	}
	n.workers.Go(n.tick)
	n.workers.Go(n.followRoster)
	n.workers.Go(n.keepLease)
	return nil
}

// tick is the one clock of all replicas, so that their heartbeats travel together.
func (n *Node) tick() {
	const ticksPerReport = 5
	ticker := time.NewTicker(replica.TickPeriod)
	defer ticker.Stop()
	for count := 0; ; {
		select {
		case <-n.ctx.Done():
			for _, g := range n.groups { // without ticks, a leader would never find that it is alone
				if r := g.replica.Load(); r != nil {
					r.Stop()
				}
			}
			return
		case <-n.announce:
			n.report()
			continue
		case <-ticker.C:
		}
		for _, g := range n.groups {
			if r := g.replica.Load(); r != nil {
				r.Tick()
			}
		}
		if count++; count%ticksPerReport == 0 {
			n.watchPeers()
			n.watchLease()
			n.report()
		}
	}
}

// Changed returns a channel that is closed when Service, Assigned or Locate may answer otherwise.
func (n *Node) Changed() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.changed
}

func (n *Node) changeLocked() {
	close(n.changed)
	n.changed = make(chan struct{})
}

// await waits until a condition holds, which it checks under mu.
func (n *Node) await(ctx context.Context, holds func() bool) error {
	for {
		n.mu.Lock()
		done, changed := holds(), n.changed
		n.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// warn logs a trouble, though not again and again.
func (n *Node) warn(text string, cause error) {
	const repeatAfter = 30 * time.Second
	trouble := text + ": " + cause.Error()
	n.mu.Lock()
	fresh := time.Since(n.warned[trouble]) > repeatAfter && n.ctx.Err() == nil
	if n.trouble = trouble; fresh {
		maps.DeleteFunc(n.warned, func(_ string, at time.Time) bool { return time.Since(at) > repeatAfter })
		n.warned[trouble] = time.Now()
	}
	n.mu.Unlock()
	if fresh {
		n.options.Logger.Warn(text, "cause", cause)
	}
}

func (n *Node) fail(err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.err == nil && n.ctx.Err() == nil {
		n.err = err
		n.endRunLocked(errStopping)
		close(n.failed)
	}
}

// Failed is closed if the node cannot go on. Close says why.
func (n *Node) Failed() <-chan struct{} { return n.failed }

// Close ends the tenures and closes the replicas. Leave should come first.
func (n *Node) Close() error {
	n.mu.Lock()
	n.service.leaving = true
	n.endRunLocked(errStopping)
	n.end()
	n.mu.Unlock()
	_ = n.listener.Close() // it has nothing to lose
	n.web.close()
	n.workers.Wait()
	err := n.err
	for _, g := range slices.Backward(n.groups) {
		err = cmp.Or(err, g.closeErr)
	}
	return err
}

func sleep(ctx context.Context, pause time.Duration) {
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
}

func ring(bell chan struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}
