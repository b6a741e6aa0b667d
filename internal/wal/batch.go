package wal

import (
	"fmt"
	"slices"
)

// A Batch holds consecutive records in the form in which Commit writes them. The
// zero value is empty. It is not safe for concurrent use.
type Batch struct {
	frames    []byte // room for a mark, then the records; checksums are left to Commit
	first     Index
	count     int
	lastTerm  Term
	positions []Position // filled by Commit
}

// Add copies head and body into one record. It panics if they exceed
// RecordBytesMax or if the index does not follow the one added before.
func (b *Batch) Add(index Index, term Term, head, body []byte) {
	size := len(head) + len(body)
	if size > RecordBytesMax {
		panic(fmt.Sprintf("wal: a record of %d bytes exceeds the limit of %d", size, RecordBytesMax))
	}
	if b.count == 0 {
		b.first = index
		b.frames = slices.Grow(b.frames[:0], markBytes+RecordOverhead+size)[:markBytes]
	} else if index != b.last()+1 {
		panic(fmt.Sprintf("wal: record %d added after record %d", index, b.last()))
	}
	if need := RecordOverhead + size; need > cap(b.frames)-len(b.frames) {
		// Doubling copies less, under the caller's lock, than append's own growth.
		b.frames = slices.Grow(b.frames, max(need, len(b.frames)))
	}
	b.frames = appendFrame(b.frames, frameRecord, index, term, head, body)
	b.count++
	b.lastTerm = term
}

// First returns the index of the first record.
func (b *Batch) First() Index { return b.first }

func (b *Batch) last() Index { return b.first + Index(b.count) - 1 }

// Len returns the number of records.
func (b *Batch) Len() int { return b.count }

// Bytes returns the room that the batch takes in a file.
func (b *Batch) Bytes() int { return len(b.frames) }

// Capacity returns the size in bytes of the batch's buffer.
func (b *Batch) Capacity() int { return cap(b.frames) }

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() {
	*b = Batch{frames: b.frames[:0], positions: b.positions[:0]}
}

// place readies the batch to be written at offset, in a file synced up to there.
func (b *Batch) place(id FileID, s salt, offset int64) {
	s.putMark(b.frames, offset, offset)
	b.positions = slices.Grow(b.positions[:0], b.count)
	for at := markBytes; at < len(b.frames); {
		n := frameBytes(b.frames[at:])
		s.stamp(b.frames[at:at+n], offset+int64(at))
		b.positions = append(b.positions, Position{id, uint32(offset + int64(at)), uint32(n - RecordOverhead)})
		at += n
	}
}
