package store

import (
	"slices"
	"sort"
)

// These are for a log that loses messages only at its start, and whose times never fall.

// First returns the number of the first message, or else of the next.
func (l *Log) First() Seq {
	if seq, ok := l.SeekLive(0); ok {
		return seq
	}
	return l.next
}

// SeekTime returns the first message published at a time or later, or else the
// next. It fails as Peek does.
func (l *Log) SeekTime(millis int64) (seq Seq, ok bool) {
	first := l.First()
	runs := l.runs[l.search(first):]
	i := sort.Search(len(runs), func(i int) bool { return runs[i].live > 0 && runs[i].block.oldest >= millis })
	for i > 0 && runs[i-1].live == 0 {
		i--
	}
	if i == 0 {
		return first, true
	}
	r := &runs[i-1]
	if r.chunk == nil {
		l.startLoad([]wanted{{r.first, r.block, true}})
		return 0, false
	}
	seq = r.end()
	each(r.chunk.Bytes, func(at uint32, m Message) {
		if m.PublishedMillis() >= millis {
			seq = min(seq, r.first+Seq(at))
		}
	})
	return max(seq, first), true
}

// SeekBytes returns the first of the newest messages that take up to some bytes,
// headers included. Where those end in a run that is only on disk, it counts its
// messages at their average. The last message is always among them.
func (l *Log) SeekBytes(limit int64) Seq {
	first := l.First()
	for i := range slices.Backward(l.runs) {
		r := &l.runs[i]
		if r.live == 0 {
			continue
		}
		size := int64(r.block.size)
		if r.large != nil {
			size += int64(r.large.size)
		}
		if size <= limit {
			limit -= size
			continue
		}
		seq := r.end() - Seq(limit*int64(r.block.count)/size)
		if r.chunk != nil && r.large == nil {
			seq = r.end() - Seq(r.block.count)
			each(r.chunk.Bytes, func(at uint32, m Message) {
				if size > limit {
					size, seq = size-int64(len(m)), r.first+Seq(at)+1
				}
			})
		}
		return max(first, min(seq, l.next-1))
	}
	return first
}

// Trim removes the messages before a number.
func (l *Log) Trim(before Seq) {
	if first := l.First(); first < before {
		l.Remove(Ranges{{first, uint64(before - first)}})
	}
}
