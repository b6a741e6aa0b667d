// Package client is an AMQP client that works on frames, a read or a Write of
// many at a time. It is for code that must keep up with the broker.
//
// Invariant: no error, and no text of a URI, holds a password.
package client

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

// Channel is the number of a connection's only channel.
const Channel = 1

const (
	frameBytesMax = 128 << 10
	// The input buffer doubles while reads fill it, up to a size that holds any frame.
	inputBytesMin = 8 << 10
	inputBytesMax = 2 * frameBytesMax
	// closeTimeout is how long a broker may take to answer connection.close.
	closeTimeout = 3 * time.Second
)

// errClosed means that the broker has answered our connection.close.
var errClosed = errors.New("the connection is closed")

// Refusal is the broker's reason for closing the channel or the connection.
type Refusal struct {
	Code wire.ReplyCode
	Text string

	ofChannel bool
}

func (r *Refusal) Error() string { return fmt.Sprintf("the broker replied %d %s", r.Code, r.Text) }

// Refused reports whether an error is a refusal with a reply code.
func Refused(err error, code wire.ReplyCode) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && r.Code == code
}

// Conn is an AMQP connection with one channel. One goroutine at a time reads
// from it; any may write.
type Conn struct {
	socket net.Conn

	// These are set by the handshake.
	frameMax  int
	heartbeat time.Duration
	server    wire.Table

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

// NewConn takes a socket as it is, with no handshake.
func NewConn(socket net.Conn) *Conn {
	return &Conn{socket: socket, buffer: make([]byte, inputBytesMin), aborted: make(chan struct{})}
}

// FrameMax returns the size of the largest frame that the broker takes.
func (c *Conn) FrameMax() int { return c.frameMax }

// ServerProperty returns a text that the broker said of itself, or "".
func (c *Conn) ServerProperty(name string) string {
	v, _ := c.server.Get(name)
	text, _ := v.Bytes()
	return string(text)
}

// Write sends whole frames.
func (c *Conn) Write(frames []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writeLocked(frames)
}

func (c *Conn) writeLocked(frames []byte) error {
	if c.closing || len(frames) == 0 {
		return nil
	}
	if _, err := c.socket.Write(frames); err != nil {
		return fmt.Errorf("the connection was lost: %w", err)
	}
	return nil
}

func (c *Conn) startHeartbeats(interval time.Duration) {
	if c.heartbeat = interval; interval == 0 {
		return
	}
	c.heartbeats.Go(func() {
		ticker := time.NewTicker(interval / 2)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				_ = c.Write(wire.AppendHeartbeat(nil)) // the reader reports a broken socket
			case <-c.aborted:
				return
			}
		}
	})
}

// fill waits for more input. It ends the life of all earlier frames.
func (c *Conn) fill() error {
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
func (c *Conn) next(frame *wire.Frame) (bool, error) {
	n, err := frame.Parse(c.unread, frameBytesMax)
	if err != nil {
		return false, fmt.Errorf("the peer does not speak AMQP 0-9-1: %w", err)
	}
	c.unread = c.unread[n:]
	return n > 0, nil
}

// A Handler is the reading side of a connection.
type Handler interface {
	// Handle borrows a frame.
	Handle(*wire.Frame) error
	// EndBatch follows the frames of each read.
	EndBatch() error
}

// Serve feeds handler until the connection ends, and then closes the socket.
// It returns nil after an orderly close.
func (c *Conn) Serve(handler Handler) error {
	defer c.Abort()
	var frame wire.Frame
	for {
		more, err := c.next(&frame)
		for more {
			if err = handler.Handle(&frame); err != nil {
				break
			}
			more, err = c.next(&frame)
		}
		if err = cmp.Or(err, handler.EndBatch()); err == nil {
			err = c.fill()
		}
		if errors.Is(err, errClosed) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Call sends a method and reads its reply. If the broker refuses it by closing
// the channel, a new channel takes that one's place.
func (c *Conn) Call(request, reply wire.Method) error {
	err := c.exchange(request.Append(nil, Channel), reply)
	if r, ok := errors.AsType[*Refusal](err); ok && r.ofChannel {
		reopen := new(wire.ChannelOpen).Append(new(wire.ChannelCloseOk).Append(nil, Channel), Channel)
		return cmp.Or(c.exchange(reopen, &wire.ChannelOpenOk{}), err)
	}
	return err
}

func (c *Conn) exchange(frames []byte, reply wire.Method) error {
	if err := c.Write(frames); err != nil {
		return err
	}
	return c.expect(reply)
}

// expect reads up to the next method of reply's kind.
func (c *Conn) expect(reply wire.Method) error {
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
		if err := Ending(id, args); err != nil {
			return err
		}
	}
}

// Ending returns an error for a method that ends the connection's work.
func Ending(id wire.MethodID, args []byte) error {
	switch id {
	case wire.IDConnectionCloseOk:
		return errClosed
	case wire.IDConnectionClose:
		var m wire.ConnectionClose
		if err := m.Decode(args); err != nil {
			return err
		}
		return &Refusal{Code: m.ReplyCode, Text: m.ReplyText}
	case wire.IDChannelClose:
		var m wire.ChannelClose
		if err := m.Decode(args); err != nil {
			return err
		}
		return &Refusal{Code: m.ReplyCode, Text: m.ReplyText, ofChannel: true}
	case wire.IDBasicCancel:
		return errors.New("the broker cancelled a consumer; its queue was probably deleted")
	}
	return nil
}

// BeginClose sends connection.close, once. The reader then gets errClosed.
func (c *Conn) BeginClose() {
	c.mu.Lock()
	defer c.mu.Unlock()
	request := wire.ConnectionClose{ReplyCode: wire.ReplySuccess}
	_ = c.writeLocked(request.Append(nil, 0)) // the reader reports a broken socket
	c.closing = true
}

// CloseSoon is BeginClose for a broker that may have stopped reading.
func (c *Conn) CloseSoon() {
	time.AfterFunc(closeTimeout, c.Abort)
	c.BeginClose()
}

// Abort closes the socket, which ends every call that waits on it.
func (c *Conn) Abort() {
	c.abortOnce.Do(func() {
		close(c.aborted)
		_ = c.socket.Close() // nothing that matters is left to send
	})
}

// Close ends the connection, in order if it is still up. Nobody else may be
// reading from it.
func (c *Conn) Close() {
	select {
	case <-c.aborted:
	default:
		c.CloseSoon()
		_ = c.expect(&wire.ConnectionCloseOk{}) // a courtesy to the broker's log
		c.Abort()
	}
	c.heartbeats.Wait()
}
