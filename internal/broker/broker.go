// Package broker joins the catalog and the shard into the operations that
// clients ask for. It speaks no protocol, though its errors carry AMQP's codes.
//
// Invariant: a queue stores nothing before its definition is committed, and its
// definition goes only after the shard has deleted it. So after a crash the two
// journals can disagree only about a deletion, which Open then finishes.
package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/password"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/wal"
)

// A Broker is one node's definitions and messages.
type Broker struct {
	options Options
	lock    io.Closer
	catalog *catalog.Catalog
	shard   *shard.Shard // in a cluster, the one that is not replicated
	member  *tenant      // nil on a single node
	queues  *xsync.Map[catalog.QueueID, *queue]
	notices notices
	rulesMu sync.Mutex // so that the last change to a queue's rules is applied last

	passwords   *password.Verifier
	connections connections
	roster      roster
	alliances   alliances
	alarm       alarm
	sampler     *stats.Sampler
	syncs       stats.Histogram
	events      [EventKinds]atomic.Uint64 // of all queues, deleted ones too

	outgoing *worklist[*queue]         // have letters
	orphans  *worklist[*queue]         // have lost their definitions, in a cluster
	expired  *worklist[*catalog.Queue] // have deleted themselves
	leaving  *worklist[departure]      // members of super streams that a partition has ended
	eventful *worklist[*queue]         // have events for the log

	transactionBytes atomic.Int64
	lastSession      atomic.Uint64
	stopping         atomic.Bool
	lifetime         context.Context
	end              context.CancelFunc
	failed           chan struct{}
	workers          sync.WaitGroup
}

// Open locks the data directory and recovers what is in it.
func Open(options Options) (*Broker, error) {
	lock, err := claimDirectory(options.FS, options.DataDir, options.Cluster != nil)
	if err != nil {
		return nil, err
	}
	b := &Broker{
		options:     options,
		lock:        lock,
		queues:      xsync.NewMap[catalog.QueueID, *queue](),
		notices:     notices{logger: options.Logger},
		outgoing:    newWorklist[*queue](),
		orphans:     newWorklist[*queue](),
		expired:     newWorklist[*catalog.Queue](),
		leaving:     newWorklist[departure](),
		alliances:   alliances{byKey: map[allianceKey]*alliance{}},
		eventful:    newWorklist[*queue](),
		passwords:   password.NewVerifier(),
		connections: connections{all: map[*Session]struct{}{}, counts: map[catalog.Limit]int{}},
		sampler:     stats.NewSampler(options.HistoryBytes),
		failed:      make(chan struct{}),
	}
	b.lifetime, b.end = context.WithCancel(context.Background())
	b.options.Catalog.Sampler, b.options.Catalog.Logger, b.options.StoreFiles.Committed = b.sampler, options.Logger, b.syncs.Observe
	if err := b.start(); err != nil {
		_ = b.Close() // err says more
		return nil, err
	}
	firstPause := b.checkDisk()
	b.workers.Go(func() { b.watch(firstPause) })
	return b, nil
}

// openOver opens a state machine over the journal in a subdirectory.
func openOver[M, O any](b *Broker, name string, files wal.Options, open func(journal.Journal, O) (*M, error), options O) (*M, error) {
	j, err := journal.OpenLocal(b.options.FS, filepath.Join(b.options.DataDir, name), files)
	if err != nil {
		return nil, err
	}
	machine, err := open(j, options)
	if err != nil {
		_ = j.Close() // err says more
		return nil, err
	}
	return machine, nil
}

func (b *Broker) start() (err error) {
	if b.options.Cluster != nil {
		err = b.join()
	} else if err = b.recover(); err == nil {
		if err := b.options.Provision(b); err != nil {
			return err // which is not the directory's fault
		}
		err = b.resume()
	}
	if err != nil {
		return fmt.Errorf("data directory %q: %w", b.options.DataDir, err)
	}
	return nil
}

func (b *Broker) recover() (err error) {
	o := &b.options
	if b.catalog, err = openOver(b, catalogDir, o.CatalogFiles, catalog.Open, o.Catalog); err != nil {
		return err
	}
	if b.shard, err = openOver(b, shardDir, o.StoreFiles, shard.Open, o.Store); err != nil {
		return err
	}
	b.catalog.Observe((*observer)(b))
	for _, id := range b.shard.Undeclared() {
		if !b.catalog.Issued(catalog.QueueID(id)) {
			return errors.New("it has messages for queues that its definitions never had; restore all of it from one backup")
		}
	}
	if err := markInitialised(o.FS, o.DataDir); err != nil {
		return err
	}
	b.startWorklists()
	return nil
}

func (b *Broker) startWorklists() {
	b.outgoing.start(newForwarder(b).forward)
	b.orphans.start(forgetOrphans)
	b.expired.start(b.finishExpiries)
	b.leaving.start(b.finishDepartures)
	b.eventful.start(b.report)
}

// resume lets the queues' rules act, and finishes the deletions that were under way.
func (b *Broker) resume() error {
	b.shard.Start()
	for _, q := range b.queues.All() {
		if q.Status().Deleted {
			if err := b.finishDeletion(q.definition); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Broker) watch(firstPause time.Duration) {
	disk, samples := time.NewTimer(firstPause), time.NewTicker(stats.SamplePeriod)
	defer disk.Stop()
	defer samples.Stop()
	var nodeFailed <-chan struct{}
	if b.member != nil {
		nodeFailed = b.member.node.Failed()
	}
	for {
		select {
		case <-disk.C:
			disk.Reset(b.checkDisk())
			continue
		case <-samples.C:
			b.sampler.Sample()
			continue
		case <-b.lifetime.Done():
			return
		case <-b.catalog.Failed():
		case <-b.shard.Failed():
		case <-nodeFailed:
		}
		close(b.failed)
		return
	}
}

// Catalog returns the definitions, for operators. Queues are deleted, and all
// that needs a user's permission is done, through a Session.
func (b *Broker) Catalog() *catalog.Catalog { return b.catalog }

// ClusterName returns the name of the installation.
func (b *Broker) ClusterName() string {
	name := b.options.ClusterName
	if b.member != nil { // federation tells brokers apart by it
		name = fmt.Sprintf("kancil-%.8s", strings.ToLower(b.member.node.ClusterID()))
	}
	if p, found := catalog.Get(b.catalog, catalog.Parameter{Name: catalog.ClusterName}); found {
		_ = json.Unmarshal(p.Value, &name) // the catalog has checked it
	}
	return name
}

// Syncs returns the times that writing and syncing a batch of messages took.
func (b *Broker) Syncs() *stats.Histogram { return &b.syncs }

// Failed is closed if storage has failed, after which nothing durable is
// confirmed. Close returns the cause.
func (b *Broker) Failed() <-chan struct{} { return b.failed }

// BeginShutdown says that sessions are about to end through no wish of their
// clients, so auto-delete queues must outlive their consumers.
func (b *Broker) BeginShutdown() {
	if !b.stopping.Swap(true) && b.member != nil {
		timer := time.AfterFunc(stopPatience, b.member.abandon)
		context.AfterFunc(b.lifetime, func() { timer.Stop() })
	}
}

// Close commits everything and unlocks the directory. All sessions must be closed.
func (b *Broker) Close() error { return b.CloseThen(func() {}) }

// CloseThen is Close with a last step to take while the directory is still locked.
func (b *Broker) CloseThen(last func()) error {
	var memberErr error
	if b.end(); b.member != nil {
		memberErr = b.member.leave()
	}
	b.workers.Wait()
	b.orphans.stop()
	b.expired.stop() // first, since it waits for letters to be carried
	b.leaving.stop()
	b.outgoing.stop()
	b.eventful.stop()
	for _, q := range b.eventful.take() {
		q.report()
	}
	var shardErr, catalogErr error
	if b.shard != nil {
		shardErr = b.shard.Close()
	}
	if b.catalog != nil {
		catalogErr = b.catalog.Close()
	}
	last()
	return cmp.Or(memberErr, shardErr, catalogErr, b.lock.Close())
}
