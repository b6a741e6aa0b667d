package broker

import (
	"sync/atomic"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/proxy"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// A ConsumerSpec is how a client knows its consumer, and what it asked for.
type ConsumerSpec struct {
	Queue     string
	Channel   uint16
	Tag       string
	Named     bool // the client chose the tag
	Arguments wire.Table
}

// A Subscription is a session's consumer of a queue, or of each partition of a
// super stream.
type Subscription struct {
	shard.Sink
	spec       ConsumerSpec
	session    *Session
	parts      []*part
	far        []*proxy.Consumer // in place of parts, in a cluster
	definition *catalog.Queue    // of the last of either

	// On the node that runs its queue in a cluster.
	seat     proxy.Seat
	readFrom *store.Seq // of a reader of a stream

	alliance *allianceKey  // nil unless it is of a super stream
	window   shard.Window  // then its prefetch, for all parts together
	settled  chan struct{} // and closed once it has joined, or failed to
	turn     atomic.Uint32
	left     atomic.Bool // its far consumers have been cancelled
}

// A part is a subscription's consumer of one queue, and that queue's sink.
type part struct {
	*shard.Consumer
	sub   *Subscription
	queue *queue // for a reader of a stream, the stream
}

func (p *part) Room() int { return p.sub.Room() }

func (p *part) Deliver(from *shard.Consumer, entries []store.Entry, due *flush.List) {
	p.sub.Deliver(from, entries, due)
}

func (p *part) Ended(reason error, due *flush.List) {
	if p.sub.alliance == nil {
		p.sub.Ended(reason, due)
	} else {
		p.sub.session.broker.leaving.add(departure{p.sub, reason})
	}
}

// Shared reports whether settling a message may make room for any of several
// queues, so that Resume must follow.
func (sub *Subscription) Shared() bool { return sub.alliance != nil }

// Resume says that the sink or the window may have room again. The parts take
// turns at being first.
func (sub *Subscription) Resume(due *flush.List) {
	first, n := 0, len(sub.parts)+len(sub.far)
	if n > 1 {
		first = int(sub.turn.Add(1) % uint32(n))
	}
	for i := range sub.parts {
		sub.parts[(first+i)%n].Resume(due)
	}
	for i := range sub.far {
		sub.far[(first+i)%n].Resume(due)
	}
}

// SetPrefetch changes the subscription's own limit.
func (sub *Subscription) SetPrefetch(prefetch int, due *flush.List) {
	switch {
	case sub.Shared():
		sub.window.SetLimit(prefetch)
	case sub.far != nil:
		sub.far[0].SetPrefetch(prefetch, due)
	default:
		sub.parts[0].SetPrefetch(prefetch, due)
	}
}

// AutoDeletes returns the subscription's queue, if that goes with its last consumer.
func (sub *Subscription) AutoDeletes() (id shard.QueueID, ok bool) {
	return shard.QueueID(sub.definition.ID()), sub.definition.AutoDelete
}

// Cancel ends a subscription, and with it perhaps an auto-delete queue.
func (s *Session) Cancel(sub *Subscription) error {
	if sub.far == nil || sub.Shared() {
		return s.cancelHosted(sub, s.broker.stopping.Load())
	}
	err := s.cancelFar(sub, s.due)
	if s.broker.queue(sub.definition) == nil {
		delete(s.exclusive, sub.definition)
	}
	return err
}

func (s *Session) cancelHosted(sub *Subscription, spare bool) error {
	if sub.Shared() {
		s.broker.alliances.leave(sub, s.due)
	} else if p := sub.parts[0]; p.Cancel(spare, s.due) {
		return s.finishDeletion(p.queue)
	}
	return nil
}
