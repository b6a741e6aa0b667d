package wal

import (
	"fmt"
)

// Replace is Commit for a batch that takes the place of the records from its
// first on, which a replica's leader has overruled. A crash leaves either tail.
//
// The batch starts a new file, whose header says where the file before it now
// ends. Log files between the two are void, and Open deletes any that are left.
func (l *Log) Replace(b *Batch) ([]Position, error) {
	if last, _ := l.Last(); b.count == 0 || b.first > last {
		return l.Commit(b)
	}
	if err := l.usable(); err != nil {
		return nil, err
	}
	if err := l.replace(b); err != nil {
		return nil, l.fail(err)
	}
	l.lastTerm = b.lastTerm
	return b.positions, nil
}

func (l *Log) replace(b *Batch) error {
	cut, found := l.holding(b.first)
	if !found {
		return fmt.Errorf("record %d, which is to be replaced, is no longer in the log", b.first)
	}
	previous, previousBytes := cut.previous, cut.previousBytes
	if cut.first < b.first {
		err := l.Range(b.first, b.first, func(r Record) error {
			previous, previousBytes = cut.id, r.Position.Offset
			return nil
		})
		if err != nil {
			return err
		}
	}
	a, err := l.startFile(b, previous, previousBytes)
	if err != nil {
		return err
	}
	old := l.active
	l.active = a
	if err := old.file.Close(); err != nil {
		return err
	}
	if previous == cut.id {
		if err := l.redoSeal(a.header); err != nil {
			return err
		}
	}
	l.publish(a.header)
	return l.dropVoid(a.header)
}

// dropVoid durably deletes the log files that the active one has replaced.
func (l *Log) dropVoid(active header) error {
	dropped := false
	for _, h := range l.headers() {
		if h.kind != kindLog || h.id <= active.previous || h.id >= active.id {
			continue
		}
		l.mu.Lock()
		delete(l.files, h.id)
		unused := l.readers.drop(h.id)
		l.mu.Unlock()
		unused.close()
		if err := l.fs.Remove(l.path(h.id, suffixLog)); err != nil {
			return err
		}
		dropped = true
	}
	if !dropped {
		return nil
	}
	return l.syncDir()
}
