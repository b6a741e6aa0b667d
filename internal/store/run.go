package store

import (
	"math/bits"
	"sync/atomic"

	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/wal"
)

// A Seq numbers a message within its log.
type Seq uint64

// A block is the stored bytes of a run: the end of one record. Runs that were
// appended to several logs at once share theirs.
type block struct {
	at    wal.Position // set once, before placed
	index wal.Index    // of its record, likewise; 0 if it was moved, or is from a checkpoint
	group *groupEnd    // of its record, or nil
	size  uint32
	summary
	shared bool

	written atomic.Bool // a record has been appended for it
	placed  atomic.Bool // that record is committed, so it can be read back
}

func placedBlock(at wal.Position, size int, sum summary, shared bool) *block {
	b := &block{at: at, size: uint32(size), summary: sum, shared: shared}
	b.written.Store(true)
	b.placed.Store(true)
	return b
}

// A run is the index entry for consecutive messages of a log.
type run struct {
	first Seq
	span  uint32 // sequence numbers covered
	live  uint32 // messages not removed; the other fields are void at zero

	// A durable run is in the journal and in checkpoints, less the messages
	// that are marked transient. Any other is written only to save memory.
	durable bool

	stale      bool   // readyBytes must be worked out again
	readyBytes uint32 // of bodies, if the log is weighed
	expires    int64  // no ready message's own expiry is earlier; 0 if none has one

	marks []uint64       // the planes, one after another; nil while all are clear
	block *block         // never nil
	chunk *memory.Buffer // the block's bytes, or nil if they are only on disk
	large *Body          // the body of the run's only message, or nil
}

// runOverhead is roughly what a run costs in memory, apart from its bytes.
const runOverhead = 160

// A plane is a bit for each sequence number of a run.
type plane int

const (
	planeGone      plane = iota // removed
	planeReturned               // taken, and then made ready again
	planeTransient              // not to survive a restart
	planes
)

func (r *run) end() Seq { return r.first + Seq(r.span) }

func wordsFor(span uint32) int { return int(span+63) / 64 }

// plane returns a plane's words, to be changed.
func (r *run) plane(p plane) []uint64 {
	words := wordsFor(r.span)
	if r.marks == nil {
		r.marks = make([]uint64, int(planes)*words)
	}
	return r.marks[int(p)*words:][:words]
}

func (r *run) has(p plane, i uint32) bool {
	return r.marks != nil && r.marks[int(p)*wordsFor(r.span)+int(i/64)]&(1<<(i%64)) != 0
}

func (r *run) set(p plane, i uint32)   { r.plane(p)[i/64] |= 1 << (i % 64) }
func (r *run) clear(p plane, i uint32) { r.plane(p)[i/64] &^= 1 << (i % 64) }

// seek returns the first offset from i on whose bit is want, or the span.
func (r *run) seek(p plane, i uint32, want bool) uint32 {
	if r.marks == nil {
		if want {
			return r.span
		}
		return i
	}
	words := r.plane(p)
	for i < r.span {
		word := words[i/64]
		if !want {
			word = ^word
		}
		if word >>= i % 64; word != 0 {
			return min(i+uint32(bits.TrailingZeros64(word)), r.span)
		}
		i = i/64*64 + 64
	}
	return r.span
}

// remove marks offsets from up to to as gone. It returns how many were not
// gone before, and how many of those had been returned.
func (r *run) remove(from, to uint32) (removed, returned int) {
	if r.marks == nil && to-from == r.span {
		removed, r.live = int(r.live), 0
		return removed, 0
	}
	gone, back := r.plane(planeGone), r.plane(planeReturned)
	for from < to {
		w, n := from/64, min(to-from, 64-from%64)
		mask := ^uint64(0) >> (64 - n) << (from % 64) &^ gone[w]
		removed += bits.OnesCount64(mask)
		returned += bits.OnesCount64(mask & back[w])
		gone[w] |= mask
		back[w] &^= mask
		from += n
	}
	r.live -= uint32(removed)
	return removed, returned
}

// markTransient notes which of the run's messages did not ask to last.
func (r *run) markTransient(messages []byte) {
	each(messages, func(at uint32, m Message) {
		if !m.Persistent() {
			r.set(planeTransient, at)
		}
	})
}

// liveBytes estimates the disk that the run still needs.
func (r *run) liveBytes() int64 { return r.bytesFor(int(r.live)) }

func (r *run) bytesFor(messages int) int64 {
	return int64(r.block.size) * int64(messages) / int64(r.block.count)
}
