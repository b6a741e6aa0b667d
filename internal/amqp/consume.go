package amqp

import (
	"errors"
	"maps"
	"slices"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// A subscription is a consumer on a channel, and its queue's sink.
type subscription struct {
	*broker.Subscription
	channel *channel
	tag     string
	noAck   bool
	replies bool // it consumes direct replies

	// Guarded by output.mu.
	announced bool // the client has been told of it
	ended     bool // by its queue
	stalled   bool // it is in output.stalled
}

func (ch *channel) setQos(m *wire.BasicQos) error {
	if m.PrefetchSize != 0 {
		return wire.Errorf(wire.NotImplemented, "prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	ch.reply(&wire.BasicQosOk{}, false)
	if m.Global {
		ch.window.SetLimit(int(m.PrefetchCount))
	} else {
		ch.window.SetLimit(0)
		ch.show(func() { ch.prefetch = int(m.PrefetchCount) })
	}
	for _, sub := range ch.allSubscriptions() {
		if !m.Global && ch.client.livePrefetch {
			sub.SetPrefetch(ch.prefetch, &ch.due)
		}
		sub.Resume(&ch.due)
	}
	return nil
}

func (ch *channel) allSubscriptions() []*subscription {
	ch.out.mu.Lock()
	defer ch.out.mu.Unlock()
	return slices.Collect(maps.Values(ch.subscriptions))
}

// resumeWindow offers the room that settling has made in a channel-wide
// prefetch. The order is random, so that no queue can keep it from the others.
func (ch *channel) resumeWindow() {
	if ch.windowChanged && (ch.window.Limited() || ch.sharing) {
		for _, sub := range ch.allSubscriptions() {
			sub.Resume(&ch.due)
		}
	}
	ch.windowChanged = false
}

func (ch *channel) subscription(tag string) *subscription {
	ch.out.mu.Lock()
	defer ch.out.mu.Unlock()
	return ch.subscriptions[tag]
}

func (ch *channel) consume(m *wire.BasicConsume) error {
	queue, err := ch.queueName(m.Queue)
	sub := &subscription{channel: ch, tag: m.ConsumerTag, noAck: m.NoAck, replies: queue == broker.ReplyTo}
	if err != nil || ch.departed && !sub.replies {
		return err
	}
	if sub.tag == "" {
		sub.tag = catalog.GenerateName("amq.ctag-")
	} else if ch.subscription(sub.tag) != nil {
		return wire.Errorf(wire.NotAllowed, "attempt to reuse consumer tag '%s'", sub.tag)
	}
	if limit := ch.server.options.ConsumersMax; limit > 0 && len(ch.allSubscriptions()) >= limit {
		return wire.Errorf(wire.NotAllowed, "reached maximum (%d) of consumers per channel", limit)
	}
	options := shard.ConsumerOptions{Sink: sub, NoAck: m.NoAck, Exclusive: m.Exclusive, Prefetch: ch.prefetch, Window: &ch.window}
	spec := broker.ConsumerSpec{Queue: queue, Channel: ch.number, Tag: sub.tag, Named: m.ConsumerTag != "", Arguments: m.Arguments}
	if sub.replies {
		sub.Subscription, err = ch.publisher().ConsumeReplies(spec, options)
	} else {
		sub.Subscription, err = ch.session.Consume(spec, options)
	}
	if err != nil {
		return err
	}

	o := &ch.out
	o.mu.Lock()
	if ch.sharing = ch.sharing || sub.Shared(); ch.subscriptions == nil {
		ch.subscriptions = map[string]*subscription{}
	}
	ch.subscriptions[sub.tag], sub.announced = sub, true
	if !m.NoWait {
		o.sendLocked(ch.number, &wire.BasicConsumeOk{ConsumerTag: sub.tag}, &ch.due)
	}
	if sub.ended {
		sub.announceEndLocked(&ch.due)
	}
	o.mu.Unlock()
	sub.Resume(&ch.due)
	return nil
}

func (ch *channel) cancel(tag string) error {
	ch.out.mu.Lock()
	sub := ch.subscriptions[tag]
	delete(ch.subscriptions, tag)
	ch.out.mu.Unlock()
	if sub == nil {
		return nil
	}
	return ch.session.Cancel(sub.Subscription)
}

func (ch *channel) cancelAll() {
	for _, sub := range ch.allSubscriptions() {
		_ = ch.cancel(sub.tag) // only storage can fail, which the broker reports
	}
	ch.out.mu.Lock()
	timedOut := ch.timedOut
	ch.timedOut = nil
	ch.out.mu.Unlock()
	for _, sub := range timedOut {
		_ = ch.session.Cancel(sub.Subscription)
	}
}

// Room implements shard.Sink.
func (sub *subscription) Room() int {
	o := &sub.channel.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if sub.channel.closed {
		return 0
	}
	room := o.roomLocked()
	if room == 0 {
		sub.stallLocked() // whoever filled the output has yet to flush it, and so will see this
	}
	return room
}

// stallLocked has the output's next flush resume the consumer, once there is room.
func (sub *subscription) stallLocked() {
	if o := &sub.channel.out; !sub.stalled && !o.sealed {
		sub.stalled, o.stalled = true, append(o.stalled, sub)
	}
}

// Deliver implements shard.Sink.
func (sub *subscription) Deliver(from *shard.Consumer, entries []store.Entry, due *flush.List) {
	ch := sub.channel
	size := 0
	for i := range entries {
		size += contentBytes(len(sub.tag) + len(entries[i].Message))
	}
	shard.CountDeliveries(&ch.meter, stats.Deliver, sub.noAck, entries)
	method := wire.BasicDeliver{ConsumerTag: sub.tag}

	o := &ch.out
	o.mu.Lock()
	defer o.mu.Unlock()
	b := o.openLocked(size)
	for i := range entries {
		e := &entries[i]
		var properties, body []byte
		if method.Exchange, method.RoutingKey, properties, body = e.Message.Parts(); e.Deliveries > 0 {
			properties = broker.WithDeliveryCount(properties, e.Deliveries)
		}
		method.DeliveryTag, method.Redelivered = ch.tagLocked(from, e, sub.noAck), e.Redelivered
		b = o.appendContentLocked(method.Append(b, ch.number), ch.number, properties, body, e.Large)
	}
	o.closeLocked(b)
	due.Add(o)
}

// tagLocked numbers a delivery, and remembers it until it is settled.
func (ch *channel) tagLocked(from *shard.Consumer, e *store.Entry, noAck bool) uint64 {
	ch.lastTag++
	if !noAck {
		ch.unacked.add(delivery{ch.lastTag, e.Seq, from})
	}
	return ch.lastTag
}

// Ended implements shard.Sink.
func (sub *subscription) Ended(reason error, due *flush.List) {
	ch := sub.channel
	o := &ch.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if sub.ended = true; sub.announced {
		sub.announceEndLocked(due)
	}
	if errors.Is(reason, shard.ErrTimedOut) {
		if queue, ok := sub.AutoDeletes(); ok {
			if ch.timedOut == nil {
				ch.timedOut = map[shard.QueueID]*subscription{}
			}
			ch.timedOut[queue] = sub
		}
	}
	if ch.window.Limited() { // a timeout has made room in it
		for _, other := range ch.subscriptions {
			other.stallLocked()
		}
		due.Add(o)
	}
}

func (sub *subscription) announceEndLocked(due *flush.List) {
	ch := sub.channel
	if ch.subscriptions[sub.tag] != sub {
		return // the client is cancelling it too
	}
	delete(ch.subscriptions, sub.tag)
	if ch.client.cancelNotify && !ch.closed {
		ch.out.sendLocked(ch.number, &wire.BasicCancel{ConsumerTag: sub.tag, NoWait: true}, due)
	}
}

func (ch *channel) get(m *wire.BasicGet) error {
	queue, err := ch.queueName(m.Queue)
	if err != nil || ch.departed {
		return err
	}
	found, err := ch.session.Get(queue, m.NoAck, func(from *shard.Consumer, e *store.Entry, left int) {
		shard.CountDeliveries(&ch.meter, stats.Get, m.NoAck, []store.Entry{*e})
		exchange, key, properties, body := e.Message.Parts()
		if e.Deliveries > 0 {
			properties = broker.WithDeliveryCount(properties, e.Deliveries)
		}
		o := &ch.out
		o.mu.Lock()
		defer o.mu.Unlock()
		method := wire.BasicGetOk{
			DeliveryTag: ch.tagLocked(from, e, m.NoAck), Redelivered: e.Redelivered,
			Exchange: exchange, RoutingKey: key, MessageCount: count(left),
		}
		b := method.Append(o.openLocked(contentBytes(len(e.Message))), ch.number)
		o.closeLocked(o.appendContentLocked(b, ch.number, properties, body, e.Large))
		ch.due.Add(o)
	})
	if err == nil && !found {
		ch.meter.Add(stats.GetEmpty, 1)
	}
	return ch.answer(err, &wire.BasicGetEmpty{}, found)
}
