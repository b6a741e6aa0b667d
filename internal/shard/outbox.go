package shard

import (
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/store"
)

// A Reason says why a message became a letter. The values are stored.
type Reason uint32

// The reasons.
const (
	Refused Reason = iota + 1 // by a consumer
	Expired
	Overflowed
	Poisoned
	Relayed // an exchange had held it back
)

// An outbox holds letters: messages that have left the queue and are not yet
// safe in another. A letter's Extra has the time of leaving in At, and the
// reason in Count. The queue's listener carries them, outside the queue's lock.
type outbox struct {
	fresh *store.Log // nil until needed, like kept
	kept  *store.Log

	announced bool  // the listener will call Collect
	stalled   bool  // the next letter waits for the disk
	retryAt   int64 // when the kept letters are next tried

	waiters []letterWaiter
}

// A letterWaiter is a publisher that waits for the fresh letters before a number.
type letterWaiter struct {
	before store.Seq
	store.Waiter
}

func lenOf(l *store.Log) int {
	if l == nil {
		return 0
	}
	return l.Len()
}

func hasReady(l *store.Log) bool { return l != nil && l.Ready() > 0 }

func (o *outbox) len() int { return lenOf(o.fresh) + lenOf(o.kept) }

// next returns when the kept letters are to be announced, or 0.
func (o *outbox) next() int64 {
	if o.announced || o.stalled || !hasReady(o.kept) {
		return 0
	}
	return max(1, o.retryAt)
}

// await holds up a receipt until the letters so far have been carried.
func (o *outbox) await(receipt Receipt) {
	if lenOf(o.fresh) > 0 {
		o.waiters = append(o.waiters, letterWaiter{o.fresh.Next(), receipt.Expect()})
	}
}

// fail tells all who wait that it is in vain.
func (o *outbox) fail(err error, due *flush.List) {
	for _, w := range o.waiters {
		w.Done(err, due)
	}
	o.waiters = nil
}

// releaseLocked ends the waits for the letters before a number, once their
// removal is committed too, so that no crash repeats a confirmed message.
func (q *Queue) releaseLocked(before store.Seq, due *flush.List) {
	for o := &q.life.outbox; len(o.waiters) > 0 && o.waiters[0].before <= before; o.waiters = o.waiters[1:] {
		if waiting, err := q.store.Await(o.waiters[0].Waiter); !waiting {
			o.waiters[0].Done(err, due)
		}
	}
}

// postLocked adds a letter.
func (q *Queue) postLocked(d store.Draft, reason Reason, now int64) {
	o := &q.life.outbox
	if reason != Relayed && !q.life.rules.DeadLetter.On {
		return
	}
	if o.fresh == nil {
		o.fresh = q.openLocked(laneOutbox)
	}
	d.Extra = store.Extra{At: now, Count: uint32(reason)}
	q.putLocked(o.fresh, &d)
}

// due returns the lane to collect from, or nil.
func (o *outbox) due() *store.Log {
	switch {
	case hasReady(o.kept) && o.retryAt <= nowMillis():
		return o.kept
	case hasReady(o.fresh):
		return o.fresh
	}
	return nil
}

func (q *Queue) announceLocked() {
	if o := &q.life.outbox; !o.announced && !o.stalled && q.shard.running.Load() && o.due() != nil {
		o.announced = true
		q.options.Listener.LettersWaiting()
	}
}

// A Letter is a copy of a message on its way to other queues.
type Letter struct {
	store.Draft
	Reason Reason
	At     int64 // when it left, in Unix milliseconds
}

// A Parcel is letters that have been collected and must be finished.
type Parcel struct {
	Letters    []Letter
	Bytes      int
	Retried    bool // they were kept after an earlier try
	DeadLetter settings.DeadLetter

	bytes *memory.Buffer
	queue *Queue
	epoch uint32
	log   *store.Log
	taken store.Ranges
	end   store.Seq
}

const (
	parcelBytesMax = 2 << 20
	lettersMax     = 4096
)

// Collect takes the next letters, or returns nil. Each call answers one call to
// the listener's LettersWaiting.
func (q *Queue) Collect() *Parcel {
	q.mu.Lock()
	defer q.mu.Unlock()
	o := &q.life.outbox
	l := o.due()
	if l == nil {
		o.announced = false
		return nil
	}
	p := &Parcel{Retried: l == o.kept, DeadLetter: q.life.rules.DeadLetter, queue: q, epoch: q.epoch, log: l}
	var e store.Entry
	for len(p.Letters) < lettersMax && l.Peek(&e) {
		if p.bytes == nil {
			count := min(l.Ready(), lettersMax, 1+parcelBytesMax/len(e.Message))
			p.Letters, p.bytes = make([]Letter, 0, count), memory.Get(max(len(e.Message), min(count*len(e.Message), parcelBytesMax)))
		}
		if p.Bytes+len(e.Message) > p.bytes.Cap() {
			break
		}
		l.Take(&e)
		if e.Large != nil {
			e.Large.Retain()
		}
		p.bytes.Bytes = append(p.bytes.Bytes, e.Message...)
		d := store.Message(p.bytes.Bytes[p.Bytes:]).Draft(e.Large)
		p.Bytes = len(p.bytes.Bytes)
		p.Letters = append(p.Letters, Letter{d, Reason(d.Extra.Count), d.Extra.At})
		p.taken, p.end = p.taken.Add(e.Seq), e.Seq+1
	}
	if l.ReadAhead(); len(p.Letters) == 0 {
		o.announced, o.stalled = false, true
		return nil
	}
	return p
}

// Finish lets go of a parcel's letters, once they are safe elsewhere. Those in
// keep, which may have been changed, are tried again later.
func (p *Parcel) Finish(keep []Letter, due *flush.List) {
	q := p.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if p.epoch == q.epoch {
		p.finishLocked(keep, due)
	}
	p.bytes.Release()
	for i := range p.Letters {
		if large := p.Letters[i].Large; large != nil {
			large.Release()
		}
	}
}

func (p *Parcel) finishLocked(keep []Letter, due *flush.List) {
	q, o := p.queue, &p.queue.life.outbox
	if len(keep) > 0 && !q.deleted {
		// A retry that got somewhere goes straight on with the other letters.
		if lenOf(o.kept) == 0 || p.Retried && len(keep) == len(p.Letters) {
			o.retryAt = nowMillis() + retryMillis
		}
		if o.kept == nil {
			o.kept = q.openLocked(laneKept)
		}
		for i := range keep {
			q.putLocked(o.kept, &keep[i].Draft)
		}
	}
	q.life.edit.of(p.log).removed = p.taken
	q.commitLocked()
	if !p.Retried {
		q.releaseLocked(p.end, due)
	}
	due.Add(q.shard) // until the removal commits, a crash sends the letters again
	o.announced = false
	q.woken.Broadcast()
	q.proceedLocked(due)
}
