package journal

import (
	"slices"

	"github.com/kancilmq/kancil/internal/wal"
)

const (
	// batchBytesMax bounds what one sync covers, and so how far a log file
	// overshoots and how much Append copies when a buffer grows. Only a batch of
	// one record is larger.
	batchBytesMax = 8 << 20

	// Under load one batch fills while another is written, and a burst may add
	// a couple more.
	freeBatchesMax = 4

	// idleBatchBytesMax is the largest buffer that an idle journal keeps.
	idleBatchBytesMax = 64 << 10
)

// A backlog holds the records that wait to be written, in recycled batches.
type backlog struct {
	batches []*wal.Batch // oldest first; none is empty, and the last is filling
	free    []*wal.Batch
}

func (q *backlog) empty() bool { return len(q.batches) == 0 }

// dueBy reports whether a record up to the given one is waiting.
func (q *backlog) dueBy(index wal.Index) bool { return !q.empty() && q.batches[0].First() <= index }

// overflowed reports whether a batch is full, so that waiting gains nothing.
func (q *backlog) overflowed() bool { return len(q.batches) > 1 }

func (q *backlog) add(index wal.Index, term wal.Term, head, body []byte) {
	size := wal.RecordOverhead + len(head) + len(body)
	if q.empty() || q.batches[len(q.batches)-1].Bytes()+size > batchBytesMax {
		q.batches = append(q.batches, q.blank())
	}
	q.batches[len(q.batches)-1].Add(index, term, head, body)
}

func (q *backlog) blank() *wal.Batch {
	n := len(q.free)
	if n == 0 {
		return new(wal.Batch)
	}
	batch := q.free[n-1]
	q.free = slices.Delete(q.free, n-1, n)
	return batch
}

// take removes the oldest batch.
func (q *backlog) take() *wal.Batch {
	batch := q.batches[0]
	q.batches = slices.Delete(q.batches, 0, 1)
	return batch
}

func (q *backlog) recycle(batch *wal.Batch) {
	if len(q.free) < freeBatchesMax {
		batch.Reset()
		q.free = append(q.free, batch)
	}
}

func oversized(batch *wal.Batch) bool { return batch.Capacity() > idleBatchBytesMax }

// shrink lets go of the large buffers that are not in use.
func (q *backlog) shrink() { q.free = slices.DeleteFunc(q.free, oversized) }
