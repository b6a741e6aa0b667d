package wal

import (
	"errors"
	"fmt"
	"io"
)

// Read returns the data of the committed or packed record at a position, inside
// buf, which needs a length of at.Size+RecordOverhead. Any goroutine may call it.
// If the file has been removed, the error wraps ErrRemoved.
func (l *Log) Read(at Position, buf []byte) ([]byte, error) {
	need := int64(at.Size) + RecordOverhead
	if int64(len(buf)) < need {
		return nil, fmt.Errorf("log %s: read a record of %d bytes into %d: %w", l.dir, need, len(buf), io.ErrShortBuffer)
	}
	data, err := l.read(at, buf[:need])
	if err == nil {
		return data, nil
	}
	// A file that was removed meanwhile may be gone or overwritten. That is no damage.
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, gone := l.fileLocked(at.File); gone != nil {
		return nil, gone
	}
	return nil, err
}

func (l *Log) read(at Position, buf []byte) ([]byte, error) {
	r, err := l.acquireReader(at.File)
	if err != nil {
		return nil, err
	}
	defer l.releaseReader(r)
	n, err := r.file.ReadAt(buf, int64(at.Offset))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	f, ok := r.salt.decodeFrame(buf[:n], int64(at.Offset))
	if !ok || n < len(buf) || f.kind != frameRecord {
		return nil, damaged(r.path, int64(at.Offset), "the record is cut off or fails its checksum")
	}
	return f.data, nil
}

func (l *Log) fileLocked(id FileID) (header, error) {
	if l.closed {
		return header{}, l.errClosed()
	}
	h, ok := l.files[id]
	if !ok {
		return header{}, fmt.Errorf("log %s: file %d: %w", l.dir, id, ErrRemoved)
	}
	return h, nil
}

func (l *Log) acquireReader(id FileID) (*reader, error) {
	l.mu.Lock()
	if r := l.readers.acquire(id); r != nil {
		l.mu.Unlock()
		return r, nil
	}
	h, err := l.fileLocked(id)
	l.mu.Unlock()
	if err != nil {
		return nil, err
	}

	r := &reader{path: l.pathOf(h.kind, id), salt: h.salt, users: 1}
	if r.file, err = l.fs.OpenFile(r.path); err != nil {
		return nil, err
	}
	var unused *reader
	l.mu.Lock()
	if _, ok := l.files[id]; ok && !l.closed {
		unused = l.readers.add(id, r)
	}
	l.mu.Unlock()
	unused.close()
	return r, nil
}

func (l *Log) releaseReader(r *reader) {
	l.mu.Lock()
	unused := r.release()
	l.mu.Unlock()
	unused.close()
}
