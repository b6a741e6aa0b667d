package wal

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/kancilmq/kancil/internal/vfs"
)

const scanBytes = 256 << 10

// A scanner reads the frames of one file in order.
type scanner struct {
	file  vfs.File
	path  string
	salt  salt
	limit int64 // nothing is read from here on

	offset int64 // the end of the valid frames so far
	index  Index // of the next record
	term   Term  // of the last record
	marked int64 // the most that a mark so far vouched for

	window       []byte
	windowOffset int64
}

func newScanner(file vfs.File, path string, h header, limit int64) *scanner {
	return &scanner{file: file, path: path, salt: h.salt, limit: limit, offset: headerBytes, index: h.first}
}

// read returns n bytes at offset, valid until the next call, or nil if the file
// or the limit ends before they do.
func (s *scanner) read(offset int64, n int) ([]byte, error) {
	if offset+int64(n) > s.limit {
		return nil, nil
	}
	if offset < s.windowOffset || offset+int64(n) > s.windowOffset+int64(len(s.window)) {
		want := int(min(int64(max(n, scanBytes)), s.limit-offset))
		if cap(s.window) < want {
			s.window = make([]byte, want)
		}
		got, err := s.file.ReadAt(s.window[:want], offset)
		s.window, s.windowOffset = s.window[:got], offset
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if got < n {
			return nil, nil
		}
	}
	return s.window[offset-s.windowOffset:][:n], nil
}

// frameAt returns the frame at offset, if there is a valid one.
func (s *scanner) frameAt(offset int64) (f frame, ok bool, err error) {
	b, err := s.read(offset, RecordOverhead)
	if b == nil || frameBytes(b) > RecordOverhead+RecordBytesMax {
		return frame{}, false, err
	}
	if b, err = s.read(offset, frameBytes(b)); b == nil {
		return frame{}, false, err
	}
	f, ok = s.salt.decodeFrame(b, offset)
	return f, ok, nil
}

// scan visits each record until the valid frames end, which is an error if that
// is before the offset synced. A record's data is valid only during the visit.
func (s *scanner) scan(synced int64, visit func(f frame, offset int64) error) error {
	for {
		f, ok, err := s.frameAt(s.offset)
		switch {
		case err != nil:
			return err
		case !ok && s.offset < synced:
			return s.errBroken()
		case !ok:
			return nil
		case f.kind == frameMark:
			s.marked = max(s.marked, min(f.synced(), s.offset))
		case f.index != s.index:
			return damaged(s.path, s.offset, fmt.Sprintf("found record %d in place of record %d", f.index, s.index))
		default:
			if err := visit(f, s.offset); err != nil {
				return err
			}
			s.index, s.term = f.index+1, f.term
		}
		s.offset += int64(RecordOverhead + len(f.data))
	}
}

func (s *scanner) errBroken() error {
	return damaged(s.path, s.offset, "a record that had been synced is cut off or fails its checksum")
}

// checkTorn looks beyond the valid frames for a mark which proves that the place
// where they end had been synced, and so is damaged rather than torn.
func (s *scanner) checkTorn() error {
	needle := le.AppendUint64(nil, uint64(s.salt))
	for from := s.offset; s.limit-from >= markBytes; {
		b, err := s.read(from, int(min(scanBytes, s.limit-from)))
		if b == nil {
			return err
		}
		i := bytes.Index(b[RecordOverhead:], needle)
		if i < 0 {
			from += int64(len(b) - markBytes + 1) // a mark may straddle the edge
			continue
		}
		f, ok, err := s.frameAt(from + int64(i))
		if err != nil {
			return err
		}
		if ok && f.kind == frameMark && f.synced() > s.offset {
			return s.errBroken()
		}
		from += int64(i) + 1
	}
	return nil
}
