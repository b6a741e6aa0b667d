package proxy

import (
	"cmp"
	"errors"
	"maps"
	"math/bits"
	"slices"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/varint"
)

// A sink is a proxy's consumer as its queue sees it. Its fields are guarded by
// the output's lock.
type sink struct {
	guest    *guest
	id       uint64
	window   *window
	ready    chan struct{} // closed once attachment is set, if it ever is
	attached Attachment
	holding  *holding // of its latest delivery
	purse    *purse
	stalled  bool // it is in its purse's list
	started  bool
	paused   bool
	prefetch int // that is yet to be set, plus one
}

// A window is shared by the sinks of one channel.
type window struct {
	shard.Window
	id        uint64
	sinks     int
	elsewhere int // of what it counts
}

// A holding is the messages that a link has had from one shard.Consumer, and not settled.
type holding struct {
	id       uint64
	from     *shard.Consumer
	messages map[store.Seq]uint64 // a bit for each of the 64 from a multiple of 64
	inUse    bool                 // more may come
}

func (h *holding) add(seq store.Seq) { h.messages[seq&^63] |= 1 << (seq & 63) }

// take removes the messages of a range, and adds those that it had to a list.
func (h *holding) take(r store.Range, taken store.Ranges) store.Ranges {
	for from, end := r.First, r.First+store.Seq(r.Count); from < end; from = from&^63 + 64 {
		word, base := h.messages[from&^63], from&^63
		found := word & (^uint64(0) >> (64 - min(end-from, 64)) << (from & 63))
		if found == 0 {
			break // it is void, and may be very long
		}
		if h.messages[base] = word &^ found; word == found {
			delete(h.messages, base)
		}
		for ; found != 0; found &= found - 1 {
			taken = taken.Add(base + store.Seq(bits.TrailingZeros64(found)))
		}
	}
	return taken
}

func (g *guest) newHoldingLocked(from *shard.Consumer) *holding {
	g.lastHolder++
	h := &holding{id: g.lastHolder, from: from, messages: map[store.Seq]uint64{}}
	g.holdings[h.id] = h
	return h
}

func (g *guest) tidyLocked(h *holding) {
	if !h.inUse && len(h.messages) == 0 {
		delete(g.holdings, h.id)
	}
}

func (g *guest) retireLocked(h *holding) {
	if h != nil {
		h.inUse = false
		g.tidyLocked(h)
	}
}

func (g *guest) deliverLocked(id, pool uint64, h *holding, entries []store.Entry, left int, due *flush.List) {
	o := g.out
	if g.shard.Replicated() && slices.ContainsFunc(entries, func(e store.Entry) bool { return !e.Committed() }) {
		o.awaitLocked(g.shard, due)
	}
	for len(entries) > 0 {
		n, size := 1, len(entries[0].Message)
		for ; n < len(entries) && entries[0].Large == nil && entries[n].Large == nil; n++ {
			size += len(entries[n].Message)
		}
		o.largeLocked(entries[0].Large)
		o.frameLocked(frameDeliver, size+12*n, func(b []byte) []byte {
			b = varint.Append(b, id, pool, h.id, uint64(h.from.Queue()), uint64(left))
			for i := range n {
				e := &entries[i]
				b = append(varint.Append(b, uint64(e.Seq), uint64(e.Deliveries), varint.Bit(e.Redelivered)), e.Message...)
			}
			return b
		})
		for i := range n {
			h.add(entries[i].Seq)
		}
		entries = entries[n:]
	}
	due.Add(o)
}

// Room implements shard.Sink.
func (s *sink) Room() int {
	o := s.guest.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if s.paused || o.ended {
		return 0
	}
	if p := s.purse; p.credit <= 0 && !s.stalled {
		s.stalled, p.stalled = true, append(p.stalled, s)
	}
	return max(s.purse.credit, 0)
}

// Deliver implements shard.Sink.
func (s *sink) Deliver(from *shard.Consumer, entries []store.Entry, due *flush.List) {
	g := s.guest
	g.out.mu.Lock()
	defer g.out.mu.Unlock()
	if s.holding == nil || s.holding.from != from {
		g.retireLocked(s.holding)
		s.holding = g.newHoldingLocked(from)
		s.holding.inUse = true
	}
	for i := range entries {
		s.purse.credit -= entries[i].Size()
	}
	g.deliverLocked(s.id, s.purse.id, s.holding, entries, 0, due)
}

// Ended implements shard.Sink.
func (s *sink) Ended(reason error, due *flush.List) {
	g, timedOut := s.guest, errors.Is(reason, shard.ErrTimedOut)
	g.out.mu.Lock()
	defer g.out.mu.Unlock()
	keep := false // for the cancel that takes its auto-delete queue
	if timedOut && s.attached != nil {
		_, keep = s.attached.AutoDeletes()
	}
	if !keep {
		g.dropLocked(s)
	}
	if g.shard.Replicated() {
		g.out.awaitLocked(g.shard, due)
	}
	g.out.frameLocked(frameEnded, 0, func(b []byte) []byte { return varint.Append(b, s.id, varint.Bit(timedOut)) })
	due.Add(g.out)
}

func (g *guest) dropLocked(s *sink) {
	if g.sinks[s.id] != s {
		return
	}
	delete(g.sinks, s.id)
	g.retireLocked(s.holding)
	if s.window.sinks--; s.window.sinks == 0 {
		delete(g.windows, s.window.id)
	}
}

func (g *guest) get(id uint64, r *Request, due *flush.List) {
	found, err := g.engine.Get(r, func(from *shard.Consumer, entry *store.Entry, left int) {
		g.out.mu.Lock()
		defer g.out.mu.Unlock()
		g.deliverLocked(id, 0, g.newHoldingLocked(from), []store.Entry{*entry}, left, due)
	})
	if !found {
		g.reply(id, r, Reply{}, err, due)
	} else if g.out.isClosed() {
		g.releaseAll(due)
	}
}

// consume attaches consumers in the order asked, which decides the single active one.
func (g *guest) consume(id uint64, r *Request) {
	s := &sink{guest: g, id: id, ready: make(chan struct{})}
	g.out.mu.Lock()
	if s.window = g.windows[r.Window]; s.window == nil {
		s.window = &window{id: r.Window}
		g.windows[r.Window] = s.window
	}
	s.window.sinks++
	s.window.SetLimit(r.limit)
	s.purse, g.sinks[id] = g.purseLocked(r.pool), s
	g.out.mu.Unlock()
	previous, done := g.attached, make(chan struct{})
	g.attached = done
	g.spawn(func(due *flush.List) {
		defer close(done)
		if previous != nil {
			<-previous
		}
		if !r.again && !g.sure(due) {
			close(s.ready)
			return
		}
		options := shard.ConsumerOptions{Sink: s, NoAck: r.NoAck, Relayed: true, Exclusive: r.Exclusive, Prefetch: r.Prefetch, Window: &s.window.Window}
		attached, reply, err := g.engine.Consume(r, g.stamp.Node, options)
		g.out.mu.Lock()
		if s.attached = attached; err != nil {
			g.dropLocked(s)
		}
		started, prefetch, late := s.started, s.prefetch, g.out.ended
		g.out.mu.Unlock()
		close(s.ready)
		switch g.reply(id, r, reply, err, due); {
		case err != nil:
		case late:
			attached.Abandon()
		default:
			if prefetch > 0 {
				attached.SetPrefetch(prefetch-1, due)
			}
			if started {
				attached.Resume(due)
			}
		}
	})
}

// change alters a sink, if it exists, and returns its attachment if it has one yet.
func (g *guest) change(id uint64, alter func(*sink)) Attachment {
	g.out.mu.Lock()
	defer g.out.mu.Unlock()
	s := g.sinks[id]
	if s == nil {
		return nil
	}
	alter(s)
	return s.attached
}

func (g *guest) resume(id uint64, limit, elsewhere int) {
	a := g.change(id, func(s *sink) {
		s.window.SetLimit(limit)
		s.window.Add(elsewhere - s.window.elsewhere)
		s.started, s.window.elsewhere = true, elsewhere
	})
	if a != nil {
		a.Resume(&g.in.due)
	}
}

func (g *guest) setPrefetch(id uint64, prefetch int) {
	if a := g.change(id, func(s *sink) { s.prefetch = prefetch + 1 }); a != nil {
		a.SetPrefetch(prefetch, &g.in.due)
	}
}

// stop pauses or cancels a consumer.
func (g *guest) stop(id uint64, r *Request) {
	var s *sink
	g.change(r.consumer, func(found *sink) { s, found.paused = found, true })
	if s == nil {
		g.reply(id, r, Reply{}, nil, &g.in.due)
		return
	}
	g.spawn(func(due *flush.List) {
		var err error
		switch <-s.ready; {
		case s.attached == nil:
		case r.Op == opPause:
			s.attached.Resume(due) // which waits for a round that is being dealt
		default:
			_, autoDeletes := s.attached.AutoDeletes()
			err = s.attached.Cancel(r.spare || autoDeletes && !g.sure(due))
			g.change(s.id, g.dropLocked)
		}
		g.reply(id, r, Reply{}, err, due)
	})
}

func (g *guest) settle(d *varint.Decoder) {
	id, s := d.Number(), shard.Settlement{Outcome: shard.Outcome(d.UpTo(uint64(shard.Released)))}
	g.out.mu.Lock()
	if h := g.holdings[id]; h != nil {
		for s.From = h.from; len(d.Rest) > 0; {
			s.Messages = h.take(decodeRange(d), s.Messages)
		}
		g.tidyLocked(h)
	}
	g.out.mu.Unlock()
	if len(s.Messages) > 0 {
		shard.Settle([]shard.Settlement{s}, &g.in.due)
	}
}

func (g *guest) releaseAll(due *flush.List) {
	var all []shard.Settlement
	g.out.mu.Lock()
	for _, h := range g.holdings {
		s := shard.Settlement{From: h.from, Outcome: shard.Released}
		for _, base := range slices.Sorted(maps.Keys(h.messages)) {
			s.Messages = h.take(store.Range{First: base, Count: 64}, s.Messages)
		}
		all = append(all, s)
	}
	clear(g.holdings)
	g.out.mu.Unlock()
	slices.SortFunc(all, func(a, b shard.Settlement) int { return cmp.Compare(a.From.Queue(), b.From.Queue()) })
	shard.Settle(all, due)
}

// leave requeues before it cancels, as a channel that closes does.
func (g *guest) leave() {
	var attached []Attachment
	g.out.mu.Lock()
	for _, s := range g.sinks {
		if s.attached != nil {
			attached = append(attached, s.attached)
		}
	}
	g.out.mu.Unlock()
	if len(attached) > 0 {
		g.Expect(g.stamp.Node)
	}
	due := &g.in.due
	for _, a := range attached {
		a.Resume(due) // which waits for a round that is being dealt
	}
	g.releaseAll(due)
	due.Run()
	for _, a := range attached {
		a.Abandon()
	}
}
