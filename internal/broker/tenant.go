package broker

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/cluster"
	"github.com/kancilmq/kancil/internal/proxy"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// ownDir has the shard of the queues that live on this node alone. None outlasts a start.
const ownDir = "own"

// stopPatience is how long a stop waits for sessions that wait for a shard, which may have no majority.
const stopPatience = 5 * time.Second

var errAbandoned = wire.Errorf(wire.ConnectionForced, "this node is stopping")

// A tenant is a broker's part in a cluster. There it uses every queue through a
// proxy, its own too, and has a *queue only for those that it runs.
type tenant struct {
	*Broker
	node *cluster.Node
	own  *engine

	enginesMu sync.Mutex      // taken after the catalog's lock, and held while a queue is declared
	engines   map[int]*engine // of the shards that it leads

	mu        sync.Mutex // guards the rest
	run       catalog.Run
	proxies   map[catalog.Home]*proxy.Proxy // of that run
	abandoned bool
}

func (b *Broker) join() (err error) {
	o := &b.options
	if err := wal.Wipe(o.FS, filepath.Join(o.DataDir, ownDir)); err != nil {
		return err
	}
	if b.shard, err = openOver(b, ownDir, o.StoreFiles, shard.Open, o.StoreFor(o.Cluster.Shards)); err != nil {
		return err
	}
	options := *o.Cluster
	options.FS, options.Dir, options.Logger = o.FS, o.DataDir, o.Logger
	options.Catalog, options.CatalogFiles, options.ShardFiles = o.Catalog, o.CatalogFiles, o.StoreFiles
	node, err := cluster.Open(options)
	if err != nil {
		return err
	}
	m := &tenant{Broker: b, node: node, engines: map[int]*engine{}}
	b.member, b.catalog, m.own = m, node.Catalog(), m.newEngine(b.shard)
	b.catalog.Observe((*observer)(b))
	b.startWorklists()
	b.shard.Start()
	b.workers.Go(m.watch)
	return node.Start(m)
}

// Cluster returns the node that the broker is, or nil if it is on its own.
func (b *Broker) Cluster() *cluster.Node {
	if b.member == nil {
		return nil
	}
	return b.member.node
}

// Serving returns why the broker takes no clients just now, or nil.
func (b *Broker) Serving() error {
	if b.member != nil {
		if refusal := b.member.node.Service(); refusal != nil {
			return refusal
		}
	}
	return nil
}

// Current waits until the broker has every definition that any node has confirmed.
// It must come between the arrival of a client's request and its handling.
func (b *Broker) Current() error {
	if b.member == nil {
		return nil
	}
	return b.member.node.Current()
}

func (m *tenant) Provision() error { return m.options.Provision(m.Broker) }

func (m *tenant) DiskRoom() int64 { return m.alarm.room.Load() }

func (m *tenant) ServeOwn(conn proxy.Conn) { m.own.Serve(conn) }

// watch closes the clients of a node that has stopped serving, and the proxies of
// runs that have ended.
func (m *tenant) watch() {
	for {
		changed := m.node.Changed()
		if refusal := m.node.Service(); refusal != nil {
			m.closeClients(refusal)
		}
		for number := range m.catalog.Roster().Shards { // a new leader waits to hear from every node
			_, _ = m.proxy(catalog.Home{Shard: number}) // it fails only without a run
		}
		for _, p := range m.takeProxies(m.ended) {
			p.Close(shard.ErrDeleted)
		}
		select {
		case <-changed:
		case <-m.lifetime.Done():
			return
		}
	}
}

func (m *tenant) closeClients(reason *wire.Error) {
	for _, s := range m.Connections() {
		s.client.Close(reason)
	}
}

func (m *tenant) ended(home catalog.Home) bool {
	return home.Run != 0 && m.catalog.Roster().Running(home.Run) == nil
}

func (m *tenant) takeProxies(wanted func(catalog.Home) bool) (taken []*proxy.Proxy) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for home, p := range m.proxies {
		if wanted(home) {
			taken = append(taken, p)
			delete(m.proxies, home)
		}
	}
	return taken
}

// proxy returns the way to a home. The error is shard.ErrDeleted if that has ended.
func (m *tenant) proxy(home catalog.Home) (*proxy.Proxy, error) {
	run, err := m.node.Run()
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.abandoned:
		return nil, errAbandoned
	case run.Number < m.run:
		return nil, context.Cause(run.Context)
	case run.Number > m.run:
		m.run, m.proxies = run.Number, map[catalog.Home]*proxy.Proxy{}
	}
	if p := m.proxies[home]; p != nil {
		return p, nil
	}
	if m.ended(home) {
		return nil, shard.ErrDeleted
	}
	m.proxies[home] = proxy.New(run.Context, proxy.Options{
		Node: uint64(run.Node), Run: uint64(run.Number), First: uint64(home.Run) << ownIDBits, Fleeting: home.Run != 0, PendingBytes: m.options.PendingBytes,
		Dial:    func(ctx context.Context) (proxy.Conn, error) { return m.node.Dial(ctx, home) },
		Catalog: func() wal.Index { return m.catalog.Visible() },
		NewBody: func() *store.Body { return m.shard.NewBody(false) },
		Admit:   m.shard.Admit,
	})
	return m.proxies[home], nil
}

// abandon fails all that waits for a shard, now or later.
func (m *tenant) abandon() {
	m.mu.Lock()
	m.abandoned = true
	m.mu.Unlock()
	for _, p := range m.takeProxies(func(catalog.Home) bool { return true }) {
		p.Close(errAbandoned)
	}
}

// leave sends on what its clients have published, and hands over.
func (m *tenant) leave() error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	m.mu.Lock()
	proxies := slices.Collect(maps.Values(m.proxies))
	m.mu.Unlock()
	for _, p := range proxies {
		p.Drain(ctx)
	}
	m.node.Leave()
	err := m.node.Close()
	m.abandon()
	m.own.host.Close()
	return err
}
