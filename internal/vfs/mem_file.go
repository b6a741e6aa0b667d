package vfs

import (
	"errors"
	"io"
	"io/fs"
)

// A memFile is an open file of a Mem.
type memFile struct {
	mem       *Mem
	node      *node
	path      string
	holdsLock bool
	closed    bool // guarded by mem.mu
}

func (f *memFile) do(op string, offset int64, run func() error) error {
	return f.mem.do(op, f.path, func() error {
		switch {
		case f.closed:
			return fs.ErrClosed
		case offset < 0:
			return fs.ErrInvalid
		}
		return run()
	})
}

func (f *memFile) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.do("read", offset, func() error {
		if offset < int64(len(f.node.data)) {
			n = copy(p, f.node.data[offset:])
		}
		return nil
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *memFile) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.do("write", offset, func() error {
		err := f.mem.stepLocked()
		if err == nil {
			n = len(p)
		} else if !errors.Is(err, ErrPowerOff) && len(p) > 0 {
			end := (offset + f.mem.random.Int64N(int64(len(p)))) / SectorBytes * SectorBytes
			n = int(max(0, end-offset))
		}
		f.node.write(p[:n], int(offset))
		return err
	})
	return n, err
}

func (f *memFile) Truncate(size int64) error {
	return f.do("truncate", size, func() error {
		err := f.mem.stepLocked()
		if err == nil {
			f.node.truncate(int(size))
		}
		return err
	})
}

func (f *memFile) Sync() error {
	return f.do("sync", 0, func() error {
		err := f.mem.stepLocked()
		switch {
		case errors.Is(err, ErrPowerOff):
		case err != nil:
			f.node.syncData(f.mem.coinLocked())
		case !f.mem.ignoreSyncs(f.node.path):
			f.node.syncData(always)
		}
		return err
	})
}

func (f *memFile) Size() (size int64, err error) {
	err = f.do("stat", 0, func() error {
		size = int64(len(f.node.data))
		return nil
	})
	return size, err
}

// Close works without power too, so that cleaning up adds no errors of its own.
func (f *memFile) Close() error {
	f.mem.mu.Lock()
	defer f.mem.mu.Unlock()
	if f.closed {
		return &fs.PathError{Op: "close", Path: f.path, Err: fs.ErrClosed}
	}
	f.closed = true
	if f.holdsLock {
		f.node.locked = false
	}
	return nil
}
