package catalog

import (
	"bytes"
	"cmp"
	"slices"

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

func (v *VHost) checkQueue(spec *QueueSpec) error {
	if spec.Name == "" {
		return invalid("a queue needs a name")
	}
	r := v.queueResource(spec.Name)
	rules, err := settings.ForQueue(spec.Arguments)
	if err != nil {
		return argumentError(r, err)
	}
	if name := settings.Unfit(rules.Label, spec.Arguments); name != "" {
		return unfit(r, name, rules.Label)
	}
	switch {
	case rules.Label != settings.Stream:
	case !spec.Durable:
		return invalid("invalid property 'non-durable' for %s", r)
	case spec.Owner != 0:
		return invalid("invalid property 'exclusive-owner' for %s", r)
	case spec.AutoDelete:
		return invalid("invalid property 'auto-delete' for %s", r)
	}
	return nil
}

func unfit(r resource, argument string, label settings.Label) error {
	return invalid("invalid arg '%s' for %s of queue type rabbit_%s_queue", argument, r, label)
}

// ReaderSettings resolves the other arguments of a consumer of a stream.
func (q *Queue) ReaderSettings(arguments wire.Table, tag string) (settings.Reader, error) {
	r, err := settings.ForReader(arguments, tag)
	return r, argumentError(q.vhost.queueResource(q.Name), err)
}

// withDefaultType returns a spec's arguments with the vhost's default type, if
// that applies. As in RabbitMQ, it is not for queues that are meant to be brief.
func (v *VHost) withDefaultType(spec *QueueSpec) wire.Table {
	if _, stated := spec.Arguments.Get(settings.QueueType); stated || !spec.Lasts() || spec.AutoDelete || isGenerated(spec.Name) {
		return spec.Arguments
	}
	if label := v.DefaultQueueType(); label != settings.Classic {
		return slices.Clip(spec.Arguments).Append(settings.QueueType, wire.String(string(label)))
	}
	return spec.Arguments
}

// ConsumerSettings resolves the arguments of a consumer of the queue.
func (q *Queue) ConsumerSettings(arguments wire.Table) (settings.Consumer, error) {
	c, err := settings.ForConsumer(arguments)
	if name := settings.StreamOnly(arguments); name != "" && q.Label() != settings.Stream {
		return c, unfit(q.vhost.queueResource(q.Name), name, q.Label())
	}
	return c, argumentError(q.vhost.queueResource(q.Name), err)
}

var comparedQueueArguments = settings.ComparedQueueArguments()

func (q *Queue) sameArguments(spec *QueueSpec) error {
	if bytes.Equal(spec.Arguments, q.Arguments) {
		return nil
	}
	v, r := q.vhost, q.vhost.queueResource(q.Name)
	if _, err := settings.ForQueue(spec.Arguments); err != nil {
		return argumentError(r, err)
	}
	received := spec.Arguments
	if _, typed := q.Arguments.Get(settings.QueueType); typed { // or else a new default would break its redeclare
		received = v.withDefaultType(spec)
	}
	return cmp.Or(
		sameField(r, settings.QueueType, string(label(received)), string(q.Label())),
		sameArguments(r, comparedQueueArguments, received, q.Arguments),
	)
}

func label(arguments wire.Table) settings.Label {
	if v, ok := arguments.Get(settings.QueueType); ok {
		return settings.Label(v.Data)
	}
	return settings.Classic
}

// Label returns the queue's type.
func (q *Queue) Label() settings.Label { return label(q.Arguments) }

// Settings returns the rules that the queue runs by.
func (q *Queue) Settings() settings.Queue {
	if q.group != nil {
		return settings.ForGroup(q.GroupArguments())
	}
	if x := q.holds; x != nil {
		resolved, _ := settings.ForExchange(x.Kind, x.effective(x.Arguments)) // they were checked when declared
		return resolved.Holder
	}
	rules, _ := settings.ForQueue(q.effective(q.Arguments))
	rules.Paused = q.Paused()
	return rules
}
