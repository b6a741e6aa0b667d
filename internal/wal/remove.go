package wal

import "fmt"

// Remove durably takes a pack or a sealed log file out of the log. Files may go
// in any order; the owner sees to it that no later Replay or Read needs them. A
// log file is kept as a spare if there is room for one.
func (l *Log) Remove(id FileID) error {
	if err := l.usable(); err != nil {
		return err
	}
	h, recycle, err := l.withdraw(id)
	if err != nil || h.id == 0 {
		return err
	}
	if path := l.pathOf(h.kind, id); recycle {
		err = l.fs.Rename(path, l.path(id, suffixSpare))
	} else {
		err = l.fs.Remove(path)
	}
	if err != nil {
		l.publish(h)
		return err
	}
	// A spare must not be overwritten while a crash could bring back its old name.
	if err := l.syncDir(); err != nil {
		return err
	}
	if recycle {
		l.mu.Lock()
		l.spares = append(l.spares, id)
		l.mu.Unlock()
	}
	return nil
}

// withdraw hides a file from readers and says whether it should become a spare.
// It returns no header if the file is held.
func (l *Log) withdraw(id FileID) (h header, recycle bool, err error) {
	l.mu.Lock()
	if h, err = l.fileLocked(id); err == nil && h.active() {
		err = fmt.Errorf("log %s: file %d is active and cannot be removed", l.dir, id)
	}
	if err != nil {
		l.mu.Unlock()
		return h, false, err
	}
	if l.holds.keep(h) {
		l.holds.doomed[id] = true
		l.mu.Unlock()
		return header{}, false, nil
	}
	delete(l.files, id)
	if delete(l.holds.doomed, id); h.kind == kindLog {
		l.oldest.Store(max(l.oldest.Load(), uint64(h.last+1)))
	}
	unused := l.readers.drop(id)
	// A file that one huge batch blew up would waste its room in every later use.
	oversized := h.synced > 2*int64(max(l.options.FileBytes, smallBatchBytes))
	recycle = h.kind == kindLog && !oversized && len(l.spares) < l.options.SpareFiles
	l.mu.Unlock()
	unused.close()
	return h, recycle, nil
}

func (l *Log) takeSpare() (FileID, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.spares) == 0 {
		return 0, false
	}
	id := l.spares[len(l.spares)-1]
	l.spares = l.spares[:len(l.spares)-1]
	return id, true
}

// TrimSpares deletes the spare files, to give their room back when idle. It does
// not sync, since a spare that a crash brings back is still only a spare.
func (l *Log) TrimSpares() error {
	if err := l.usable(); err != nil {
		return err
	}
	for {
		id, ok := l.takeSpare()
		if !ok {
			return nil
		}
		if err := l.fs.Remove(l.path(id, suffixSpare)); err != nil {
			return err
		}
	}
}
