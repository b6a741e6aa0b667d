package wal

import (
	"fmt"

	"github.com/kancilmq/kancil/internal/vfs"
)

const (
	draftBufferBytes = 256 << 10

	// A draft is synced as it grows, so that the log's own syncs never queue
	// behind a great deal of its data.
	draftSyncBytes = 8 << 20
)

// A draft is a pack or a checkpoint that is being written under a temporary
// name. Its records are numbered from 1 and have no term.
type draft struct {
	log    *Log
	path   string
	file   vfs.File // nil once finished or aborted
	header header
	count  Index

	buffer   []byte
	written  int64 // where buffer belongs
	unsynced int
	err      error // ends the draft
}

func (l *Log) newDraft(h header, path string) (*draft, error) {
	if err := l.usable(); err != nil {
		return nil, err
	}
	file, err := l.fs.Create(path)
	if err != nil {
		return nil, err
	}
	h.salt, h.first = newSalt(), 1
	return &draft{log: l, path: path, file: file, header: h, written: headerBytes}, nil
}

// end returns the offset of the next record.
func (d *draft) end() int64 { return d.written + int64(len(d.buffer)) }

func (d *draft) append(data []byte) error {
	if d.err == nil && len(data) > RecordBytesMax {
		d.err = fmt.Errorf("%s: a record of %d bytes exceeds the limit of %d", d.path, len(data), RecordBytesMax)
	}
	if d.err != nil {
		return d.err
	}
	offset, start := d.end(), len(d.buffer)
	d.count++
	d.buffer = appendFrame(d.buffer, frameRecord, d.count, 0, data, nil)
	d.header.salt.stamp(d.buffer[start:], offset)
	if len(d.buffer) >= draftBufferBytes {
		d.err = d.flush()
	}
	return d.err
}

func (d *draft) flush() error {
	if _, err := d.file.WriteAt(d.buffer, d.written); err != nil {
		return err
	}
	d.written += int64(len(d.buffer))
	d.unsynced += len(d.buffer)
	d.buffer = d.buffer[:0]
	if d.unsynced < draftSyncBytes {
		return nil
	}
	d.unsynced = 0
	return d.file.Sync()
}

// finish gives the file its proper name, durably, or else aborts.
func (d *draft) finish() error {
	if err := d.complete(); err != nil {
		d.abort()
		return err
	}
	d.close()
	return d.log.syncDir()
}

func (d *draft) complete() error {
	if d.err != nil {
		return d.err
	}
	if err := d.log.usable(); err != nil {
		return err
	}
	if err := d.flush(); err != nil {
		return err
	}
	d.header.synced = d.written
	if err := writeHeader(d.file, d.header); err != nil {
		return err
	}
	if err := d.file.Sync(); err != nil {
		return err
	}
	return d.log.fs.Rename(d.path, d.log.pathOf(d.header.kind, d.header.id))
}

// abort deletes the file, unless the draft is over already.
func (d *draft) abort() {
	if d.file != nil {
		d.close()
		_ = d.log.fs.Remove(d.path) // if this fails, the next Open does it
	}
}

func (d *draft) close() {
	_ = d.file.Close() // the contents are either synced or unwanted
	d.file, d.buffer, d.err = nil, nil, fmt.Errorf("%s: %w", d.path, ErrClosed)
}
