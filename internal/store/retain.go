package store

import (
	"slices"
	"sort"
)

// These are for a log that loses messages only at its start, and whose times never fall.

// First returns the number of the first message, or else of the next.
func (l *Log) First() Seq {
	// Up to half of the index may be dead, and every cursor asks at every commit.
	for len(l.runs) > 0 && l.runs[0].live == 0 {
		l.runs, l.dead = l.runs[1:], l.dead-1
	}
	if seq, ok := l.SeekLive(0); ok {
		return seq
	}
	return l.next
}

// Newest returns a time from which later messages keep the index in order, or 0.
func (l *Log) Newest() int64 {
	for i := range slices.Backward(l.runs) {
		if r := &l.runs[i]; r.live > 0 {
			return r.block.oldest
		}
	}
	return 0
}

// SeekTime returns the first message published at a time or later, or else the
// next. If that takes the disk it returns an earlier one, and the owner is woken later.
func (l *Log) SeekTime(millis int64) (seq Seq, exact bool) {
	first := l.First()
	i := sort.Search(len(l.runs), func(i int) bool {
		for i < len(l.runs) && l.runs[i].live == 0 { // merging leaves these anywhere
			i++
		}
		return i == len(l.runs) || l.runs[i].block.oldest >= millis
	})
	if i == 0 {
		return first, true
	}
	r := &l.runs[i-1]
	switch {
	case r.block.count == 1:
		return r.end(), true
	case r.chunk == nil:
		l.startLoad([]wanted{{r.first, r.block, true}})
		return max(r.first, first), false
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
// headers included. The last message is always among them. It fails as SeekTime does.
func (l *Log) SeekBytes(limit int64) (seq Seq, exact bool) {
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
		switch {
		case size <= limit:
			limit -= size
			continue
		case r.span == 1:
			seq = r.end()
		case r.chunk == nil:
			l.startLoad([]wanted{{r.first, r.block, true}})
			return max(r.first, first), false
		default:
			seq = r.fitting(limit)
		}
		return max(first, min(seq, l.next-1)), true
	}
	return first, true
}

// fitting returns the first of a resident run's last messages that take up to some bytes.
func (r *run) fitting(limit int64) Seq {
	seq, size := r.first, int64(0)
	each(r.chunk.Bytes, func(_ uint32, m Message) { size += int64(len(m)) }) // the block's size counts holes
	each(r.chunk.Bytes, func(at uint32, m Message) {
		if size > limit {
			size, seq = size-int64(len(m)), r.first+Seq(at)+1
		}
	})
	return seq
}

// Trim removes the messages before a number.
func (l *Log) Trim(before Seq) {
	if first := l.First(); first < before {
		l.Remove(Ranges{{first, uint64(before - first)}})
	}
}
