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

// A ConsumerSpec is how a client knows its consumer, and what it asked for.
type ConsumerSpec struct {
	Queue     string
	Channel   uint16
	Tag       string
	Arguments wire.Table
}

// A Subscription is a session's consumer of a queue.
type Subscription struct {
	*shard.Consumer
	shard.Sink
	spec    ConsumerSpec
	session *Session
	queue   *queue
}

// Consume attaches a consumer, which gets no message before its first Resume.
func (s *Session) Consume(spec ConsumerSpec, options shard.ConsumerOptions) (*Subscription, error) {
	q, err := s.findQueue(catalog.Read, spec.Queue)
	if err != nil {
		return nil, err
	}
	sub, err := s.subscribe(q, spec, options)
	if err != nil {
		return nil, err
	}
	if err := s.AllowQueue(catalog.Read, q.definition.Name); err != nil { // again, so that no revocation misses it
		sub.Cancel(true, s.due)
		return nil, err
	}
	return sub, nil
}

func (s *Session) subscribe(q *queue, spec ConsumerSpec, options shard.ConsumerOptions) (_ *Subscription, err error) {
	if options.Consumer, err = q.definition.ConsumerSettings(spec.Arguments); err != nil {
		return nil, err
	}
	s.broker.notices.idle("consumer argument", settings.IdleConsumerArguments(spec.Arguments), slog.String("queue", spec.Queue))
	spec.Queue, spec.Arguments = q.definition.Name, bytes.Clone(spec.Arguments)
	sub := &Subscription{Sink: options.Sink, spec: spec, session: s, queue: q}
	options.Sink, options.DefaultTimeout = sub, s.broker.options.ConsumerTimeout.Milliseconds()
	if sub.Consumer, err = q.Consume(options); err != nil {
		return nil, q.refusal(err)
	}
	return sub, nil
}

// Cancel ends a subscription, and with it perhaps an auto-delete queue.
func (s *Session) Cancel(sub *Subscription) error {
	if sub.Cancel(s.broker.stopping.Load(), s.due) {
		return s.finishDeletion(sub.queue)
	}
	return nil
}

// Get takes one message, as shard.Queue.Get does.
func (s *Session) Get(name string, noAck bool, take func(from *shard.Consumer, entry *store.Entry, left int)) (found bool, err error) {
	q, err := s.findQueue(catalog.Read, name)
	if err != nil {
		return false, err
	}
	options := shard.ConsumerOptions{NoAck: noAck, DefaultTimeout: s.broker.options.ConsumerTimeout.Milliseconds()}
	options.Timeout = settings.None
	found, err = q.Get(options, take, s.due)
	return found, q.refusal(err)
}
