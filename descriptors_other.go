//go:build !unix

package kancil

import "math"

// connectionsMax is no limit where sockets and files do not compete.
func connectionsMax() int { return math.MaxInt }
