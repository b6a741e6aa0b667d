//go:build !linux

package vfs

import "os"

// syncData relies on package os, which uses F_FULLFSYNC on macOS, where fsync
// leaves data in the drive's cache, and FlushFileBuffers on Windows.
func syncData(file *os.File) error { return file.Sync() }
