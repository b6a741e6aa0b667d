package broker

import (
	"slices"
	"sync"

	"github.com/kancilmq/kancil/internal/catalog"
)

// A roster has the queues that are not hidden, roughly in the order in which they
// were made, which is also their order in memory. With many queues, a walk in that
// order is several times faster than one in a hash table's.
type roster struct {
	mu    sync.Mutex // guards views, and each queue's place
	views []QueueView
}

func (r *roster) add(q *queue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	q.place, r.views = len(r.views), append(r.views, QueueView{q})
}

func (r *roster) remove(q *queue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := len(r.views) - 1
	r.views[q.place], r.views[last].q.place = r.views[last], q.place
	r.views = slices.Delete(r.views, last, last+1)
}

// Views returns the queues of all vhosts that are not hidden, in the order that
// is quickest to walk.
func (b *Broker) Views() []QueueView {
	b.roster.mu.Lock()
	defer b.roster.mu.Unlock()
	return slices.Clone(b.roster.views)
}

// Definition returns the queue's definition.
func (v QueueView) Definition() *catalog.Queue { return v.q.definition }
