package store

import (
	"math"

	"github.com/kancilmq/kancil/internal/flush"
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
	Redelivered bool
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

// Head finds the first ready message. It fails if there is none, or if the
// message must wait for the disk, in which case the owner is woken later.
func (l *Log) Head(e *Entry) bool {
	if l.ready == 0 {
		return false
	}
	seq := l.firstReady()
	r := &l.runs[l.readHint]
	if r.durable && l.mark != markOpen {
		l.openMark()
	}
	if r.chunk == nil {
		l.ReadAhead()
		return false
	}
	if l.markWaits > 0 {
		return false
	}
	e.Seq, e.Message, e.Large = seq, l.locate(r, seq), r.large
	e.Redelivered = seq < l.fresh || seq < l.seenBefore
	return true
}

// Take makes the message that Head just found no longer ready.
func (l *Log) Take(seq Seq) {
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
	i := l.find(seq, &l.removeHint)
	if i == len(l.runs) || seq >= l.fresh {
		return
	}
	r := &l.runs[i]
	at := uint32(seq - r.first)
	if r.live == 0 || seq < r.first || r.has(planeGone, at) || r.has(planeReturned, at) {
		return
	}
	r.set(planeReturned, at)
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
func (l *Log) locate(r *run, seq Seq) Message {
	if l.scanBlock != r.block || l.scanSeq > seq {
		l.scanBlock, l.scanSeq, l.scanOffset = r.block, r.first, 0
	}
	for {
		m := Message(r.chunk.Bytes[l.scanOffset:])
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
	return l.store.recordMark(l.id, mark, waiter)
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
