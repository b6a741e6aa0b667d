package amqp

import (
	"math"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/wire"
)

// count fits a number of messages into a reply.
func count(n int) uint32 { return uint32(min(int64(n), math.MaxUint32)) }

func (ch *channel) declareExchange(m *wire.ExchangeDeclare) error {
	if m.Passive {
		return ch.answer(ch.session.CheckExchange(m.Exchange), &wire.ExchangeDeclareOk{}, m.NoWait)
	}
	err := ch.session.DeclareExchange(catalog.ExchangeSpec{
		Name: m.Exchange, Kind: m.Type, Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal, Arguments: m.Arguments,
	})
	return ch.answer(err, &wire.ExchangeDeclareOk{}, m.NoWait)
}

func exchangeBinding(source, destination, key string, arguments wire.Table) catalog.BindingSpec {
	return catalog.BindingSpec{Source: source, Destination: destination, ToExchange: true, Key: key, Arguments: arguments}
}

// queueName fills in an empty name with the channel's last declared queue.
func (ch *channel) queueName(name string) (string, error) {
	switch {
	case name != "":
		return name, nil
	case ch.lastQueue == "":
		return "", wire.Errorf(wire.NotFound, "no previously declared queue")
	}
	return ch.lastQueue, nil
}

func (ch *channel) declareQueue(m *wire.QueueDeclare) (err error) {
	var status broker.QueueStatus
	if m.Passive {
		status, err = ch.inspectQueue(m)
	} else {
		spec := catalog.QueueSpec{Name: m.Queue, Durable: m.Durable, AutoDelete: m.AutoDelete, Arguments: m.Arguments}
		status, err = ch.session.DeclareQueue(spec, m.Exclusive)
	}
	ch.lastQueue = status.Name
	ok := wire.QueueDeclareOk{Queue: status.Name, MessageCount: count(status.Ready), ConsumerCount: count(status.Consumers)}
	return ch.answer(err, &ok, m.NoWait)
}

// withBinding binds or unbinds a queue.
func (ch *channel) withBinding(change func(catalog.BindingSpec) error, exchange, queue, key string, arguments wire.Table) error {
	name, err := ch.queueName(queue)
	if err != nil {
		return err
	}
	if queue == "" && key == "" {
		key = name
	}
	return change(catalog.BindingSpec{Source: exchange, Destination: name, Key: key, Arguments: arguments})
}

func (ch *channel) purgeQueue(m *wire.QueuePurge) error {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	purged, err := ch.session.PurgeQueue(name)
	return ch.answer(err, &wire.QueuePurgeOk{MessageCount: count(purged)}, m.NoWait)
}

func (ch *channel) deleteQueue(m *wire.QueueDelete) error {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	deleted, err := ch.session.DeleteQueue(name, m.IfUnused, m.IfEmpty)
	return ch.answer(err, &wire.QueueDeleteOk{MessageCount: count(deleted)}, m.NoWait)
}
