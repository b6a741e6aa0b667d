package catalog

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/kancilmq/kancil/internal/route"
	"github.com/kancilmq/kancil/internal/wire"
)

// borrow views bytes as a string for the length of one lookup.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Exchange finds the exchange that a message names.
func (v *VHost) Exchange(name []byte) (*Exchange, error) {
	if x := v.exchange(borrow(name)); x != nil {
		return x, nil
	}
	return nil, v.exchangeResource(string(name)).notFound()
}

// String names the exchange as RabbitMQ's error texts do.
func (x *Exchange) String() string { return x.vhost.exchangeResource(x.Name).String() }

// A Route finds the queues for messages. It belongs to one goroutine, and the
// zero value is ready to use.
type Route struct {
	// Through has messages pass holders, to where they would get in the end.
	Through bool

	// Queues is the result: each queue once, in ascending order of id.
	Queues []*Queue
	// KeyOnly says that other properties would have led to the same result.
	KeyOnly bool
	// Delay is the milliseconds for which a delayed exchange would hold the message.
	Delay int64

	trace   func(x *Exchange, matches []destination)
	resumed *Exchange
	beyond  *Route // what lies past a holder
	message route.Message
	matches []destination
	reached []*Exchange
	seen    map[*Exchange]struct{} // reached, once that is too long to search
}

// Find routes a message from an exchange. Keys after the first are those of its
// CC and BCC headers.
func (r *Route) Find(from *Exchange, keys [][]byte, properties *wire.Properties) {
	r.resumed = nil
	r.find(from, keys, properties)
}

// Resume routes a message that a holder has let go.
func (r *Route) Resume(holder *Queue, keys [][]byte, properties *wire.Properties) {
	r.resumed = holder.holds
	r.find(holder.holds, keys, properties)
}

// Reached reports whether the last route passed an exchange.
func (r *Route) Reached(x *Exchange) bool { return slices.Contains(r.reached, x) }

func (r *Route) find(from *Exchange, keys [][]byte, properties *wire.Properties) {
	r.Queues, r.KeyOnly, r.Delay = r.Queues[:0], len(keys) == 1, 0
	r.message.Properties = properties
	r.reached, r.seen = append(r.reached[:0], from), nil
	for i := 0; i < len(r.reached); i++ {
		x := r.reached[i]
		if x.holder != nil && r.stopsAt(x, keys) {
			continue
		}
		r.match(x, keys)
		for _, d := range r.matches {
			if d.queue != nil {
				r.Queues = append(r.Queues, d.queue)
			} else {
				r.reach(d.exchange)
			}
		}
		if r.trace != nil {
			r.trace(x, r.matches)
		}
		if name := x.alternate.Load(); len(r.matches) == 0 && name != nil {
			if alternate := x.vhost.exchange(*name); alternate != nil {
				r.reach(alternate)
			}
		}
	}
	if len(r.Queues) > 1 {
		slices.SortFunc(r.Queues, func(a, b *Queue) int { return cmp.Compare(a.id, b.id) })
		r.Queues = slices.Compact(r.Queues)
	}
}

func (r *Route) match(x *Exchange, keys [][]byte) {
	r.matches = r.matches[:0]
	if x.Name == "" {
		for _, key := range keys {
			if q := x.vhost.queue(borrow(key)); q != nil {
				r.matches = append(r.matches, destination{queue: q})
			}
		}
		return
	}
	if len(keys) > 1 && (x.routing != route.Direct && x.routing != route.Topic || route.IsSuperStream(x.Kind, x.Arguments)) {
		keys = keys[:1] // the other kinds choose once for a message
	}
	x.mu.RLock()
	for i, distinct := 0, 0; i < len(keys); i++ {
		r.message.Key = keys[i]
		r.matches = x.router.Route(&r.message, r.matches)
		if i > 0 && len(r.matches) > 2*distinct+repeatsMax {
			r.matches = withoutRepeats(r.matches)
			distinct = len(r.matches)
		}
	}
	r.KeyOnly = r.KeyOnly && x.router.KeyOnly()
	x.mu.RUnlock()
}

// repeatsMax keeps many keys that match the same bindings from multiplying in memory.
const repeatsMax = 4096

func withoutRepeats(matches []destination) []destination {
	seen := map[destination]bool{}
	return slices.DeleteFunc(matches, func(d destination) bool {
		repeat := seen[d]
		seen[d] = true
		return repeat
	})
}

// reach adds an exchange to those to visit, unless it is among them.
func (r *Route) reach(x *Exchange) {
	const searchMax = 16
	if r.seen == nil {
		if slices.Contains(r.reached, x) {
			return
		}
		if len(r.reached) == searchMax {
			r.seen = map[*Exchange]struct{}{}
			for _, earlier := range r.reached {
				r.seen[earlier] = struct{}{}
			}
		}
	}
	if r.seen != nil {
		if _, seen := r.seen[x]; seen {
			return
		}
		r.seen[x] = struct{}{}
	}
	r.reached = append(r.reached, x)
}
