package proxy

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"time"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/varint"
	"github.com/kancilmq/kancil/internal/wire"
)

// callTimeout is how long a call waits for a host, through any number of links.
const callTimeout = 30 * time.Second

// An Op is something that a host can be asked to do.
type Op uint8

// The operations. Each is done again if a link ends before its reply.
const (
	OpUse Op = iota
	OpPurge
	OpDelete
	opSync
	OpGet
	OpConsume
	opPause
	opCancel
	ops
)

// A Request is a call's operation, with the fields that it needs.
type Request struct {
	Op    Op
	Queue shard.QueueID

	IfUnused, IfEmpty bool
	NoAck, Exclusive  bool
	Prefetch          int

	// Of a consumer.
	Tag       string
	Named     bool
	Arguments wire.Table
	Channel   uint16
	Client    Client
	Window    uint64 // tells apart the windows of one node
	Seat      Seat
	Resumes   bool // it reads a stream alone, and had got to From
	From      store.Seq

	limit    int // of the window
	pool     uint64
	consumer uint64 // to pause or cancel
	spare    bool
	again    bool // the consumer has been attached before
}

// A Client is who a consumer is for.
type Client struct {
	ID         uint64 // tells apart the connections of the proxy's node, and is not sent
	User       string
	Owner      bool
	Connection string // its name, or empty
	Peer       string
}

// A Seat is a consumer's place in a group of a super stream. The zero value is none.
type Seat struct {
	Member    uint64
	Partition int
}

// A Reply has the fields that its operation gives.
type Reply struct {
	Count     int // of messages
	Consumers int
	Sated     bool // as in shard.Status
	Reader    bool // the consumer reads a stream alone, from From
	From      store.Seq
}

func (r *Request) appendTo(b []byte) []byte {
	b = varint.Append(b, uint64(r.Op), uint64(r.Queue), uint64(r.Prefetch), uint64(r.Channel), r.Window, r.Seat.Member,
		uint64(r.Seat.Partition), uint64(r.From), uint64(r.limit), r.consumer, r.pool)
	for _, flag := range r.flags() {
		b = varint.Append(b, varint.Bit(*flag))
	}
	for _, text := range r.texts() {
		b = varint.AppendBytes(b, *text)
	}
	return varint.AppendBytes(b, []byte(r.Arguments))
}

func (r *Request) flags() [9]*bool {
	return [...]*bool{&r.IfUnused, &r.IfEmpty, &r.NoAck, &r.Exclusive, &r.Named, &r.Client.Owner, &r.Resumes, &r.spare, &r.again}
}

func (r *Request) texts() [4]*string {
	return [...]*string{&r.Tag, &r.Client.User, &r.Client.Connection, &r.Client.Peer}
}

func decodeRequest(d *varint.Decoder) *Request {
	r := &Request{Op: Op(d.UpTo(uint64(ops - 1))), Queue: shard.QueueID(d.Number()), Prefetch: int(d.Uint32()), Channel: uint16(d.Uint32()),
		Window: d.Number(), Seat: Seat{d.Number(), int(d.Uint32())}, From: store.Seq(d.Number()), limit: int(d.Uint32()), consumer: d.Number(), pool: d.Number()}
	for _, flag := range r.flags() {
		*flag = d.Flag()
	}
	for _, text := range r.texts() {
		*text = string(d.Bytes())
	}
	r.Arguments = bytes.Clone(d.Bytes())
	d.Require(r.Arguments.Validate() == nil)
	return r
}

func appendReply(b []byte, r Reply, refusal *wire.Error) []byte {
	if refusal != nil {
		return varint.AppendBytes(varint.Append(b, uint64(refusal.Code)), refusal.Detail)
	}
	return varint.Append(b, 0, uint64(r.Count), uint64(r.Consumers), varint.Bit(r.Sated), varint.Bit(r.Reader), uint64(r.From))
}

func decodeReply(d *varint.Decoder) (Reply, error) {
	if code := d.UpTo(math.MaxUint16); code != 0 {
		return Reply{}, wire.Errorf(wire.ReplyCode(code), "%s", d.Bytes())
	}
	return Reply{int(d.UpTo(math.MaxInt)), int(d.Uint32()), d.Flag(), d.Flag(), store.Seq(d.Number())}, nil
}

// A call waits for its outcome, which is set before done is closed.
type call struct {
	id      uint64
	request Request
	done    chan struct{}

	reply Reply
	err   error
	got   *held // by OpGet
}

func (c *call) send(l *link) { sendRequest(l, c.id, &c.request) }

func sendRequest(l *link, id uint64, r *Request) {
	l.frame(frameCall, len(r.Arguments)+512, func(b []byte) []byte { return r.appendTo(varint.Append(b, id)) })
}

func (p *Proxy) newCallLocked(request Request) *call {
	p.lastID++
	c := &call{id: p.lastID, request: request, done: make(chan struct{})}
	p.calls[c.id] = c
	return c
}

// Call has the host do something, after all that has been sent so far. The error
// is the host's refusal, ErrUnavailable, or the cause of the proxy's closing.
func (p *Proxy) Call(request Request, due *flush.List) (Reply, error) {
	c := p.call(request, due)
	return c.reply, c.err
}

func (p *Proxy) call(request Request, due *flush.List) *call {
	p.mu.Lock()
	c := p.newCallLocked(request)
	if l := p.keepUpLocked(); l != nil {
		c.send(l)
		due.Add(l.output)
	}
	p.mu.Unlock()
	p.await(c, due)
	return c
}

func (p *Proxy) await(c *call, due *flush.List) {
	due.Run()
	timeout := time.NewTimer(callTimeout)
	defer timeout.Stop()
	select {
	case <-c.done:
		return
	case <-timeout.C:
	case <-p.ctx.Done():
	}
	if p.takeCall(c.id) != nil {
		c.err = cmp.Or(context.Cause(p.ctx), ErrUnavailable)
	} else {
		<-c.done
	}
}

// takeCall returns a call for the one who is to end it, or nil.
func (p *Proxy) takeCall(id uint64) *call {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.calls[id]
	delete(p.calls, id)
	return c
}

func (p *Proxy) takeReply(d *varint.Decoder, due *flush.List) {
	id := d.Number()
	reply, err := decodeReply(d)
	if d.Bad {
		return
	}
	if consumer := p.consumer(id); consumer != nil && err != nil {
		p.forget(consumer)
		consumer.end(err, due)
	} else if consumer != nil {
		consumer.attached(reply)
	}
	if c := p.takeCall(id); c != nil {
		c.reply, c.err = reply, err
		close(c.done)
	}
}

// Get is shard.Queue's.
func (p *Proxy) Get(queue shard.QueueID, noAck bool, take func(from *shard.Consumer, entry *store.Entry, left int), due *flush.List) (found bool, err error) {
	c := p.call(Request{Op: OpGet, Queue: queue, NoAck: noAck}, due)
	if c.got == nil {
		return false, c.err
	}
	defer c.got.Release()
	if take(c.got.holder.standIn, &c.got.Entry, c.reply.Count); noAck {
		c.got.holder.settle(shard.Accepted, store.Ranges{}.Add(c.got.Seq), due)
	}
	return true, nil
}
