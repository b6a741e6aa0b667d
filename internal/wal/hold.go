package wal

import (
	"maps"
	"slices"
)

// holds keep files that the owner has removed, for other replicas to read.
type holds struct {
	from       Index // log files with this record or a later one stay; 0 holds none
	checkpoint Index // of the latest; its record stays too, if any do
	copies     int   // that are open; all files stay
	doomed     map[FileID]bool
}

func (hs *holds) keep(h header) bool {
	return hs.copies > 0 || hs.from != 0 && h.kind == kindLog && h.last >= min(hs.from, hs.checkpoint)
}

// Hold makes Remove put off the log files with records from an index on. Those
// stay readable, though not among Files, until a later Sweep.
func (l *Log) Hold(from Index) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holds.from = max(from, 1)
}

// Sweep finishes the removals that nothing holds up any more. It may run beside
// the maintainer.
func (l *Log) Sweep() error {
	l.mu.Lock()
	doomed := slices.Sorted(maps.Keys(l.holds.doomed))
	l.mu.Unlock()
	for _, id := range doomed {
		if err := l.Remove(id); err != nil {
			return err
		}
	}
	return nil
}

// Oldest returns the first of the records that reach the end of the log without a gap.
func (l *Log) Oldest() Index { return Index(l.oldest.Load()) }

func (l *Log) findOldest() {
	oldest := Index(0)
	for _, h := range slices.Backward(l.headers()) {
		if h.kind == kindLog && (oldest == 0 || h.last+1 == oldest) {
			oldest = h.first
		}
	}
	l.oldest.Store(uint64(max(oldest, 1)))
}

// Before returns the first record of the newest log files that together take
// some bytes, or all that there are.
func (l *Log) Before(bytes int64) (first Index) {
	for _, h := range slices.Backward(l.headers()) {
		if h.kind == kindLog && bytes > 0 {
			first, bytes = h.first, bytes-h.synced
		}
	}
	return first
}

// Checkpointed returns the index of the checkpoint, or zero.
func (l *Log) Checkpointed() Index {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.holds.checkpoint
}

// FileBytes returns the size at which a log file is full.
func (l *Log) FileBytes() int64 { return int64(l.options.FileBytes) }
