package proxy

import (
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/varint"
)

var errUnreadable = errors.New("a message's body cannot be read")

// A Consumer is attached anew on each link. The host keeps to its prefetch, and to
// its window as of the last credit. What the sink or the window has no room for
// when it arrives is held here.
type Consumer struct {
	proxy      *Proxy
	id         uint64
	sink       shard.Sink
	window     *shard.Window
	autoDelete bool

	mu        sync.Mutex // guards the rest
	request   Request
	link      *link  // that it is attached on, or nil
	share     *share // likewise
	pool      *pool  // likewise
	holder    *holder
	held      []held
	started   bool
	stopped   bool // it gives its sink nothing more
	ended     bool
	awake     bool // on this link
	heldBytes int
	crowded   bool // the sink had no room when last asked
	crowding  int  // the held bytes that count in the pool
}

type held struct {
	shard.Copy
	holder *holder
}

// A share is the part of a window that one link has filled. Its host counts that
// part itself, and is told of the rest.
type share struct {
	window    *shard.Window // or nil
	used      atomic.Int64
	consumers int // guarded by Proxy.mu
}

func (s *share) add(count int) {
	s.used.Add(int64(count))
	s.window.Add(count)
}

// describe returns the window's limit, and how much of that others have used.
func (s *share) describe() (limit, elsewhere int) {
	if limit = s.window.Limit(); limit == 0 {
		return 0, 0
	}
	return limit, max(s.window.Used()-int(s.used.Load()), 0)
}

// A holder is a shard.Consumer on the host of one link.
type holder struct {
	link    *link
	id      uint64
	standIn *shard.Consumer
	share   *share
	inUse   atomic.Int64 // of the window
}

func newHolder(l *link, id uint64, queue shard.QueueID, s *share) *holder {
	h := &holder{link: l, id: id, share: s}
	h.standIn = shard.StandIn(queue, h)
	return h
}

// Settle implements shard.Holder.
func (h *holder) Settle(outcome shard.Outcome, messages store.Ranges, due *flush.List) {
	var count int64
	for _, r := range messages {
		count += int64(r.Count)
	}
	if left := h.inUse.Add(-count); left > -count { // a timeout may have made the room already
		h.share.add(-int(min(count, left+count)))
	}
	h.settle(outcome, messages, due)
}

func (h *holder) settle(outcome shard.Outcome, messages store.Ranges, due *flush.List) {
	for some := range slices.Chunk(messages, 8192) {
		h.link.frame(frameSettle, 12*len(some), func(b []byte) []byte { return appendRanges(varint.Append(b, h.id, uint64(outcome)), some) })
		if outcome == shard.Accepted {
			h.link.proxy.note(h.link, h.standIn.Queue(), some, due)
		}
	}
	due.Add(h.link.output)
}

// Lost implements shard.Holder.
func (h *holder) Lost() bool { return h.link.isClosed() }

// Consume attaches a consumer, which gets no message before its first Resume. The
// request has what the options do not.
func (p *Proxy) Consume(request Request, options shard.ConsumerOptions, autoDelete bool, due *flush.List) (*Consumer, error) {
	request.Op, request.NoAck, request.Exclusive, request.Prefetch = OpConsume, options.NoAck, options.Exclusive, options.Prefetch
	c := &Consumer{proxy: p, sink: options.Sink, autoDelete: autoDelete, request: request}
	if !options.NoAck {
		c.window = options.Window
	}
	p.mu.Lock()
	call := p.newCallLocked(request)
	c.id, p.consumers[call.id] = call.id, c
	if l := p.keepUpLocked(); l != nil {
		c.attachLocked(l, false, due)
		due.Add(l.output)
	}
	p.mu.Unlock()
	if p.await(call, due); call.err != nil {
		c.abandon(due)
		return nil, call.err
	}
	return c, nil
}

func (p *Proxy) consumer(id uint64) *Consumer {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.consumers[id]
}

func (p *Proxy) forget(c *Consumer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := p.link; l != nil && p.consumers[c.id] != nil {
		c.pool.leaveLocked()
		if l.shares[c.window].consumers--; l.shares[c.window].consumers == 0 {
			delete(l.shares, c.window)
		}
	}
	delete(p.consumers, c.id)
}

// attachLocked has Proxy.mu.
func (c *Consumer) attachLocked(l *link, again bool, due *flush.List) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.shares[c.window] == nil {
		l.shares[c.window] = &share{window: c.window}
	}
	c.link, c.share, c.pool = l, l.shares[c.window], l.poolLocked(c.request.Client.ID)
	c.request.limit, c.request.pool, c.request.again = c.window.Limit(), c.pool.id, again
	c.share.consumers++
	if sendRequest(l, c.id, &c.request); c.started && !c.stopped {
		c.wakeLocked(due)
	}
}

func (c *Consumer) attached(reply Reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if reply.Reader && !c.request.Resumes {
		c.request.Resumes, c.request.From = true, reply.From
	}
}

// detach follows the end of a link, whose host takes back what is held.
func (c *Consumer) detach() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.held {
		c.held[i].Release()
	}
	c.link, c.holder, c.held, c.awake, c.heldBytes, c.crowding = nil, nil, nil, false, 0, 0
}

// wakeLocked has the host deal to the consumer, within its window as that is now.
func (c *Consumer) wakeLocked(due *flush.List) {
	limit, elsewhere := c.share.describe()
	c.request.limit, c.awake = limit, true
	c.link.frame(frameResume, 0, func(b []byte) []byte { return varint.Append(b, c.id, uint64(limit), uint64(elsewhere)) })
	c.pool.account(0, 0, due)
	due.Add(c.link.output)
}

// accountLocked follows a change in what is held. What waits only for the window
// must not stop the connection's other consumers.
func (c *Consumer) accountLocked(arrived int, due *flush.List) {
	crowding := 0
	if c.crowded {
		crowding = c.heldBytes
	}
	if c.link != nil {
		c.pool.account(arrived, crowding-c.crowding, due)
	}
	c.crowding = crowding
}

// offerLocked gives the sink as many of some messages as it takes.
func (c *Consumer) offerLocked(h *holder, entries []store.Entry, due *flush.List) (taken int) {
	for taken < len(entries) && !c.stopped {
		room, n, limited := c.sink.Room(), taken, c.window.Limited()
		c.crowded = room == 0
		for ; n < len(entries) && room > 0 && (!limited || c.window.Take()); n++ {
			room -= entries[n].Size()
		}
		some := entries[taken:n]
		if len(some) == 0 {
			break
		}
		if h.inUse.Add(int64(len(some))); limited {
			h.share.used.Add(int64(len(some))) // Take has counted them in the window
		} else {
			h.share.add(len(some))
		}
		if c.sink.Deliver(h.standIn, some, due); c.request.NoAck {
			h.settle(shard.Accepted, rangesOf(some), due)
		}
		c.request.From, taken = some[len(some)-1].Seq+1, n
	}
	return taken
}

func rangesOf(entries []store.Entry) (ranges store.Ranges) {
	for i := range entries {
		ranges = ranges.Add(entries[i].Seq)
	}
	return ranges
}

func (p *Proxy) takeDelivery(l *link, in *input, d *varint.Decoder, entries []store.Entry) []store.Entry {
	id, poolID, holderID, queue, left := d.Number(), d.Number(), d.Number(), shard.QueueID(d.Number()), int(d.UpTo(math.MaxInt))
	size := 0
	for len(d.Rest) > 0 {
		e := store.Entry{Seq: store.Seq(d.Number()), Deliveries: d.Uint32(), Redelivered: d.Flag(), Large: in.body}
		var whole bool
		e.Message, whole = store.ParseMessage(d.Rest)
		if d.Require(whole && (in.broken || e.Message.IsLarge() == (e.Large != nil))); !d.Bad {
			entries, d.Rest, size = append(entries, e), d.Rest[len(e.Message):], size+e.Size()
		}
	}
	if d.Require(len(entries) > 0); d.Bad {
		return entries
	}
	p.mu.Lock()
	c, from, due := p.consumers[id], l.pools[poolID], &in.due
	p.mu.Unlock()
	if c != nil && !in.broken {
		c.deliver(l, holderID, queue, entries, size, due)
		return entries
	}
	if from != nil {
		from.account(size, 0, due)
	}
	h, get := newHolder(l, holderID, queue, new(share)), p.takeCall(id)
	if c != nil {
		c.abandon(due)
		c.end(errUnreadable, due)
	}
	switch {
	case get == nil:
		h.settle(shard.Released, rangesOf(entries), due)
		return entries
	case in.broken:
		h.settle(shard.Released, rangesOf(entries), due)
		get.err = errUnreadable
	default:
		get.got, get.reply.Count = &held{shard.CopyOf(&entries[0], shard.Unacknowledged), h}, left
	}
	close(get.done)
	return entries
}

func (c *Consumer) deliver(l *link, holderID uint64, queue shard.QueueID, entries []store.Entry, size int, due *flush.List) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holder == nil || c.holder.id != holderID {
		c.releaseLocked(due) // its group has been moved
		c.holder = newHolder(l, holderID, queue, c.share)
	}
	if len(c.held) == 0 {
		entries = entries[c.offerLocked(c.holder, entries, due):]
	}
	for i := range entries {
		c.held = append(c.held, held{shard.CopyOf(&entries[i], shard.Unacknowledged), c.holder})
		c.heldBytes += entries[i].Size()
	}
	if c.stopped {
		c.releaseLocked(due)
	}
	c.accountLocked(size, due)
}

// releaseLocked gives back the messages that are held.
func (c *Consumer) releaseLocked(due *flush.List) {
	var ranges store.Ranges
	for i := range c.held {
		ranges = ranges.Add(c.held[i].Seq)
		c.held[i].Release()
	}
	if c.held, c.heldBytes = nil, 0; ranges != nil {
		c.holder.settle(shard.Released, ranges, due)
		c.accountLocked(0, due)
	}
}

// Resume says that the sink or the window may have room again.
func (c *Consumer) Resume(due *flush.List) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started = true
	var some [64]store.Entry
	for len(c.held) > 0 {
		n := min(len(c.held), len(some))
		for i := range n {
			some[i] = c.held[i].Entry
		}
		taken := c.offerLocked(c.holder, some[:n], due)
		for i := range taken {
			c.heldBytes -= c.held[i].Size()
			c.held[i].Release()
			c.held[i] = held{}
		}
		if c.held = c.held[taken:]; taken < n {
			break
		}
	}
	if c.link == nil || c.stopped {
		return
	}
	if c.accountLocked(0, due); !c.awake || c.window.Limited() || c.request.limit != 0 {
		c.wakeLocked(due)
	}
}

// SetPrefetch changes the consumer's own limit.
func (c *Consumer) SetPrefetch(prefetch int, due *flush.List) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.request.Prefetch = prefetch; c.link != nil {
		c.link.frame(framePrefetch, 0, func(b []byte) []byte { return varint.Append(b, c.id, uint64(prefetch)) })
		due.Add(c.link.output)
	}
}

// Cancel stops deliveries. Unless spare is set, an auto-delete queue may go with it.
func (c *Consumer) Cancel(spare bool, due *flush.List) error {
	p := c.proxy
	c.mu.Lock()
	deletes, linked := c.autoDelete && !spare, c.link != nil && !c.ended
	c.mu.Unlock()
	if linked { // what is on its way must be back in the queue before a successor starts
		p.call(Request{Op: opPause, consumer: c.id}, due)
	}
	if !linked && !deletes {
		c.abandon(due)
		return nil
	}
	c.stop(due)
	err := p.call(Request{Op: opCancel, consumer: c.id, spare: spare}, due).err
	if c.abandon(due); !deletes || errors.Is(err, shard.ErrDeleted) {
		return nil
	}
	return err
}

func (c *Consumer) stop(due *flush.List) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	c.releaseLocked(due)
}

// abandon is a Cancel that does not wait.
func (c *Consumer) abandon(due *flush.List) {
	c.proxy.forget(c)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	if c.releaseLocked(due); c.link != nil {
		sendRequest(c.link, 0, &Request{Op: opCancel, consumer: c.id, spare: true})
		due.Add(c.link.output)
	}
}

func (p *Proxy) takeEnd(d *varint.Decoder, due *flush.List) {
	id, reason := d.Number(), shard.ErrDeleted
	if d.Flag() {
		reason = shard.ErrTimedOut
	}
	if c := p.consumer(id); c != nil && !d.Bad {
		p.forget(c)
		c.end(reason, due)
	}
}

func (c *Consumer) end(reason error, due *flush.List) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return
	}
	c.stopped, c.ended = true, true
	c.releaseLocked(due)
	if errors.Is(reason, shard.ErrTimedOut) && c.holder != nil {
		c.holder.share.add(-int(max(c.holder.inUse.Swap(0), 0)))
	}
	c.sink.Ended(reason, due)
}
