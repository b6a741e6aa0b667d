// Package listen opens the broker's listeners: plain, TLS, and either behind
// the PROXY protocol.
//
// Invariant: Accept returns a connection only after its PROXY header and its TLS
// handshake, so its addresses and certificate are final, and a client that
// stalls in either delays no other.
package listen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"
)

// Options describe a listener.
type Options struct {
	Addr  string
	TLS   *TLS // nil for none
	Proxy bool // require a PROXY header, of version 1 or 2
	// With TLS or Proxy: the time for header and handshake together, and where
	// their failures are logged.
	HandshakeTimeout time.Duration
	Logger           *slog.Logger
}

// Open listens. Without TLS its connections implement syscall.Conn, and without
// Proxy too they are bare *net.TCPConn. With TLS they are *TLSConn.
func Open(o Options) (net.Listener, error) {
	tcp, err := net.Listen("tcp", o.Addr)
	if err != nil || (o.TLS == nil && !o.Proxy) {
		return tcp, err
	}
	l := &listener{Listener: tcp, options: o, ready: make(chan accepted)}
	l.open, l.stop = context.WithCancel(context.Background())
	l.workers.Go(l.acceptAll)
	return l, nil
}

// A listener greets each connection in a goroutine of its own.
type listener struct {
	net.Listener
	options Options
	ready   chan accepted
	open    context.Context // done after Close
	stop    context.CancelFunc
	workers sync.WaitGroup
}

type accepted struct {
	conn net.Conn
	err  error
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case a := <-l.ready:
		return a.conn, a.err
	case <-l.open.Done():
		return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.Addr(), Err: net.ErrClosed}
	}
}

// Close also drops the connections that Accept has not returned yet.
func (l *listener) Close() error {
	l.stop()
	err := l.Listener.Close()
	l.workers.Wait()
	return err
}

func (l *listener) acceptAll() {
	for l.open.Err() == nil {
		socket, err := l.Listener.Accept()
		if err != nil {
			l.deliver(accepted{err: err}) // the caller's back-off paces this loop
			continue
		}
		l.workers.Go(func() { l.admit(socket.(*net.TCPConn)) })
	}
}

func (l *listener) deliver(a accepted) bool {
	if l.open.Err() != nil {
		return false
	}
	select {
	case l.ready <- a:
		return true
	case <-l.open.Done():
		return false
	}
}

func (l *listener) admit(tcp *net.TCPConn) {
	keep := context.AfterFunc(l.open, func() { _ = tcp.Close() })
	conn, peer, err := l.greet(tcp)
	if keep() && err == nil && l.deliver(accepted{conn: conn}) {
		return
	}
	if err != nil && l.open.Err() == nil {
		level := slog.LevelWarn
		if errors.Is(err, io.EOF) || isReset(err) { // as a load balancer's probe does
			level = slog.LevelDebug
		}
		l.options.Logger.Log(l.open, level, "connection refused", "listener", l.Addr().String(), "peer", peer.String(), "cause", err)
	}
	_ = tcp.Close() // it has nothing to lose
}

func (l *listener) greet(tcp *net.TCPConn) (conn net.Conn, peer net.Addr, err error) {
	var s socket = tcp
	if err := tcp.SetDeadline(time.Now().Add(l.options.HandshakeTimeout)); err != nil {
		return nil, s.RemoteAddr(), err
	}
	if l.options.Proxy {
		if s, err = acceptProxied(tcp); err != nil {
			return nil, tcp.RemoteAddr(), err
		}
	}
	conn = s
	if l.options.TLS != nil {
		if conn, err = acceptTLS(s, l.options.TLS.server); err != nil {
			return nil, s.RemoteAddr(), fmt.Errorf("TLS handshake: %w", err)
		}
	}
	return conn, s.RemoteAddr(), tcp.SetDeadline(time.Time{})
}
