package api

import (
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wire"
)

// A deadLetterPath is where a queue sends its dead messages.
type deadLetterPath struct {
	exchange, key string
	hasKey        bool
}

func deadLetterPathOf(q *catalog.Queue) (p deadLetterPath, has bool) {
	stated := layersOf(q.Arguments, q.Policies())
	exchange, has := stated.find(settings.DeadLetterExchange)
	if !has || q.Label() == settings.Stream {
		return p, false
	}
	key, hasKey := stated.find("x-dead-letter-routing-key")
	return deadLetterPath{string(exchange.Data), string(key.Data), hasKey}, true
}

// deadLetterTargets returns the queues of a vhost that dead letters can reach.
// Where messages keep their own keys, that is whatever is bound to the exchange.
func deadLetterTargets(v *catalog.VHost) map[*catalog.Queue]bool {
	targets, followed := map[*catalog.Queue]bool{}, map[deadLetterPath]bool{}
	route := catalog.Route{Through: true}
	var follow func(deadLetterPath)
	follow = func(p deadLetterPath) {
		x, missing := v.Exchange([]byte(p.exchange))
		if followed[p] || missing != nil {
			return
		}
		if followed[p] = true; p.hasKey {
			route.Find(x, [][]byte{[]byte(p.key)}, new(wire.Properties))
			for _, q := range route.Queues {
				targets[q] = true
			}
			return
		}
		for _, b := range x.Outgoing() {
			if b.ToExchange {
				follow(deadLetterPath{exchange: b.Destination})
			} else {
				targets[v.Find(b.Destination)] = true
			}
		}
	}
	for q := range v.Queues() {
		if p, has := deadLetterPathOf(q); has {
			follow(p)
		}
	}
	return targets
}
