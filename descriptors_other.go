//go:build !unix

package kancil

// descriptorsMax is no limit where sockets and files do not compete.
func descriptorsMax() int { return 1 << 30 }
