// Package proxy lets a node use the queues that another node runs, and keeps its
// clients from noticing when that node changes.
//
// A Proxy stands for one home of queues: a replicated shard, or the queues of one
// node alone. It has one link at a time, to the Host on whichever node runs them,
// this one included. On a new link it sends again all that was not answered.
//
// Invariant: nothing leaves a host before what it rests on is committed. What a
// link has delivered and not seen settled goes back to its queue when the link
// ends. An ack may still remove it from there, and other settlements are void.
//
// Locks are taken in the order Proxy.mu, Consumer.mu, and then a sink's or an output's.
package proxy

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/varint"
	"github.com/kancilmq/kancil/internal/wal"
)

// ErrUnavailable means that no host has answered in time.
var ErrUnavailable = errors.New("no node runs the queue")

// Options describe a proxy.
type Options struct {
	Node, Run uint64 // that the proxy is on
	// First is where its numbering starts, above that of any earlier proxy of that run to the same host.
	First uint64
	// Dial waits until it has a connection to the home's host, or fails.
	Dial func(context.Context) (Conn, error)
	// Catalog returns how far this node's definitions are. A host must be as far.
	Catalog func() wal.Index
	// NewBody starts a large body for a delivery.
	NewBody func() *store.Body
	// Admit waits until there is room for more of those.
	Admit func()
	// Fleeting says that the home keeps no promise, so that no confirm waits for it
	// while it is out of reach.
	Fleeting bool
	// PendingBytes bounds the messages that wait for an answer.
	PendingBytes int
}

const (
	redialPause = 20 * time.Millisecond
	// excuseAfter is how long confirms wait for the first link to a fleeting home.
	excuseAfter = time.Second
)

// A Proxy is one node's way to one home.
type Proxy struct {
	options Options
	ctx     context.Context
	end     context.CancelCauseFunc
	stopped chan struct{}
	acks    acks

	mu           sync.Mutex // guards the rest
	room         sync.Cond
	link         *link // nil between two
	excused      bool  // confirms do not wait for the next
	pending      []*batch
	pendingBytes int
	lastBatch    uint64
	lastID       uint64 // of calls and consumers
	calls        map[uint64]*call
	consumers    map[uint64]*Consumer
}

// A link is a proxy's end of one connection.
type link struct {
	proxy *Proxy
	*output
	catalog       wal.Index                // as last sent; guarded by Proxy.mu
	shares        map[*shard.Window]*share // likewise
	pools, poolOf map[uint64]*pool         // by id, and by connection; likewise
	lastPool      uint64
}

// New starts a proxy, which closes with the cause of the context's end.
func New(ctx context.Context, options Options) *Proxy {
	p := &Proxy{options: options, stopped: make(chan struct{}), calls: map[uint64]*call{}, consumers: map[uint64]*Consumer{}}
	p.room.L, p.lastBatch = &p.mu, options.First
	p.acks.timer = time.AfterFunc(time.Hour, p.forgetAcks)
	p.acks.timer.Stop()
	p.ctx, p.end = context.WithCancelCause(ctx)
	go p.run()
	return p
}

// Close fails all that waits with a cause. If that is shard.ErrDeleted, the
// consumers are ended and the messages count as safe.
func (p *Proxy) Close(cause error) {
	p.end(cause)
	<-p.stopped
}

func (p *Proxy) run() {
	defer close(p.stopped)
	defer p.finish()
	for attempt := p.options.First + 1; p.ctx.Err() == nil; attempt++ {
		patience := time.AfterFunc(excuseAfter, p.excuse)
		conn, err := p.options.Dial(p.ctx)
		if patience.Stop(); err == nil {
			p.serve(conn, attempt)
		}
		if p.ctx.Err() == nil {
			p.excuse()
		}
		select {
		case <-p.ctx.Done():
		case <-time.After(redialPause):
		}
	}
}

func (p *Proxy) serve(conn Conn, attempt uint64) {
	l := &link{proxy: p, output: newOutput(conn), shares: map[*shard.Window]*share{}, pools: map[uint64]*pool{}, poolOf: map[uint64]*pool{}}
	in := input{conn: conn, newBody: p.options.NewBody, admit: p.options.Admit}
	defer context.AfterFunc(p.ctx, l.close)()
	l.frame(frameHello, 0, func(b []byte) []byte { return varint.Append(b, p.options.Node, p.options.Run, attempt) })
	p.mu.Lock()
	p.link, p.excused = l, false
	p.keepUpLocked()
	p.acks.sendOn(l)
	attach := func(again bool) {
		for _, id := range slices.Sorted(maps.Keys(p.consumers)) {
			if (p.calls[id] == nil) == again {
				p.consumers[id].attachLocked(l, again, &in.due)
			}
		}
	}
	attach(true)
	l.frame(frameAttached, 0, func(b []byte) []byte { return b })
	for _, b := range p.pending {
		if !b.answered {
			b.send(l)
		}
	}
	attach(false)
	for _, id := range slices.Sorted(maps.Keys(p.calls)) {
		if c := p.calls[id]; c.request.Op != OpConsume {
			c.send(l)
		}
	}
	p.mu.Unlock()
	in.due.Add(l.output)
	in.due.Run()

	var entries []store.Entry
	in.read(func(kind frameKind, d *varint.Decoder) {
		switch kind {
		case frameAnswer:
			p.takeAnswer(d, &in.due)
		case frameReply:
			p.takeReply(d, &in.due)
		case frameDeliver:
			entries = p.takeDelivery(l, &in, d, entries[:0])
			clear(entries)
		case frameEnded:
			p.takeEnd(d, &in.due)
		default:
			d.Require(false)
		}
	})
	l.finish()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.link = nil
	for _, c := range p.consumers {
		c.detach()
	}
}

// keepUpLocked precedes a frame that names a queue, and returns the link, if any.
func (p *Proxy) keepUpLocked() *link {
	l := p.link
	if index := p.options.Catalog(); l != nil && index > l.catalog {
		l.catalog = index
		l.frame(frameCatalog, 0, func(b []byte) []byte { return varint.Append(b, uint64(index)) })
	}
	return l
}

func (p *Proxy) finish() {
	var due flush.List
	cause := context.Cause(p.ctx)
	p.mu.Lock()
	pending, consumers := p.pending, p.consumers
	p.pending, p.pendingBytes, p.consumers = nil, 0, map[uint64]*Consumer{}
	p.room.Broadcast()
	p.mu.Unlock()
	for _, b := range pending {
		if !b.answered {
			p.giveUp(b.takeReceipt(), cause, &due)
			b.release()
		}
	}
	for _, c := range consumers {
		if errors.Is(cause, shard.ErrDeleted) {
			c.end(cause, &due)
		}
	}
	due.Run()
}
