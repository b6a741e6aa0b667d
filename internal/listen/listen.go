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
	refused := func(peer net.Addr, cause error) {
		level := slog.LevelWarn
		if IsHangUp(cause) {
			level = slog.LevelDebug
		}
		o.Logger.Log(context.Background(), level, "connection refused", "listener", tcp.Addr().String(), "peer", peer.String(), "cause", cause)
	}
	return Gate{Greet: o.greet, Refused: refused}.Guard(tcp), nil
}

// IsHangUp reports whether a greeting failed only because the other side left,
// as a load balancer's probe does.
func IsHangUp(err error) bool { return errors.Is(err, io.EOF) || isReset(err) }

func (o Options) greet(tcp *net.TCPConn) (conn net.Conn, peer net.Addr, err error) {
	var s socket = tcp
	if err := tcp.SetDeadline(time.Now().Add(o.HandshakeTimeout)); err != nil {
		return nil, s.RemoteAddr(), err
	}
	if o.Proxy {
		if s, err = acceptProxied(tcp); err != nil {
			return nil, tcp.RemoteAddr(), err
		}
	}
	conn = s
	if o.TLS != nil {
		if conn, err = acceptTLS(s, o.TLS.server); err != nil {
			return nil, s.RemoteAddr(), fmt.Errorf("TLS handshake: %w", err)
		}
	}
	return conn, s.RemoteAddr(), tcp.SetDeadline(time.Time{})
}
