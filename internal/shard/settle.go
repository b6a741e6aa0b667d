package shard

import (
	"slices"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/store"
)

// An Outcome is what a consumer says of a message.
type Outcome uint8

// The outcomes. The last three requeue.
const (
	Accepted Outcome = iota
	Rejected
	Returned // it could not be handled just now
	Failed   // handling it went wrong, or its consumer was lost
	Released // through no fault of the message's, so it does not count
)

// A Settlement is messages that one consumer held, and what becomes of them.
type Settlement struct {
	From     *Consumer
	Outcome  Outcome
	Messages store.Ranges // which Settle may reorder
}

// Settle applies settlements, each message of which is settled only once. It
// delivers again only afterwards, so requeued messages keep their order. The
// consumers of one queue should be next to each other.
func Settle(settlements []Settlement, due *flush.List) {
	for len(settlements) > 0 {
		q := settlements[0].From.queue
		if q == nil {
			settlements[0].From.far.Settle(settlements[0].Outcome, settlements[0].Messages, due)
			settlements = settlements[1:]
			continue
		}
		q.mu.Lock()
		for ; len(settlements) > 0 && settlements[0].From.queue == q; settlements = settlements[1:] {
			q.settleLocked(&settlements[0])
		}
		q.proceedLocked(due)
		q.mu.Unlock()
	}
}

func (q *Queue) settleLocked(s *Settlement) {
	c, count := s.From, 0
	if c.void != nil {
		s.Messages = c.withoutVoid(s.Messages)
	}
	for _, r := range s.Messages {
		count += int(r.Count)
	}
	c.unsettled -= count
	c.options.Window.Add(-count)
	if c.epoch != q.epoch || q.deleted {
		return
	}
	if c.unwatchLocked(s.Messages); s.Outcome == Accepted && !c.options.NoAck {
		q.options.Meter.Add(stats.Ack, count)
	} else {
		q.options.Meter.Touch()
	}
	switch {
	case q.life != nil && q.life.concerns(s.Outcome):
		q.life.leave(s.Messages, s.Outcome)
	case s.Outcome <= Rejected, q.life != nil && q.life.cursor != nil && q.life.cursor.reader:
		q.eachLaneLocked(s.Messages, (*store.Log).Remove)
	default:
		q.eachLaneLocked(s.Messages, (*store.Log).Return)
	}
	if q.life != nil && q.life.active == c && c.unsettled == 0 && (q.life.successor != nil || c.index == detached) {
		q.electLocked()
	}
	if !c.options.Window.Limited() { // its holder offers the room in turn, or this queue would keep it all
		c.rejoinLocked()
	}
}

// A Holder holds messages of a queue that another node runs.
type Holder interface {
	Settle(outcome Outcome, messages store.Ranges, due *flush.List)
	// Lost reports whether its messages have gone back to their queue unasked.
	Lost() bool
}

type far struct {
	Holder
	queue QueueID
}

// StandIn returns a consumer that is good only for Settle, Queue and Lost.
func StandIn(queue QueueID, holder Holder) *Consumer { return &Consumer{far: &far{holder, queue}} }

// Lost reports whether a failure in the cluster has made the consumer's settlements void.
func (c *Consumer) Lost() bool { return c.far != nil && c.far.Lost() }

// Acknowledge removes messages that were delivered before the queue's node or its
// link to another changed, whoever holds them now. A group of a stream may have
// been moved since, so there it does nothing.
func (q *Queue) Acknowledge(messages store.Ranges, due *flush.List) {
	q.mu.Lock()
	defer q.mu.Unlock()
	messages = slices.DeleteFunc(messages, func(r store.Range) bool { return laneOf(r.First) >= laneOutbox })
	if !q.deleted && q.cursorLocked() == nil && q.streamLocked() == nil {
		q.eachLaneLocked(messages, (*store.Log).Remove)
		q.options.Meter.Touch()
		q.proceedLocked(due)
	}
}
