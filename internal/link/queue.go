package link

import (
	"bytes"
	"context"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/route"
	"github.com/kancilmq/kancil/internal/transfer"
	"github.com/kancilmq/kancil/internal/wire"
)

// A federatedQueue takes messages from a queue upstream while its own consumers
// would otherwise wait. It yields to the consumers there, and does not count such
// links among its own, so messages move only towards someone who takes them.
type federatedQueue struct{ federated }

func (f *federatedQueue) openDestination(ctx context.Context) (*client.Conn, error) {
	return f.destination.dial(ctx, nil)
}

func (f *federatedQueue) openSource(ctx context.Context) (source transfer.Source, err error) {
	source = transfer.Source{Queue: f.remote, Tag: f.consumerTag(), Arguments: wire.Table{}.Append("x-priority", wire.Int(-1))}
	// The destination's own connection may be blocked, and is busy with confirms.
	local, err := f.destination.dial(ctx, nil)
	if err != nil {
		return source, err
	}
	source.Conn, err = f.source.dial(ctx, func(c *client.Conn) error {
		// Not auto-delete even if this one is, or the link's first pause would delete it.
		_, err := c.EnsureQueue(wire.QueueDeclare{Queue: f.remote, Durable: f.queue.Durable, Arguments: f.queue.Arguments})
		return err
	})
	if err != nil {
		local.Close()
		return source, err
	}
	question := wire.QueueDeclare{Queue: f.name, Passive: true, Arguments: wire.Table{}.Append(wire.DemandArgument, wire.Bool(true))}
	source.Wanted = func(ctx context.Context) (bool, error) {
		var state wire.QueueDeclareOk
		err := local.During(ctx, func() error { return local.Call(&question, &state) })
		return state.MessageCount == 0 && state.ConsumerCount > 0, err
	}
	source.Release, source.Edit = local.Close, f.editor(f.relabeller())
	return source, nil
}

func (f *federatedQueue) relabeller() func(*transfer.Message, wire.Table) wire.Table {
	origin, key := f.origin(), []byte(f.name)
	return func(m *transfer.Message, headers wire.Table) wire.Table {
		trail, _ := headers.Get(route.ReceivedFrom)
		if trail.Kind != wire.KindArray {
			const exchange, routingKey = "x-original-exchange", "x-original-routing-key"
			headers = headers.Without(exchange).Without(routingKey).
				Append(exchange, wire.String(string(m.Exchange))).Append(routingKey, wire.String(string(m.RoutingKey)))
		}
		others, visits := withoutVisits(trail, origin)
		hop := origin.Append("redelivered", wire.Bool(m.Redelivered)).Append("visit-count", wire.Int(visits+1))
		m.Exchange, m.RoutingKey = nil, key
		return withHop(transfer.WithoutCopies(headers).Without(route.ReceivedFrom).Append(route.ReceivedFrom, others), route.ReceivedFrom, hop)
	}
}

// withoutVisits takes an origin's entry out of a trail, and returns its count.
// So the trail of a message that goes to and fro does not grow.
func withoutVisits(trail wire.Value, origin wire.Table) (others wire.Value, visits int64) {
	others = wire.Array()
	for item := range trail.Items() {
		hop, _ := item.Table()
		same := true
		for name, want := range origin.All() {
			got, _ := hop.Get(string(name))
			same = same && bytes.Equal(got.Data, want.Data)
		}
		if count, _ := hop.Get("visit-count"); same {
			visits, _ = count.Int()
		} else {
			others.Data = item.AppendTo(others.Data)
		}
	}
	return others, visits
}

func (*federatedQueue) removeDeclared(context.Context) error { return nil }
