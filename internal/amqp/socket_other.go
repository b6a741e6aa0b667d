//go:build !unix

package amqp

import (
	"errors"
	"net"
)

// Where sockets are not polled for readiness there is no raw socket, and
// connections use net.Conn alone.
type rawSocket struct{}

func rawSocketOf(net.Conn) *rawSocket       { return nil }
func (*rawSocket) read(*input) error        { return errors.ErrUnsupported }
func (*rawSocket) offer(data []byte) []byte { return data }
