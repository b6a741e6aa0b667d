package store

// A scale is the part of a Log that sums the bodies of its ready messages, from
// the first time that it is asked. The sum is exact, except that a partly ready
// run that is only on disk counts at its average size until it is read.
type scale struct {
	weighed    bool
	readyBytes int64
	stale      []Seq // a number in each stale run
}

// ReadyBytes returns the size of the bodies of the ready messages.
func (l *Log) ReadyBytes() int64 {
	if !l.weighed {
		l.weighed = true
		for i := range l.runs {
			l.reweigh(&l.runs[i])
		}
	}
	for _, seq := range l.stale {
		if i := l.search(seq); i < len(l.runs) && l.runs[i].stale {
			l.setWeight(&l.runs[i], l.weigh(&l.runs[i]))
			l.runs[i].stale = false
		}
	}
	l.stale = l.stale[:0]
	return l.readyBytes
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

func (l *Log) weigh(r *run) (bytes uint32) {
	if r.chunk != nil {
		each(r.chunk.Bytes, func(at uint32, m Message) {
			if l.isReady(r, at) {
				bytes += uint32(m.BodySize())
			}
		})
		return bytes
	}
	ready := uint64(r.live)
	if r.first < l.fresh {
		ready = 0
		for at := range r.span {
			ready += bit(l.isReady(r, at))
		}
	}
	return uint32(uint64(r.block.bodyBytes) * ready / uint64(r.block.count))
}

func (l *Log) setWeight(r *run, bytes uint32) {
	l.readyBytes += int64(bytes) - int64(r.readyBytes)
	r.readyBytes = bytes
}

// reweigh notes that it has changed which of a run's messages are ready, or
// what is known of them.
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
