package catalog

import (
	"slices"

	"github.com/kancilmq/kancil/internal/route"
	"github.com/kancilmq/kancil/internal/wire"
)

// An Explanation is the way that a message would take, past any holders.
type Explanation struct {
	Exchanges []string // that it passes, alternate ones included
	Bindings  []BindingSpec
	Queues    []string
}

// Explain routes a message without publishing it. Of an exchange that chooses at
// random it shows one choice.
func (x *Exchange) Explain(keys [][]byte, properties *wire.Properties) (e Explanation) {
	c := x.vhost.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	r := Route{Through: true}
	r.trace = func(x *Exchange, matches []destination) {
		e.Exchanges = append(e.Exchanges, x.Name)
		for _, to := range withoutRepeats(slices.Clone(matches)) {
			if x.Name == "" {
				e.Bindings = append(e.Bindings, BindingSpec{Destination: to.queue.Name, Key: to.queue.Name})
			}
			for b := range to.endpoint().incoming {
				if b.source == x && b.matches(keys, properties) {
					e.Bindings = append(e.Bindings, b.spec())
				}
			}
		}
	}
	r.Find(x, keys, properties)
	for _, q := range r.Queues {
		e.Queues = append(e.Queues, q.Name)
	}
	slices.Sort(e.Queues)
	sortBindings(e.Bindings)
	return e
}

// matches asks a router that has only this binding.
func (b *binding) matches(keys [][]byte, properties *wire.Properties) bool {
	router, err := route.New[destination](b.source.routing, b.source.Arguments)
	alone := b.Binding
	if err != nil || router.Bind(&alone) != nil {
		return false
	}
	return slices.ContainsFunc(keys, func(key []byte) bool {
		return len(router.Route(&route.Message{Key: key, Properties: properties}, nil)) > 0
	})
}
