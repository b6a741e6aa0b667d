package broker

import (
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/stats"
)

// A QueueView shows a queue, or a holder, to operators. Looking is not a use
// that keeps it from expiring, and checks no permission.
type QueueView struct{ q *queue }

// View returns the view of a queue, unless it has been deleted meanwhile.
func (b *Broker) View(definition *catalog.Queue) (view QueueView, ok bool) {
	q := b.queue(definition)
	return QueueView{q}, q != nil
}

// Status returns the counts, which are cheap.
func (v QueueView) Status() shard.Status { return v.q.Status() }

// Detail returns sizes and times too, for work in proportion to the backlog's runs.
func (v QueueView) Detail() shard.Detail { return v.q.Detail() }

// Meter returns the queue's meter.
func (v QueueView) Meter() *stats.Meter { return &v.q.meter }

// Events returns how often each event has happened since the broker started.
func (v QueueView) Events() (counts [EventKinds]uint64) {
	if e := v.q.events.Load(); e != nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		counts = e.counts
	}
	return counts
}

// Owner returns the session that an exclusive queue belongs to, or nil.
func (v QueueView) Owner() *Session { return v.q.owner.Load() }

// ConsumerInfo is a consumer at one moment.
type ConsumerInfo struct {
	ConsumerSpec
	Session   *Session
	NoAck     bool
	Exclusive bool
	Prefetch  int
	Unacked   int
	Single    bool // its queue or its group has a single active consumer
	Standing  bool // by, if so
}

// Consumers returns the queue's consumers.
func (v QueueView) Consumers() (all []ConsumerInfo) {
	for _, c := range v.q.Consumers() {
		p := c.Sink.(*part)
		sub, spec, single := p.sub, p.sub.spec, p.queue.definition.Settings().SingleActive
		spec.Queue = v.q.definition.Name
		all = append(all, ConsumerInfo{spec, sub.session, c.NoAck, c.Exclusive, max(c.Prefetch, sub.window.Limit()), c.Unacked, single, c.Standing})
	}
	return all
}

// gauge is a queue as its meter sees it.
type gauge queue

func (g *gauge) Levels() (ready, unacked, waiting int) {
	if !g.declared.Load() {
		return 0, 0, 0
	}
	status := g.Status()
	return status.Ready, status.Unacked, status.Waiting
}
