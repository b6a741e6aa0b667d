package store

import (
	"errors"
	"slices"
)

// LogsPerAppendMax bounds the logs of one Append, and so the locks held at once.
const LogsPerAppendMax = 1024

var errRebuilt = errors.New("the store was rebuilt while the message was arriving")

// keeps reports whether any message of the batch must survive a restart.
func (l *Log) keeps(b *Batch) bool {
	return l.keep == KeepAll || l.keep == KeepPersistent && b.persistent > 0
}

// Append adds a batch to the end of each log, whose owners must all be locked.
// The logs share the bytes, in memory and on disk, and the batch is unchanged.
//
// It reports whether the messages are safe only once the journal has committed.
// After an error no log has changed.
func (s *Store) Append(b *Batch, logs []*Log) (journaled bool, err error) {
	foreign := func(l *Log) bool { return l.store != s }
	if b.large != nil && foreign(b.large.log) || slices.ContainsFunc(logs, foreign) {
		return false, errRebuilt
	}
	if b.Stamp != (Stamp{}) {
		var few [16]share
		shares := few[:0]
		for _, l := range logs {
			shares = append(shares, share{l.id.Owner, b.count})
		}
		s.progress(b.Stamp, false, shares...)
	}
	blk := &block{size: uint32(len(b.chunk.Bytes)), summary: b.summary, shared: len(logs) > 1}
	if journaled = slices.ContainsFunc(logs, func(l *Log) bool { return l.keeps(b) }); journaled {
		if b.large != nil {
			b.large.writeAll()
		}
		blk.written.Store(true)
		if err := s.recordRun(b, blk, logs); err != nil {
			return false, err
		}
	}

	chunk := b.share(&s.cache, len(logs)*runOverhead)
	for _, l := range logs {
		r := run{first: l.next, span: b.count, live: b.count, durable: l.keeps(b), block: blk, chunk: chunk, large: b.large}
		if r.durable && l.keep != KeepAll && b.persistent < b.count {
			r.markTransient(chunk.Bytes)
		}
		chunk.Retain()
		if r.large != nil {
			r.large.Retain()
		}
		l.stored = l.stored || r.durable
		l.push(r)
	}
	chunk.Release()
	s.checkPressure()
	return journaled, nil
}
