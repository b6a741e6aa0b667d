// Package vfs is the only way by which storage reaches a disk, so that tests
// can put in its place one that loses power.
//
// Invariant: nothing is durable until it is synced. The contents of a file need
// File.Sync, and its name needs SyncDir on its directory. Until then each
// sector and each change of a name may independently survive a power cut or
// not. A sector is written whole or not at all.
package vfs

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
)

// SectorBytes is the size of the unit that a disk writes atomically.
const SectorBytes = 512

// ErrLocked means that someone else holds a lock.
var ErrLocked = errors.New("already locked")

// An FS is a file system. It is safe for concurrent use.
type FS interface {
	// OpenFile opens an existing file for reading and writing.
	OpenFile(path string) (File, error)

	// Create opens a file for reading and writing, creating or emptying it.
	Create(path string) (File, error)

	// Remove deletes a file or an empty directory. Open files stay usable.
	Remove(path string) error

	// Rename atomically gives a file another name in the same directory,
	// replacing any file of that name. Open files stay usable.
	Rename(from, to string) error

	// List returns the names in a directory, sorted.
	List(dir string) ([]string, error)

	// MkdirAll creates a directory and its missing parents, durably.
	MkdirAll(path string) error

	// SyncDir makes the creations, renames and removals in a directory durable.
	SyncDir(dir string) error

	// Lock takes an exclusive lock on a file, creating it if need be, or fails
	// with ErrLocked. The lock lasts until it is closed or the process ends.
	Lock(path string) (io.Closer, error)
}

// A File is an open file. It is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer

	// Sync makes the contents and the size durable. After a failure, what was
	// written may stay readable and yet never reach the disk, whatever later
	// calls report.
	Sync() error

	// Size returns the length in bytes.
	Size() (int64, error)

	// Truncate sets the length in bytes.
	Truncate(size int64) error
}

// ReadFile returns the contents of a file. If there is none, the error wraps
// fs.ErrNotExist.
func ReadFile(fs FS, path string) (data []byte, err error) {
	file, err := fs.OpenFile(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	data = make([]byte, size)
	if n, err := file.ReadAt(data, 0); n < len(data) {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return data, nil
}

// WriteFileAtomic durably replaces a file, by way of path + ".tmp". A crash
// leaves either the old contents or the new. Calls for one path must not overlap.
func WriteFileAtomic(fs FS, path string, data []byte) error {
	temporary := path + ".tmp"
	file, err := fs.Create(temporary)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(data, 0); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = fs.Rename(temporary, path)
	}
	if err != nil {
		_ = fs.Remove(temporary) // the next call overwrites it anyway
		return err
	}
	return fs.SyncDir(filepath.Dir(path))
}
