package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Messages and password hashes are for the broker's user alone.
const (
	fileMode = 0o600
	dirMode  = 0o700
)

// OS is the operating system's file system.
var OS FS = osFS{}

type osFS struct{}

func (osFS) OpenFile(path string) (File, error) { return asFile(openFile(path, false)) }

func (osFS) Create(path string) (File, error) { return asFile(openFile(path, true)) }

func (osFS) Remove(path string) error { return os.Remove(path) }

func (osFS) Rename(from, to string) error { return rename(from, to) }

func (osFS) SyncDir(dir string) error { return syncDir(dir) }

func (osFS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, nil
}

func (o osFS) MkdirAll(path string) error {
	path = filepath.Clean(path)
	parent := filepath.Dir(path)
	info, err := os.Stat(path)
	switch {
	case err == nil && !info.IsDir():
		return &fs.PathError{Op: "mkdir", Path: path, Err: syscall.ENOTDIR}
	case err == nil:
		// A process may have died between creating this directory and syncing
		// its parent. If the parent is one that cannot be synced, such as the
		// read-only root above a container's volume, that did not happen.
		err := syncDir(parent)
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) ||
			errors.Is(err, syscall.EROFS) || errors.Is(err, errors.ErrUnsupported) {
			return nil
		}
		return err
	case !errors.Is(err, fs.ErrNotExist) || parent == path:
		return err
	}
	if err := o.MkdirAll(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, dirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

func (osFS) Lock(path string) (io.Closer, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, fileMode)
	if err != nil {
		return nil, err
	}
	if err := control(file, "lock", lock); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

type osFile struct{ *os.File }

func asFile(file *os.File, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

func (f osFile) Sync() error { return syncData(f.File) }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// control makes a system call on a descriptor, which stays open meanwhile.
func control(file *os.File, op string, call func(fd uintptr) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var callErr error
	if err = raw.Control(func(fd uintptr) { callErr = call(fd) }); err == nil {
		err = callErr
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: file.Name(), Err: err}
	}
	return nil
}
