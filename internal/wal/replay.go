package wal

import (
	"errors"
	"fmt"

	"github.com/kancilmq/kancil/internal/vfs"
)

// Replay calls apply for each committed record after the given index, in order,
// and stops at its first error. A record's Data is valid only during the call,
// which may Read. Files that hold no such record are not read and need not exist.
func (l *Log) Replay(after Index, apply func(Record) error) error {
	if err := l.usable(); err != nil {
		return err
	}
	if last, _ := l.Last(); after > last {
		return fmt.Errorf("%w: log %s ends at record %d but had reached record %d, so its newest files are missing; %s",
			ErrDamaged, l.dir, last, after, damageCure)
	}

	// Gaps are found first, so that apply sees nothing of a log that has one.
	var tail []header
	reached := after
	for _, h := range l.headers() {
		if h.kind != kindLog || h.last <= after {
			continue
		}
		if h.first > reached+1 {
			return missing(l.path(h.previous, suffixLog), fmt.Sprintf("and records %d to %d are lost", reached+1, h.first-1))
		}
		if len(tail) > 0 && h.first <= reached {
			return damaged(l.path(h.id, suffixLog), 0, "the file repeats records of the one before")
		}
		tail, reached = append(tail, h), h.last
	}
	for _, h := range tail {
		if err := l.replayFile(h, after, apply); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) replayFile(h header, after Index, apply func(Record) error) error {
	path := l.path(h.id, suffixLog)
	return l.withFile(path, func(file vfs.File) error {
		s := newScanner(file, path, h, h.synced)
		err := s.scan(h.synced, func(f frame, offset int64) error {
			if f.index <= after {
				return nil
			}
			return apply(Record{Index: f.index, Term: f.term, Position: Position{h.id, uint32(offset), uint32(len(f.data))}, Data: f.data})
		})
		if err == nil && s.index != h.last+1 {
			return damaged(path, s.offset, fmt.Sprintf("the records end at %d instead of %d", s.index-1, h.last))
		}
		return err
	})
}

// holding returns the log file that has a record.
func (l *Log) holding(index Index) (found header, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, h := range l.files {
		if h.kind == kindLog && h.first <= index && index <= h.last && h.id > found.id {
			found = h
		}
	}
	return found, found.id != 0
}

// Span returns the first and the last record of the file that has a record.
func (l *Log) Span(index Index) (first, last Index, ok bool) {
	h, ok := l.holding(index)
	return h.first, h.last, ok
}

var errEnough = errors.New("the range is complete")

// Range calls visit for the records from one index through another, as Replay
// does. Any goroutine may call it, for records that will not be replaced. If some
// have been removed, the error wraps ErrRemoved.
func (l *Log) Range(from, through Index, visit func(Record) error) error {
	for from <= through {
		h, found := l.holding(from)
		if !found {
			return fmt.Errorf("log %s: record %d: %w", l.dir, from, ErrRemoved)
		}
		var refusal error
		err := l.replayFile(h, from-1, func(r Record) error {
			if refusal = visit(r); refusal == nil && r.Index < through {
				return nil
			}
			return errEnough
		})
		switch _, present := l.holding(from); {
		case refusal != nil:
			return refusal
		case err == nil || errors.Is(err, errEnough):
			from = h.last + 1
		case present: // or else it was removed meanwhile, which the next turn reports
			return err
		}
	}
	return nil
}
