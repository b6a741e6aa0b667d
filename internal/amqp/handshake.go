package amqp

import (
	"bytes"
	"context"
	"net"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/listen"
	"github.com/kancilmq/kancil/internal/wire"
)

// clientTraits are what a client said of itself that changes how it is served.
type clientTraits struct {
	cancelNotify  bool
	blockedNotify bool

	// kombu, whose client is py-amqp, takes any server but RabbitMQ to apply a
	// later per-consumer prefetch to the consumers already running. A Celery
	// worker raises it that way for each scheduled task that it holds.
	livePrefetch bool
}

func (s *Server) greeting() []byte {
	var capabilities wire.Table
	for _, name := range []string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
		"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
	} {
		capabilities = capabilities.Append(name, wire.Bool(true))
	}
	start := wire.ConnectionStart{
		VersionMinor: 9,
		ServerProperties: wire.Table{}.
			Append("capabilities", wire.Nested(capabilities)).
			Append("cluster_name", wire.String(s.broker.ClusterName())).
			Append("copyright", wire.String("Copyright The Kancil Authors")).
			Append("information", wire.String("Licensed under the Apache License 2.0")).
			Append("platform", wire.String("Go "+runtime.Version())).
			Append("product", wire.String("Kancil")).
			Append("version", wire.String(s.options.Version)),
		Mechanisms: strings.Join(s.options.Mechanisms, " "),
		Locales:    "en_US",
	}
	return start.Append(nil, 0)
}

// greet answers the protocol header.
func (c *connection) greet(header []byte) {
	// Some 0-9-1 clients, php-amqplib among them, have sent the header of 0-9.
	if string(header) != wire.ProtocolHeader && string(header) != "AMQP\x01\x01\x00\x09" {
		c.out.sendBytes([]byte(wire.ProtocolHeader), &c.due)
		c.server.options.Logger.Warn("a client does not speak AMQP 0-9-1", c.logAttrs("header", header)...)
		c.linger()
		return
	}
	c.out.sendBytes(c.server.greeting(), &c.due)
	c.phase = awaitingStartOk
}

func (c *connection) handshake(number uint16, method wire.Method) error {
	if number == 0 {
		switch m := method.(type) {
		case *wire.ConnectionStartOk:
			if c.phase == awaitingStartOk {
				c.logIn(m)
				return nil
			}
		case *wire.ConnectionTuneOk:
			if c.phase == awaitingTuneOk {
				return c.tune(m)
			}
		case *wire.ConnectionOpen:
			if c.phase == awaitingOpen {
				return c.open(m)
			}
		}
	}
	return wire.Errorf(wire.CommandInvalid, "unexpected %s during the handshake", method.ID())
}

func (c *connection) logIn(m *wire.ConnectionStartOk) {
	name, password, ok := credentials(m.Mechanism, []byte(m.Response))
	vouched, isVouched := c.socket.(*vouchedConn)
	if !isVouched && (!ok || !slices.Contains(c.server.options.Mechanisms, m.Mechanism)) {
		c.drop("its login is malformed, or its mechanism is not offered", "mechanism", m.Mechanism)
		return
	}
	if err := c.server.broker.Serving(); err != nil {
		c.fail(err, 0)
		return
	}
	var user broker.User
	var err error
	local := isLoopback(c.socket.RemoteAddr()) && !listen.Proxied(c.socket)
	if isVouched {
		user = vouched.user
	} else if m.Mechanism != "EXTERNAL" {
		ctx, cancel := context.WithTimeout(context.Background(), c.server.options.HandshakeTimeout)
		defer cancel()
		user, err = c.server.broker.Login(ctx, name, password, local)
	} else if name, err = listen.LoginName(c.socket, c.server.options.CertLogin); err == nil {
		user, err = c.server.broker.LoginExternal(name, local)
	}
	if err != nil {
		c.server.options.Logger.Warn("login refused", "peer", c.socket.RemoteAddr().String(), "user", name[:min(len(name), 255)], "cause", err)
		if !capable(m.ClientProperties, "authentication_failure_close") {
			c.phase = finished
			return
		}
		c.fail(wire.Errorf(wire.AccessRefused,
			"Login was refused using authentication mechanism %s. For details see the broker logfile.", m.Mechanism), 0)
		return
	}
	product, _ := m.ClientProperties.Get("product")
	c.user, c.info.Mechanism, c.info.Properties = user, m.Mechanism, bytes.Clone(m.ClientProperties)
	c.client = clientTraits{
		cancelNotify:  capable(m.ClientProperties, "consumer_cancel_notify"),
		blockedNotify: capable(m.ClientProperties, "connection.blocked"),
		livePrefetch:  string(product.Data) == "py-amqp",
	}
	o := &c.server.options
	c.out.send(0, &wire.ConnectionTune{ChannelMax: o.ChannelMax, FrameMax: o.FrameMax, Heartbeat: uint16(o.Heartbeat / time.Second)}, &c.due)
	c.phase = awaitingTuneOk
}

func credentials(mechanism string, response []byte) (name string, password []byte, ok bool) {
	switch mechanism {
	case "PLAIN": // identity to act as, name and password
		if parts := bytes.SplitN(response, []byte{0}, 3); len(parts) == 3 {
			return string(parts[1]), parts[2], true
		}
	case "EXTERNAL":
		return "", nil, true
	case "AMQPLAIN":
		if table := wire.Table(response); table.Validate() == nil {
			login, hasLogin := table.Get("LOGIN")
			secret, hasSecret := table.Get("PASSWORD")
			return string(login.Data), secret.Data, hasLogin && hasSecret
		}
	}
	return "", nil, false
}

func capable(properties wire.Table, capability string) bool {
	value, _ := properties.Get("capabilities")
	capabilities, _ := value.Table()
	value, _ = capabilities.Get(capability)
	has, _ := value.Bool()
	return has
}

// isLoopback is also true of a connection within the process, which has no IP address.
func isLoopback(addr net.Addr) bool {
	if tcp, ok := addr.(*net.TCPAddr); ok {
		return tcp.IP.IsLoopback()
	}
	return addr.Network() == "pipe"
}

func (c *connection) tune(m *wire.ConnectionTuneOk) error {
	o := &c.server.options
	switch {
	case m.FrameMax == 0 || m.FrameMax > o.FrameMax:
		return wire.Errorf(wire.NotAllowed, "negotiated frame_max = %d is higher than the maximum allowed value (%d)", m.FrameMax, o.FrameMax)
	case m.FrameMax < wire.FrameMinSize:
		return wire.Errorf(wire.NotAllowed, "negotiated frame_max = %d is lower than the minimum allowed value (%d)", m.FrameMax, wire.FrameMinSize)
	case o.ChannelMax != 0 && (m.ChannelMax == 0 || m.ChannelMax > o.ChannelMax):
		return wire.Errorf(wire.NotAllowed, "negotiated channel_max = %d is higher than the maximum allowed value (%d)", m.ChannelMax, o.ChannelMax)
	}
	c.frameMax, c.channelMax = int(m.FrameMax), int(m.ChannelMax)
	c.out.frameMax = c.frameMax // nobody else has the output yet
	c.info.FrameMax, c.info.ChannelMax, c.info.Heartbeat = c.frameMax, c.channelMax, time.Duration(m.Heartbeat)*time.Second
	c.pulse.start(c, c.info.Heartbeat)
	c.phase = awaitingOpen
	return nil
}

func (c *connection) open(m *wire.ConnectionOpen) (err error) {
	if c.session, err = c.server.broker.NewSession(c.user, m.VirtualHost, &c.due); err != nil {
		return err
	}
	c.info.Protocol, c.info.Peer, c.info.Local, c.info.ConnectedAt = "AMQP 0-9-1", c.socket.RemoteAddr(), c.socket.LocalAddr(), time.Now()
	c.info.Name = c.info.Peer.String() + " -> " + c.info.Local.String()
	if secured, ok := c.socket.(*listen.TLSConn); ok {
		c.info.TLS = new(secured.ConnectionState())
	}
	c.show(func() { c.out.meter = &c.session.Meter })
	c.setDeadline(time.Time{}) // before anyone can nudge
	if err := c.session.Connect(c); err != nil {
		return err
	}
	c.phase = running
	c.out.send(0, &wire.ConnectionOpenOk{}, &c.due)
	return nil
}
