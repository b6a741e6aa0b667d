package wal

import (
	"cmp"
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
	var data []byte
	err := l.read([]Position{at}, buf[:need], func(d []byte) { data = d })
	return data, err
}

// ReadRun is Read for neighbouring records of one file, in order, into memory of their own.
func (l *Log) ReadRun(at []Position, visit func(data []byte)) error {
	last := at[len(at)-1]
	return l.read(at, make([]byte, last.Offset-at[0].Offset+RecordOverhead+last.Size), visit)
}

func (l *Log) read(at []Position, buf []byte, visit func(data []byte)) error {
	err := l.readOpen(at, buf, visit)
	if err == nil {
		return nil
	}
	// A file that was removed meanwhile may be gone or overwritten. That is no damage.
	l.mu.Lock()
	defer l.mu.Unlock()
	_, gone := l.fileLocked(at[0].File)
	return cmp.Or(gone, err)
}

func (l *Log) readOpen(at []Position, buf []byte, visit func(data []byte)) error {
	r, err := l.acquireReader(at[0].File)
	if err != nil {
		return err
	}
	defer l.releaseReader(r)
	n, err := r.file.ReadAt(buf, int64(at[0].Offset))
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	for _, p := range at {
		whole := buf[p.Offset-at[0].Offset:][:RecordOverhead+p.Size]
		f, ok := r.salt.decodeFrame(whole, int64(p.Offset))
		if !ok || n < len(buf) || f.kind != frameRecord {
			return damaged(r.path, int64(p.Offset), "the record is cut off or fails its checksum")
		}
		visit(f.data)
	}
	return nil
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
