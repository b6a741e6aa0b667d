package wal

import (
	"errors"
	"io/fs"

	"github.com/kancilmq/kancil/internal/vfs"
)

// WriteCheckpoint atomically and durably replaces the checkpoint with the records
// that write emits, as the owner's state at a committed index. Emit copies its
// data, of at most RecordBytesMax. If write or emit fails, nothing changes. If
// the final sync fails, the log stops and the next Open finds either checkpoint.
func (l *Log) WriteCheckpoint(index Index, write func(emit func(data []byte) error) error) error {
	d, err := l.newDraft(header{kind: kindCheckpoint, last: index}, l.pathOf(kindCheckpoint, 0)+suffixTemporary)
	if err != nil {
		return err
	}
	defer d.abort()
	if err := write(d.append); err != nil {
		return err
	}
	l.mu.Lock()
	d.header.next = l.lastID + 1
	l.mu.Unlock()
	if err := d.finish(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holds.checkpoint = index
	return nil
}

// ReadCheckpoint calls read for each record of the checkpoint, with data that is
// valid only during the call, and returns its index, or zero if there is none. On
// an error, the caller must discard what it has been given.
func (l *Log) ReadCheckpoint(read func(data []byte) error) (Index, error) {
	if err := l.usable(); err != nil {
		return 0, err
	}
	path := l.pathOf(kindCheckpoint, 0)
	var h header
	found := false
	err := l.withFile(path, func(file vfs.File) (err error) {
		found = true
		if h, err = readHeader(file, path, kindCheckpoint, 0); err != nil {
			return err
		}
		return newScanner(file, path, h, h.synced).scan(h.synced, func(f frame, _ int64) error { return read(f.data) })
	})
	if err != nil && (found || !errors.Is(err, fs.ErrNotExist)) {
		return 0, err
	}
	return h.last, nil
}
