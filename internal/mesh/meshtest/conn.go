package meshtest

import (
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"time"
)

const (
	errReset    = syscall.ECONNRESET
	errPowerOff = syscall.ENETDOWN
)

// A conn is one end of a connection.
type conn struct {
	host    *host
	local   addr
	peer    *conn
	in, out *pipe
	changed signal // wakes this end's readers and writers

	err                         error // why this end is closed
	isWriting                   bool  // keeps concurrent writes from mixing
	readDeadline, writeDeadline time.Time
}

func (n *Net) connectLocked(from *host, to *listener) (dialled, accepted *conn) {
	dialled, accepted = &conn{host: from, local: addr{from.name, from.freePortLocked()}}, &conn{host: to.host, local: to.addr}
	dialled.peer, accepted.peer = accepted, dialled
	seeds := n.linkLocked(from.name, to.host.name).random
	for _, c := range []*conn{dialled, accepted} {
		c.changed.L = &n.mu
		c.in = &pipe{link: n.linkLocked(c.peer.host.name, c.host.name), random: rand.New(rand.NewPCG(n.seed, seeds.Uint64())), reader: &c.changed}
		c.peer.out = c.in
		n.conns = append(n.conns, c)
	}
	return dialled, accepted
}

func (c *conn) Read(p []byte) (int, error) {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	for {
		next := c.in.landLocked()
		switch {
		case c.err != nil:
			return 0, c.opError("read", c.err)
		case hasPassed(c.readDeadline):
			return 0, c.opError("read", os.ErrDeadlineExceeded)
		case c.in.arrivedBytes > 0 || len(p) == 0:
			if c.in.unread.Len() == bufferBytes {
				c.peer.changed.Broadcast()
			}
			n := copy(p, c.in.unread.Next(min(len(p), c.in.arrivedBytes)))
			c.in.arrivedBytes -= n
			return n, nil
		case c.in.end == io.EOF: //nolint:errorlint // it is never wrapped
			return 0, io.EOF
		case c.in.end != nil:
			return 0, c.opError("read", c.in.end)
		}
		c.changed.waitLocked(c.readDeadline, next)
	}
}

func (c *conn) Write(p []byte) (n int, err error) {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	hasTurn := false
	defer func() {
		if hasTurn {
			c.isWriting = false
			c.changed.Broadcast()
		}
	}()
	for {
		next := c.in.landLocked()
		switch {
		case c.err != nil:
			return n, c.opError("write", c.err)
		case hasPassed(c.writeDeadline):
			return n, c.opError("write", os.ErrDeadlineExceeded)
		case c.in.end != nil || c.out.isFinished: // the peer has closed, or there was a reset
			return n, c.opError("write", errReset)
		case hasTurn || !c.isWriting:
			if more := min(len(p)-n, bufferBytes-c.out.unread.Len()); more > 0 {
				c.out.sendLocked(p[n : n+more])
				n += more
			}
			if n == len(p) {
				return n, nil
			}
			hasTurn, c.isWriting = true, true
		}
		c.changed.waitLocked(c.writeDeadline, next)
	}
}

// Close lets the peer read all that was written, and then EOF.
func (c *conn) Close() error {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	if c.err != nil {
		return c.opError("close", c.err)
	}
	c.out.finishLocked(io.EOF)
	c.failLocked(net.ErrClosed)
	c.host.net.forgetLocked()
	return nil
}

func (c *conn) failLocked(err error) {
	if c.err == nil {
		c.err = err
		c.changed.Broadcast()
	}
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.peer.local }

func (c *conn) SetDeadline(t time.Time) error {
	return c.setDeadlines(t, &c.readDeadline, &c.writeDeadline)
}
func (c *conn) SetReadDeadline(t time.Time) error  { return c.setDeadlines(t, &c.readDeadline) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.setDeadlines(t, &c.writeDeadline) }

func (c *conn) setDeadlines(t time.Time, deadlines ...*time.Time) error {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	if c.err != nil {
		return c.opError("set", c.err)
	}
	for _, deadline := range deadlines {
		*deadline = t
	}
	c.changed.Broadcast()
	return nil
}

func (c *conn) opError(op string, err error) error {
	return &net.OpError{Op: op, Net: network, Source: c.local, Addr: c.peer.local, Err: err}
}
