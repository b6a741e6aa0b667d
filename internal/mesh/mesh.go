// Package mesh is how the nodes of a cluster reach each other: TCP with mutual
// TLS 1.3.
//
// Invariant: Accept and Dial return a connection only after each side has
// accepted the other's proof, so every byte on it comes from a trusted node.
package mesh

import (
	"context"
	"errors"
	"net"
)

// A Network connects nodes. Addresses are HOST:PORT.
//
// Closing one of its connections never waits, and interrupts reads and writes.
// After a failed Write, a time-out included, a connection is only good for closing.
type Network interface {
	Listen(addr string) (net.Listener, error)
	// Dial is bounded by ctx, which has no effect on the connection afterwards.
	Dial(ctx context.Context, addr string) (net.Conn, error)
}

// ErrUntrusted is wrapped by the error of a Dial in which either side refused
// the other's secret or certificate.
var ErrUntrusted = errors.New("the nodes do not trust each other")
