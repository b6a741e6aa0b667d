package listen

import (
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"
)

const (
	recordBytes = 16 << 10 // of plaintext, at most
	// bulkBatchBytes takes the place of batchBytes in the writes of a bulk connection.
	bulkBatchBytes = 2 << 20
	// closeWait is how long a peer that does not read can hold up Close.
	closeWait = 100 * time.Millisecond
)

// A TLSConn moves many records in each call and each system call, where
// crypto/tls moves one. Its handshake is complete.
type TLSConn struct {
	net.Conn  // inner, for addresses and deadlines
	inner     *tls.Conn
	transport *transport

	readMu  sync.Mutex // guards ahead, isAhead and the transport's input
	ahead   [1]byte    // what AwaitInput took
	isAhead bool

	writeMu         sync.Mutex // held for a whole Write; take before transport.mu
	writeBatchBytes int        // never changes
}

// Bulk does the handshake of a connection that carries large writes: each, up
// to nearly 2 MiB, is one write to the socket. side is tls.Client or tls.Server.
func Bulk(tcp *net.TCPConn, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) (*TLSConn, error) {
	return handshake(tcp, side, config, bulkBatchBytes)
}

func acceptTLS(s socket, config *tls.Config) (*TLSConn, error) {
	return handshake(s, tls.Server, config, batchBytes)
}

func handshake(s socket, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config, writeBatchBytes int) (*TLSConn, error) {
	t, err := newTransport(s)
	if err != nil {
		return nil, err
	}
	inner := side(t, config)
	if err := inner.Handshake(); err != nil {
		return nil, err
	}
	t.drained = false
	return &TLSConn{Conn: inner, inner: inner, transport: t, writeBatchBytes: writeBatchBytes}, nil
}

// ConnectionState describes the handshake. net/http fills Request.TLS from it.
func (c *TLSConn) ConnectionState() tls.ConnectionState { return c.inner.ConnectionState() }

// AwaitInput waits until Read has something to return at once. It lets a caller
// be idle without holding a buffer to read into.
func (c *TLSConn) AwaitInput() error {
	c.readMu.Lock()
	defer c.readMu.Unlock()
	return c.awaitLocked()
}

func (c *TLSConn) awaitLocked() error {
	if c.isAhead {
		return nil
	}
	n, err := c.inner.Read(c.ahead[:])
	if c.isAhead = n > 0; c.isAhead {
		return nil
	}
	return err
}

// Read waits for one record, and returns it with all others that have arrived
// whole and fit in p.
func (c *TLSConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.readMu.Lock()
	defer c.readMu.Unlock()
	if err := c.awaitLocked(); err != nil {
		return 0, err
	}
	n := copy(p, c.ahead[:])
	c.isAhead, c.transport.impatient = false, true
	for n < len(p) {
		more, err := c.inner.Read(p[n:])
		if n += more; err != nil {
			break // crypto/tls keeps a lasting error for the next call
		}
	}
	c.transport.impatient, c.transport.drained = false, false
	return n, nil
}

// Write sends p in as few system calls as the socket allows. After an error,
// a time-out included, every later Write fails.
func (c *TLSConn) Write(p []byte) (int, error) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	n := 0
	for len(p)-n > recordBytes {
		// One record's worth of the buffer is left for the overhead of them all.
		batch := p[n:min(n+c.writeBatchBytes-recordBytes, len(p))]
		c.transport.collect(len(batch) + recordBytes)
		_, err := c.inner.Write(batch)
		if flushErr := c.transport.flush(); flushErr != nil {
			return n, flushErr
		}
		if err != nil {
			return n, err
		}
		n += len(batch)
	}
	last, err := c.inner.Write(p[n:]) // one record gains nothing from a copy
	return n + last, err
}

// CloseWrite ends the output of both TLS and TCP.
func (c *TLSConn) CloseWrite() error {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	return errors.Join(c.inner.CloseWrite(), c.transport.CloseWrite())
}

// Close interrupts reads and writes. crypto/tls alone would wait five seconds
// to send its closing alert to a peer that has stopped reading.
func (c *TLSConn) Close() error {
	giveUp := time.AfterFunc(closeWait, func() { _ = c.transport.Close() })
	defer giveUp.Stop()
	return c.inner.Close()
}

// Abort is Close without the closing alert, and so never waits for the peer.
func (c *TLSConn) Abort() error { return c.transport.Close() }
