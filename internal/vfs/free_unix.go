//go:build unix

package vfs

import "golang.org/x/sys/unix"

// FreeBytes returns the room that an unprivileged user has on a directory's disk.
func FreeBytes(dir string) (int64, error) {
	var s unix.Statfs_t
	err := unix.Statfs(dir, &s)
	return int64(s.Bavail) * int64(s.Bsize), err //nolint:unconvert // the types differ by system
}
