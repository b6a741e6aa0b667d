package broker

import (
	"log/slog"

	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// A Subscription is a session's consumer of a queue.
type Subscription struct {
	*shard.Consumer
	queue *queue
}

// Consume attaches a consumer, which gets no message before its first Resume.
func (s *Session) Consume(name string, options shard.ConsumerOptions, arguments wire.Table) (Subscription, error) {
	q, err := s.findQueue(name)
	if err != nil {
		return Subscription{}, err
	}
	if options.Consumer, err = q.definition.ConsumerSettings(arguments); err != nil {
		return Subscription{}, err
	}
	s.broker.notices.idle("consumer argument", settings.IdleConsumerArguments(arguments), slog.String("queue", name))
	options.DefaultTimeout = s.broker.options.ConsumerTimeout.Milliseconds()
	consumer, err := q.Consume(options)
	return Subscription{consumer, q}, q.refusal(err)
}

// Cancel ends a subscription, and with it perhaps an auto-delete queue.
func (s *Session) Cancel(sub Subscription) error {
	if sub.Cancel(s.broker.stopping.Load(), s.due) {
		return s.finishDeletion(sub.queue)
	}
	return nil
}

// Get takes one message, as shard.Queue.Get does.
func (s *Session) Get(name string, noAck bool, take func(from *shard.Consumer, entry *store.Entry, left int)) (found bool, err error) {
	q, err := s.findQueue(name)
	if err != nil {
		return false, err
	}
	found, err = q.Get(shard.ConsumerOptions{
		NoAck: noAck, Consumer: settings.Consumer{Timeout: settings.None}, DefaultTimeout: s.broker.options.ConsumerTimeout.Milliseconds(),
	}, take, s.due)
	return found, q.refusal(err)
}
