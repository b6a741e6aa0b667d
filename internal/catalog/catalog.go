// Package catalog holds the definitions: vhosts, users, permissions, policies,
// exchanges, queues and bindings. It is one state machine with a journal of its own.
//
// Invariant: a call that changes or confirms a durable definition returns only
// once that definition is committed. Transient definitions are never journaled,
// but in a cluster, and neither is a call that changes nothing.
//
// Changes take Catalog.mu, and then an exchange's lock to alter its bindings.
// Lookups take no lock, and routing takes only the read locks of the exchanges
// that it passes.
package catalog

import (
	"cmp"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// An Observer follows the catalog. Holders and groups count as queues.
type Observer interface {
	// QueueAdded is called before anyone else can find the queue. The catalog
	// is locked, so it must not call back.
	QueueAdded(*Queue)

	// The others are called once a change is committed, before the call that
	// made it returns, and with no lock held.

	// QueueOrphaned says that a queue's definition has gone with what it was part of.
	QueueOrphaned(*Queue)
	// QueueChanged says that a queue's settings may have changed.
	QueueChanged(*Queue)
	// AccessChanged says that some user may have lost some right.
	AccessChanged()
}

// Options tune a catalog.
type Options struct {
	// CheckpointBytes is the least that is journaled between checkpoints.
	CheckpointBytes int
	// DefaultQueueType is for vhosts that have none. Empty means classic.
	DefaultQueueType settings.Label
	// VHostsMax bounds the vhosts, unless it is 0.
	VHostsMax int

	Sampler *stats.Sampler
	Logger  *slog.Logger
}

// A Catalog is the definitions of one broker.
type Catalog struct {
	journal   journal.Journal
	options   Options
	vhosts    *xsync.Map[string, *VHost]
	documents documents
	roster    atomic.Pointer[Roster]

	replicated bool                      // it is a cluster's, and so journals transient definitions too
	leader     Leader                    // nil unless it is a mirror
	applied    atomic.Pointer[milestone] // likewise
	visible    atomic.Uint64

	// Meter sums the meters of the vhosts.
	Meter stats.Meter

	committed     atomic.Uint64 // a wal.Index; in a mirror, one that is known to be in force on every node
	changed       chan struct{} // see Changed
	failed        chan struct{} // closed when err is set
	checkpointers sync.WaitGroup

	progress   sync.Mutex // guards err; taken after mu
	progressed sync.Cond
	err        error

	mu              sync.Mutex // guards the rest, and every definition's own mutable fields
	observer        Observer
	lastQueueID     QueueID // of durable queues
	lastTransientID QueueID
	record          wire.Table          // the durable changes of the call under way
	effects         effects             // of that call
	stale           map[*VHost]struct{} // whose policies it has changed
	appended        wal.Index
	untilCheckpoint int // bytes
	checkpointing   bool
}

// newCatalog returns an empty catalog. Without a journal it is for a rehearsal.
func newCatalog(j journal.Journal, options Options) *Catalog {
	c := &Catalog{
		journal:         j,
		options:         options,
		vhosts:          xsync.NewMap[string, *VHost](),
		changed:         make(chan struct{}, 1),
		failed:          make(chan struct{}),
		stale:           map[*VHost]struct{}{},
		lastTransientID: transientIDs,
		untilCheckpoint: options.CheckpointBytes,
	}
	c.progressed.L = &c.progress
	c.roster.Store(new(Roster))
	c.Meter.Init(options.Sampler, nil, nil)
	c.documents.byKind = map[string]map[identity]Document{}
	for _, kind := range documentKinds {
		c.documents.byKind[kind.name] = map[identity]Document{}
	}
	return c
}

// Open recovers a catalog, which from then on owns the journal.
func Open(j journal.Journal, options Options) (*Catalog, error) {
	c := newCatalog(j, options)
	from, err := j.Files().ReadCheckpoint(func(record []byte) error { return c.replay(record, 0) })
	if err != nil {
		return nil, fmt.Errorf("reading the checkpoint of the definitions: %w", err)
	}
	if err := c.start(from); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Catalog) start(from wal.Index) (err error) {
	if c.appended, err = c.journal.Start(from, (*machine)(c)); err != nil {
		return fmt.Errorf("replaying the journal of the definitions: %w", err)
	}
	c.committed.CompareAndSwap(0, uint64(c.appended))
	c.refreshLocked()
	c.effects = effects{}
	return nil
}

// Blank reports whether nothing has ever been defined.
func (c *Catalog) Blank() bool {
	if c.replicated {
		return !c.Roster().Formed && c.vhosts.Size()+len(All[User](c)) == 0
	}
	return c.committed.Load() == 0
}

// Observe tells an observer of every queue, now and from now on.
func (c *Catalog) Observe(observer Observer) {
	c.Visit(observer.QueueAdded, func() { c.observer = observer })
}

// Visit calls visit with every queue, holder and group, and then last, while no
// definition changes. Neither may call back.
func (c *Catalog) Visit(visit func(*Queue), last func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for q := range c.Queues() {
		visit(q)
		for _, g := range q.groups {
			visit(g)
		}
	}
	last()
}

// VHost returns the vhost with a name, or nil.
func (c *Catalog) VHost(name string) *VHost {
	v, _ := c.vhosts.Load(name)
	return v
}

// Queues yields the queues and holders of all vhosts, in no order.
func (c *Catalog) Queues() iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		for _, v := range c.vhosts.All() {
			for _, q := range v.queues.All() {
				if !yield(q) {
					return
				}
			}
			for _, x := range v.exchanges.All() {
				if x.holder != nil && !yield(x.holder) {
					return
				}
			}
		}
	}
}

// Issued reports whether a durable queue ever had an id.
func (c *Catalog) Issued(id QueueID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return id <= c.lastQueueID
}

// Failed is closed if the catalog can no longer store changes. Close says why.
func (c *Catalog) Failed() <-chan struct{} { return c.failed }

// Close closes the journal. No change may be under way.
func (c *Catalog) Close() error {
	c.checkpointers.Wait()
	var err error
	if c.leader == nil { // a mirror's went with Unfollow
		err = c.journal.Close()
	}
	c.progress.Lock()
	defer c.progress.Unlock()
	return cmp.Or(c.err, err)
}
