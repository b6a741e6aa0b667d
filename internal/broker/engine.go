package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/cluster"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/proxy"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// An engine is a shard that a member runs, as the proxies of all nodes see it.
type engine struct {
	member *tenant
	shard  *shard.Shard
	host   *proxy.Host
	number int // of a replicated shard

	closing atomic.Bool
	parcels atomic.Int32 // of its letters, that the forwarder has
}

func (m *tenant) newEngine(s *shard.Shard) *engine {
	e := &engine{member: m, shard: s}
	e.host = proxy.NewHost(s, e)
	return e
}

func (m *tenant) replicatedStore(shards int) store.Options {
	options := m.options.StoreFor(shards)
	options.Replicated = true
	return options
}

// Follow implements cluster.Tenant.
func (m *tenant) Follow(shards int, j journal.Journal) (cluster.Tenure, error) {
	follower, err := store.Follow(j, m.replicatedStore(shards))
	if err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return follower, nil
}

// Lead implements cluster.Tenant. Taking over is recovery, as at a start.
func (m *tenant) Lead(number, shards int, j journal.Journal) (cluster.Engine, error) {
	s, err := shard.Open(j, m.replicatedStore(shards))
	if err != nil {
		return nil, errors.Join(err, j.Close())
	}
	// Start discards what nobody has declared. After a sync, only a recovery that
	// lost definitions can have left anything that is not merely deleted.
	if slices.ContainsFunc(s.Undeclared(), func(id shard.QueueID) bool { return !m.catalog.Issued(catalog.QueueID(id)) }) && m.catalog.Sync() != nil {
		return nil, cmp.Or(s.Close(), cluster.ErrNotYet)
	}
	e := m.newEngine(s)
	e.number = number
	for _, member := range m.catalog.Roster().Members {
		if member.Run != 0 {
			e.host.Expect(uint64(member.ID))
		}
	}
	var queues []*queue
	m.catalog.Visit(func(definition *catalog.Queue) {
		if definition.Home() == (catalog.Home{Shard: number}) {
			queues = append(queues, m.declare(definition, s, e))
		}
	}, func() {
		m.enginesMu.Lock()
		defer m.enginesMu.Unlock()
		m.engines[number] = e
	})
	s.Start()
	for _, q := range queues {
		if q.Status().Deleted {
			m.expired.add(q.definition)
		}
	}
	return e, nil
}

// host declares a new queue, if this node runs its home.
func (m *tenant) host(definition *catalog.Queue) (hosted bool) {
	m.enginesMu.Lock()
	defer m.enginesMu.Unlock()
	home := definition.Home()
	e := m.engines[home.Shard]
	if home.Run != 0 {
		if run, _ := m.node.Run(); run.Number != home.Run {
			return false
		}
		e = m.own
	}
	if e != nil {
		m.declare(definition, e.shard, e)
	}
	return e != nil
}

func (e *engine) Serve(conn proxy.Conn) { e.host.Serve(conn) }

func (e *engine) Done() <-chan struct{} { return e.shard.Failed() }

func (e *engine) Close() error {
	m := e.member
	e.finishParcels()
	e.host.Close() // first, since a guest takes a queue that is missing to be deleted
	m.enginesMu.Lock()
	delete(m.engines, e.number)
	m.enginesMu.Unlock()
	for _, q := range m.queues.All() {
		if q.engine == e {
			q.withdraw()
		}
	}
	return e.shard.Close()
}

// finishParcels gives the letters that are on their way a moment to arrive, or the
// next leader would send them again.
func (e *engine) finishParcels() {
	e.closing.Store(true)
	for deadline := time.Now().Add(500 * time.Millisecond); e.parcels.Load() > 0 && time.Now().Before(deadline); {
		select {
		case <-e.Done():
			return
		case <-time.After(time.Millisecond):
		}
	}
}

// carry reports whether the forwarder may take a parcel. If so, carried must follow.
// Both do for a nil engine.
func (e *engine) carry() bool {
	if e != nil && e.parcels.Add(1) > 0 && e.closing.Load() {
		e.carried()
		return false
	}
	return true
}

func (e *engine) carried() {
	if e != nil {
		e.parcels.Add(-1)
	}
}

// Online implements proxy.Engine.
func (e *engine) Online(node uint64) bool { return e.member.node.Online(catalog.NodeID(node)) }

// AwaitCatalog implements proxy.Engine.
func (e *engine) AwaitCatalog(ctx context.Context, index wal.Index) error {
	return e.member.catalog.AwaitApplied(ctx, index)
}

func (e *engine) find(id shard.QueueID) *queue {
	if q, _ := e.member.queues.Load(catalog.QueueID(id)); q != nil && q.engine == e {
		return q
	}
	return nil
}

// Queue implements proxy.Engine.
func (e *engine) Queue(id shard.QueueID) *shard.Queue {
	if q := e.find(id); q != nil {
		return q.Queue
	}
	return nil
}

var errGone = wire.Errorf(wire.NotFound, "")

// serve works on a request's queue, in a session that stands for the far one.
func (e *engine) serve(r *proxy.Request, work func(*Session, *queue) error) error {
	q := e.find(r.Queue)
	if q == nil {
		return errGone
	}
	s := &Session{broker: e.member.Broker, user: User{r.Client.User, r.Client.Owner}, vhost: q.definition.VHost(), due: new(flush.List)}
	defer s.due.Run()
	return forAnotherNode(work(s, q))
}

// forAnotherNode keeps this node's own troubles from the clients of another, which then asks again.
func forAnotherNode(err error) error {
	if reply, ok := errors.AsType[*wire.Error](err); ok && reply.Code == wire.ConnectionForced {
		return errors.New(reply.Detail)
	}
	return err
}

// Do implements proxy.Engine.
func (e *engine) Do(r *proxy.Request) (reply proxy.Reply, err error) {
	err = e.serve(r, func(s *Session, q *queue) (err error) {
		switch r.Op {
		case proxy.OpPurge:
			reply.Count, err = q.Purge()
			return q.refusal(err)
		case proxy.OpDelete:
			reply.Count, err = s.deleteHosted(q, r.IfUnused, r.IfEmpty)
			return err
		}
		status, gone := q.use()
		if reply.Count, reply.Consumers, reply.Sated = status.Ready, status.Consumers, status.Sated; gone != nil {
			return cmp.Or(s.broker.finishDeletion(q.definition), gone)
		}
		return nil
	})
	return reply, err
}

// Get implements proxy.Engine.
func (e *engine) Get(r *proxy.Request, take func(*shard.Consumer, *store.Entry, int)) (found bool, err error) {
	err = e.serve(r, func(s *Session, q *queue) (err error) {
		found, err = q.get(shard.ConsumerOptions{NoAck: r.NoAck, Relayed: true}, take, s.due)
		return err
	})
	return found, err
}

// Consume implements proxy.Engine.
func (e *engine) Consume(r *proxy.Request, node uint64, options shard.ConsumerOptions) (a proxy.Attachment, reply proxy.Reply, err error) {
	err = e.serve(r, func(s *Session, q *queue) error {
		if m := s.broker.catalog.Roster().Member(catalog.NodeID(node)); m != nil && r.Client.Connection != "" {
			s.client = farClient{ClientInfo{Name: r.Client.Connection, Peer: farAddr(r.Client.Peer), Node: m.Name}}
		}
		sub := s.newSubscription(ConsumerSpec{Queue: q.definition.Name, Channel: r.Channel, Tag: r.Tag, Named: r.Named, Arguments: r.Arguments}, options.Sink)
		if sub.seat = r.Seat; r.Resumes {
			sub.readFrom = &r.From
		}
		if r.Seat.Member != 0 {
			sub.alliance, sub.settled = &allianceKey{vhost: s.vhost, name: q.definition.Name}, make(chan struct{})
			defer close(sub.settled)
			sub.window.SetLimit(options.Window.Limit()) // for operators to see
		}
		if err := sub.attach(q, options); err != nil {
			return err
		}
		if sub.Shared() {
			s.broker.alliances.join(sub, s.due)
		}
		if a = (*attachment)(sub); sub.readFrom != nil {
			reply.Reader, reply.From = true, *sub.readFrom
		}
		return nil
	})
	return a, reply, err
}

// attachment is a subscription as its host sees it.
type attachment Subscription

func (a *attachment) Resume(due *flush.List) { (*Subscription)(a).Resume(due) }

func (a *attachment) SetPrefetch(n int, due *flush.List) { (*Subscription)(a).SetPrefetch(n, due) }

func (a *attachment) AutoDeletes() (shard.QueueID, bool) { return (*Subscription)(a).AutoDeletes() }

func (a *attachment) Cancel(spare bool) error {
	s := &Session{broker: a.session.broker, due: new(flush.List)}
	defer s.due.Run()
	return forAnotherNode(s.cancelHosted((*Subscription)(a), spare))
}

// abandonedAfter is how long an auto-delete queue waits for a consumer whose link has ended.
const abandonedAfter = 10 * time.Second

func (a *attachment) Abandon() {
	_ = a.Cancel(true) // only a deletion can fail
	if q := a.parts[0].queue; q.definition.AutoDelete {
		time.AfterFunc(abandonedAfter, func() {
			var due flush.List
			if q.broker.queue(q.definition) != q {
				return
			}
			if _, err := q.Delete(true, false, &due); err == nil {
				q.broker.expired.add(q.definition)
			}
			due.Run()
		})
	}
}

// A farClient is what is known of a connection to another node.
type farClient struct{ info ClientInfo }

func (farClient) Close(*wire.Error)       {}
func (farClient) Nudge()                  {}
func (c farClient) Describe() ClientInfo  { return c.info }
func (farClient) Channels() []ChannelInfo { return nil }

type farAddr string

func (farAddr) Network() string  { return "tcp" }
func (a farAddr) String() string { return string(a) }
