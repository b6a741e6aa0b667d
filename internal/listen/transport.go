package listen

import (
	"net"
	"sync"
	"syscall"

	"github.com/kancilmq/kancil/internal/memory"
)

// batchBytes is the most that one system call moves, but for bulk writes.
const batchBytes = 256 << 10

// A socket is a TCP connection, perhaps with a proxy's addresses.
type socket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// wouldBlock is temporary, which is what makes crypto/tls keep a partial record
// and carry on at its next Read, as it does after a deadline.
type wouldBlock struct{}

func (wouldBlock) Error() string   { return "no more input has arrived" }
func (wouldBlock) Timeout() bool   { return true }
func (wouldBlock) Temporary() bool { return true }

// A transport lies between crypto/tls and a socket, and turns a call for each
// record into a call for each batch. It holds a buffer only while there are
// bytes in it.
type transport struct {
	socket
	raw rawReader

	// These belong to the one goroutine that reads.
	input     *memory.Buffer // nil when there is nothing
	impatient bool           // Read returns wouldBlock rather than wait
	drained   bool           // the socket had no more when this batch was read

	// A reader writes too, to answer a key update or to send an alert.
	mu       sync.Mutex     // guards the rest, and orders writes to the socket
	output   *memory.Buffer // non-nil between collect and flush
	writeErr error          // a record was lost, so no later one can be decrypted
}

func newTransport(s socket) (*transport, error) {
	t := &transport{socket: s}
	return t, t.raw.init(t)
}

func (t *transport) Read(p []byte) (int, error) {
	if t.input == nil {
		if t.impatient && t.drained {
			return 0, wouldBlock{}
		}
		if n, err := t.raw.read(p); t.input == nil {
			return n, err
		}
	}
	n := copy(p, t.input.Bytes)
	if t.input.Bytes = t.input.Bytes[n:]; len(t.input.Bytes) == 0 {
		t.input.Release()
		t.input = nil
	}
	return n, nil
}

func (t *transport) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.output == nil {
		return t.writeLocked(p)
	}
	t.output = memory.Grow(t.output, len(p))
	t.output.Bytes = append(t.output.Bytes, p...)
	return len(p), nil
}

func (t *transport) writeLocked(p []byte) (n int, err error) {
	if t.writeErr == nil {
		n, t.writeErr = t.socket.Write(p)
	}
	return n, t.writeErr
}

// collect holds back what is written until flush.
func (t *transport) collect(expectedBytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.output = memory.Get(expectedBytes)
}

func (t *transport) flush() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, err := t.writeLocked(t.output.Bytes)
	t.output.Release()
	t.output = nil
	return err
}
