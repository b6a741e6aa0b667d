//go:build unix

package amqp

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// A rawSocket does what net.Conn cannot: wait for input without holding a
// buffer, and write without waiting. One goroutine may read while one writes.
type rawSocket struct {
	conn syscall.RawConn

	// The callbacks and their state are kept here, so that a call allocates nothing.
	readOnce  func(fd uintptr) bool
	reading   *input
	readErr   error
	writeOnce func(fd uintptr) bool
	unwritten []byte
}

func rawSocketOf(socket net.Conn) *rawSocket {
	system, ok := socket.(syscall.Conn)
	if !ok {
		return nil
	}
	conn, err := system.SyscallConn()
	if err != nil {
		return nil
	}
	s := &rawSocket{conn: conn}
	s.readOnce, s.writeOnce = s.tryRead, s.tryWrite
	return s
}

// read waits until it has added at least one byte to an input.
func (s *rawSocket) read(in *input) error {
	s.reading, s.readErr = in, nil
	if err := s.conn.Read(s.readOnce); err != nil {
		return err
	}
	return s.readErr
}

func (s *rawSocket) tryRead(fd uintptr) (done bool) {
	for {
		n, err := syscall.Read(int(fd), s.reading.space())
		switch {
		case n > 0:
			s.reading.filled(n)
		case err == nil:
			s.readErr = io.EOF
		case errors.Is(err, syscall.EAGAIN):
			s.reading.rest()
			return false
		case errors.Is(err, syscall.EINTR):
			continue
		default:
			s.readErr = os.NewSyscallError("read", err)
		}
		return true
	}
}

// offer writes what the socket takes at once, and returns the rest. An error is
// left for a blocking write to find.
func (s *rawSocket) offer(data []byte) []byte {
	s.unwritten = data
	_ = s.conn.Write(s.writeOnce)
	data, s.unwritten = s.unwritten, nil
	return data
}

func (s *rawSocket) tryWrite(fd uintptr) (done bool) {
	if n, _ := syscall.Write(int(fd), s.unwritten); n > 0 {
		s.unwritten = s.unwritten[n:]
	}
	return true
}
