package catalog

import "github.com/kancilmq/kancil/internal/settings"

// An exchange that delays or deduplicates has a hidden queue, its holder. Routes
// end there, and are resumed when the holder lets a message go.

// DelayedPrefix followed by the name of a delayed exchange names its holder.
const DelayedPrefix = "amq.delayed."

const deduplicatedPrefix = "amq.deduplicated."

func (x *Exchange) addHolderLocked(id QueueID, home uint64) {
	name := DelayedPrefix + x.Name
	if x.Kind == settings.DeduplicatedExchange {
		name = deduplicatedPrefix + x.Name
	}
	lasts := x.Durable || x.vhost.catalog.replicated // where no exchange belongs to one node
	x.holder = &Queue{QueueSpec: QueueSpec{Name: name, Durable: lasts, home: home}, endpoint: endpoint{vhost: x.vhost, index: x.index}, id: id, holds: x}
	x.vhost.catalog.announceLocked(x.holder)
}

func (x *Exchange) holderID() QueueID {
	if x.holder == nil {
		return 0
	}
	return x.holder.id
}

func (x *Exchange) holderHome() uint64 {
	if x.holder == nil {
		return 0
	}
	return x.holder.home
}

// Holder returns the exchange's holder, or nil.
func (x *Exchange) Holder() *Queue { return x.holder }

// Holds returns the exchange whose holder the queue is, or nil.
func (q *Queue) Holds() *Exchange { return q.holds }

// stopsAt reports whether a route goes no further than an exchange that has a
// holder, which is then among its queues if the message has a future.
func (r *Route) stopsAt(x *Exchange, keys [][]byte) bool {
	if r.Through || x == r.resumed {
		return false
	}
	r.KeyOnly = false
	properties := r.message.Properties
	if x.Kind == settings.DelayedExchange {
		if r.Delay = settings.Delay(properties); r.Delay == 0 {
			return false
		}
	} else {
		if r.beyond == nil {
			r.beyond = &Route{Through: true}
		}
		r.beyond.Find(x, keys, properties)
		if r.resumed != nil && r.beyond.Reached(r.resumed) {
			return false // in a cycle, holders would pass the message round for ever
		}
		if len(r.beyond.Queues) == 0 {
			return true
		}
	}
	r.Queues = append(r.Queues, x.holder)
	return true
}
