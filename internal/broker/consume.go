package broker

import (
	"bytes"
	"log/slog"

	"github.com/kancilmq/kancil/internal/catalog"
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
	q, err := s.findQueue(catalog.Read, spec.Queue)
	if err != nil {
		return nil, err
	}
	sub := s.newSubscription(spec, options.Sink)
	if err := sub.attach(q, options); err != nil {
		return nil, err
	}
	return sub, nil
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
	sub.parts = append(sub.parts, p)
	return nil
}

// Get takes one message, as shard.Queue.Get does.
func (s *Session) Get(name string, noAck bool, take func(from *shard.Consumer, entry *store.Entry, left int)) (found bool, err error) {
	q, err := s.findQueue(catalog.Read, name)
	if err != nil {
		return false, err
	}
	if q.isStream {
		return false, wire.Errorf(wire.NotImplemented, "basic.get not supported by stream queues %s", q.definition)
	}
	options := shard.ConsumerOptions{NoAck: noAck, DefaultTimeout: s.broker.options.ConsumerTimeout.Milliseconds()}
	options.Timeout = settings.None
	found, err = q.Get(options, take, s.due)
	return found, q.refusal(err)
}
