package wal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/kancilmq/kancil/internal/vfs"
)

// A Part is one file of a copy, described by the header that it is to have.
type Part []byte

func (p Part) decode() (header, error) {
	if len(p) != headerBytes {
		return header{}, errors.New("a part of a copy has no header")
	}
	return decodeHeader("a part of a copy", p)
}

// Bytes returns how many follow the header.
func (p Part) Bytes() int64 {
	h, _ := p.decode() // a bad one is refused where it is written
	return max(h.synced-headerBytes, 0)
}

// A Copy is a log as it would be if it ended at some record. No file is deleted
// until it is closed.
type Copy struct {
	Parts []Part
	Last  Index
	Term  Term // of the last record

	log        *Log
	checkpoint vfs.File // or nil
}

// Copy starts a copy. end is called once the checkpoint is chosen, and returns a
// record that will not be replaced, and is no earlier than any that it reflects.
func (l *Log) Copy(end func() Index) (*Copy, error) {
	l.mu.Lock()
	l.holds.copies++
	doomed := maps.Clone(l.holds.doomed)
	l.mu.Unlock()
	c := &Copy{log: l}
	if err := c.choose(end, doomed); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Copy) choose(end func() Index, doomed map[FileID]bool) error {
	l, path := c.log, c.log.pathOf(kindCheckpoint, 0)
	var checkpoint header
	switch file, err := l.fs.OpenFile(path); {
	case err == nil:
		c.checkpoint = file
		if checkpoint, err = readHeader(file, path, kindCheckpoint, 0); err != nil {
			return err
		}
		c.Parts = append(c.Parts, checkpoint.encode())
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	c.Last = end()
	var last Position
	if err := l.Range(c.Last, c.Last, func(r Record) error { last, c.Term = r.Position, r.Term; return nil }); err != nil {
		return err
	}
	for _, h := range l.headers() {
		if h.id == last.File {
			h.next, h.last, h.synced = 0, c.Last, int64(last.Offset)+RecordOverhead+int64(last.Size)
		}
		if isLog := h.kind == kindLog; (!isLog || h.id <= last.File) && (!doomed[h.id] || isLog && h.last >= checkpoint.last) {
			c.Parts = append(c.Parts, h.encode())
		}
	}
	return nil
}

// Write passes w the bytes of a part.
func (c *Copy) Write(w io.Writer, p Part) error {
	h, err := p.decode()
	if err != nil {
		return err
	}
	send := func(file vfs.File) error {
		n, err := io.CopyBuffer(w, io.NewSectionReader(file, headerBytes, p.Bytes()), make([]byte, min(scanBytes, p.Bytes()+1)))
		if err == nil && n < p.Bytes() {
			return damaged(c.log.pathOf(h.kind, h.id), headerBytes+n, "the file ends too early")
		}
		return err
	}
	if h.kind == kindCheckpoint {
		return send(c.checkpoint)
	}
	return c.log.withFile(c.log.pathOf(h.kind, h.id), send)
}

// Close ends the copy.
func (c *Copy) Close() {
	if c.checkpoint != nil {
		_ = c.checkpoint.Close() // nothing was written through it
	}
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	c.log.holds.copies--
}

// A Receiver fills a directory with a copy, after which Open can take it.
type Receiver struct {
	// Missing has the numbers of the parts that no earlier attempt has left there.
	Missing []int
	log     *Log
}

// Receive readies a directory, and deletes from it all that is not among the parts.
func Receive(disk vfs.FS, dir string, parts []Part) (*Receiver, error) {
	r := &Receiver{log: &Log{fs: disk, dir: dir}}
	if err := disk.MkdirAll(dir); err != nil {
		return nil, err
	}
	var keep []string
	for i, p := range parts {
		h, err := p.decode()
		if err != nil {
			return nil, err
		}
		if found, err := r.log.loadHeader(h.kind, h.id); err == nil && bytes.Equal(found.encode(), p) {
			keep = append(keep, filepath.Base(r.log.pathOf(h.kind, h.id)))
		} else {
			r.Missing = append(r.Missing, i)
		}
	}
	return r, Wipe(disk, dir, keep...)
}

// Read stores a part, durably, and verifies its records on the way.
func (r *Receiver) Read(from io.Reader, p Part) error {
	h, err := p.decode()
	if err != nil {
		return err
	}
	d, err := r.log.newDraft(h, r.log.pathOf(h.kind, h.id)+suffixTemporary)
	if err != nil {
		return err
	}
	defer d.abort()
	for d.header = h; d.written < h.synced; {
		size := int(min(draftBufferBytes, h.synced-d.written))
		d.buffer = slices.Grow(d.buffer, size)[:size]
		if _, err := io.ReadFull(from, d.buffer); err != nil {
			return fmt.Errorf("receiving %s: %w", d.path, err)
		}
		if err := d.flush(); err != nil {
			return err
		}
	}
	if err := newScanner(d.file, d.path, h, h.synced).scan(h.synced, func(frame, int64) error { return nil }); err != nil {
		return fmt.Errorf("the sender's file is unsound: %w", err)
	}
	return d.finish()
}

// Wipe durably deletes the files in a directory, if it exists, but for some names.
func Wipe(disk vfs.FS, dir string, keep ...string) error {
	names, err := disk.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	slices.Sort(keep)
	for _, name := range names {
		if _, kept := slices.BinarySearch(keep, name); !kept && err == nil {
			err = disk.Remove(filepath.Join(dir, name))
		}
	}
	if err != nil {
		return err
	}
	return disk.SyncDir(dir)
}
