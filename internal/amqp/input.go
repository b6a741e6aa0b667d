package amqp

import (
	"net"

	"github.com/kancilmq/kancil/internal/listen"
	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/wire"
)

// readBytes is the usual size of the buffer for a read.
const readBytes = 256 << 10

// An input holds what has been read from a socket and not yet handled. While it
// waits on a raw socket it keeps no more memory than that needs.
type input struct {
	socket   net.Conn
	raw      *rawSocket // nil if the socket is not one of the system's
	capacity int
	buffer   *memory.Buffer // nil when there is nothing
}

func (in *input) init(socket net.Conn, raw *rawSocket, frameMax int) {
	in.socket, in.raw = socket, raw
	in.capacity = max(readBytes, frameMax+wire.FrameOverhead)
}

func (in *input) bytes() []byte { return in.buffer.Bytes }

// fill waits for at least one more byte.
func (in *input) fill() error {
	if in.raw != nil {
		return in.raw.read(in)
	}
	if secured, ok := in.socket.(*listen.TLSConn); ok {
		if in.buffer != nil {
			in.rest()
		}
		if err := secured.AwaitInput(); err != nil {
			return err
		}
	}
	n, err := in.socket.Read(in.space())
	if in.filled(n); n > 0 {
		return nil
	}
	return err
}

// space returns where to read to. It has room for the rest of any frame.
func (in *input) space() []byte {
	if in.buffer == nil || in.buffer.Cap() < in.capacity {
		in.resize(in.capacity)
	}
	b := in.buffer.Bytes
	return b[len(b):cap(b)]
}

func (in *input) filled(n int) { in.buffer.Bytes = in.buffer.Bytes[:len(in.buffer.Bytes)+n] }

// rest gives up spare memory before a wait.
func (in *input) rest() {
	switch held := len(in.buffer.Bytes); {
	case held == 0:
		in.release()
	case held <= in.capacity/16:
		in.resize(held)
	}
}

func (in *input) resize(size int) {
	resized := memory.Get(size)
	if in.buffer != nil {
		resized.Bytes = append(resized.Bytes, in.buffer.Bytes...)
		in.buffer.Release()
	}
	in.buffer = resized
}

// consume drops the first n bytes, and overwrites them.
func (in *input) consume(n int) {
	if b := in.buffer.Bytes; n > 0 {
		in.buffer.Bytes = b[:copy(b, b[n:])]
	}
}

func (in *input) release() {
	if in.buffer != nil {
		in.buffer.Release()
		in.buffer = nil
	}
}
