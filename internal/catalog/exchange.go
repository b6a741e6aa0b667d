package catalog

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/kancilmq/kancil/internal/route"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

var errDefaultExchange = wire.Errorf(wire.AccessRefused, "operation not permitted on the default exchange")

// An ExchangeSpec is what a client declares of an exchange.
type ExchangeSpec struct {
	Name       string
	Kind       string
	Durable    bool
	AutoDelete bool
	Internal   bool
	Arguments  wire.Table
}

// An Exchange is a declared exchange. Its spec never changes.
type Exchange struct {
	ExchangeSpec
	endpoint
	builtIn   bool
	alternate atomic.Pointer[string]
	routing   string // the kind of its router
	holder    *Queue

	// Meter counts what clients publish to it.
	Meter stats.Meter

	outgoing map[bindingKey]*binding

	mu     sync.RWMutex // guards the router's bindings
	router route.Router[destination]
}

// endpoint is what exchanges and queues have in common.
type endpoint struct {
	vhost    *VHost
	index    wal.Index // of the record that declared it
	incoming map[*binding]struct{}
	policies atomic.Pointer[Policies]
}

func (s *ExchangeSpec) addition(vhost string, holder QueueID, home uint64) change {
	return change{op: opAddExchange, vhost: vhost, name: s.Name, id: holder, home: home, kind: s.Kind,
		durable: s.Durable, autoDelete: s.AutoDelete, internal: s.Internal, arguments: s.Arguments}
}

func (v *VHost) exchange(name string) *Exchange {
	x, _ := v.exchanges.Load(name)
	return x
}

// CheckExchange is a passive declare: it fails unless the exchange exists.
func (v *VHost) CheckExchange(name string) error {
	x := v.exchange(name)
	switch {
	case name == "":
		return errDefaultExchange
	case x == nil:
		return v.exchangeResource(name).notFound()
	}
	return v.catalog.await(x.index)
}

// DeclareExchange makes an exchange, or checks that an equivalent one exists.
func (v *VHost) DeclareExchange(spec ExchangeSpec) error {
	if spec.Name == "" {
		return errDefaultExchange
	}
	x := v.exchange(spec.Name)
	if x == nil && v.mirrored() {
		return v.tell(spec.addition(v.name, 0, 0))
	}
	if x == nil {
		err := v.catalog.update(func() (wal.Index, error) {
			if x = v.exchange(spec.Name); x != nil {
				return 0, nil
			}
			if err := v.exchangeResource(spec.Name).checkUnreserved(); err != nil {
				return 0, err
			}
			return 0, v.makeExchangeLocked(spec)
		})
		if x == nil {
			return err
		}
	}
	return cmp.Or(x.checkEquivalent(&spec), v.catalog.await(x.index))
}

func (v *VHost) makeExchangeLocked(spec ExchangeSpec) error {
	if err := cmp.Or(v.checkExists(), checkLength("an exchange's name", spec.Name)); err != nil {
		return err
	}
	var holder QueueID
	if spec.Kind == settings.DelayedExchange || spec.Kind == settings.DeduplicatedExchange {
		holder = v.catalog.nextIDLocked(spec.Durable || v.catalog.replicated)
	}
	spec.Arguments = bytes.Clone(spec.Arguments)
	return v.catalog.makeLocked(spec.addition(v.name, holder, v.catalog.Roster().shardFor(holder)), spec.Durable)
}

func (x *Exchange) checkEquivalent(spec *ExchangeSpec) error {
	r := x.vhost.exchangeResource(x.Name)
	if spec.Kind != x.Kind && spec.Kind != settings.DelayedExchange && spec.Kind != settings.DeduplicatedExchange {
		if _, _, err := newRouter(r, spec.Kind, spec.Arguments); err != nil {
			return err
		}
	}
	return cmp.Or(
		sameField(r, "type", spec.Kind, x.Kind),
		sameField(r, "durable", spec.Durable, x.Durable),
		sameField(r, "auto_delete", spec.AutoDelete, x.AutoDelete),
		sameField(r, "internal", spec.Internal, x.Internal),
		sameArguments(r, settings.ComparedExchangeArguments(x.Kind), spec.Arguments, x.Arguments),
	)
}

func newRouter(r resource, kind string, arguments wire.Table) (router route.Router[destination], routing string, err error) {
	resolved, wrong := settings.ForExchange(kind, arguments)
	if wrong != nil {
		return nil, "", argumentError(r, wrong)
	}
	if kind == settings.DelayedExchange && !slices.Contains(route.Kinds(), resolved.Routing) {
		return nil, "", argumentError(r, &settings.Error{Name: settings.DelayedType, Reason: `"expected a type of exchange that routes at once"`})
	}
	router, err = route.New[destination](resolved.Routing, arguments)
	return router, resolved.Routing, err
}

func (v *VHost) addExchangeLocked(ch change) error {
	router, routing, err := newRouter(v.exchangeResource(ch.name), ch.kind, ch.arguments)
	if err != nil {
		return err
	}
	x := &Exchange{
		ExchangeSpec: ch.exchangeSpec(),
		endpoint:     endpoint{vhost: v, index: ch.index},
		routing:      routing,
		router:       router,
	}
	if value, ok := ch.arguments.Get(settings.AlternateExchange); ok && value.Kind != wire.KindString {
		return wrongType(v.exchangeResource(ch.name), settings.AlternateExchange, value)
	}
	x.Meter.Init(v.catalog.options.Sampler, &v.Meter, nil)
	x.followPoliciesLocked()
	if ch.id != 0 {
		x.addHolderLocked(ch.id, ch.home)
	}
	v.exchanges.Store(x.Name, x)
	return nil
}

// DeleteExchange removes an exchange, if it exists, with its bindings.
func (v *VHost) DeleteExchange(name string, ifUnused bool) error {
	switch {
	case name == "":
		return errDefaultExchange
	case strings.HasPrefix(name, reservedPrefix):
		return wire.Errorf(wire.AccessRefused, "deletion of system %s not allowed", v.exchangeResource(name))
	case v.mirrored():
		return v.tell(change{op: opDropExchange, vhost: v.name, name: name, ifUnused: ifUnused})
	}
	c := v.catalog
	return c.update(func() (wal.Index, error) {
		x := v.exchange(name)
		switch {
		case x == nil:
			return c.appended, nil
		case ifUnused && len(x.outgoing) > 0:
			return 0, wire.Errorf(wire.PreconditionFailed, "%s in use", v.exchangeResource(name))
		}
		return 0, v.deleteLocked(change{op: opDropExchange, vhost: v.name, name: name}, x.Durable, x.sources())
	})
}

// deleteLocked makes a change that takes bindings from some exchanges. It then
// deletes those of them that are auto-delete and have none left, and so on upstream.
func (v *VHost) deleteLocked(ch change, durable bool, sources []*Exchange) error {
	err := v.catalog.makeLocked(ch, durable)
	for err == nil && len(sources) > 0 {
		x := sources[0]
		sources = sources[1:]
		if x.AutoDelete && len(x.outgoing) == 0 && v.exchange(x.Name) == x {
			sources = append(sources, x.sources()...)
			err = v.catalog.makeLocked(change{op: opDropExchange, vhost: v.name, name: x.Name}, x.Durable)
		}
	}
	return err
}

func (v *VHost) dropExchangeLocked(name string) error {
	x, found := v.exchanges.LoadAndDelete(name)
	if !found {
		return v.exchangeResource(name).notFound()
	}
	for _, b := range x.outgoing {
		b.remove()
	}
	x.removeIncoming()
	if x.holder != nil {
		v.catalog.effects.orphaned = append(v.catalog.effects.orphaned, x.holder)
	}
	return nil
}
