package store

import (
	"slices"

	"github.com/kancilmq/kancil/internal/varint"
)

// A scale is the part of a Log that sums the bodies of its ready messages, from
// the first time that it is asked. A partly ready run that is only on disk stays
// stale, and counts as all of its block, until it is read.
type scale struct {
	weighed    bool
	readyBytes int64
	stale      []Seq // a number in each stale run that is not among unread
	unread     []Seq // and in each that was found to need the disk
}

// ReadyBytes returns at least the size of the bodies of the ready messages.
func (l *Log) ReadyBytes() int64 {
	if !l.weighed {
		l.weighed = true
		for i := range l.runs {
			l.reweigh(&l.runs[i])
		}
	}
	for _, seq := range l.stale {
		if r := l.staleRun(seq); r != nil && !l.weigh(r) {
			l.unread = append(l.unread, seq)
		}
	}
	l.stale = l.stale[:0]
	if len(l.unread) > 2*len(l.runs) {
		l.unread = slices.DeleteFunc(l.unread, func(seq Seq) bool { return l.staleRun(seq) == nil })
	}
	return l.readyBytes
}

// Weighed reports whether the last answer of ReadyBytes was exact. If not, it
// starts to read what is missing, and the owner is woken later.
func (l *Log) Weighed() bool {
	for len(l.unread) > 0 && l.staleRun(l.unread[0]) == nil {
		l.unread = l.unread[1:]
	}
	var absent []wanted
	var absentBytes uint32
	for _, seq := range l.unread[:min(len(l.unread), readAheadRuns)] {
		if r := l.staleRun(seq); r != nil && absentBytes < readAheadBytes {
			absent, absentBytes = append(absent, wanted{r.first, r.block, true}), absentBytes+r.block.size
		}
	}
	l.startLoad(absent)
	return len(absent) == 0
}

func (l *Log) staleRun(seq Seq) *run {
	if i := l.search(seq); i < len(l.runs) && l.runs[i].stale {
		return &l.runs[i]
	}
	return nil
}

// StopWeighing spares the log the cost of the sum.
func (l *Log) StopWeighing() {
	if l.weighed {
		l.scale = scale{}
		for i := range l.runs {
			l.runs[i].stale, l.runs[i].readyBytes = false, 0
		}
	}
}

// weigh gives a stale run its weight, and reports whether that is exact.
func (l *Log) weigh(r *run) (exact bool) {
	var bytes uint32
	if r.stale = false; r.chunk != nil {
		each(r.chunk.Bytes, func(at uint32, m Message) {
			if l.isReady(r, at) {
				bytes += uint32(m.BodySize())
			}
		})
	} else if ready := l.readyIn(r); ready > 0 {
		bytes, r.stale = r.block.bodyBytes, ready < r.block.count
	}
	l.setWeight(r, bytes)
	return !r.stale
}

func (l *Log) readyIn(r *run) (ready uint32) {
	if r.first >= l.fresh {
		return r.live
	}
	for at := range r.span {
		ready += uint32(varint.Bit(l.isReady(r, at)))
	}
	return ready
}

func (l *Log) setWeight(r *run, bytes uint32) {
	l.readyBytes += int64(bytes) - int64(r.readyBytes)
	r.readyBytes = bytes
}

// reweigh notes that it has changed which of a run's messages are ready.
func (l *Log) reweigh(r *run) {
	if l.weighed && !r.stale && r.live > 0 {
		r.stale, l.stale = true, append(l.stale, r.first)
	}
}

func (l *Log) weighNew(r *run) {
	if l.weighed {
		l.setWeight(r, r.block.bodyBytes)
	}
}

func (l *Log) weighTaken(r *run, m Message) {
	if !r.stale {
		l.setWeight(r, r.readyBytes-uint32(m.BodySize()))
	}
}
