package protocol

import (
	"bytes"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/internal/wire"
	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/raw"
)

// Frames for channel 1.
func publishFrame() []byte           { return (&wire.BasicPublish{}).Append(nil, 1) }
func qosFrame() []byte               { return (&wire.BasicQos{}).Append(nil, 1) }
func headerFrame(size uint64) []byte { return wire.AppendContentHeader(nil, 1, size, nil) }
func bodyFrame(size int) []byte      { return raw.Frame(wire.FrameBody, 1, make([]byte, size)) }
func methodFrame(b ...byte) []byte   { return raw.Frame(wire.FrameMethod, 1, b) }

// frameCase is what a client sends after the handshake, and a pattern for the refusal.
type frameCase struct {
	frames []byte
	want   string
}

func exactly(text string) string { return "^" + regexp.QuoteMeta(text) + "$" }

func runFrameCases(t *testing.T, cases map[string]frameCase) {
	t.Helper()
	b := start(t)
	bystander := connect(t, b)
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			c := connectRaw(t, b)
			c.Write(test.frames)
			if got := c.Refusal(); !regexp.MustCompile(test.want).MatchString(got) {
				t.Fatalf("refusal:\n got %s\nwant %s", got, test.want)
			}
		})
	}
	bystander.wantWorking()
}

func TestMethodOutOfPlaceClosesTheConnection(t *testing.T) {
	const running = " CHANNEL_ERROR - unexpected method in connection state running"
	runFrameCases(t, map[string]frameCase{
		"unopened channel": {
			(&wire.BasicQos{}).Append(nil, 2), exactly("connection 504 60/10 CHANNEL_ERROR - expected 'channel.open'"),
		},
		"second channel.open": {
			(&wire.ChannelOpen{}).Append(nil, 1), exactly("connection 504 20/10 CHANNEL_ERROR - second 'channel.open' seen"),
		},
		"channel.open on channel 0": {(&wire.ChannelOpen{}).Append(nil, 0), exactly("connection 504 20/10" + running)},
		"basic.qos on channel 0":    {(&wire.BasicQos{}).Append(nil, 0), exactly("connection 504 60/10" + running)},
		"second connection.open":    {(&wire.ConnectionOpen{}).Append(nil, 0), exactly("connection 504 10/40" + running)},
		"connection.open on channel 1": {
			(&wire.ConnectionOpen{}).Append(nil, 1), exactly("connection 503 10/40 COMMAND_INVALID - unimplemented method"),
		},
		"method that only servers send": {
			(&wire.BasicQosOk{}).Append(nil, 1), exactly("connection 503 60/11 COMMAND_INVALID - unimplemented method"),
		},
	})
}

func TestFrameOutOfTurnClosesTheConnection(t *testing.T) {
	var (
		wantMethod = exactly("connection 505 0/0 UNEXPECTED_FRAME - expected method frame, got non method frame instead")
		wantHeader = exactly("connection 505 60/40 UNEXPECTED_FRAME - " +
			"expected content header for class 60, got non content header frame instead")
		wantBody = exactly("connection 505 60/40 UNEXPECTED_FRAME - expected content body, got non content body frame instead")
	)
	const anyText = `^connection 505 \S+ UNEXPECTED_FRAME - ` // RabbitMQ prints the frame as an Erlang term
	runFrameCases(t, map[string]frameCase{
		"header without publish":     {headerFrame(1), wantMethod},
		"body without publish":       {bodyFrame(1), wantMethod},
		"header on unopened channel": {wire.AppendContentHeader(nil, 2, 1, nil), wantMethod},
		"method for header":          {slices.Concat(publishFrame(), qosFrame()), wantHeader},
		"body for header":            {slices.Concat(publishFrame(), bodyFrame(1)), wantHeader},
		"method for body":            {slices.Concat(publishFrame(), headerFrame(5), bodyFrame(2), qosFrame()), wantBody},
		"header for body":            {slices.Concat(publishFrame(), headerFrame(5), headerFrame(5)), wantBody},
		"header of another class": {
			slices.Concat(publishFrame(), raw.Frame(wire.FrameHeader, 1, append([]byte{0, 50}, make([]byte, 12)...))),
			exactly("connection 505 60/40 UNEXPECTED_FRAME - expected content header for class 60, got one for class 50 instead"),
		},
		"header on channel 0":    {wire.AppendContentHeader(nil, 0, 1, nil), anyText},
		"body on channel 0":      {raw.Frame(wire.FrameBody, 0, []byte{1}), anyText},
		"heartbeat on channel 1": {raw.Frame(wire.FrameHeartbeat, 1, nil), anyText},
	})
}

func TestMalformedFrameClosesTheConnection(t *testing.T) {
	const frameError = `^connection 501 \S+ FRAME_ERROR - `
	wrongEnd := qosFrame()
	wrongEnd[len(wrongEnd)-1] = 0
	runFrameCases(t, map[string]frameCase{
		"wrong frame end":      {wrongEnd, frameError},
		"unknown frame type":   {raw.Frame(9, 1, []byte("abc")), frameError},
		"truncated method":     {methodFrame(0, 60, 0, 10, 0), frameError},
		"truncated method id":  {methodFrame(0, 60), frameError},
		"truncated header":     {slices.Concat(publishFrame(), raw.Frame(wire.FrameHeader, 1, []byte{0, 60, 0})), frameError},
		"frame over frame_max": {slices.Concat(publishFrame(), headerFrame(mib), bodyFrame(131073)), frameError},
		"frame of 4 GiB":       {[]byte{1, 0, 1, 0xff, 0xff, 0xff, 0xff, 0}, frameError},
	})
}

func TestUndecodableContentClosesTheConnectionWithAReason(t *testing.T) {
	harness.KancilOnly(t, "RabbitMQ drops the socket, fails internally or accepts these")
	const anyReason = `^connection (501|502|503|505|540) `
	var nested wire.Table
	for range 10_000 {
		nested = field("n", wire.Nested(nested))
	}
	declare := func(args wire.Table) []byte { return (&wire.QueueDeclare{Arguments: args}).Append(nil, 1) }
	message := func(properties []byte) []byte { return wire.AppendContentHeader(publishFrame(), 1, 0, properties) }
	runFrameCases(t, map[string]frameCase{
		"unknown method":            {methodFrame(0, 60, 3, 231), anyReason},
		"unknown class":             {methodFrame(3, 231, 0, 10), anyReason},
		"unknown field type":        {declare(wire.Table("\x01a?")), anyReason},
		"string longer than table":  {declare(wire.Table("\x01aS\xff\xff\xff\xffabc")), anyReason},
		"array longer than table":   {declare(wire.Table("\x01aA\x7f\xff\xff\xffV")), anyReason},
		"tables nested without end": {declare(nested), anyReason},
		"truncated properties":      {message([]byte{0x80, 0, 9, 'a'}), anyReason},
		"malformed headers":         {message(withHeaders(wire.Table("\x01a?"))), anyReason},
		"body over its stated size": {slices.Concat(publishFrame(), headerFrame(2), bodyFrame(5)), anyReason},
	})
}

func TestUnsupportedOptionClosesTheConnection(t *testing.T) {
	runFrameCases(t, map[string]frameCase{
		"immediate": {
			slices.Concat((&wire.BasicPublish{Immediate: true}).Append(nil, 1), headerFrame(0)),
			exactly("connection 540 60/40 NOT_IMPLEMENTED - immediate=true"),
		},
		"prefetch size": {
			(&wire.BasicQos{PrefetchSize: 1}).Append(nil, 1), exactly("connection 540 60/10 NOT_IMPLEMENTED - prefetch_size!=0 (1)"),
		},
		"recover without requeue": {
			(&wire.BasicRecover{}).Append(nil, 1), exactly("connection 540 60/110 NOT_IMPLEMENTED - requeue=false"),
		},
		"flow off": {(&wire.ChannelFlow{}).Append(nil, 1), exactly("connection 540 20/20 NOT_IMPLEMENTED - active=false")},
	})
}

func TestReplyTextIsValidUTF8HoweverItIsCut(t *testing.T) {
	harness.KancilOnly(t, "RabbitMQ fails internally on such a name")
	b := start(t)
	for _, name := range []string{strings.Repeat("é", 127) + "a", "a" + strings.Repeat("é", 127)} {
		c := connectRaw(t, b)
		refusal := raw.Call[*wire.ChannelClose](c, 1, &wire.QueueDeclare{Queue: name, Passive: true})
		equal(t, "reply code", refusal.ReplyCode, wire.NotFound)
		if text := refusal.ReplyText; !utf8.ValidString(text) || !strings.HasPrefix(text, "NOT_FOUND - no queue '"+name[:2]) {
			t.Errorf("reply text is %q", text)
		}
	}
}

func wantPeakMemoryBelow(t *testing.T, b *harness.Broker, limit int64) {
	t.Helper()
	if peak, ok := b.PeakMemoryBytes(); ok && peak >= limit {
		t.Errorf("the broker's memory peaked at %d MiB, want under %d MiB", peak/mib, limit/mib)
	}
}

func TestAnnouncedBodySizeCostsNoMemory(t *testing.T) {
	b := startProcess(t)
	c := connectRaw(t, b)
	for channel := uint16(2); channel < 500; channel++ {
		c.OpenChannel(channel)
		c.Send(channel, &wire.BasicPublish{})
		c.Write(wire.AppendBody(wire.AppendContentHeader(nil, channel, 128*mib, nil), channel, []byte("x"), 0))
	}
	roundTrip(t, c)
	for _, size := range []uint64{1 << 62, 1<<64 - 1} {
		absurd := connectRaw(t, b)
		absurd.Write(slices.Concat(publishFrame(), headerFrame(size), bodyFrame(1)))
	}
	connect(t, b).wantWorking()
	wantPeakMemoryBelow(t, b, 128*mib)
}

func TestHalfAMessageIsNeverDelivered(t *testing.T) {
	b := start(t)
	c := connect(t, b)
	q := c.queue()
	for _, size := range []int{100, 8 * mib} {
		sender := connectRaw(t, b)
		witness := raw.Call[*wire.QueueDeclareOk](sender, 1, &wire.QueueDeclare{Exclusive: true}).Queue
		sender.Send(1, &wire.BasicPublish{RoutingKey: []byte(q)})
		sender.Write(wire.AppendBody(headerFrame(uint64(size)), 1, make([]byte, size/2), 131072))
		sender.Drop()
		c.waitGone(c.hasQueue, witness)
	}
	c.publish("", q, "whole")
	c.wantDrained(q, "whole")
}

func TestDamagedConversationsHarmNobody(t *testing.T) {
	b := startProcess(t)
	bystander := connect(t, b)
	kept := bystander.queue()
	bystander.publish("", kept, "untouched")

	args := field("x-match", wire.String("any")).Append("CC", wire.Array(wire.String("q"), wire.Int(1)))
	var conversation []byte
	for _, method := range []wire.Method{
		&wire.ConfirmSelect{},
		&wire.ExchangeDeclare{Exchange: "x", Type: "headers", Arguments: args},
		&wire.QueueDeclare{Queue: "q", Arguments: args},
		&wire.QueueBind{Queue: "q", Exchange: "x", Arguments: args},
		&wire.BasicConsume{Queue: "q", ConsumerTag: "c", Arguments: args},
		&wire.BasicPublish{Exchange: []byte("x"), RoutingKey: []byte("q"), Mandatory: true},
	} {
		conversation = method.Append(conversation, 1)
	}
	conversation = wire.AppendContentHeader(conversation, 1, 3, withHeaders(args))
	conversation = append(conversation, bodyFrame(3)...)
	conversation = (&wire.BasicNack{Multiple: true}).Append(conversation, 1)

	random := rand.New(rand.NewPCG(1, 2))
	for range 400 {
		damaged := bytes.Clone(conversation)
		for range 1 + random.IntN(3) {
			damaged[random.IntN(len(damaged))] = byte(random.Uint32())
		}
		c := connectRaw(t, b)
		c.Write(damaged)
		c.Finish()
	}
	bystander.wantDrained(kept, "untouched")
}

func TestConsumerThatNeverReadsHarmsNobody(t *testing.T) {
	const count, size = 2000, 16 * kib // far more than the sockets between hold
	b := start(t)
	c := connect(t, b)
	x := c.exchange("fanout", nil)
	stuck, flowing := c.boundQueue(x, ""), c.boundQueue(x, "")
	deaf := connectRaw(t, b)
	raw.Call[*wire.BasicConsumeOk](deaf, 1, &wire.BasicConsume{Queue: stuck})

	c.publishNumbered(x, "", amqp.Transient, count, size)
	c.consumeNumbered(flowing, count, size)

	// The socket fails in the middle of a delivery, and one copy of each returns.
	deaf.Drop()
	c.waitReady(stuck, count)
	equal(t, "first message redelivered", c.consumeNumbered(stuck, count, size).Redelivered, true)
}
