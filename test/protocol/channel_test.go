package protocol

import (
	"bytes"
	"testing"

	"github.com/kancilmq/kancil/internal/wire"
	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/raw"
)

func TestChannelErrorSparesTheOtherChannels(t *testing.T) {
	c := connect(t, start(t))
	other := c.channel()
	must(t, c.Ack(1, false))
	c.wantClosed(406, "PRECONDITION_FAILED - unknown delivery tag 1")
	other.wantWorking()
}

func TestFailedChannelIgnoresFramesAndIsReusable(t *testing.T) {
	b := start(t)
	c, failing := connect(t, b), connectRaw(t, b)
	q := c.queue()
	c.publish("", q, "held")
	raw.Call[*wire.BasicGetOk](failing, 1, &wire.BasicGet{Queue: q})
	failing.Content()

	raw.Call[*wire.ChannelClose](failing, 1, &wire.BasicAck{DeliveryTag: 99})
	failing.Publish(1, "", q, nil, []byte("ignored"))
	failing.Send(1, &wire.QueueDelete{Queue: q}, &wire.ChannelCloseOk{})
	failing.OpenChannel(1)

	c.waitReady(q, 1)
	got := raw.Call[*wire.BasicGetOk](failing, 1, &wire.BasicGet{Queue: q})
	_, body := failing.Content()
	equal(t, "body", string(body), "held")
	equal(t, "delivery tag", got.DeliveryTag, 1)
	equal(t, "redelivered", got.Redelivered, true)
	equal(t, "messages left", got.MessageCount, 0)
}

func TestChannelClosesMayCross(t *testing.T) {
	c := connectRaw(t, start(t))
	raw.Call[*wire.ChannelClose](c, 1, &wire.BasicAck{DeliveryTag: 99})
	raw.Call[*wire.ChannelCloseOk](c, 1, &wire.ChannelClose{ReplyCode: wire.ReplySuccess})
	c.Send(1, &wire.ChannelCloseOk{})
	c.OpenChannel(1)
	roundTrip(t, c)
}

func TestContentOfTwoChannelsMayInterleave(t *testing.T) {
	b := start(t)
	c, sender := connect(t, b), connectRaw(t, b)
	first, second := c.queue(), c.queue()
	sender.OpenChannel(2)
	sender.Write(bytes.Join([][]byte{
		(&wire.BasicPublish{RoutingKey: []byte(first)}).Append(nil, 1),
		(&wire.BasicPublish{RoutingKey: []byte(second)}).Append(nil, 2),
		wire.AppendContentHeader(nil, 2, 4, nil),
		wire.AppendContentHeader(nil, 1, 4, nil),
		raw.Frame(wire.FrameBody, 1, []byte("ab")),
		raw.Frame(wire.FrameBody, 2, []byte("wx")),
		wire.AppendHeartbeat(nil),
		raw.Frame(wire.FrameBody, 2, []byte("yz")),
		raw.Frame(wire.FrameBody, 1, []byte("cd")),
	}, nil))
	c.wantDrained(first, "abcd")
	c.wantDrained(second, "wxyz")
}

func TestFramesMayArriveAByteAtATime(t *testing.T) {
	b := start(t)
	c, sender := connect(t, b), connectRaw(t, b)
	q := c.queue()
	frames := (&wire.BasicPublish{RoutingKey: []byte(q)}).Append(nil, 1)
	frames = wire.AppendContentHeader(frames, 1, 7, withText(wire.PropertyType, "slow"))
	for _, octet := range wire.AppendBody(frames, 1, []byte("trickle"), 0) {
		sender.Write([]byte{octet})
		c.inspect(q) // gives the broker time to read the byte alone
	}
	c.wantDrained(q, "trickle")
}

func TestNoWaitMethodsActAndAreNotAnswered(t *testing.T) {
	b := start(t)
	c := connectRaw(t, b)
	q, outer, inner := harness.Name("q"), harness.Name("x"), harness.Name("x")
	c.Send(1,
		&wire.ConfirmSelect{NoWait: true},
		&wire.ExchangeDeclare{Exchange: outer, Type: "fanout", NoWait: true},
		&wire.ExchangeDeclare{Exchange: inner, Type: "fanout", NoWait: true},
		&wire.ExchangeBind{Source: outer, Destination: inner, NoWait: true},
		&wire.QueueDeclare{Queue: q, Durable: true, NoWait: true},
		&wire.QueueBind{Queue: q, Exchange: inner, NoWait: true},
		&wire.BasicConsume{Queue: q, ConsumerTag: "brief", NoWait: true},
		&wire.BasicCancel{ConsumerTag: "brief", NoWait: true})
	c.Publish(1, outer, "", nil, nil)
	raw.Expect[*wire.BasicAck](c, 1)
	passive := &wire.QueueDeclare{Queue: q, Passive: true}
	equal(t, "queue", *raw.Call[*wire.QueueDeclareOk](c, 1, passive), wire.QueueDeclareOk{Queue: q, MessageCount: 1})

	c.Send(1, &wire.QueuePurge{Queue: q, NoWait: true})
	equal(t, "messages after the purge", raw.Call[*wire.QueueDeclareOk](c, 1, passive).MessageCount, 0)

	c.Send(1,
		&wire.ExchangeUnbind{Source: outer, Destination: inner, NoWait: true},
		&wire.ExchangeDelete{Exchange: outer, IfUnused: true, NoWait: true},
		&wire.QueueDelete{Queue: q, NoWait: true})
	roundTrip(t, c)
	observer := connect(t, b)
	equal(t, "queue exists", observer.hasQueue(q), false)
	equal(t, "exchange exists", observer.hasExchange(outer), false)
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	c := connectRaw(t, start(t))
	q := harness.Name("q")
	c.Send(1,
		&wire.QueueDeclare{Queue: q, Durable: true},
		&wire.BasicQos{PrefetchCount: 1},
		&wire.QueueBind{Queue: q, Exchange: "amq.direct"},
		&wire.BasicGet{Queue: q},
		&wire.QueueDelete{Queue: q})
	equal(t, "queue", raw.Expect[*wire.QueueDeclareOk](c, 1).Queue, q)
	raw.Expect[*wire.BasicQosOk](c, 1)
	raw.Expect[*wire.QueueBindOk](c, 1)
	raw.Expect[*wire.BasicGetEmpty](c, 1)
	raw.Expect[*wire.QueueDeleteOk](c, 1)
}
