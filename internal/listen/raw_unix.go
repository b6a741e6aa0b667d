//go:build unix

package listen

import (
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/kancilmq/kancil/internal/memory"
)

// A rawReader does what net.Conn cannot: wait for input without holding a
// buffer, and read without waiting.
type rawReader struct {
	transport *transport
	conn      syscall.RawConn
	// The callback and its result are kept here, so that a read allocates nothing.
	attempt func(fd uintptr) bool
	err     error
}

func (r *rawReader) init(t *transport) (err error) {
	r.transport, r.attempt = t, r.tryRead
	r.conn, err = t.SyscallConn()
	return err
}

// read fills the transport's input, or fails.
func (r *rawReader) read([]byte) (int, error) {
	r.err = nil
	if err := r.conn.Read(r.attempt); err != nil {
		return 0, err
	}
	return 0, r.err
}

func (r *rawReader) tryRead(fd uintptr) (done bool) {
	t, buffer := r.transport, memory.Get(batchBytes)
	n, err := syscall.Read(int(fd), buffer.Bytes[:batchBytes])
	for errors.Is(err, syscall.EINTR) {
		n, err = syscall.Read(int(fd), buffer.Bytes[:batchBytes])
	}
	if n > 0 {
		buffer.Bytes = buffer.Bytes[:n]
		t.input, t.drained = buffer, n < batchBytes
		return true
	}
	buffer.Release()
	switch {
	case err == nil:
		r.err = io.EOF
	case !errors.Is(err, syscall.EAGAIN):
		r.err = os.NewSyscallError("read", err)
	case t.impatient:
		r.err = wouldBlock{}
	default:
		return false
	}
	return true
}

func isReset(err error) bool { return errors.Is(err, syscall.ECONNRESET) }
