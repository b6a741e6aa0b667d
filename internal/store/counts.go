package store

import (
	"maps"
	"slices"
)

// A Count is how often a message has been delivered.
type Count struct {
	Seq        Seq
	Deliveries uint32
}

// SetCounts notes deliveries, lastingly, and may reorder its argument.
func (l *Log) SetCounts(counts []Count) {
	l.setCounts(counts)
	counts = slices.DeleteFunc(counts, func(c Count) bool {
		r := l.holder(c.Seq)
		return r == nil || !r.durable
	})
	if len(counts) > 0 {
		l.recordCounts(counts)
	}
}

func (l *Log) setCounts(counts []Count) {
	if l.counts == nil {
		l.counts = map[Seq]uint32{}
	}
	for _, c := range counts {
		l.counts[c.Seq] = c.Deliveries
	}
}

func (l *Log) forgetCounts(rg Range) {
	if l.counts == nil {
		return
	}
	if rg.Count > uint64(len(l.counts)) {
		maps.DeleteFunc(l.counts, func(seq Seq, _ uint32) bool { return uint64(seq-rg.First) < rg.Count })
	} else {
		for i := range Seq(rg.Count) {
			delete(l.counts, rg.First+i)
		}
	}
	if len(l.counts) == 0 {
		l.counts = nil
	}
}
