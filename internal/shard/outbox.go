package shard

import (
	"time"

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

	announced bool // the listener will call Collect
	stalled   bool // the next letter waits for the disk

	// Kept letters are tried where they lie, in passes.
	retryAt           int64 // when the next begins
	passing           bool
	passNext, passEnd store.Seq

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

func (q *Queue) keptLocked() int {
	if q.life == nil {
		return 0
	}
	return lenOf(q.life.outbox.kept)
}

func (q *Queue) retryDueLocked() bool {
	o := &q.life.outbox
	return lenOf(o.kept) > 0 && (o.passing || o.retryAt <= q.now())
}

func (q *Queue) announceLocked() {
	if o := &q.life.outbox; !o.announced && !o.stalled && q.shard.running.Load() && (q.retryDueLocked() || hasReady(o.fresh)) {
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
	DeadLetter settings.DeadLetter

	Retried     bool // they were kept after an earlier try
	First, Last bool // of a pass over those
	NoneKept    bool

	bytes *memory.Buffer
	queue *Queue
	store *store.Store
	log   *store.Log
	seqs  []store.Seq
}

const (
	parcelBytesMax = 2 << 20
	lettersMax     = 4096
	// A pass often ends at its first letter.
	firstLettersMax = 256
)

// Collect takes the next letters, or returns nil. Each call answers one call to
// the listener's LettersWaiting. Kept letters are tried only if that is worthwhile.
func (q *Queue) Collect(worthwhile func(settings.DeadLetter) bool) *Parcel {
	q.mu.Lock()
	defer q.mu.Unlock()
	o := &q.life.outbox
	p := &Parcel{DeadLetter: q.life.rules.DeadLetter, NoneKept: lenOf(o.kept) == 0, queue: q, store: q.store}
	if o.passing {
		seq, more := o.kept.SeekLive(o.passNext)
		o.passing = more && seq < o.passEnd // a purge ends it
	}
	if !o.passing && q.retryDueLocked() && !worthwhile(p.DeadLetter) {
		o.retryAt = q.now() + retryMillis
	}
	switch {
	case q.retryDueLocked():
		p.collectKept(o)
	case hasReady(o.fresh):
		p.collectFresh(o)
	}
	if len(p.Letters) > 0 {
		return p
	}
	o.announced, o.stalled = false, p.log != nil
	if !q.deleted {
		q.armLocked(o.next(), q.now())
	}
	return nil
}

func (p *Parcel) collectFresh(o *outbox) {
	p.log = o.fresh
	var e store.Entry
	for p.log.Peek(&e) && p.add(&e, min(p.log.Ready()+len(p.Letters), lettersMax)) {
		p.log.Take(&e)
	}
	p.log.ReadAhead()
}

func (p *Parcel) collectKept(o *outbox) {
	p.log, p.Retried, p.First = o.kept, true, !o.passing
	most := lettersMax
	if p.First {
		o.passNext, o.passEnd, most = 0, p.log.Next(), firstLettersMax
	}
	var e store.Entry
	for {
		seq, more := p.log.SeekLive(o.passNext)
		if p.Last = !more || seq >= o.passEnd; p.Last || !p.log.Fetch(seq, &e) || !p.add(&e, min(p.log.Len(), most)) {
			return
		}
		o.passNext = seq + 1
	}
}

// add copies in a letter, if it fits.
func (p *Parcel) add(e *store.Entry, most int) bool {
	size := len(e.Message)
	if p.bytes == nil {
		count := min(most, 1+parcelBytesMax/size)
		p.Letters, p.bytes = make([]Letter, 0, count), memory.Get(max(size, min(count*size, parcelBytesMax)))
	}
	if len(p.Letters) == most || p.Bytes+size > p.bytes.Cap() {
		return false
	}
	if e.Large != nil {
		e.Large.Retain()
	}
	p.bytes.Bytes = append(p.bytes.Bytes, e.Message...)
	d := store.Message(p.bytes.Bytes[p.Bytes:]).Draft(e.Large)
	p.Letters, p.seqs, p.Bytes = append(p.Letters, Letter{d, Reason(d.Extra.Count), d.Extra.At}), append(p.seqs, e.Seq), p.Bytes+size
	return true
}

// A Result says which of a parcel's letters are not yet safe elsewhere.
type Result struct {
	Stay  []int         // the indexes, ascending, of retried letters to keep as they are
	Keep  []Letter      // others to try again, after those
	Pause time.Duration // ends a pass, and says when the next begins; 0 goes on with it
}

// Finish lets go of a parcel's other letters.
func (p *Parcel) Finish(result Result, due *flush.List) {
	q := p.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if p.store == q.store {
		p.finishLocked(result, due)
	}
	p.bytes.Release()
	for i := range p.Letters {
		if large := p.Letters[i].Large; large != nil {
			large.Release()
		}
	}
}

func (p *Parcel) finishLocked(result Result, due *flush.List) {
	q, o := p.queue, &p.queue.life.outbox
	switch {
	case p.Retried:
		o.passing, o.retryAt = result.Pause == 0, q.now()+result.Pause.Milliseconds()
	case lenOf(o.kept) == 0:
		o.retryAt = q.now() + scanGrainMillis
	}
	if len(result.Keep) > 0 && q.deleted {
		q.options.Listener.Noticed(Event{Kind: EventAbandoned, Count: len(result.Keep)})
	} else if len(result.Keep) > 0 {
		if o.kept == nil {
			o.kept = q.openLocked(laneKept)
		}
		for i := range result.Keep {
			q.putLocked(o.kept, &result.Keep[i].Draft)
		}
	}
	for i, seq := range p.seqs {
		if len(result.Stay) > 0 && result.Stay[0] == i {
			result.Stay = result.Stay[1:]
		} else {
			q.life.edit.remove(p.log, seq)
		}
	}
	if q.commitLocked(); !p.Retried {
		q.releaseLocked(p.seqs[len(p.seqs)-1]+1, due)
	}
	due.Add(q.shard) // until the removal commits, a crash sends the letters again
	o.announced = false
	q.woken.Broadcast()
	q.proceedLocked(due)
}
