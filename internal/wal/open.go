package wal

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/kancilmq/kancil/internal/vfs"
)

// Open opens the log in dir, creating the directory if need be. It cuts off a
// torn tail and makes all that remains durable. It reads the active log file, and
// only the headers of the others. The caller keeps other processes out of dir.
func Open(fs vfs.FS, dir string, o Options) (*Log, error) {
	l := &Log{fs: fs, dir: dir, files: map[FileID]header{}, holds: holds{doomed: map[FileID]bool{}}}
	var err error
	if l.options, err = o.withDefaults(); err == nil {
		err = l.open()
	}
	if err != nil {
		return nil, fmt.Errorf("open log %s: %w", dir, err)
	}
	l.findOldest()
	return l, nil
}

func (l *Log) open() error {
	if err := l.fs.MkdirAll(l.dir); err != nil {
		return err
	}
	names, err := l.fs.List(l.dir)
	if err != nil || len(names) == 0 {
		return err
	}
	for _, name := range names {
		if err := l.admit(name); err != nil {
			return err
		}
	}
	// A killed process leaves renames that are visible but not durable. Nothing
	// may come to depend on them before they are.
	if err := l.fs.SyncDir(l.dir); err != nil {
		return err
	}

	var newest header
	for _, h := range l.files {
		if h.kind == kindLog && h.id > newest.id {
			newest = h
		}
	}
	if newest.id == 0 {
		return nil
	}
	if newest.next != 0 {
		return missing(l.path(newest.next, suffixLog), fmt.Sprintf("which held the records after %d", newest.last))
	}
	if err := l.redoSeal(newest); err != nil {
		return err
	}
	if err := l.dropVoid(newest); err != nil {
		return err
	}
	for _, h := range l.files {
		if h.active() && h.id != newest.id {
			return damaged(l.path(h.id, suffixLog), 0, "the file is not sealed, yet later ones exist")
		}
	}
	return l.recoverActive(newest)
}

// admit takes note of one directory entry, or deletes it if it is a leftover.
// Names that are not the log's are left alone.
func (l *Log) admit(name string) error {
	path := filepath.Join(l.dir, name)
	switch name {
	case checkpointName + suffixTemporary:
		return l.fs.Remove(path)
	case checkpointName:
		h, err := l.loadHeader(kindCheckpoint, 0)
		l.lastID, l.holds.checkpoint = max(l.lastID, max(h.next, 1)-1), h.last
		return err
	}

	id, suffix, ok := parseFileName(name)
	if !ok {
		return nil
	}
	l.lastID = max(l.lastID, id)
	var err error
	switch suffix {
	case suffixLog:
		l.files[id], err = l.loadHeader(kindLog, id)
	case suffixPack:
		l.files[id], err = l.loadHeader(kindPack, id)
	case suffixTemporary:
		err = l.fs.Remove(path)
	case suffixSpare:
		if len(l.spares) >= l.options.SpareFiles {
			return l.fs.Remove(path)
		}
		l.spares = append(l.spares, id)
	}
	return err
}

func (l *Log) loadHeader(kind fileKind, id FileID) (h header, err error) {
	path := l.pathOf(kind, id)
	err = l.withFile(path, func(file vfs.File) error {
		if h, err = readHeader(file, path, kind, id); err != nil {
			return err
		}
		size, err := file.Size()
		if err == nil && size < h.synced {
			return damaged(path, size, fmt.Sprintf("the file ends here, but had %d bytes", h.synced))
		}
		return err
	})
	return h, err
}

// redoSeal seals the file before the active one. It does so even if that file
// looks sealed, because the seal may be in the page cache alone.
func (l *Log) redoSeal(active header) error {
	l.mu.Lock()
	h, ok := l.files[active.previous]
	l.mu.Unlock()
	if !ok || h.kind != kindLog {
		return nil
	}
	h.next, h.last, h.synced = active.id, active.first-1, int64(active.previousBytes)
	l.publish(h)
	return l.withFile(l.path(h.id, suffixLog), func(file vfs.File) error {
		if err := writeHeader(file, h); err != nil {
			return err
		}
		return file.Sync()
	})
}

func (l *Log) recoverActive(h header) error {
	path := l.path(h.id, suffixLog)
	file, err := l.fs.OpenFile(path)
	if err != nil {
		return err
	}
	a := &activeFile{file: file, header: h}
	if l.lastTerm, err = a.recoverTail(path); err != nil {
		return errors.Join(err, file.Close())
	}
	l.active, l.files[h.id] = a, a.header
	return nil
}

// recoverTail finds the end of the records, makes the file end there durably and
// returns the last record's term.
func (a *activeFile) recoverTail(path string) (Term, error) {
	size, err := a.file.Size()
	if err != nil {
		return 0, err
	}
	s := newScanner(a.file, path, a.header, size)
	if err := s.scan(a.header.synced, func(frame, int64) error { return nil }); err != nil {
		return 0, err
	}
	if err := s.checkTorn(); err != nil {
		return 0, err
	}

	// What nothing vouches for is written again, not just synced: after a failed
	// sync, Linux serves pages from its cache that it will never write.
	for from := max(a.header.synced, s.marked); from < s.offset; from += scanBytes {
		b, err := s.read(from, int(min(scanBytes, s.offset-from)))
		if err != nil {
			return 0, err
		}
		if _, err := a.file.WriteAt(b, from); err != nil {
			return 0, err
		}
	}
	// Frames that landed beyond a hole in a torn batch carry this file's salt,
	// and would be valid again if new records happened to end where they begin.
	if err := a.file.Truncate(s.offset); err != nil {
		return 0, err
	}
	if err := a.file.Sync(); err != nil {
		return 0, err
	}
	a.size = s.offset
	if a.header.synced == s.offset {
		return s.term, nil
	}
	a.header.synced, a.header.last = s.offset, s.index-1
	return s.term, a.settle(0)
}
