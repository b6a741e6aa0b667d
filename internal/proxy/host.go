package proxy

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/varint"
	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// An Engine is the queues of one home, on the node that runs them.
type Engine interface {
	// AwaitCatalog waits until this node's definitions have reached an index.
	AwaitCatalog(context.Context, wal.Index) error
	// Online reports whether a node is up.
	Online(node uint64) bool
	// Queue returns nil for one that has gone.
	Queue(shard.QueueID) *shard.Queue
	// Do serves OpUse, OpPurge and OpDelete. Like the others it may wait. An error
	// that is for the client is a *wire.Error, and any other ends the link.
	Do(*Request) (Reply, error)
	Get(r *Request, take func(from *shard.Consumer, entry *store.Entry, left int)) (found bool, err error)
	Consume(r *Request, node uint64, options shard.ConsumerOptions) (Attachment, Reply, error)
}

// An Attachment is a consumer as its engine has it.
type Attachment interface {
	Resume(*flush.List)
	SetPrefetch(int, *flush.List)
	AutoDeletes() (shard.QueueID, bool)
	Cancel(spare bool) error
	// Abandon follows the end of its link, after which it may or may not come back.
	Abandon()
}

// A Host serves the proxies of one home.
type Host struct {
	shard     *shard.Shard
	engine    Engine
	serving   sync.WaitGroup
	expecting atomic.Bool // some node may be expected

	mu       sync.Mutex
	closed   bool
	all      map[*guest]struct{}
	latest   map[uint64]*guest    // by node
	expected map[uint64]time.Time // since when each of those nodes has been missed
}

// NewHost returns a host with no links.
func NewHost(s *shard.Shard, engine Engine) *Host {
	return &Host{shard: s, engine: engine, all: map[*guest]struct{}{}, latest: map[uint64]*guest{}, expected: map[uint64]time.Time{}}
}

// Close ends the links, and waits until their messages are back in their queues.
func (h *Host) Close() {
	h.mu.Lock()
	h.closed = true
	for g := range h.all {
		g.out.close()
	}
	h.mu.Unlock()
	h.serving.Wait()
}

// A guest is a host's end of one link.
type guest struct {
	*Host
	out      *output
	in       input
	ctx      context.Context
	gone     chan struct{} // closed once it holds nothing
	stamp    store.Stamp
	attempt  uint64
	batch    store.Batch
	queues   []*shard.Queue
	attached chan struct{} // closed once the latest consumer is

	// Guarded by out.mu.
	sinks      map[uint64]*sink
	holdings   map[uint64]*holding
	lastHolder uint64
	windows    map[uint64]*window
	purses     map[uint64]*purse
}

// Serve takes a link, in the background.
func (h *Host) Serve(conn Conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		_ = conn.Close() // nothing was written
		return
	}
	g := &guest{Host: h, out: newOutput(conn), gone: make(chan struct{}),
		sinks: map[uint64]*sink{}, holdings: map[uint64]*holding{}, windows: map[uint64]*window{}, purses: map[uint64]*purse{}}
	g.in = input{conn: conn, admit: h.shard.Admit, newBody: func() *store.Body { return h.shard.NewBody(h.shard.Replicated()) }}
	h.all[g] = struct{}{}
	h.serving.Go(g.run)
}

func (g *guest) run() {
	ctx, cancel := context.WithCancel(context.Background())
	g.ctx = ctx
	g.serving.Go(func() {
		<-g.out.closed
		cancel()
	})
	g.in.read(g.handle)
	g.out.finish()
	g.leave()
	close(g.gone)
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.all, g)
}

func (g *guest) handle(kind frameKind, d *varint.Decoder) {
	if d.Require((kind == frameHello) == (g.stamp.Node == 0) && !g.out.isClosed()); d.Bad {
		return
	}
	switch kind {
	case frameHello:
		g.stamp.Node, g.stamp.Run, g.attempt = d.Number(), d.Number(), d.Number()
		d.Require(g.stamp.Node != 0 && g.succeed())
	case frameCatalog:
		g.in.due.Run()
		d.Require(g.engine.AwaitCatalog(g.ctx, wal.Index(d.Number())) == nil)
	case framePublish:
		g.publish(d)
	case frameCall:
		if id, request := d.Number(), decodeRequest(d); !d.Bad {
			g.call(id, request)
		}
	case framePool:
		if id, more := d.Number(), int(d.Uint32()); !d.Bad {
			g.refill(id, more)
		}
	case frameResume:
		if id, limit, elsewhere := d.Number(), int(d.Uint32()), int(d.Uint32()); !d.Bad {
			g.resume(id, limit, elsewhere)
		}
	case framePrefetch:
		if id, prefetch := d.Number(), int(d.Uint32()); !d.Bad {
			g.setPrefetch(id, prefetch)
		}
	case frameSettle:
		g.settle(d)
	case frameAck:
		g.acknowledge(d)
	case frameAttached:
		if g.in.due.Run(); g.attached != nil {
			select {
			case <-g.attached:
			case <-g.out.closed:
			}
		}
		g.arrived(g.stamp.Node)
	default:
		d.Require(false)
	}
}

// succeed ends the node's link before this one, so that its batches come one at a
// time. It fails if that link is the later one.
func (g *guest) succeed() bool {
	g.mu.Lock()
	old := g.latest[g.stamp.Node]
	later := old == nil || cmp.Or(cmp.Compare(g.stamp.Run, old.stamp.Run), cmp.Compare(g.attempt, old.attempt)) > 0
	if later {
		g.latest[g.stamp.Node] = g
	}
	g.mu.Unlock()
	if later && old != nil {
		old.out.close()
		<-old.gone
	}
	return later
}

// An answer follows one batch.
type answer struct {
	out      *output
	number   uint64
	origin   shard.Origin
	replaces map[Message]bool
	refusals []Refusal
	waits    atomic.Int32
	expected bool
	failed   atomic.Bool
}

func (g *guest) publish(d *varint.Decoder) {
	a := &answer{out: g.out, number: d.Number(), origin: shard.Origin(d.UpTo(uint64(shard.FromRedrive)))}
	a.waits.Store(1)
	var gone []shard.QueueID
	g.queues = g.queues[:0]
	defer func() { clear(g.queues) }()
	for previous, n := shard.QueueID(0), d.UpTo(shard.QueuesPerPublishMax); n > 0; n-- {
		id := shard.QueueID(d.Number())
		d.Require(id > previous) // the order of their locks
		if q := g.engine.Queue(id); q != nil {
			g.queues = append(g.queues, q)
		} else {
			gone = append(gone, id)
		}
		previous = id
	}
	for range d.Count() {
		if a.replaces == nil {
			a.replaces = map[Message]bool{}
		}
		a.replaces[Message{shard.QueueID(d.Number()), store.Seq(d.Number())}] = true
	}
	due := &g.in.due
	if g.awaitConsumers(graceForMessages, due); g.shard.Full() {
		due.Run()
		g.shard.Admit()
	}
	if g.in.broken && !d.Bad {
		a.Done(shard.ErrDoubtful, due)
		return
	}
	if d.Require(a.number > 0 && g.batch.Load(d.Rest, g.in.body, g.shard.Now())); d.Bad {
		return
	}
	g.batch.Stamp = store.Stamp{Node: g.stamp.Node, Run: g.stamp.Run, Number: a.number}
	for _, id := range gone {
		shard.RefuseAll(a, &g.batch, id)
	}
	g.shard.Publish(&g.batch, g.queues, a, due)
	g.batch.Reset()
	var err error
	if !a.expected && g.shard.Replicated() { // even a refusal may rest on what is not committed
		var waiting bool
		if waiting, err = g.shard.Await(a); waiting {
			due.Add(g.shard)
			return
		}
	}
	a.Done(err, due)
}

func (a *answer) Origin() shard.Origin { return a.origin }

func (a *answer) Refuse(index int, by shard.QueueID) {
	a.refusals = append(a.refusals, Refusal{index, by})
}

func (a *answer) Replaces(id shard.QueueID, seq store.Seq) bool { return a.replaces[Message{id, seq}] }

func (a *answer) Expect() store.Waiter {
	a.expected = true
	a.waits.Add(1)
	return a
}

// Done implements store.Waiter. If the shard has failed, the batch is for its successor to answer.
func (a *answer) Done(err error, due *flush.List) {
	if errors.Is(err, shard.ErrDoubtful) {
		a.failed.Store(true)
	} else if err != nil {
		a.out.close()
		return
	}
	if a.waits.Add(-1) > 0 {
		return
	}
	a.out.frame(frameAnswer, 8*len(a.refusals), func(b []byte) []byte {
		b = varint.Append(b, a.number, varint.Bit(!a.failed.Load()))
		for _, r := range a.refusals {
			b = varint.Append(b, uint64(r.Index), uint64(r.By))
		}
		return b
	})
	due.Add(a.out)
}

// call starts an operation, which has seen all the frames before it. One that may
// wait does not hold up those after it.
func (g *guest) call(id uint64, r *Request) {
	switch r.Op {
	case opSync:
		g.reply(id, r, Reply{}, nil, &g.in.due)
	case OpConsume:
		g.consume(id, r)
	case opPause, opCancel:
		g.stop(id, r)
	case OpGet:
		g.spawn(func(due *flush.List) { g.get(id, r, due) })
	default:
		g.spawn(func(due *flush.List) {
			if r.IfUnused && !g.sure(due) {
				return
			}
			reply, err := g.engine.Do(r)
			g.reply(id, r, reply, err, due)
		})
	}
}

// spawn leaves work to end by itself, as it does once the shard or the node has stopped.
func (g *guest) spawn(work func(*flush.List)) {
	go func() {
		var due flush.List
		work(&due)
		due.Run()
	}()
}

func (g *guest) reply(id uint64, r *Request, reply Reply, err error, due *flush.List) {
	refusal, forClient := errors.AsType[*wire.Error](err)
	if err != nil && !forClient {
		g.out.close()
		return
	}
	if id == 0 {
		return
	}
	o := g.out
	o.mu.Lock()
	defer o.mu.Unlock()
	// A count is out of date by the time that it arrives in any case.
	if r.Op == opSync || g.shard.Replicated() && (r.Op != OpUse || err != nil) {
		o.awaitLocked(g.shard, due)
	}
	o.frameLocked(frameReply, 512, func(b []byte) []byte { return appendReply(varint.Append(b, id), reply, refusal) })
	due.Add(o)
}
