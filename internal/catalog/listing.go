package catalog

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
)

// VHosts returns the vhosts in order of name.
func (c *Catalog) VHosts() (all []*VHost) {
	for _, v := range c.vhosts.All() {
		all = append(all, v)
	}
	slices.SortFunc(all, func(a, b *VHost) int { return cmp.Compare(a.name, b.name) })
	return all
}

// Queues yields the queues that are not hidden, in no order.
func (v *VHost) Queues() iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		v.queues.Range(func(_ string, q *Queue) bool { return q.Hidden() || yield(q) })
	}
}

// QueueCount returns how many queues are not hidden.
func (v *VHost) QueueCount() int { return int(v.queueCount.Load()) }

// Find returns a queue that is not hidden, whoever owns it, or nil.
func (v *VHost) Find(name string) *Queue {
	if q := v.queue(name); q != nil && !q.Hidden() {
		return q
	}
	return nil
}

// Exchanges yields the exchanges, the default one too, in no order.
func (v *VHost) Exchanges() iter.Seq[*Exchange] {
	return func(yield func(*Exchange) bool) {
		v.exchanges.Range(func(_ string, x *Exchange) bool { return yield(x) })
	}
}

// VHost returns the vhost that the queue or exchange is in.
func (e *endpoint) VHost() *VHost { return e.vhost }

func (b *binding) spec() BindingSpec {
	return BindingSpec{b.source.Name, b.Name[1:], b.Destination.queue == nil, b.Key, b.Arguments}
}

func compareBindings(a, b BindingSpec) int {
	order := cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Destination, b.Destination),
		cmp.Compare(a.Key, b.Key), bytes.Compare(a.Arguments, b.Arguments))
	switch {
	case order != 0 || a.ToExchange == b.ToExchange:
		return order
	case a.ToExchange:
		return 1
	}
	return -1
}

func sortBindings(specs []BindingSpec) { slices.SortFunc(specs, compareBindings) }

// Outgoing returns the bindings from an exchange, in order. Those of the default
// exchange are implied by the queues, and are in no list.
func (x *Exchange) Outgoing() (specs []BindingSpec) {
	c := x.vhost.catalog
	c.mu.Lock()
	for _, b := range x.outgoing {
		specs = append(specs, b.spec())
	}
	c.mu.Unlock()
	sortBindings(specs)
	return specs
}

// Incoming returns the bindings to a queue or an exchange, in order.
func (e *endpoint) Incoming() (specs []BindingSpec) {
	c := e.vhost.catalog
	c.mu.Lock()
	for b := range e.incoming {
		specs = append(specs, b.spec())
	}
	c.mu.Unlock()
	sortBindings(specs)
	return specs
}
