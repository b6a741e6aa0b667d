//go:build unix

package kancil

import "syscall"

// connectionsMax keeps clients from taking the file descriptors that storage needs.
func connectionsMax() int {
	const reserved = 256
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // the usual limit is a safe guess
	n := int(min(limit.Cur, 1<<30))
	return max(n-reserved, n/8)
}
