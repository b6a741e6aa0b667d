package proxy

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/kancilmq/kancil/internal/memory"
)

// A Conn carries chunks of frames both ways, in order. One goroutine may send
// while another receives, and Close interrupts both.
type Conn interface {
	// Send takes over the buffer, whose first chunkHeader bytes are its own to use.
	Send(*memory.Buffer) error
	// Receive returns a buffer that starts in the same way.
	Receive() (*memory.Buffer, error)
	Close() error
}

const (
	chunkHeader = 4
	// chunkBytesMax has room for the largest properties after a full chunk.
	chunkBytesMax = 32 << 20
)

// Over returns a connection over a socket.
func Over(socket net.Conn) Conn { return socketConn{socket} }

type socketConn struct{ net.Conn }

func (c socketConn) Send(chunk *memory.Buffer) error {
	defer chunk.Release()
	binary.LittleEndian.PutUint32(chunk.Bytes, uint32(len(chunk.Bytes)))
	_, err := c.Write(chunk.Bytes)
	return err
}

func (c socketConn) Receive() (*memory.Buffer, error) {
	var header [chunkHeader]byte
	if _, err := io.ReadFull(c, header[:]); err != nil {
		return nil, err
	}
	size := int(binary.LittleEndian.Uint32(header[:]))
	if size < chunkHeader || size > chunkBytesMax {
		return nil, fmt.Errorf("another node has sent a chunk of %d bytes", size)
	}
	chunk := memory.Get(size)
	chunk.Bytes = chunk.Bytes[:size]
	if _, err := io.ReadFull(c, chunk.Bytes[chunkHeader:]); err != nil {
		chunk.Release()
		return nil, err
	}
	return chunk, nil
}

// Pipe returns the ends of a connection within the process, which copies nothing.
func Pipe() (Conn, Conn) {
	there, back, closed := make(chan *memory.Buffer, 1), make(chan *memory.Buffer, 1), make(chan struct{})
	end := sync.OnceFunc(func() { close(closed) })
	return &pipeConn{there, back, closed, end}, &pipeConn{back, there, closed, end}
}

type pipeConn struct {
	out, in chan *memory.Buffer
	closed  chan struct{}
	end     func()
}

func (c *pipeConn) Send(chunk *memory.Buffer) error {
	select {
	case c.out <- chunk:
		return nil
	case <-c.closed:
		return net.ErrClosed
	}
}

func (c *pipeConn) Receive() (*memory.Buffer, error) {
	select {
	case chunk := <-c.in:
		return chunk, nil
	case <-c.closed:
		return nil, net.ErrClosed
	}
}

func (c *pipeConn) Close() error {
	c.end()
	return nil
}
