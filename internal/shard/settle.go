package shard

import (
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
	c.options.Window.release(count)
	if c.epoch != q.epoch || q.deleted {
		return
	}
	if c.unwatchLocked(s.Messages); s.Outcome == Accepted {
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
