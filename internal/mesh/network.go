package mesh

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/listen"
)

const (
	// protocol is negotiated by ALPN. It tells a cluster port from another one
	// that has the same certificate.
	protocol = "kancil-mesh/1"
	// welcome is the listener's first byte. A TLS 1.3 client finishes its
	// handshake before the server has judged it, so Dial waits for this.
	welcome = 1

	handshakeTimeout = 10 * time.Second
	handshakesMax    = 256
)

var errOtherProtocol = errors.New("the other side is not the cluster port of a Kancil node; check cluster.addr and cluster.peers")

// A trust is one way for nodes to recognise each other.
type trust interface {
	// tlsConfig returns a new configuration that serves for both sides.
	tlsConfig() *tls.Config
	// cure continues the error of a refused proof.
	cure() string
}

type network struct {
	trust            trust
	logger           *slog.Logger
	handshakeTimeout time.Duration
	handshakesMax    int
}

func newNetwork(t trust, logger *slog.Logger) *network {
	return &network{trust: t, logger: logger, handshakeTimeout: handshakeTimeout, handshakesMax: handshakesMax}
}

func (n *network) Listen(addr string) (net.Listener, error) {
	tcp, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	log := &refusalLog{logger: n.logger.With("listener", tcp.Addr().String())}
	return listen.Gate{Greet: n.greet, Refused: log.add, PendingMax: n.handshakesMax}.Guard(tcp), nil
}

func (n *network) greet(tcp *net.TCPConn) (net.Conn, net.Addr, error) {
	c, err := n.handshake(tcp, tls.Server, n.tlsConfig(), func(c net.Conn) error {
		_, err := c.Write([]byte{welcome})
		return err
	})
	return c, tcp.RemoteAddr(), n.explain(err)
}

func (n *network) Dial(ctx context.Context, addr string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	config := n.tlsConfig()
	config.ServerName, _, _ = strings.Cut(host, "%") // a certificate names no IPv6 zone
	keep := context.AfterFunc(ctx, func() { _ = tcp.Close() })
	c, err := n.handshake(tcp.(*net.TCPConn), tls.Client, config, awaitWelcome)
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		_ = tcp.Close() // it has nothing to lose
		return nil, fmt.Errorf("handshake with %s: %w", addr, n.explain(err))
	}
	return c, nil
}

func awaitWelcome(c net.Conn) error {
	var first [1]byte
	if _, err := io.ReadFull(c, first[:]); err != nil {
		return err
	}
	if first[0] != welcome {
		return errOtherProtocol
	}
	return nil
}

func (n *network) tlsConfig() *tls.Config {
	c := n.trust.tlsConfig()
	c.MinVersion, c.MaxVersion = tls.VersionTLS13, tls.VersionTLS13
	c.NextProtos = []string{protocol}
	c.SessionTicketsDisabled, c.DynamicRecordSizingDisabled = true, true
	// Left to itself, a client withholds a certificate from an authority that the
	// server did not name, and the server's log would miss the cause.
	c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &c.Certificates[0], nil }
	verify := c.VerifyConnection
	c.VerifyConnection = func(state tls.ConnectionState) error {
		if state.NegotiatedProtocol != protocol {
			return errOtherProtocol
		}
		if err := verify(state); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
	return c
}

// handshake runs TLS and then finish under one deadline.
func (n *network) handshake(tcp *net.TCPConn, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config, finish func(net.Conn) error) (net.Conn, error) {
	if err := tcp.SetDeadline(time.Now().Add(n.handshakeTimeout)); err != nil {
		return nil, err
	}
	secured, err := listen.Bulk(tcp, side, config)
	if err != nil {
		return nil, err
	}
	if err := finish(secured); err != nil {
		return nil, err
	}
	return &conn{Conn: secured, abort: secured.Abort}, tcp.SetDeadline(time.Time{})
}

// explain adds the cause and the cure to an error of crypto/tls.
func (n *network) explain(err error) error {
	if refusal, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: this node refused the other's proof (%w); %s", ErrUntrusted, refusal.Err, n.trust.cure())
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return fmt.Errorf("%w (%w)", errOtherProtocol, err)
	}
	// crypto/tls exports no type for an alert that it receives.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		if strings.Contains(alert.Err.Error(), "certificate") {
			return fmt.Errorf("%w: the other node refused this one's proof (%w); %s", ErrUntrusted, alert.Err, n.trust.cure())
		}
		return fmt.Errorf("%w (%w)", errOtherProtocol, err)
	}
	return err
}

// A conn closes without TLS's alert, which would wait for a peer that does not read.
type conn struct {
	net.Conn
	abort func() error
}

func (c *conn) Close() error { return c.abort() }
