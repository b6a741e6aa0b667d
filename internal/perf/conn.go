package perf

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/wire"
)

const (
	channel       = 1 // a connection's only one
	frameBytesMax = 128 << 10
	// The input buffer doubles while reads fill it, up to a size that holds any frame.
	inputBytesMin = 8 << 10
	inputBytesMax = 2 * frameBytesMax
	// closeTimeout is how long a broker may take to answer connection.close.
	closeTimeout = 3 * time.Second
)

// errClosed means that the broker has answered our connection.close.
var errClosed = errors.New("the connection is closed")

// refusal is the broker's reason for closing the channel or the connection.
type refusal struct {
	code wire.ReplyCode
	text string
}

func (r *refusal) Error() string { return fmt.Sprintf("the broker replied %d %s", r.code, r.text) }

// conn is an AMQP connection with one channel. One goroutine at a time reads
// from it; any may write.
type conn struct {
	socket    net.Conn
	frameMax  int           // set by the handshake
	heartbeat time.Duration // set by the handshake

	// These belong to the reader.
	buffer  []byte
	unread  []byte // a part of buffer
	wasFull bool   // the last read filled buffer

	mu      sync.Mutex // guards closing, and keeps whole frames together on the socket
	closing bool       // connection.close was sent, and nothing may follow it

	abortOnce  sync.Once
	aborted    chan struct{}
	heartbeats sync.WaitGroup
}

func newConn(socket net.Conn) *conn {
	return &conn{socket: socket, buffer: make([]byte, inputBytesMin), aborted: make(chan struct{})}
}

// write sends whole frames.
func (c *conn) write(frames []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writeLocked(frames)
}

func (c *conn) writeLocked(frames []byte) error {
	if c.closing || len(frames) == 0 {
		return nil
	}
	if _, err := c.socket.Write(frames); err != nil {
		return fmt.Errorf("the connection was lost: %w", err)
	}
	return nil
}

func (c *conn) startHeartbeats(interval time.Duration) {
	if c.heartbeat = interval; interval == 0 {
		return
	}
	c.heartbeats.Go(func() {
		ticker := time.NewTicker(interval / 2)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				_ = c.write(wire.AppendHeartbeat(nil)) // the reader reports a broken socket
			case <-c.aborted:
				return
			}
		}
	})
}

// fill waits for more input. It ends the life of all earlier frames.
func (c *conn) fill() error {
	if c.wasFull && len(c.buffer) < inputBytesMax {
		c.buffer = make([]byte, 2*len(c.buffer))
	}
	kept := copy(c.buffer, c.unread)
	if c.heartbeat > 0 {
		if err := c.socket.SetReadDeadline(time.Now().Add(3 * c.heartbeat)); err != nil {
			return fmt.Errorf("the connection was lost: %w", err)
		}
	}
	n, err := c.socket.Read(c.buffer[kept:])
	c.unread, c.wasFull = c.buffer[:kept+n], kept+n == len(c.buffer)
	switch {
	case n > 0 || err == nil:
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the broker has sent nothing, not even a heartbeat, for %v", 3*c.heartbeat)
	default:
		return fmt.Errorf("the connection was lost: %w", err)
	}
}

// next takes a frame from the input, or returns false if fill is due.
func (c *conn) next(frame *wire.Frame) (bool, error) {
	n, err := frame.Parse(c.unread, frameBytesMax)
	if err != nil {
		return false, fmt.Errorf("the peer does not speak AMQP 0-9-1: %w", err)
	}
	c.unread = c.unread[n:]
	return n > 0, nil
}

// A frameHandler is the reading side of a producer or a consumer.
type frameHandler interface {
	handle(*wire.Frame) error
	// endBatch follows the frames of each read.
	endBatch() error
}

// serve feeds handler until the connection ends, and then closes the socket.
// It returns nil after an orderly close.
func (c *conn) serve(handler frameHandler) error {
	defer c.abort()
	var frame wire.Frame
	for {
		more, err := c.next(&frame)
		for more {
			if err = handler.handle(&frame); err != nil {
				break
			}
			more, err = c.next(&frame)
		}
		if err = cmp.Or(err, handler.endBatch()); err == nil {
			err = c.fill()
		}
		if errors.Is(err, errClosed) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (c *conn) call(request, reply wire.Method) error {
	if err := c.write(request.Append(nil, channel)); err != nil {
		return err
	}
	return c.expect(reply)
}

// expect reads up to the next method of reply's kind.
func (c *conn) expect(reply wire.Method) error {
	var frame wire.Frame
	for {
		more, err := c.next(&frame)
		if err == nil && !more {
			err = c.fill()
		}
		if err != nil {
			return err
		}
		if !more || frame.Type != wire.FrameMethod {
			continue
		}
		id, args, err := wire.SplitMethod(frame.Payload)
		if err != nil {
			return err
		}
		if id == reply.ID() {
			return reply.Decode(args)
		}
		if err := endingOf(id, args); err != nil {
			return err
		}
	}
}

// endingOf returns an error for a method that ends the connection's work.
func endingOf(id wire.MethodID, args []byte) error {
	switch id {
	case wire.IDConnectionCloseOk:
		return errClosed
	case wire.IDConnectionClose:
		var m wire.ConnectionClose
		if err := m.Decode(args); err != nil {
			return err
		}
		return &refusal{m.ReplyCode, m.ReplyText}
	case wire.IDChannelClose:
		var m wire.ChannelClose
		if err := m.Decode(args); err != nil {
			return err
		}
		return &refusal{m.ReplyCode, m.ReplyText}
	case wire.IDBasicCancel:
		return errors.New("the broker cancelled a consumer; its queue was probably deleted")
	}
	return nil
}

// beginClose sends connection.close, once. The reader then gets errClosed.
func (c *conn) beginClose() {
	c.mu.Lock()
	defer c.mu.Unlock()
	request := wire.ConnectionClose{ReplyCode: wire.ReplySuccess}
	_ = c.writeLocked(request.Append(nil, 0)) // the reader reports a broken socket
	c.closing = true
}

// closeSoon is beginClose for a broker that may have stopped reading.
func (c *conn) closeSoon() {
	time.AfterFunc(closeTimeout, c.abort)
	c.beginClose()
}

// abort closes the socket, which ends every call that waits on it.
func (c *conn) abort() {
	c.abortOnce.Do(func() {
		close(c.aborted)
		_ = c.socket.Close() // nothing that matters is left to send
	})
}

// release ends the connection, in order if it is still up. Nobody else may be
// reading from it.
func (c *conn) release() {
	select {
	case <-c.aborted:
	default:
		c.closeSoon()
		_ = c.expect(&wire.ConnectionCloseOk{}) // a courtesy to the broker's log
		c.abort()
	}
	c.heartbeats.Wait()
}
