package wal

import "github.com/kancilmq/kancil/internal/vfs"

// readersMax bounds the descriptors that a log keeps open between reads.
const readersMax = 64

// A reader is a descriptor shared by the reads of one file.
type reader struct {
	file vfs.File
	path string
	salt salt

	users  int    // reads under way, plus one while cached; guarded by Log.mu
	usedAt uint64 // guarded by Log.mu
}

// release ends one use, and returns the reader if that was the last.
func (r *reader) release() (unused *reader) {
	if r.users--; r.users > 0 {
		return nil
	}
	return r
}

// close closes an unused reader, if there is one. Log.mu must not be held: the
// last close of a deleted file frees its blocks.
func (r *reader) close() {
	if r != nil {
		_ = r.file.Close() // nothing was written through it
	}
}

// readerCache keeps the readers used most recently. It does no I/O: its methods
// return the readers that have fallen out of use, for the caller to close.
type readerCache struct {
	byID  map[FileID]*reader
	clock uint64
}

func (c *readerCache) acquire(id FileID) *reader {
	r := c.byID[id]
	if r != nil {
		c.clock++
		r.users++
		r.usedAt = c.clock
	}
	return r
}

func (c *readerCache) add(id FileID, r *reader) (unused *reader) {
	switch {
	case c.byID == nil:
		c.byID = map[FileID]*reader{}
	case c.byID[id] != nil: // another read opened the file at the same time
		return nil
	case len(c.byID) >= readersMax:
		unused = c.drop(c.oldest())
	}
	c.byID[id] = r
	c.acquire(id)
	return unused
}

func (c *readerCache) oldest() (oldest FileID) {
	usedAt := c.clock
	for id, r := range c.byID {
		if r.usedAt <= usedAt {
			oldest, usedAt = id, r.usedAt
		}
	}
	return oldest
}

func (c *readerCache) drop(id FileID) (unused *reader) {
	r := c.byID[id]
	if r == nil {
		return nil
	}
	delete(c.byID, id)
	return r.release()
}

func (c *readerCache) dropAll() (unused []*reader) {
	for id := range c.byID {
		if r := c.drop(id); r != nil {
			unused = append(unused, r)
		}
	}
	return unused
}
