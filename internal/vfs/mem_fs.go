package vfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

func splitPath(path string) []string {
	names := strings.Split(filepath.ToSlash(filepath.Clean(path)), "/")
	return slices.DeleteFunc(names, func(name string) bool { return name == "" || name == "." })
}

func (m *Mem) dirLocked(names []string) (*node, error) {
	dir := m.root
	for _, name := range names {
		if dir = dir.entries[name]; dir == nil {
			return nil, fs.ErrNotExist
		}
		if !dir.isDir() {
			return nil, syscall.ENOTDIR
		}
	}
	return dir, nil
}

// parentLocked returns the directory that holds path, and the name within it.
func (m *Mem) parentLocked(path string) (*node, string, error) {
	names := splitPath(path)
	if len(names) == 0 {
		return nil, "", syscall.EISDIR
	}
	dir, err := m.dirLocked(names[:len(names)-1])
	return dir, names[len(names)-1], err
}

func (m *Mem) fileLocked(path string, create bool) (*node, error) {
	dir, name, err := m.parentLocked(path)
	if err != nil {
		return nil, err
	}
	file := dir.entries[name]
	switch {
	case file == nil && !create:
		return nil, fs.ErrNotExist
	case file == nil:
		file = &node{}
		dir.link(file, name)
	case file.isDir():
		return nil, syscall.EISDIR
	}
	file.path = path
	return file, nil
}

// OpenFile implements FS.
func (m *Mem) OpenFile(path string) (file File, err error) {
	err = m.do("open", path, func() error {
		n, err := m.fileLocked(path, false)
		if err == nil {
			file = &memFile{mem: m, node: n, path: path}
		}
		return err
	})
	return file, err
}

// Create implements FS.
func (m *Mem) Create(path string) (file File, err error) {
	err = m.step("create", path, func() error {
		n, err := m.fileLocked(path, true)
		if err == nil {
			n.truncate(0)
			file = &memFile{mem: m, node: n, path: path}
		}
		return err
	})
	return file, err
}

// Remove implements FS.
func (m *Mem) Remove(path string) error {
	return m.step("remove", path, func() error {
		dir, name, err := m.parentLocked(path)
		if err != nil {
			return err
		}
		child := dir.entries[name]
		if child == nil {
			return fs.ErrNotExist
		}
		if len(child.entries) > 0 {
			return syscall.ENOTEMPTY
		}
		dir.link(child, "")
		return nil
	})
}

// Rename implements FS.
func (m *Mem) Rename(from, to string) error {
	return m.step("rename", from, func() error {
		file, err := m.fileLocked(from, false)
		if err != nil {
			return err
		}
		dir, name, err := m.parentLocked(to)
		if err != nil {
			return err
		}
		if dir.entries[filepath.Base(from)] != file {
			return errors.New("the new name is in another directory")
		}
		if old := dir.entries[name]; old != nil && old.isDir() {
			return syscall.EISDIR
		}
		dir.link(file, name)
		file.path = to
		return nil
	})
}

// List implements FS.
func (m *Mem) List(dir string) (names []string, err error) {
	err = m.do("list", dir, func() error {
		n, err := m.dirLocked(splitPath(dir))
		if err == nil {
			names = slices.Sorted(maps.Keys(n.entries))
		}
		return err
	})
	return names, err
}

// MkdirAll implements FS. It makes nothing durable but the new directories.
func (m *Mem) MkdirAll(path string) error {
	return m.step("mkdir", path, func() error {
		dir := m.root
		for _, name := range splitPath(path) {
			child := dir.entries[name]
			if child == nil {
				child = newDir()
				dir.entries[name], dir.durableEntries[name] = child, child
			}
			if !child.isDir() {
				return syscall.ENOTDIR
			}
			dir = child
		}
		return nil
	})
}

// SyncDir implements FS.
func (m *Mem) SyncDir(dir string) error {
	return m.step("sync", dir, func() error {
		n, err := m.dirLocked(splitPath(dir))
		if err == nil && !m.ignoreSyncs(dir) {
			n.syncNames()
		}
		return err
	})
}

// Lock implements FS.
func (m *Mem) Lock(path string) (held io.Closer, err error) {
	err = m.do("lock", path, func() error {
		n, err := m.fileLocked(path, true)
		if err != nil {
			return err
		}
		if n.locked {
			return ErrLocked
		}
		n.locked = true
		held = &memFile{mem: m, node: n, path: path, holdsLock: true}
		return nil
	})
	return held, err
}
