package broker

import (
	"log/slog"

	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// A Subscription is a session's consumer of a queue.
type Subscription struct {
	*shard.Consumer
	queue queue
}

// Consume attaches a consumer, which gets no message before its first Resume.
func (s *Session) Consume(name string, options shard.ConsumerOptions, arguments wire.Table) (Subscription, error) {
	q, err := s.findQueue(name)
	if err != nil {
		return Subscription{}, err
	}
	if err := q.definition.CheckConsumerArguments(arguments); err != nil {
		return Subscription{}, err
	}
	for argument := range arguments.All() {
		s.broker.notices.idle("consumer argument", string(argument), slog.String("queue", name))
	}
	consumer, err := q.Consume(options)
	return Subscription{consumer, q}, q.refusal(err)
}

// Cancel ends a subscription, and with it perhaps an auto-delete queue.
func (s *Session) Cancel(sub Subscription) error {
	if sub.Consumer.Cancel(s.broker.stopping.Load()) {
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
	found, err = q.Get(noAck, take)
	return found, q.refusal(err)
}
