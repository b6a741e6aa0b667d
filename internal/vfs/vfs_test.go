package vfs_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/kancilmq/kancil/internal/vfs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, disk vfs.FS, path, data string) vfs.File {
	t.Helper()
	file, err := disk.Create(path)
	check(t, err)
	t.Cleanup(func() { _ = file.Close() })
	_, err = file.WriteAt([]byte(data), 0)
	check(t, err)
	return file
}

func contents(t *testing.T, disk vfs.FS, path string) string {
	t.Helper()
	data, err := vfs.ReadFile(disk, path)
	check(t, err)
	return string(data)
}

// onBoth keeps Mem honest by holding it to what the real file system does.
func onBoth(t *testing.T, test func(t *testing.T, disk vfs.FS, dir string)) {
	for name, disk := range map[string]vfs.FS{"os": vfs.OS, "mem": vfs.NewMem()} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "a", "b")
			check(t, disk.MkdirAll(dir))
			check(t, disk.MkdirAll(dir))
			test(t, disk, dir)
		})
	}
}

func TestFilesReadBackWhatWasWritten(t *testing.T) {
	onBoth(t, func(t *testing.T, disk vfs.FS, dir string) {
		path := filepath.Join(dir, "f")
		file := create(t, disk, path, "abcdef")
		check(t, file.Truncate(2))
		_, err := file.WriteAt([]byte("z"), 4)
		check(t, err)
		check(t, file.Sync())
		if got := contents(t, disk, path); got != "ab\x00\x00z" {
			t.Errorf("read %q", got)
		}
		if n, err := file.ReadAt(make([]byte, 4), 3); n != 2 || !errors.Is(err, io.EOF) {
			t.Errorf("a read past the end gave %d, %v", n, err)
		}
		check(t, file.Close())
		if _, err := file.ReadAt(make([]byte, 1), 0); !errors.Is(err, fs.ErrClosed) {
			t.Errorf("a read after Close gave %v", err)
		}
		create(t, disk, path, "new")
		if got := contents(t, disk, path); got != "new" {
			t.Errorf("read %q after Create", got)
		}
		if disk.MkdirAll(path) == nil {
			t.Error("MkdirAll accepted a file")
		}
	})
}

func TestAnOpenFileOutlivesItsName(t *testing.T) {
	onBoth(t, func(t *testing.T, disk vfs.FS, dir string) {
		from, to := filepath.Join(dir, "from"), filepath.Join(dir, "to")
		file := create(t, disk, from, "x")
		check(t, vfs.WriteFileAtomic(disk, filepath.Join(dir, "other"), nil))
		check(t, disk.Rename(from, to))
		names, err := disk.List(dir)
		check(t, err)
		if !slices.Equal(names, []string{"other", "to"}) {
			t.Errorf("listed %q", names)
		}
		check(t, disk.Remove(to))
		check(t, disk.SyncDir(dir))
		_, err = file.ReadAt(make([]byte, 1), 0)
		check(t, err)

		_, readErr := vfs.ReadFile(disk, from)
		_, listErr := disk.List(from)
		for _, err := range []error{readErr, listErr, disk.Remove(from), disk.Rename(from, to)} {
			if !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("got %v for a missing file", err)
			}
		}
	})
}

func TestALockHasOneHolder(t *testing.T) {
	onBoth(t, func(t *testing.T, disk vfs.FS, dir string) {
		path := filepath.Join(dir, "lock")
		for range 2 {
			held, err := disk.Lock(path)
			check(t, err)
			if _, err := disk.Lock(path); !errors.Is(err, vfs.ErrLocked) {
				t.Fatalf("a second Lock gave %v", err)
			}
			check(t, held.Close())
		}
	})
}

func TestOnlyTheOwnerHasAccess(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no permission bits")
	}
	dir := filepath.Join(t.TempDir(), "data")
	path := filepath.Join(dir, "f")
	check(t, vfs.OS.MkdirAll(dir))
	create(t, vfs.OS, path, "")
	for path, want := range map[string]fs.FileMode{dir: 0o700, path: 0o600} {
		info, err := os.Stat(path)
		check(t, err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%s has mode %v, want %v", path, got, want)
		}
	}
}

func TestWriteFileAtomicLeavesOldOrNew(t *testing.T) {
	for step, done := 0, false; !done; step++ {
		disk := vfs.NewMem()
		check(t, vfs.WriteFileAtomic(disk, "f", []byte("old")))
		disk = disk.Reboot(vfs.PowerOffAt(step))
		done = vfs.WriteFileAtomic(disk, "f", []byte("newer")) == nil
		for range 50 {
			if got := contents(t, disk.Reboot(), "f"); got != "newer" && (done || got != "old") {
				t.Fatalf("step %d: read %q", step, got)
			}
		}
	}
}
