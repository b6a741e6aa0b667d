package proxy

import (
	"context"
	"errors"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/varint"
)

// A Refusal says that a queue did not take the message at an index of a batch.
type Refusal struct {
	Index int
	By    shard.QueueID
}

// A Receipt is told, once, what came of a batch. It must not wait.
type Receipt interface {
	Answered(refusals []Refusal, err error, due *flush.List)
}

// A Message names one in a queue.
type Message struct {
	Queue shard.QueueID
	Seq   store.Seq
}

// A Shipment says where a batch goes.
type Shipment struct {
	Queues   []shard.QueueID // ascending, and at most shard.QueuesPerPublishMax
	Origin   shard.Origin
	Replaces []Message // see shard.Receipt
	Receipt  Receipt   // or nil
}

var errFailed = errors.New("the messages may not have been stored")

// A batch is kept until it is answered.
type batch struct {
	number   uint64
	head     []byte
	messages *memory.Buffer
	large    *store.Body
	size     int
	receipt  Receipt
	answered bool
}

// Publish sends a batch, which stays the caller's. It waits while too much is
// unanswered or, for a fleeting home that is out of reach, fails.
func (p *Proxy) Publish(messages *store.Batch, to Shipment, due *flush.List) {
	b := &batch{receipt: to.Receipt}
	b.head = varint.Append(make([]byte, 0, 16), uint64(to.Origin), uint64(len(to.Queues)))
	for _, id := range to.Queues {
		b.head = varint.Append(b.head, uint64(id))
	}
	b.head = varint.Append(b.head, uint64(len(to.Replaces)))
	for _, m := range to.Replaces {
		b.head = varint.Append(b.head, uint64(m.Queue), uint64(m.Seq))
	}
	b.messages, b.large = messages.Contents()
	if b.size = b.messages.Cap() + len(b.head); b.large != nil {
		b.size += b.large.Size()
	}

	p.mu.Lock()
	// Letters have a bound of their own, and the answers to other batches may wait for them.
	full := func() bool { return p.pendingBytes > p.options.PendingBytes && to.Origin != shard.FromOutbox }
	for full() && !p.excused && p.ctx.Err() == nil {
		if due.Empty() {
			p.room.Wait()
			continue
		}
		p.mu.Unlock()
		due.Run()
		p.mu.Lock()
	}
	cause := context.Cause(p.ctx)
	if cause == nil && p.excused && p.pendingBytes > p.options.PendingBytes {
		cause = ErrUnavailable
	}
	if cause != nil {
		p.mu.Unlock()
		p.giveUp(b.receipt, cause, due)
		return
	}
	if b.messages.Retain(); b.large != nil {
		b.large.Retain()
	}
	p.lastBatch++
	b.number, p.pending, p.pendingBytes = p.lastBatch, append(p.pending, b), p.pendingBytes+b.size
	var excused Receipt
	if l := p.keepUpLocked(); l != nil {
		b.send(l)
		due.Add(l.output)
	} else if p.excused {
		excused = b.takeReceipt()
	}
	p.mu.Unlock()
	if excused != nil {
		excused.Answered(nil, nil, due)
	}
}

func (b *batch) send(l *link) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.largeLocked(b.large)
	l.frameLocked(framePublish, len(b.head)+len(b.messages.Bytes), func(to []byte) []byte {
		return append(append(varint.Append(to, b.number), b.head...), b.messages.Bytes...)
	})
}

func (b *batch) takeReceipt() (r Receipt) {
	r, b.receipt = b.receipt, nil
	return r
}

func (b *batch) release() {
	if b.messages.Release(); b.large != nil {
		b.large.Release()
	}
}

func (p *Proxy) giveUp(r Receipt, cause error, due *flush.List) {
	if errors.Is(cause, shard.ErrDeleted) {
		cause = nil // as if its queues had gone just after
	}
	if r != nil {
		r.Answered(nil, cause, due)
	}
}

// excuse stops confirms from waiting for a fleeting home. Its messages still do.
func (p *Proxy) excuse() {
	var receipts []Receipt
	p.mu.Lock()
	if p.options.Fleeting && p.link == nil && !p.excused {
		p.excused = true
		p.room.Broadcast()
		for _, b := range p.pending {
			if r := b.takeReceipt(); r != nil {
				receipts = append(receipts, r)
			}
		}
	}
	p.mu.Unlock()
	var due flush.List
	for _, r := range receipts {
		r.Answered(nil, nil, &due)
	}
	due.Run()
}

func (p *Proxy) takeAnswer(d *varint.Decoder, due *flush.List) {
	number, safe := d.Number(), d.Flag()
	var refusals []Refusal
	for len(d.Rest) > 0 {
		refusals = append(refusals, Refusal{int(d.Uint32()), shard.QueueID(d.Number())})
	}
	p.mu.Lock()
	var b *batch
	if len(p.pending) > 0 && number-p.pending[0].number < uint64(len(p.pending)) {
		b = p.pending[number-p.pending[0].number]
	}
	if d.Require(b != nil && !b.answered); d.Bad {
		p.mu.Unlock()
		return
	}
	r := b.takeReceipt()
	b.answered, p.pendingBytes = true, p.pendingBytes-b.size
	for len(p.pending) > 0 && p.pending[0].answered {
		p.pending[0], p.pending = nil, p.pending[1:]
	}
	p.room.Broadcast()
	p.mu.Unlock()
	b.release()
	if r != nil && safe {
		r.Answered(refusals, nil, due)
	} else if r != nil {
		r.Answered(nil, errFailed, due)
	}
}

// Drain waits until the batches so far are answered, or the context ends.
func (p *Proxy) Drain(ctx context.Context) {
	defer context.AfterFunc(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.room.Broadcast()
	})()
	p.mu.Lock()
	defer p.mu.Unlock()
	for last := p.lastBatch; len(p.pending) > 0 && p.pending[0].number <= last && ctx.Err() == nil; {
		p.room.Wait()
	}
}

// Sync waits until all that has been published and settled so far is answered and committed.
func (p *Proxy) Sync(due *flush.List) error {
	_, err := p.Call(Request{Op: opSync}, due)
	if err == nil {
		ctx, cancel := context.WithTimeout(p.ctx, callTimeout)
		defer cancel()
		p.Drain(ctx)
	}
	return err
}
