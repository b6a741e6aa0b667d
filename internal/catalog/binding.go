package catalog

import (
	"cmp"

	"github.com/kancilmq/kancil/internal/route"
	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// A BindingSpec identifies a binding.
type BindingSpec struct {
	Source      string
	Destination string
	ToExchange  bool // the destination is an exchange, not a queue
	Key         string
	Arguments   wire.Table
}

// A destination is a queue or an exchange.
type destination struct {
	queue    *Queue
	exchange *Exchange
}

func (d destination) endpoint() *endpoint {
	if d.queue != nil {
		return &d.queue.endpoint
	}
	return &d.exchange.endpoint
}

// A bindingKey tells apart the bindings of one source.
type bindingKey struct {
	to        destination
	key       string
	arguments string // canonical
}

type binding struct {
	route.Binding[destination]
	source *Exchange
	index  wal.Index
}

func (b *binding) identity() bindingKey {
	return bindingKey{b.Destination, b.Key, string(b.Arguments)}
}

func (b *binding) lasts() bool {
	if q := b.Destination.queue; q != nil {
		return b.source.Durable && q.Lasts()
	}
	return b.source.Durable && b.Destination.exchange.Durable
}

func (b *binding) change(op string) change {
	return change{op: op, vhost: b.source.vhost.name, name: b.source.Name,
		destination: b.Name[1:], toExchange: b.Destination.queue == nil, key: b.Key, arguments: b.Arguments}
}

// describe returns the binding that a change means, which need not exist.
func (v *VHost) describe(ch change) (*binding, error) {
	b := &binding{source: v.exchange(ch.name), index: ch.index}
	b.Key, b.Arguments = ch.key, ch.arguments
	if b.source == nil {
		return nil, v.exchangeResource(ch.name).notFound()
	}
	// Hash exchanges divide keys by the name, so its form must never change.
	if ch.toExchange {
		b.Name = "x" + ch.destination
		if b.Destination.exchange = v.exchange(ch.destination); b.Destination.exchange == nil {
			return nil, v.exchangeResource(ch.destination).notFound()
		}
	} else {
		b.Name = "q" + ch.destination
		if b.Destination.queue = v.queue(ch.destination); b.Destination.queue == nil {
			return nil, v.queueResource(ch.destination).notFound()
		}
	}
	return b, nil
}

func (b *binding) existing() *binding { return b.source.outgoing[b.identity()] }

func (b *binding) checkAccess(user OwnerID) error {
	if q := b.Destination.queue; q != nil {
		return q.checkAccess(user)
	}
	return nil
}

func (s *BindingSpec) change(op string, v *VHost) (change, error) {
	if s.Source == "" || s.ToExchange && s.Destination == "" {
		return change{}, errDefaultExchange
	}
	return s.describe(op, v.name), nil
}

func (s *BindingSpec) describe(op, vhost string) change {
	return change{op: op, vhost: vhost, name: s.Source, destination: s.Destination,
		toExchange: s.ToExchange, key: s.Key, arguments: s.Arguments.Canonical()}
}

// Bind makes a binding, unless it exists.
func (v *VHost) Bind(spec BindingSpec, user OwnerID) error {
	if v.mirrored() {
		return v.askToBind(spec, user)
	}
	return v.catalog.update(func() (wal.Index, error) { return v.makeBindingLocked(spec, user) })
}

func (v *VHost) askToBind(spec BindingSpec, user OwnerID) error {
	ch := spec.describe(opBind, v.name)
	v.catalog.mu.Lock()
	b, _ := v.describe(ch)
	if b != nil {
		b = b.existing()
	}
	v.catalog.mu.Unlock()
	if ch.owner = user; b == nil || b.checkAccess(user) != nil {
		return v.tell(ch)
	}
	return v.catalog.await(b.index)
}

func (v *VHost) makeBindingLocked(spec BindingSpec, user OwnerID) (wal.Index, error) {
	ch, err := spec.change(opBind, v)
	if err != nil {
		return 0, err
	}
	b, err := v.describe(ch)
	if err != nil {
		return 0, err
	}
	if err := cmp.Or(b.checkAccess(user), checkLength("a binding's key", spec.Key)); err != nil {
		return 0, err
	}
	if old := b.existing(); old != nil {
		return old.index, nil
	}
	return 0, v.catalog.makeLocked(ch, b.lasts())
}

// Unbind removes a binding, if it exists.
func (v *VHost) Unbind(spec BindingSpec, user OwnerID) error {
	ch, err := spec.change(opUnbind, v)
	if err != nil {
		return err
	}
	if v.mirrored() {
		ch.owner = user
		return v.tell(ch)
	}
	return v.catalog.update(func() (wal.Index, error) {
		b, missing := v.describe(ch)
		if missing == nil {
			if err := b.checkAccess(user); err != nil {
				return 0, err
			}
			if b.existing() != nil {
				return 0, v.deleteLocked(ch, b.lasts(), []*Exchange{b.source})
			}
		}
		return v.catalog.appended, nil
	})
}

func (v *VHost) bindLocked(ch change) error {
	b, err := v.describe(ch)
	if err != nil {
		return err
	}
	x := b.source
	x.mu.Lock()
	err = x.router.Bind(&b.Binding)
	x.mu.Unlock()
	if err != nil {
		return err
	}
	if x.outgoing == nil {
		x.outgoing = map[bindingKey]*binding{}
	}
	x.outgoing[b.identity()] = b
	to := b.Destination.endpoint()
	if to.incoming == nil {
		to.incoming = map[*binding]struct{}{}
	}
	to.incoming[b] = struct{}{}
	return nil
}

func (v *VHost) unbindLocked(ch change) error {
	b, err := v.describe(ch)
	if err == nil {
		cmp.Or(b.existing(), b).remove()
	}
	return err
}

func (b *binding) remove() {
	x := b.source
	x.mu.Lock()
	x.router.Unbind(&b.Binding)
	x.mu.Unlock()
	delete(x.outgoing, b.identity())
	delete(b.Destination.endpoint().incoming, b)
}

func (e *endpoint) removeIncoming() {
	for b := range e.incoming {
		b.remove()
	}
}

// sources returns the auto-delete exchanges that are bound to the endpoint.
func (e *endpoint) sources() []*Exchange {
	var sources []*Exchange
	for b := range e.incoming {
		if b.source.AutoDelete {
			sources = append(sources, b.source)
		}
	}
	return sources
}
