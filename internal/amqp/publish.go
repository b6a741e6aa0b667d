package amqp

import (
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/wire"
)

func (ch *channel) startPublishing() *publishing {
	if ch.publishing == nil {
		ch.publishing = &publishing{publisher: ch.session.NewPublisher(&ch.meter), expects: wire.FrameMethod}
	}
	return ch.publishing
}

func (ch *channel) beginMessage(args []byte) error {
	var m wire.BasicPublish
	if err := m.Decode(args); err != nil {
		return err
	}
	if m.Immediate {
		return wire.Errorf(wire.NotImplemented, "immediate=true")
	}
	ch.touch()
	p := ch.startPublishing()
	p.message.Exchange, p.message.RoutingKey, p.message.Mandatory = m.Exchange, m.RoutingKey, m.Mandatory
	p.expects, p.borrowsHead = wire.FrameHeader, true
	return nil
}

// handleContent takes the next frame of a message.
func (ch *channel) handleContent(f *wire.Frame) (err error) {
	ch.touch()
	ch.published = true // a large body fills the store before it is complete
	p := ch.publishing
	switch {
	case f.Type == wire.FrameHeader && p.expects == wire.FrameHeader:
		err = p.addHeader(f.Payload, ch.server.options.MaxMessageBytes)
	case f.Type == p.expects:
		err = p.addBody(f.Payload, ch.session)
	case p.expects == wire.FrameHeader:
		err = wire.Errorf(wire.UnexpectedFrame, "expected content header for class 60, got non content header frame instead")
	default:
		err = wire.Errorf(wire.UnexpectedFrame, "expected content body, got non content body frame instead")
	}
	if err != nil || p.missing > 0 {
		return err
	}
	if err = ch.publish(p.complete()); err == nil {
		p.reset()
	}
	return err
}

func (ch *channel) publish(m *broker.Message) error {
	if ch.transaction != nil {
		return ch.transaction.Add(m)
	}
	routed, err := ch.publishing.publisher.Publish(m)
	if err == nil && !routed && m.Mandatory {
		ch.sendReturn(m)
	}
	return err
}

func (ch *channel) sendReturn(m *broker.Message) {
	method := wire.BasicReturn{ReplyCode: wire.NoRoute, ReplyText: "NO_ROUTE", Exchange: m.Exchange, RoutingKey: m.RoutingKey}
	o, properties := &ch.out, m.Properties.Raw()
	o.mu.Lock()
	defer o.mu.Unlock()
	b := method.Append(o.openLocked(contentBytes(len(m.Exchange)+len(m.RoutingKey)+len(properties)+len(m.Body))), ch.number)
	o.closeLocked(o.appendContentLocked(b, ch.number, properties, m.Body, m.Large))
	ch.due.Add(o)
}

// endPublishing hands over the channel's messages, and keeps what has arrived
// of an unfinished one, since the read's buffer is about to be reused.
func (ch *channel) endPublishing() {
	if p := ch.publishing; p != nil {
		p.publisher.Flush()
		p.keep()
		ch.account()
	}
}

// heldBytesMax bounds the unfinished messages of a connection. Beyond half of
// it their bodies move to the store, so only properties can reach it.
const heldBytesMax = 32 << 20

func (ch *channel) account() {
	p := ch.publishing
	held := p.held()
	ch.heldBytes += held - p.accounted
	p.accounted = held
}

func (c *connection) limitHeld() {
	if c.heldBytes <= heldBytesMax/2 || c.phase > running {
		return
	}
	for _, ch := range c.channels {
		if ch.publishing != nil {
			ch.publishing.moveToStore(c.session)
			ch.account()
		}
	}
	if c.heldBytes > heldBytesMax {
		c.fail(wire.Errorf(wire.ResourceError,
			"the properties of unfinished messages exceed the limit of %d bytes for a connection", heldBytesMax), wire.IDBasicPublish)
	}
}

func (ch *channel) selectConfirms() error {
	if ch.transaction != nil {
		return wire.Errorf(wire.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	if !ch.confirming {
		ch.show(func() { ch.confirming = true })
		ch.publisher().ConfirmTo((*confirmer)(ch))
	}
	return nil
}

// confirmer is a channel as its publisher sees it.
type confirmer channel

func (ch *confirmer) Confirm(first, last uint64, ok bool, due *flush.List) {
	o := &ch.out
	o.mu.Lock()
	defer o.mu.Unlock()
	ch.meter.Add(stats.Confirm, int(last-first+1))
	o.meter.Add(stats.Confirm, int(last-first+1))
	switch {
	case ch.closed:
	case ok:
		ack := wire.BasicAck{DeliveryTag: last, Multiple: first < last}
		o.closeLocked(ack.Append(o.openLocked(methodBytes), ch.number))
		due.Add(o)
	default:
		o.sendLocked(ch.number, &wire.BasicNack{DeliveryTag: last, Multiple: first < last}, due)
	}
}
