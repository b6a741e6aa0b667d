package broker

import (
	"bytes"
	"log/slog"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/proxy"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// Consume attaches a consumer, which gets no message before its first Resume.
func (s *Session) Consume(spec ConsumerSpec, options shard.ConsumerOptions) (*Subscription, error) {
	spec.Queue = catalog.CleanName(spec.Queue)
	if partitions := s.vhost.Partitions(spec.Queue); partitions != nil && s.vhost.Find(spec.Queue) == nil {
		return s.consumePartitions(partitions, spec, options)
	}
	definition, err := s.findDefinition(catalog.Read, spec.Queue)
	if err != nil {
		return nil, err
	}
	return s.subscribe(definition, spec, options)
}

func (s *Session) subscribe(definition *catalog.Queue, spec ConsumerSpec, options shard.ConsumerOptions) (*Subscription, error) {
	sub := s.newSubscription(spec, options.Sink)
	if err := sub.add(definition, options, windowNumber(s.number, spec.Channel), proxy.Seat{}); err != nil {
		return nil, err
	}
	return sub, nil
}

// windowNumber tells apart the windows of this node, given an id from nextID.
func windowNumber(id uint64, channel uint16) uint64 { return id<<16 | uint64(channel) }

// add gives the subscription a consumer of a queue, wherever that is.
func (sub *Subscription) add(definition *catalog.Queue, options shard.ConsumerOptions, window uint64, seat proxy.Seat) error {
	if sub.session.broker.member != nil {
		return sub.attachFar(definition, options, window, seat)
	}
	q, err := sub.session.broker.hosted(definition)
	if err != nil {
		return err
	}
	return sub.attach(q, options)
}

func (s *Session) newSubscription(spec ConsumerSpec, sink shard.Sink) *Subscription {
	spec.Arguments = bytes.Clone(spec.Arguments)
	return &Subscription{Sink: sink, spec: spec, session: s}
}

// attach adds a part.
func (sub *Subscription) attach(q *queue, options shard.ConsumerOptions) (err error) {
	s, definition := sub.session, q.definition
	if options.Consumer, err = definition.ConsumerSettings(sub.spec.Arguments); err != nil {
		return err
	}
	p := &part{sub: sub, queue: q}
	options.Sink, options.DefaultTimeout = p, s.broker.options.ConsumerTimeout.Milliseconds()
	if q.isStream {
		err = p.readStream(options)
	} else {
		s.broker.notices.idle("consumer argument", settings.IdleConsumerArguments(sub.spec.Arguments), slog.String("queue", definition.Name))
		p.Consumer, err = q.Consume(options)
		err = q.refusal(err)
	}
	if err != nil {
		return err
	}
	if err := s.AllowQueue(catalog.Read, definition.Name); err != nil && !definition.Hidden() { // again, so that no revocation misses it
		p.Cancel(true, s.due)
		return err
	}
	sub.definition, sub.parts = p.queue.definition, append(sub.parts, p)
	return nil
}

// Get takes one message, as shard.Queue.Get does.
func (s *Session) Get(name string, noAck bool, take func(from *shard.Consumer, entry *store.Entry, left int)) (found bool, err error) {
	definition, err := s.findDefinition(catalog.Read, name)
	if err != nil {
		return false, err
	}
	if s.broker.member != nil {
		p, err := s.reach(definition)
		if err != nil {
			return false, err
		}
		found, err = p.Get(shard.QueueID(definition.ID()), noAck, take, s.due)
		return found, farRefusal(definition, err)
	}
	q, err := s.broker.hosted(definition)
	if err != nil {
		return false, err
	}
	return q.get(shard.ConsumerOptions{NoAck: noAck}, take, s.due)
}

func (q *queue) get(options shard.ConsumerOptions, take func(*shard.Consumer, *store.Entry, int), due *flush.List) (found bool, err error) {
	if q.isStream {
		return false, wire.Errorf(wire.NotImplemented, "basic.get not supported by stream queues %s", q.definition)
	}
	options.Timeout, options.DefaultTimeout = settings.None, q.broker.options.ConsumerTimeout.Milliseconds()
	found, err = q.Get(options, take, due)
	return found, q.refusal(err)
}
