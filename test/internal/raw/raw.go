// Package raw is an AMQP client that sends whatever frames a test gives it,
// including those that a client library would refuse to send.
//
// Every read and write has a deadline, and a failure ends the test, so a Conn
// belongs to the goroutine that runs the test.
package raw

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/kancilmq/kancil/internal/wire"
)

// Patience is how long a Conn waits for the broker before it fails the test.
const Patience = 30 * time.Second

const frameHeaderBytes = 7

// Conn is one socket to a broker.
type Conn struct {
	t        testing.TB
	socket   net.Conn
	reader   *bufio.Reader
	frameMax int
}

// Dial connects to addr and sends nothing. The socket is closed when the test ends.
func Dial(t testing.TB, addr string) *Conn {
	t.Helper()
	socket, err := net.DialTimeout("tcp", addr, Patience)
	if err != nil {
		t.Fatalf("connecting to the broker: %v", err)
	}
	c := &Conn{t: t, socket: socket, reader: bufio.NewReader(socket), frameMax: wire.FrameMinSize}
	t.Cleanup(c.Drop)
	return c
}

// Drop closes the socket with no goodbye, as a client that crashed does.
func (c *Conn) Drop() {
	_ = c.socket.Close() // fails only when it is closed already
}

// TryWrite sends bytes to a broker that may have hung up.
func (c *Conn) TryWrite(b []byte) error {
	if err := c.socket.SetWriteDeadline(time.Now().Add(Patience)); err != nil {
		return err
	}
	_, err := c.socket.Write(b)
	return err
}

// Write sends bytes.
func (c *Conn) Write(b []byte) {
	c.t.Helper()
	if err := c.TryWrite(b); err != nil {
		c.t.Fatalf("writing to the broker: %v", err)
	}
}

// Send sends methods in one write and waits for no answer.
func (c *Conn) Send(channel uint16, methods ...wire.Method) {
	c.t.Helper()
	var b []byte
	for _, method := range methods {
		b = method.Append(b, channel)
	}
	c.Write(b)
}

// Publish sends a whole message. Nil properties stand for none.
func (c *Conn) Publish(channel uint16, exchange, key string, properties, body []byte) {
	c.t.Helper()
	b := (&wire.BasicPublish{Exchange: []byte(exchange), RoutingKey: []byte(key)}).Append(nil, channel)
	b = wire.AppendContentHeader(b, channel, uint64(len(body)), properties)
	c.Write(wire.AppendBody(b, channel, body, c.frameMax))
}

// Frame wraps any payload in a frame of any type.
func Frame(frameType wire.FrameType, channel uint16, payload []byte) []byte {
	b := binary.BigEndian.AppendUint16([]byte{byte(frameType)}, channel)
	b = binary.BigEndian.AppendUint32(b, uint32(len(payload)))
	return append(append(b, payload...), wire.FrameEnd)
}

// Received is a frame from the broker. It owns its bytes.
type Received struct {
	wire.Frame
	Method wire.Method // nil unless this is a method frame
}

func (r Received) String() string {
	if r.Method != nil {
		return fmt.Sprintf("%v %+v on channel %d", r.Method.ID(), r.Method, r.Channel)
	}
	return fmt.Sprintf("a %v frame of %d bytes on channel %d", r.Type, len(r.Payload), r.Channel)
}

// Read returns the next frame, or false if the broker hung up instead.
func (c *Conn) Read() (Received, bool) {
	c.t.Helper()
	header, ok := c.ReadBytes(frameHeaderBytes)
	if !ok {
		return Received{}, false
	}
	size := int(binary.BigEndian.Uint32(header[3:]))
	if size+wire.FrameOverhead > c.frameMax {
		c.t.Fatalf("the broker began a frame % x, larger than the agreed %d bytes", header, c.frameMax)
	}
	rest, ok := c.ReadBytes(size + 1)
	if !ok {
		return Received{}, false
	}
	var r Received
	if _, err := r.Parse(append(header, rest...), size); err != nil {
		c.t.Fatalf("the broker sent a malformed frame: %v", err)
	}
	if r.Type == wire.FrameMethod {
		id, args, err := wire.SplitMethod(r.Payload)
		if err != nil {
			c.t.Fatalf("the broker sent a malformed method: %v", err)
		}
		if r.Method = wire.NewMethod(id); r.Method == nil {
			c.t.Fatalf("the broker sent the unknown method %v", id)
		}
		if err := r.Method.Decode(args); err != nil {
			c.t.Fatalf("the broker sent a malformed %v: %v", id, err)
		}
	}
	return r, true
}

// ReadBytes returns the next n bytes, or false if the broker hung up first.
func (c *Conn) ReadBytes(n int) ([]byte, bool) {
	c.t.Helper()
	if err := c.socket.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		c.t.Fatalf("setting a deadline: %v", err)
	}
	b := make([]byte, n)
	_, err := io.ReadFull(c.reader, b)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("the broker sent nothing for %v", Patience)
	}
	return b, err == nil
}

// Next returns the next frame that is not a heartbeat.
func (c *Conn) Next() Received {
	c.t.Helper()
	for {
		r, ok := c.Read()
		if !ok {
			c.t.Fatal("the broker hung up")
		}
		if r.Type != wire.FrameHeartbeat {
			return r
		}
	}
}

// Expect returns the next frame, which must be a method of type M on channel.
func Expect[M wire.Method](c *Conn, channel uint16) M {
	c.t.Helper()
	r := c.Next()
	method, ok := r.Method.(M)
	if !ok || r.Channel != channel {
		c.t.Fatalf("got %v, want %T on channel %d", r, method, channel)
	}
	return method
}

// Call sends a request and returns its answer, which must be of type M.
func Call[M wire.Method](c *Conn, channel uint16, request wire.Method) M {
	c.t.Helper()
	c.Send(channel, request)
	return Expect[M](c, channel)
}

// Content reads the header and body frames that follow a delivery or a return.
func (c *Conn) Content() (properties, body []byte) {
	c.t.Helper()
	r := c.Next()
	if r.Type != wire.FrameHeader {
		c.t.Fatalf("got %v, want a content header", r)
	}
	_, size, properties, err := wire.ParseContentHeader(r.Payload)
	if err != nil {
		c.t.Fatalf("the broker sent a malformed content header: %v", err)
	}
	for uint64(len(body)) < size {
		if r = c.Next(); r.Type != wire.FrameBody {
			c.t.Fatalf("got %v after %d of %d body bytes", r, len(body), size)
		}
		body = append(body, r.Payload...)
	}
	return properties, body
}

// Dropped is the Refusal of a broker that hung up without a close method.
const Dropped = "socket closed"

// Refusal skips frames until the broker closes a channel or the connection, and
// describes that as "channel 404 50/10 NOT_FOUND - ...": what was closed, the reply
// code, the class and method that failed, and the reply text.
func (c *Conn) Refusal() string {
	c.t.Helper()
	for {
		r, ok := c.Read()
		if !ok {
			return Dropped
		}
		switch m := r.Method.(type) {
		case *wire.ChannelClose:
			return fmt.Sprintf("channel %d %d/%d %s", m.ReplyCode, m.ClassID, m.MethodID, m.ReplyText)
		case *wire.ConnectionClose:
			return fmt.Sprintf("connection %d %d/%d %s", m.ReplyCode, m.ClassID, m.MethodID, m.ReplyText)
		}
	}
}

// Finish tells the broker that nothing more will come, and discards what the
// broker sends until it hangs up.
func (c *Conn) Finish() {
	c.t.Helper()
	if socket, ok := c.socket.(*net.TCPConn); ok {
		_ = socket.CloseWrite() // fails if the broker has hung up already
	}
	for {
		if _, ok := c.Read(); !ok {
			c.Drop()
			return
		}
	}
}
