package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/wire"
)

// ErrUnreachable is in the error of a dial that got no socket.
var ErrUnreachable = errors.New("cannot connect")

// A Dialer makes connections.
type Dialer struct {
	Name      string        // of the connection, for the broker's operators
	Heartbeat time.Duration // for a URI that has none; 0 takes the broker's
	// Local opens a connection for a URI without a host. If it is nil, that is localhost.
	Local func() (net.Conn, error)
}

// Dial logs in, opens the channel and runs setUp on it, unless that is nil. The
// end of ctx interrupts all of that, but not the connection that is returned.
func (d Dialer) Dial(ctx context.Context, uri URI, setUp func(*Conn) error) (*Conn, error) {
	login, cancel := context.WithTimeout(ctx, uri.Timeout())
	defer cancel()
	socket, err := d.openSocket(login, uri)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	c := NewConn(socket)
	if err := c.During(login, func() error { return c.handshake(d, uri) }); err != nil {
		c.Abort()
		c.Close()
		if uri.Local && d.Local != nil {
			return nil, fmt.Errorf("cannot log in: %w", err)
		}
		return nil, fmt.Errorf("cannot log in to %s as %q: %w", socket.RemoteAddr(), uri.Username, err)
	}
	if setUp != nil {
		if err := c.During(ctx, func() error { return setUp(c) }); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// During runs calls, and aborts the connection if ctx ends before they do.
func (c *Conn) During(ctx context.Context, calls func() error) error {
	keep := context.AfterFunc(ctx, c.Abort)
	err := calls()
	if !keep() {
		return fmt.Errorf("stopped waiting for %s: %w", c.socket.RemoteAddr(), context.Cause(ctx))
	}
	return err
}

func (d Dialer) openSocket(ctx context.Context, uri URI) (net.Conn, error) {
	switch {
	case uri.Local && d.Local != nil:
		return d.Local()
	case uri.Scheme != "amqps":
		return new(net.Dialer).DialContext(ctx, "tcp", uri.address())
	}
	config := &tls.Config{ServerName: uri.ServerName, MinVersion: tls.VersionTLS12, InsecureSkipVerify: uri.Unverified}
	if uri.CACertFile != "" {
		pem, err := readPEM(uri.CACertFile)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("cacertfile %q holds no PEM certificate", uri.CACertFile)
		}
	}
	if uri.CertFile != "" || uri.KeyFile != "" {
		certificate, err := readKeyPair(uri.CertFile, cmp.Or(uri.KeyFile, uri.CertFile))
		if err != nil {
			return nil, fmt.Errorf("certfile and keyfile: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", uri.address())
}

func readKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	chain, chainErr := readPEM(certFile)
	key, keyErr := readPEM(keyFile)
	if err := cmp.Or(chainErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(chain, key)
}

// readPEM refuses devices and large files, since the broker's users choose the path.
func readPEM(path string) ([]byte, error) {
	const bytesMax = 4 << 20
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > bytesMax) {
		return nil, fmt.Errorf("%q is not a file of at most %d bytes", path, bytesMax)
	}
	return os.ReadFile(path)
}

func (c *Conn) handshake(d Dialer, uri URI) error {
	var start wire.ConnectionStart
	if err := c.exchange([]byte(wire.ProtocolHeader), &start); err != nil {
		return err
	}
	c.server = bytes.Clone(start.ServerProperties)
	capabilities := wire.Table{}.
		Append("authentication_failure_close", wire.Bool(true)).
		Append("connection.blocked", wire.Bool(true)).
		Append("consumer_cancel_notify", wire.Bool(true))
	login := wire.ConnectionStartOk{
		ClientProperties: wire.Table{}.
			Append("connection_name", wire.String(d.Name)).
			Append("product", wire.String("Kancil")).
			Append("capabilities", wire.Nested(capabilities)),
		Mechanism: "PLAIN",
		Response:  uri.PlainAuth().Response(),
		Locale:    "en_US",
	}
	if len(uri.AuthMechanism) > 0 && strings.EqualFold(uri.AuthMechanism[0], "EXTERNAL") {
		login.Mechanism, login.Response = "EXTERNAL", ""
	}
	var offer wire.ConnectionTune
	if err := c.exchange(login.Append(nil, 0), &offer); err != nil {
		return err
	}
	c.frameMax = int(max(min(cmp.Or(offer.FrameMax, frameBytesMax), frameBytesMax), wire.FrameMinSize))
	heartbeat := cmp.Or(uri.HeartbeatSeconds, uint16(d.Heartbeat/time.Second), offer.Heartbeat)
	tune := wire.ConnectionTuneOk{ChannelMax: Channel, FrameMax: uint32(c.frameMax), Heartbeat: heartbeat}
	open := wire.ConnectionOpen{VirtualHost: uri.Vhost}
	if err := c.exchange(open.Append(tune.Append(nil, 0), 0), &wire.ConnectionOpenOk{}); err != nil {
		return err
	}
	c.startHeartbeats(time.Duration(heartbeat) * time.Second)
	return c.Call(&wire.ChannelOpen{}, &wire.ChannelOpenOk{})
}
