package raw

import "github.com/kancilmq/kancil/internal/wire"

// Hello is what a client says during the handshake.
type Hello struct {
	Product      string
	Capabilities []string
	Mechanism    string
	Response     string
	Tune         wire.ConnectionTuneOk
	VirtualHost  string
}

// Guest returns the Hello of an up-to-date client that logs in as guest and
// wants no heartbeats.
func Guest() Hello {
	return Hello{
		Product:      "kancil-test",
		Capabilities: []string{"authentication_failure_close", "consumer_cancel_notify"},
		Mechanism:    "PLAIN",
		Response:     "\x00guest\x00guest",
		Tune:         wire.ConnectionTuneOk{ChannelMax: 2047, FrameMax: 131072},
		VirtualHost:  "/",
	}
}

// Start sends the protocol header and returns the broker's greeting.
func (c *Conn) Start() *wire.ConnectionStart {
	c.t.Helper()
	c.Write([]byte(wire.ProtocolHeader))
	return Expect[*wire.ConnectionStart](c, 0)
}

// Login sends connection.start-ok.
func (c *Conn) Login(h Hello) {
	c.t.Helper()
	var capabilities wire.Table
	for _, name := range h.Capabilities {
		capabilities = capabilities.Append(name, wire.Bool(true))
	}
	c.Send(0, &wire.ConnectionStartOk{
		ClientProperties: wire.Table(nil).
			Append("product", wire.String(h.Product)).
			Append("capabilities", wire.Nested(capabilities)),
		Mechanism: h.Mechanism,
		Response:  h.Response,
		Locale:    "en_US",
	})
}

// Tune returns the broker's offer, after answering it and asking for the virtual host.
func (c *Conn) Tune(h Hello) *wire.ConnectionTune {
	c.t.Helper()
	offer := Expect[*wire.ConnectionTune](c, 0)
	c.Send(0, &h.Tune, &wire.ConnectionOpen{VirtualHost: h.VirtualHost})
	c.frameMax = max(int(h.Tune.FrameMax), wire.FrameMinSize)
	return offer
}

// Handshake opens the connection and channel 1.
func (c *Conn) Handshake(h Hello) {
	c.t.Helper()
	c.Start()
	c.Login(h)
	c.Tune(h)
	Expect[*wire.ConnectionOpenOk](c, 0)
	c.OpenChannel(1)
}

// OpenChannel opens a channel.
func (c *Conn) OpenChannel(channel uint16) {
	c.t.Helper()
	Call[*wire.ChannelOpenOk](c, channel, &wire.ChannelOpen{})
}
