package protocol

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/internal/wire"
	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/raw"
)

func TestGreetingAnnouncesWhatClientsLookFor(t *testing.T) {
	b := start(t)
	greeting := raw.Dial(t, b.Addr).Start()
	equal(t, "version", fmt.Sprint(greeting.VersionMajor, greeting.VersionMinor), "0 9")
	equal(t, "locales", greeting.Locales, "en_US")
	for _, mechanism := range []string{"PLAIN", "AMQPLAIN"} {
		equal(t, mechanism+" offered", strings.Contains(" "+greeting.Mechanisms+" ", " "+mechanism+" "), true)
	}

	properties := connect(t, b).conn.Properties
	for _, name := range []string{"product", "version", "platform", "cluster_name", "copyright", "information"} {
		if text, _ := properties[name].(string); text == "" {
			t.Errorf("server property %s is %#v, want a string", name, properties[name])
		}
	}
	capabilities, _ := properties["capabilities"].(amqp.Table)
	for _, name := range []string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
		"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
	} {
		if capabilities[name] != true {
			t.Errorf("capability %s is %#v, want true", name, capabilities[name])
		}
	}
	if !harness.External() && properties["product"] != "Kancil" {
		t.Errorf("product is %q, want Kancil", properties["product"])
	}
}

func tuningOffer(t *testing.T, b *harness.Broker) wire.ConnectionTune {
	t.Helper()
	c := raw.Dial(t, b.Addr)
	c.Start()
	c.Login(raw.Guest())
	return *raw.Expect[*wire.ConnectionTune](c, 0)
}

func TestTuningOffersRabbitMQsDefaults(t *testing.T) {
	equal(t, "offer", tuningOffer(t, start(t)), wire.ConnectionTune{ChannelMax: 2047, FrameMax: 131072, Heartbeat: 60})
}

func TestTuningFollowsTheConfiguration(t *testing.T) {
	b := startProcess(t, "channel_max = 16", "frame_max = 16384", "heartbeat = 7")
	equal(t, "offer", tuningOffer(t, b), wire.ConnectionTune{ChannelMax: 16, FrameMax: 16384, Heartbeat: 7})
}

func amqplain(password string) string {
	return string(field("LOGIN", wire.String("guest")).Append("PASSWORD", wire.String(password)))
}

func TestGuestLogsInWithEitherMechanism(t *testing.T) {
	b := start(t)
	for mechanism, response := range map[string]string{"PLAIN": "\x00guest\x00guest", "AMQPLAIN": amqplain("guest")} {
		hello := raw.Guest()
		hello.Mechanism, hello.Response = mechanism, response
		roundTrip(t, connectRawAs(t, b, hello))
	}
}

func TestBadLoginIsRefused(t *testing.T) {
	b := start(t)
	const refused = "connection 403 0/0 ACCESS_REFUSED - Login was refused using authentication mechanism %s. " +
		"For details see the broker logfile."
	for name, test := range map[string]struct {
		change func(*raw.Hello)
		want   string
	}{
		"wrong password": {func(h *raw.Hello) { h.Response = "\x00guest\x00wrong" }, fmt.Sprintf(refused, "PLAIN")},
		"unknown user":   {func(h *raw.Hello) { h.Response = "\x00nobody\x00guest" }, fmt.Sprintf(refused, "PLAIN")},
		"AMQPLAIN": {
			func(h *raw.Hello) { h.Mechanism, h.Response = "AMQPLAIN", amqplain("wrong") }, fmt.Sprintf(refused, "AMQPLAIN"),
		},
		"client that expects no close": {
			func(h *raw.Hello) { h.Response, h.Capabilities = "\x00guest\x00wrong", nil }, raw.Dropped,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hello := raw.Guest()
			test.change(&hello)
			c := raw.Dial(t, b.Addr)
			c.Start()
			c.Login(hello)
			equal(t, "refusal", c.Refusal(), test.want)
		})
	}
}

func TestUnknownVirtualHostIsRefused(t *testing.T) {
	hello := raw.Guest()
	hello.VirtualHost = "nowhere"
	c := raw.Dial(t, start(t).Addr)
	c.Start()
	c.Login(hello)
	c.Tune(hello)
	equal(t, "refusal", c.Refusal(), "connection 530 10/40 NOT_ALLOWED - vhost nowhere not found")
}

func TestBrokenHandshakeNeverOpens(t *testing.T) {
	b := start(t)
	login := func(mechanism, response string) func(*raw.Conn) {
		return func(c *raw.Conn) { c.Login(raw.Hello{Mechanism: mechanism, Response: response}) }
	}
	tune := func(channelMax uint16, frameMax uint32) func(*raw.Conn) {
		return func(c *raw.Conn) {
			hello := raw.Guest()
			hello.Tune = wire.ConnectionTuneOk{ChannelMax: channelMax, FrameMax: frameMax}
			c.Login(hello)
			c.Tune(hello)
		}
	}
	for name, misstep := range map[string]func(*raw.Conn){
		"unknown mechanism":           login("NONESUCH", "\x00guest\x00guest"),
		"malformed PLAIN":             login("PLAIN", "guest"),
		"malformed AMQPLAIN":          login("AMQPLAIN", "\x05LOGINS\xff"),
		"open without login":          func(c *raw.Conn) { c.Send(0, &wire.ConnectionOpen{VirtualHost: "/"}) },
		"channel without login":       func(c *raw.Conn) { c.Send(1, &wire.ChannelOpen{}) },
		"frame_max below the minimum": tune(2047, 4095),
		"frame_max above the offer":   tune(2047, 131073),
		"channel_max above the offer": tune(2048, 131072),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := raw.Dial(t, b.Addr)
			c.Start()
			misstep(c)
			if frame, ok := c.Read(); ok {
				if _, isClose := frame.Method.(*wire.ConnectionClose); !isClose {
					t.Fatalf("got %v, want a close or a closed socket", frame)
				}
			}
		})
	}
}

func TestForeignProtocolGetsAHeaderBack(t *testing.T) {
	b := start(t)
	for _, header := range []string{"GET / HT", "AMQP\x00\x00\x07\x07"} {
		c := raw.Dial(t, b.Addr)
		c.Write([]byte(header))
		answer, _ := c.ReadBytes(len(wire.ProtocolHeader))
		equal(t, "start of the answer", string(answer[:4]), "AMQP")
		_, more := c.ReadBytes(1)
		equal(t, "socket still open", more, false)
	}
}

func TestStalledHandshakeIsDropped(t *testing.T) {
	b := startProcess(t, "handshake_timeout = 200")
	c := raw.Dial(t, b.Addr)
	c.Write([]byte("AM"))
	equal(t, "refusal", c.Refusal(), raw.Dropped)
}

func TestSilentPeerGetsHeartbeatsAndIsDropped(t *testing.T) {
	b := start(t)
	hello := raw.Guest()
	hello.Tune.Heartbeat = 1
	// The lively peer connects first, so it would be dropped first if its
	// heartbeats did not count.
	lively := connectRawAs(t, b, hello)
	silent := connectRawAs(t, b, hello)
	heartbeats := 0
	for frame, ok := silent.Read(); ok && frame.Type == wire.FrameHeartbeat; frame, ok = silent.Read() {
		if heartbeats++; heartbeats > 30 {
			t.Fatal("the silent peer is still connected after 30 heartbeats")
		}
		lively.Write(wire.AppendHeartbeat(nil))
	}
	if heartbeats == 0 {
		t.Error("the broker sent no heartbeat")
	}
	roundTrip(t, lively)
}

func TestBodiesAreCutToEachReceiversFrameMax(t *testing.T) {
	b := start(t)
	body := noise(300 * kib)
	for _, frameMax := range []uint32{4096, 8192, 131072} {
		t.Run(fmt.Sprint(frameMax), func(t *testing.T) {
			if frameMax < 8192 {
				harness.KancilOnly(t, "RabbitMQ 4 refuses frame_max 4096")
			}
			hello := raw.Guest()
			hello.Tune.FrameMax = frameMax
			narrow, wide := connectRawAs(t, b, hello), connect(t, b)
			q := wide.queue()

			wide.publish("", q, string(body))
			raw.Call[*wire.BasicGetOk](narrow, 1, &wire.BasicGet{Queue: q, NoAck: true})
			_, got := narrow.Content() // fails on a frame that is too large
			equal(t, "body intact for the narrow receiver", bytes.Equal(got, body), true)

			narrow.Publish(1, "", q, nil, body)
			wide.waitReady(q, 1)
			equal(t, "body intact for the wide receiver", bytes.Equal(wide.get(q).Body, body), true)
		})
	}
}

func TestPayloadOfAWholeFrameMaxIsTolerated(t *testing.T) {
	b := start(t)
	c, sender := connect(t, b), connectRaw(t, b)
	q, body := c.queue(), noise(131072)
	sender.Send(1, &wire.BasicPublish{RoutingKey: []byte(q)})
	sender.Write(wire.AppendContentHeader(nil, 1, uint64(len(body)), nil))
	sender.Write(raw.Frame(wire.FrameBody, 1, body))
	c.waitReady(q, 1)
	equal(t, "body intact", bytes.Equal(c.get(q).Body, body), true)
}

func TestChannelMaxBoundsTheCountAndNotTheNumbers(t *testing.T) {
	hello := raw.Guest()
	hello.Tune.ChannelMax = 2
	c := connectRawAs(t, start(t), hello)
	c.OpenChannel(65535)
	raw.Call[*wire.ChannelCloseOk](c, 65535, &wire.ChannelClose{ReplyCode: wire.ReplySuccess})
	c.OpenChannel(50)
	c.Send(2, &wire.ChannelOpen{})
	equal(t, "refusal", c.Refusal(),
		"connection 530 0/0 NOT_ALLOWED - number of channels opened (2) has reached the negotiated channel_max (2)")
}

func TestCloseIsAnsweredAndKeepsWhatWasPublished(t *testing.T) {
	b := start(t)
	c, sender := connect(t, b), connectRaw(t, b)
	q := c.queue()
	sender.Publish(1, "", q, nil, []byte("last words"))
	raw.Call[*wire.ConnectionCloseOk](sender, 0, &wire.ConnectionClose{ReplyCode: wire.ReplySuccess})
	c.wantDrained(q, "last words")
}

// amqplib takes turns among its channels, so their last acks follow its close.
func TestFramesThatFollowACloseDoNotResetTheSocket(t *testing.T) {
	c := connectRaw(t, start(t))
	raw.Call[*wire.ConnectionCloseOk](c, 0, &wire.ConnectionClose{ReplyCode: wire.ReplySuccess})
	// More than the sockets hold, so that the writes succeed only if the broker reads.
	late := bytes.Repeat(raw.Frame(wire.FrameHeartbeat, 0, nil), 128<<10)
	for range 16 {
		must(t, c.TryWrite(late))
	}
	c.Finish()
}

func TestAccessRequestIsAnswered(t *testing.T) {
	c := connectRaw(t, start(t))
	equal(t, "ticket", raw.Call[*wire.AccessRequestOk](c, 1, &wire.AccessRequest{Realm: "/data"}).Ticket, 1)
}
