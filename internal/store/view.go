package store

import (
	"maps"
	"slices"

	"github.com/kancilmq/kancil/internal/memory"
)

// A view makes a log one more cursor over the messages of another, its source,
// whose lock it shares. Its runs are only marks, and their numbers the source's.
//
// What a view reads from disk stays out of the cache, so that a replay evicts
// nothing of other logs.
type view struct {
	source *Log // nil until Follow
	hint   int  // index of the source's run last read
	held   []heldChunk

	// Replay may remove messages beyond those that a checkpoint had. They come
	// into the view only with its source.
	recovered Ranges
}

type heldChunk struct {
	block *block
	end   Seq
	chunk *memory.Buffer
}

// A view's run may be very long while it has no marks, so that a cursor costs the
// same however far behind it is. It is cut short around a message that needs one.
const (
	unmarkedSpanMax = 1 << 30
	markedSpan      = 1 << 12
)

// marksOnly stands for the block of a view's run.
var marksOnly = &block{summary: summary{count: 1}}

// Placed reports whether the log is a view that has been given its start.
func (l *Log) Placed() bool { return l.view != nil }

// Place makes the log a view from a number on, with nothing removed or counted.
func (l *Log) Place(from Seq) {
	if l.place(from); l.keep != KeepNone {
		l.stored = true
		l.recordPlace(from)
	}
}

func (l *Log) place(from Seq) {
	l.remove(Ranges{{0, uint64(l.next)}})
	if l.view == nil {
		l.view = &view{}
	}
	l.letGo(true)
	l.view.recovered, l.counts = nil, nil
	l.next, l.fresh, l.seenBefore = from, from, 0
}

// Follow brings a placed view up to date: it gains the source's messages before
// a number, and loses those that the source has lost, which it counts.
func (l *Log) Follow(source *Log, end Seq) (lost int) {
	v := l.view
	first := source.First()
	l.reach(max(end, first))
	if v.source == nil {
		l.remove(v.recovered)
		maps.DeleteFunc(l.counts, func(seq Seq, _ uint32) bool { return !l.Has(seq) })
		v.source, v.recovered, l.seenBefore = source, nil, min(l.seenBefore, l.next)
	}
	had := l.live
	l.Trim(first) // with a record, or a restart would count them again
	return had - l.live
}

// reach gives a view the messages before a number. On a follower, where it has no
// source, that is done for those that a record is about.
func (l *Log) reach(end Seq) {
	for l.view != nil && l.next < end {
		l.extend(uint32(min(end-l.next, unmarkedSpanMax)))
	}
}

// extend adds ready messages at the end of a view.
func (l *Log) extend(count uint32) {
	if n := len(l.runs) - 1; n >= 0 {
		if r := &l.runs[n]; r.live > 0 && r.marks == nil && r.end() == l.next && r.span+count <= unmarkedSpanMax {
			r.span, r.live = r.span+count, r.live+count
			l.live, l.ready, l.next = l.live+int(count), l.ready+int(count), r.end()
			return
		}
	}
	l.push(run{first: l.next, span: count, live: count, durable: l.keep != KeepNone, block: marksOnly})
}

// isolateEdges leaves only short runs of a view to lose some of their messages to a range.
func (l *Log) isolateEdges(rg Range) {
	if rg.Count == 0 {
		return
	}
	l.isolate(rg.First)
	l.isolate(rg.First + Seq(rg.Count) - 1)
	if uint64(l.fresh-rg.First) < rg.Count {
		l.isolate(l.fresh) // a removal takes each side of the cursor apart
	}
}

// isolate makes the run of a view that has a message short enough for marks.
func (l *Log) isolate(seq Seq) {
	i := l.find(seq, &l.removeHint)
	if i == len(l.runs) {
		return
	}
	long := &l.runs[i]
	if long.span <= markedSpan || long.live == 0 || long.marks != nil || seq < long.first {
		return
	}
	from := seq - (seq-long.first)%markedSpan
	parts, first := make([]run, 0, 3), long.first
	for _, end := range []Seq{from, min(from+markedSpan, long.end()), long.end()} {
		if span := uint32(end - first); span > 0 {
			parts, first = append(parts, run{first: first, span: span, live: span, durable: long.durable, block: marksOnly}), end
		}
	}
	l.runs = slices.Replace(l.runs, i, i+1, parts...)
	l.absent += len(parts) - 1
	l.store.runs.Add(int64(len(parts) - 1))
}

func (v *view) chunkOf(r *run) *memory.Buffer {
	if r.chunk != nil {
		return r.chunk
	}
	for i := range v.held {
		if v.held[i].block == r.block {
			return v.held[i].chunk
		}
	}
	return nil
}

// read finds a message of a view, or starts to load it and those after it.
func (l *Log) read(seq Seq, e *Entry) bool {
	v := l.view
	r := &v.source.runs[v.source.find(seq, &v.hint)]
	chunk := v.chunkOf(r)
	if chunk == nil {
		l.readAheadFrom(seq)
		return false
	}
	l.describe(e, r, seq, l.locateIn(chunk, r, seq))
	return true
}

func (l *Log) readAheadFrom(seq Seq) {
	v, s := l.view, l.store
	if l.loading || v.source.absent == 0 {
		return
	}
	window := int64(readAheadBytes)
	if s.replay.Bytes() > s.replayBytesMax()/2 {
		window /= 16
	}
	runs := v.source.runs[v.source.find(seq, &v.hint):]
	l.startLoad(l.planLoad(runs, window, func(*run) bool { return true }, func(r *run) bool { return v.chunkOf(r) != nil }))
}

func (s *Store) replayBytesMax() int64 { return s.options.CacheBytes / 4 }

// letGo releases the chunks of a view but for those just ahead of its cursor, or
// all of them. No entry may be in use.
func (l *Log) letGo(all bool) {
	var kept int
	l.view.held = slices.DeleteFunc(l.view.held, func(h heldChunk) bool {
		if !all && h.end > l.fresh && kept < 2*readAheadBytes {
			kept += int(h.block.size)
			return false
		}
		h.chunk.Release()
		return true
	})
}
