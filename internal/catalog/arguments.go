package catalog

import (
	"bytes"

	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wire"
)

// argumentError puts a wrong argument in RabbitMQ's words.
func argumentError(r resource, e *settings.Error) error {
	switch {
	case e == nil:
		return nil
	case e.Name == settings.DeadLetterExchange && e.Value.Kind != wire.KindString:
		return wrongType(r, e.Name, e.Value)
	}
	return wire.Errorf(wire.PreconditionFailed, "invalid arg '%s' for %s: %s", e.Name, r, e.Reason)
}

func checkQueueArguments(r resource, arguments wire.Table) error {
	_, err := settings.ForQueue(arguments)
	return argumentError(r, err)
}

// ConsumerSettings resolves the arguments of a consumer of the queue.
func (q *Queue) ConsumerSettings(arguments wire.Table) (settings.Consumer, error) {
	c, err := settings.ForConsumer(arguments)
	return c, argumentError(q.vhost.queueResource(q.Name), err)
}

var comparedQueueArguments = settings.ComparedQueueArguments()

func sameQueueArguments(r resource, received, current wire.Table) error {
	if bytes.Equal(received, current) {
		return nil
	}
	if err := checkQueueArguments(r, received); err != nil {
		return err
	}
	if err := sameField(r, settings.QueueType, label(received), label(current)); err != nil {
		return err
	}
	return sameArguments(r, comparedQueueArguments, received, current)
}

func label(arguments wire.Table) string {
	if v, ok := arguments.Get(settings.QueueType); ok {
		return string(v.Data)
	}
	return string(settings.Classic)
}

// Settings returns the rules that the queue runs by.
func (q *Queue) Settings() settings.Queue {
	if x := q.holds; x != nil {
		resolved, _ := settings.ForExchange(x.Kind, x.Arguments) // they were checked when declared
		return resolved.Holder
	}
	rules, _ := settings.ForQueue(q.Arguments)
	return rules
}
