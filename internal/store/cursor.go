package store

import (
	"math"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/memory"
)

// A cursor is the part of a Log that knows which messages are ready.
type cursor struct {
	ready    int
	fresh    Seq // no message from here on has been taken since Open
	returned int // ready messages before fresh
	rescan   Seq // none of those is before this
	readHint int // index of the run last read

	// Where the last read ended, so that reading in order searches nothing.
	scanBlock  *block
	scanSeq    Seq
	scanOffset int

	// What FirstPublished last read.
	datedSeq    Seq
	datedMillis int64

	// The mark is the journal's bound on what may have been delivered. A false
	// "never delivered" could make a consumer repeat a payment, and a sync for
	// each delivery would be slow. So the mark is opened, which covers every
	// message, before any is taken, and closed to the exact place once the log
	// is quiet.
	mark        Seq
	markWaits   int   // openings whose record must commit before a message is taken
	seenBefore  Seq   // messages before this may have been delivered before Open
	takenAtTick int64 // when the open mark was last needed
}

const markOpen = Seq(math.MaxUint64)

// An Entry is a message with its place in a log.
type Entry struct {
	Seq         Seq
	Message     Message // valid while the owner stays locked and the message is not removed
	Large       *Body   // the body, if it is large; Retain it to keep it longer
	Deliveries  uint32  // earlier ones, if the owner counts them
	Redelivered bool

	block *block
}

// Committed reports whether the record that has the message is, and its group. Only a replicated
// store gives every message one.
func (e *Entry) Committed() bool {
	return e.block.placed.Load() && (e.block.group == nil || e.block.group.committed.Load())
}

// Size returns the bytes of the message, its body included.
func (e *Entry) Size() int {
	if e.Large != nil {
		return len(e.Message) + e.Large.size
	}
	return len(e.Message)
}

// Ready returns the number of ready messages.
func (l *Log) Ready() int { return l.ready }

// Head finds the first ready message, for delivery. It fails if there is none,
// or if the message must wait for the disk, in which case the owner is woken later.
func (l *Log) Head(e *Entry) bool {
	if !l.Peek(e) {
		return false
	}
	if l.mark != markOpen && l.runs[l.readHint].durable {
		l.openMark()
	}
	return l.markWaits == 0
}

// Peek is Head for a message that no consumer will get.
func (l *Log) Peek(e *Entry) bool {
	if l.ready == 0 {
		return false
	}
	seq := l.firstReady()
	r := &l.runs[l.readHint]
	if r.chunk == nil {
		if l.view != nil {
			return l.read(seq, e)
		}
		l.ReadAhead()
		return false
	}
	l.describe(e, r, seq, l.locate(r, seq))
	return true
}

// FirstPublished returns when the first ready message was published, and fails as
// Peek does. It reads a message only once, so watching a head does not keep
// bringing it back into the cache.
func (l *Log) FirstPublished() (millis int64, ok bool) {
	if l.ready == 0 || l.datedMillis == 0 || l.firstReady() != l.datedSeq {
		var e Entry
		if !l.Peek(&e) {
			return 0, false
		}
		l.datedSeq, l.datedMillis = e.Seq, e.Message.PublishedMillis()
	}
	return l.datedMillis, true
}

// Fetch finds any message that is in the log, and fails as Peek does.
func (l *Log) Fetch(seq Seq, e *Entry) bool {
	r := l.holder(seq)
	if r == nil {
		return false
	}
	if l.view != nil {
		return l.read(seq, e)
	}
	if r.chunk == nil {
		l.startLoad([]wanted{{r.first, r.block, true}})
		return false
	}
	l.describe(e, r, seq, l.locate(r, seq))
	return true
}

func (l *Log) describe(e *Entry, r *run, seq Seq, m Message) {
	e.Seq, e.Message, e.Large, e.Deliveries, e.block = seq, m, r.large, 0, r.block
	if m[0]&flagExtra != 0 || l.counts != nil {
		e.Deliveries = max(m.Extra().Count, l.counts[seq])
	}
	e.Redelivered = seq < l.fresh || seq < l.seenBefore || e.Deliveries > 0
}

// isReady reports whether the message at an offset in a run is ready.
func (l *Log) isReady(r *run, at uint32) bool {
	if r.first+Seq(at) < l.fresh {
		return r.has(planeReturned, at)
	}
	return !r.has(planeGone, at)
}

// Take makes the message that Head or Peek just found no longer ready.
func (l *Log) Take(e *Entry) {
	seq := e.Seq
	if l.weighed {
		l.weighTaken(&l.runs[l.readHint], e.Message)
	}
	l.ready--
	l.takenAtTick = l.store.ticks.Load()
	if seq >= l.fresh {
		l.fresh = seq + 1
		return
	}
	r := &l.runs[l.readHint]
	r.clear(planeReturned, uint32(seq-r.first))
	l.returned--
}

// Return makes taken messages ready again, in their old places.
func (l *Log) Return(ranges Ranges) {
	for _, r := range ranges {
		for i := range Seq(r.Count) {
			l.returnOne(r.First + i)
		}
	}
}

func (l *Log) returnOne(seq Seq) {
	if l.view != nil {
		l.isolate(seq)
	}
	r := l.holder(seq)
	if r == nil || l.isReady(r, uint32(seq-r.first)) {
		return
	}
	r.set(planeReturned, uint32(seq-r.first))
	r.expires = r.block.expires
	l.soonest = Earliest(l.soonest, r.expires)
	l.reweigh(r)
	if l.returned == 0 || seq < l.rescan {
		l.rescan = seq
	}
	l.returned++
	l.ready++
}

// firstReady leaves readHint at the run of the first ready message, which must exist.
func (l *Log) firstReady() Seq {
	if l.returned > 0 {
		l.rescan = l.seekReturned(l.rescan)
		return l.rescan
	}
	for i := l.find(l.fresh, &l.readHint); ; i++ {
		if r := &l.runs[i]; r.live > 0 {
			if at := r.seek(planeGone, uint32(max(l.fresh, r.first)-r.first), false); at < r.span {
				l.fresh, l.readHint = r.first+Seq(at), i
				return l.fresh
			}
		}
	}
}

// seekReturned finds the first returned message from seq on, which must exist.
func (l *Log) seekReturned(seq Seq) Seq {
	for i := l.find(seq, &l.readHint); ; i++ {
		r := &l.runs[i]
		if at := r.seek(planeReturned, uint32(max(seq, r.first)-r.first), true); at < r.span {
			l.readHint = i
			return r.first + Seq(at)
		}
	}
}

// locate finds a live message in its resident run.
func (l *Log) locate(r *run, seq Seq) Message { return l.locateIn(r.chunk, r, seq) }

func (l *Log) locateIn(chunk *memory.Buffer, r *run, seq Seq) Message {
	if l.scanBlock != r.block || l.scanSeq > seq {
		l.scanBlock, l.scanSeq, l.scanOffset = r.block, r.first, 0
	}
	for {
		m := Message(chunk.Bytes[l.scanOffset:])
		size, span := m.extent()
		found := l.scanSeq == seq
		l.scanSeq += Seq(span)
		l.scanOffset += size
		if found {
			return m[:size]
		}
	}
}

// Expect says that messages appended next will be taken at once. Opening the
// mark ahead of them spares their delivery a wait for the disk.
func (l *Log) Expect(b *Batch) {
	if l.mark != markOpen && l.ready == 0 && l.keeps(b) {
		_ = l.setMark(markOpen, nil) // the append that follows fails in the same way
	}
}

// openMark holds back deliveries until the journal knows of them.
func (l *Log) openMark() {
	l.markWaits++
	_ = l.setMark(markOpen, (*markWaiter)(l)) // after an error they stay held back
	l.store.journal.Flush()
}

// closeMark records exactly which messages have been taken.
func (l *Log) closeMark() {
	if l.mark == markOpen && !l.dropped {
		_ = l.setMark(max(l.fresh, l.seenBefore), nil) // an open mark is never wrong
	}
}

func (l *Log) setMark(mark Seq, waiter Waiter) error {
	l.mark, l.stored, l.takenAtTick = mark, true, l.store.ticks.Load()
	return l.recordMark(mark, waiter)
}

type markWaiter Log

func (w *markWaiter) Done(err error, due *flush.List) {
	if err != nil {
		return // the owner hears of the store's failure from Done
	}
	w.owner.Lock()
	defer w.owner.Unlock()
	w.markWaits--
	w.owner.WakeLocked(nil, due)
}
