package link

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/route"
	"github.com/kancilmq/kancil/internal/wire"
)

// boundFrom is the argument with a table for each link that a binding has crossed.
const boundFrom = "x-bound-from"

const (
	// repairPeriod is how often a link makes sure of the bindings that it has made at its source.
	repairPeriod = 10 * time.Second
	// repairTimeMax is how long a binder spends on that each time.
	repairTimeMax = 500 * time.Millisecond
)

// A binder keeps copies of an exchange's bindings upstream.
type binder struct {
	*federatedExchange
	conn      *client.Conn
	queueName string
	from      route.Site
	border    route.Border

	suffix  string // of the exchange that the copies lead to
	copies  map[binding]struct{}
	version uint64        // of the vhost, before they were listed
	listing time.Duration // that took
	unsure  []binding     // the copies that repair has yet to come to
}

type binding struct{ key, arguments string }

func (b *binder) between(suffix string) string { return b.queueName + " " + suffix }

// takeOver replaces whatever an earlier connection has bound. AMQP cannot list
// bindings, so they are made anew for a second exchange, and only then is the first
// deleted. No wanted binding that was there is ever missing.
func (b *binder) takeOver() error {
	switch err := b.conn.InspectExchange(b.between("A")); {
	case client.Refused(err, wire.NotFound):
		return b.move("B", "A")
	case err != nil:
		return err
	}
	// With both there an earlier move was cut short, and B may have stale bindings.
	if b.conn.InspectExchange(b.between("B")) == nil {
		if err := b.move("B", "A"); err != nil {
			return err
		}
	}
	return b.move("A", "B")
}

func (b *binder) move(from, to string) error {
	b.suffix, b.copies = to, map[binding]struct{}{}
	if err := b.declareBetween(); err != nil {
		return err
	}
	if err := b.conn.Call(&wire.QueueBind{Queue: b.queueName, Exchange: b.between(to)}, &wire.QueueBindOk{}); err != nil {
		return err
	}
	if err := b.update(); err != nil {
		return err
	}
	return deleteExchange(b.conn, b.between(from))
}

func (b *binder) declareBetween() error {
	declare := wire.ExchangeDeclare{Exchange: b.between(b.suffix), Type: route.Fanout, Durable: true, AutoDelete: true, Internal: true, Arguments: purpose}
	if b.plainFanout {
		return b.conn.EnsureExchange(declare)
	}
	declare.Type, declare.Arguments = route.FederationUpstream, slices.Concat(b.border.Arguments(), purpose)
	err := b.conn.EnsureExchange(declare)
	// RabbitMQ 3 closes the connection for an unknown type, so there it takes another attempt.
	if b.plainFanout = client.Refused(err, wire.CommandInvalid); client.Refused(err, wire.PreconditionFailed) {
		b.plainFanout = true
		return b.declareBetween()
	}
	return err
}

// update binds before it unbinds.
func (b *binder) update() error {
	b.version = b.exchange.VHost().Version()
	began, wanted := time.Now(), map[binding]struct{}{}
	for _, spec := range b.exchange.Outgoing() {
		if copied, crosses := b.copyOf(spec); crosses {
			wanted[copied] = struct{}{}
		}
	}
	b.listing = time.Since(began)
	for w := range wanted {
		if _, made := b.copies[w]; !made {
			if err := b.bind(w); err != nil {
				return err
			}
		}
	}
	for old := range b.copies {
		if _, kept := wanted[old]; !kept {
			unbind := wire.ExchangeUnbind(b.request(old))
			if err := b.conn.Call(&unbind, &wire.ExchangeUnbindOk{}); err != nil {
				return err
			}
		}
	}
	b.copies = wanted
	return nil
}

func (b *binder) request(c binding) wire.ExchangeBind {
	return wire.ExchangeBind{Source: b.remote, Destination: b.between(b.suffix), RoutingKey: c.key, Arguments: wire.Table(c.arguments)}
}

func (b *binder) bind(c binding) error { return b.conn.Call(new(b.request(c)), &wire.ExchangeBindOk{}) }

// copyOf returns a binding as it is made upstream. One that another link has made
// here crosses only if it has hops left, and does not come from there.
func (b *binder) copyOf(spec catalog.BindingSpec) (_ binding, crosses bool) {
	hops, arguments := b.border.MaxHops, spec.Arguments
	trail, _ := arguments.Get(boundFrom)
	for item := range trail.Items() {
		last, _ := item.Table()
		value, _ := last.Get("hops")
		had, _ := value.Int()
		hops = min(hops, had-1)
		break
	}
	if hops <= 0 || b.from.In(trail) {
		return binding{}, false
	}
	// No message has x-bound-from as a header, so upstream the x- keys must not all count.
	if match, _ := arguments.Get("x-match"); string(match.Data) == "all-with-x" {
		arguments = arguments.Without("x-match").Append("x-match", wire.String("all"))
	}
	hop := wire.Table{}.
		Append("cluster-name", wire.String(b.border.To.Cluster)).
		Append("vhost", wire.String(b.vhost)).
		Append("exchange", wire.String(b.vhost+":"+b.name+" "+b.suffix)).
		Append("hops", wire.Int(hops))
	return binding{spec.Key, string(withHop(arguments, boundFrom, hop))}, true
}

// follow keeps the copies up to date until ctx ends.
func (b *binder) follow(ctx context.Context) error {
	repairs := time.NewTicker(repairPeriod)
	defer repairs.Stop()
	for {
		work := b.repair
		select {
		case <-ctx.Done():
			return nil
		case <-repairs.C:
		case <-b.rebind:
			if work = b.update; b.exchange.VHost().Version() == b.version {
				continue
			}
		}
		if err := b.conn.During(ctx, work); err != nil {
			return err
		}
		rest(ctx, b.listing)
	}
}

// repair fails if either exchange upstream is gone, so that the link starts anew.
// One that was declared anew has lost its bindings, and nothing in AMQP shows
// that, so the copies are all made again in turn.
func (b *binder) repair() error {
	if err := b.conn.InspectExchange(b.between(b.suffix)); err != nil {
		return err
	}
	if len(b.unsure) == 0 {
		b.unsure = slices.Collect(maps.Keys(b.copies))
	}
	for began := time.Now(); len(b.unsure) > 0 && time.Since(began) < repairTimeMax; b.unsure = b.unsure[1:] {
		if _, kept := b.copies[b.unsure[0]]; kept {
			if err := b.bind(b.unsure[0]); err != nil {
				return err
			}
		}
	}
	return b.conn.InspectExchange(b.remote)
}
