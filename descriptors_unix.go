//go:build unix

package kancil

import "syscall"

// descriptorsMax returns how many files and sockets the process may have open.
func descriptorsMax() int {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // the usual limit is a safe guess
	return int(min(limit.Cur, 1<<30))
}
