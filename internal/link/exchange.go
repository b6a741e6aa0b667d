package link

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/route"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/transfer"
	"github.com/kancilmq/kancil/internal/wire"
)

// A federatedExchange gets the messages of an exchange upstream that its own
// bindings want. There it keeps what RabbitMQ would, under the same names:
//
//	exchange → (copies of the bindings) → "federation: x -> cluster A" → "federation: x -> cluster"
//
// The last is a durable queue, which holds messages while the link is down.
type federatedExchange struct {
	federated
	// plainFanout says that the upstream lacks the exchange type for federation.
	plainFanout bool
}

var purpose = slices.Clip(wire.Table{}.Append(settings.InternalPurpose, wire.String("federation")))

func (f *federatedExchange) openDestination(ctx context.Context) (*client.Conn, error) {
	return f.destination.dial(ctx, func(c *client.Conn) error { return c.InspectExchange(f.name) })
}

func (f *federatedExchange) queueName() string {
	name := "federation: " + f.remote + " -> " + f.cluster
	switch {
	case f.source.current().Vhost != f.vhost:
		name += ":" + f.vhost + ":" + f.name
	case f.remote != f.name:
		name += ":" + f.name
	}
	return fitName(name)
}

func (f *federatedExchange) openSource(ctx context.Context) (source transfer.Source, err error) {
	var b *binder
	// The bindings have a connection of their own, since that of the messages is not always read.
	control, err := f.source.dial(ctx, func(c *client.Conn) error {
		b = &binder{federatedExchange: f, conn: c, queueName: f.queueName(),
			border: route.Border{To: route.Site{Cluster: f.cluster, VHost: f.vhost}, MaxHops: f.federation.MaxHops},
			from:   route.Site{Cluster: c.ServerProperty("cluster_name"), VHost: f.source.current().Vhost}}
		if err := f.declare(c, b.queueName); err != nil {
			return err
		}
		return b.takeOver()
	})
	if err != nil {
		return source, err
	}
	if b.from == b.border.To && f.federation.MaxHops > 1 && !f.source.current().Local {
		f.logger.Warn("the upstream has this broker's cluster name, so further hops look like loops; name them apart with set_cluster_name")
	}
	source = transfer.Source{Queue: b.queueName, Tag: f.consumerTag(), Beside: b.follow, Release: control.Close, Edit: f.editor(f.relabeller(b))}
	if source.Conn, err = f.source.dial(ctx, nil); err != nil {
		control.Close()
	}
	return source, err
}

func (f *federatedExchange) declare(c *client.Conn, queue string) error {
	x, u := f.exchange, f.federation
	err := c.EnsureExchange(wire.ExchangeDeclare{Exchange: f.remote, Type: x.Kind, Durable: x.Durable, AutoDelete: x.AutoDelete, Arguments: x.Arguments})
	if err != nil {
		return err
	}
	arguments := purpose.Append(settings.QueueType, wire.String(string(u.QueueType)))
	if u.Expires != settings.None {
		arguments = arguments.Append("x-expires", wire.Int(u.Expires))
	}
	if u.TTL != settings.None {
		arguments = arguments.Append("x-message-ttl", wire.Int(u.TTL))
	}
	err = c.Call(&wire.QueueDeclare{Queue: queue, Durable: true, Arguments: arguments}, &wire.QueueDeclareOk{})
	if client.Refused(err, wire.PreconditionFailed) {
		if _, missing := c.InspectQueue(queue); missing == nil { // its messages matter more
			f.logger.Warn("a link's queue upstream keeps its old expires, message-ttl and queue-type until it is deleted", "error", err)
			return nil
		}
	}
	return err
}

func (f *federatedExchange) relabeller(b *binder) func(*transfer.Message, wire.Table) wire.Table {
	hopOf := func(redelivered bool) wire.Table {
		return f.origin().Append("redelivered", wire.Bool(redelivered)).
			Append("cluster-name", wire.String(b.from.Cluster)).Append("vhost", wire.String(b.from.VHost))
	}
	first, again, exchange := hopOf(false), hopOf(true), []byte(f.name)
	return func(m *transfer.Message, headers wire.Table) wire.Table {
		m.Exchange, m.Drop = exchange, !b.border.Admits(headers)
		if m.Redelivered {
			return withHop(headers, route.ReceivedFrom, again)
		}
		return withHop(headers, route.ReceivedFrom, first)
	}
}

func (f *federatedExchange) removeDeclared(ctx context.Context) error {
	if f.federation.KeepResources {
		return nil
	}
	err := f.source.visit(ctx, func(c *client.Conn) error {
		queue := f.queueName()
		return cmp.Or(c.Call(&wire.QueueDelete{Queue: queue}, &wire.QueueDeleteOk{}), deleteExchange(c, queue+" A"), deleteExchange(c, queue+" B"))
	})
	if err != nil {
		return fmt.Errorf("queue %q: %w", f.queueName(), err)
	}
	return nil
}

func deleteExchange(c *client.Conn, name string) error {
	return c.Call(&wire.ExchangeDelete{Exchange: name}, &wire.ExchangeDeleteOk{})
}
