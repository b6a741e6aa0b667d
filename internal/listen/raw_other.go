//go:build !unix

package listen

import (
	"errors"
	"syscall"
)

// A rawReader cannot read without waiting on this system, so a batch is what
// crypto/tls takes in one read of its own.
type rawReader struct{ transport *transport }

func (r *rawReader) init(t *transport) error {
	r.transport = t
	return nil
}

// read reads straight into p.
func (r *rawReader) read(p []byte) (int, error) {
	if r.transport.impatient {
		return 0, wouldBlock{}
	}
	return r.transport.socket.Read(p)
}

func isReset(err error) bool {
	const wsaeconnreset = syscall.Errno(10054)
	return errors.Is(err, wsaeconnreset)
}
