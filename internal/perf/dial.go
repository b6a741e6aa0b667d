package perf

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/internal/wire"
)

const dialTimeout = 30 * time.Second

// dial logs in, opens the channel and runs setUp on it. The caller releases
// the connection.
func dial(ctx context.Context, uri amqp.URI, setUp func(*conn) error) (*conn, error) {
	timeout := cmp.Or(time.Duration(uri.ConnectionTimeout)*time.Millisecond, dialTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	socket, err := openSocket(ctx, uri)
	if err != nil {
		return nil, fmt.Errorf("cannot connect: %w; start a broker with kancil serve, or name one with --uri", err)
	}
	c := newConn(socket)
	keep := context.AfterFunc(ctx, c.abort)
	if err = c.handshake(uri); err != nil {
		c.abort()
		err = fmt.Errorf("cannot log in to %s as %q: %w", socket.RemoteAddr(), uri.Username, err)
	} else {
		err = setUp(c)
	}
	if !keep() {
		err = fmt.Errorf("stopped waiting for %s: %w", socket.RemoteAddr(), context.Cause(ctx))
	}
	if err != nil {
		c.release()
		return nil, err
	}
	return c, nil
}

func openSocket(ctx context.Context, uri amqp.URI) (net.Conn, error) {
	addr := net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))
	if uri.Scheme != "amqps" {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	config := &tls.Config{ServerName: uri.ServerName, MinVersion: tls.VersionTLS12}
	if uri.CACertFile != "" {
		pem, err := os.ReadFile(uri.CACertFile)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("cacertfile %q holds no PEM certificate", uri.CACertFile)
		}
	}
	if uri.CertFile != "" || uri.KeyFile != "" {
		certificate, err := tls.LoadX509KeyPair(uri.CertFile, uri.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("certfile and keyfile: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", addr)
}

func (c *conn) handshake(uri amqp.URI) error {
	if err := c.write([]byte(wire.ProtocolHeader)); err != nil {
		return err
	}
	if err := c.expect(&wire.ConnectionStart{}); err != nil {
		return err
	}
	capabilities := wire.Table{}.
		Append("authentication_failure_close", wire.Bool(true)).
		Append("consumer_cancel_notify", wire.Bool(true))
	login := wire.ConnectionStartOk{
		ClientProperties: wire.Table{}.
			Append("connection_name", wire.String("kancil perf")).
			Append("capabilities", wire.Nested(capabilities)),
		Mechanism: "PLAIN",
		Response:  uri.PlainAuth().Response(),
		Locale:    "en_US",
	}
	if len(uri.AuthMechanism) > 0 && strings.EqualFold(uri.AuthMechanism[0], "EXTERNAL") {
		login.Mechanism, login.Response = "EXTERNAL", ""
	}
	if err := c.write(login.Append(nil, 0)); err != nil {
		return err
	}
	var offer wire.ConnectionTune
	if err := c.expect(&offer); err != nil {
		return err
	}
	c.frameMax = int(max(min(cmp.Or(offer.FrameMax, frameBytesMax), frameBytesMax), wire.FrameMinSize))
	tune := wire.ConnectionTuneOk{ChannelMax: channel, FrameMax: uint32(c.frameMax), Heartbeat: offer.Heartbeat}
	open := wire.ConnectionOpen{VirtualHost: uri.Vhost}
	if err := c.write(open.Append(tune.Append(nil, 0), 0)); err != nil {
		return err
	}
	if err := c.expect(&wire.ConnectionOpenOk{}); err != nil {
		return err
	}
	c.startHeartbeats(time.Duration(offer.Heartbeat) * time.Second)
	return c.call(&wire.ChannelOpen{}, &wire.ChannelOpenOk{})
}
