package store

import (
	"github.com/kancilmq/kancil/internal/varint"
)

// Skip returns the message that n others in the log come before, or else how
// many of the n are left.
func (l *Log) Skip(n int) (seq Seq, left int) {
	if n >= l.live {
		return l.next, n - l.live
	}
	i := 0
	for ; n >= int(l.runs[i].live); i++ {
		n -= int(l.runs[i].live)
	}
	r := &l.runs[i]
	at := r.seek(planeGone, 0, false)
	for ; n > 0; n-- {
		at = r.seek(planeGone, at+1, false)
	}
	return r.first + Seq(at), 0
}

// IsReady reports whether a message is in the log and ready.
func (l *Log) IsReady(seq Seq) bool {
	r := l.holder(seq)
	return r != nil && l.isReady(r, uint32(seq-r.first))
}

// Bytes returns the size of the bodies of all messages, and of the ready ones. A
// partly consumed run that is only on disk counts at its average size.
func (l *Log) Bytes() (all, ready int64) {
	if l.view != nil {
		return 0, 0 // they are its source's
	}
	for i := range l.runs {
		switch r := &l.runs[i]; {
		case r.live == 0:
		case r.live == r.block.count && r.first >= l.fresh:
			all, ready = all+int64(r.block.bodyBytes), ready+int64(r.block.bodyBytes)
		case r.chunk == nil:
			bytes, count := int64(r.block.bodyBytes), int64(r.block.count)
			all, ready = all+bytes*int64(r.live)/count, ready+bytes*int64(l.readyIn(r))/count
		default:
			each(r.chunk.Bytes, func(at uint32, m Message) {
				if size := int64(m.BodySize()); !r.has(planeGone, at) {
					all, ready = all+size, ready+size*int64(varint.Bit(l.isReady(r, at)))
				}
			})
		}
	}
	return all, ready
}

// Oldest returns when the first message was published, or 0 if there is none. Of
// one that is only on disk it may give the time of an earlier neighbour.
func (l *Log) Oldest() int64 {
	seq, ok := l.SeekLive(0)
	if !ok {
		return 0
	}
	r := l.holder(seq)
	if r.chunk == nil {
		return r.block.oldest
	}
	return l.locate(r, seq).PublishedMillis()
}
