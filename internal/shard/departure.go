package shard

import (
	"math/rand/v2"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/store"
)

// A departure is settled messages whose fate the rules decide. That takes their
// bytes, so it may have to wait for the disk.
type departure struct {
	store.Range
	outcome Outcome
}

// concerns reports whether the rules have a say in an outcome.
func (life *lifecycle) concerns(outcome Outcome) bool {
	switch outcome {
	case Rejected:
		return life.rules.DeadLetter.On
	case Returned, Failed:
		return life.rules.CountsDeliveries()
	}
	return false
}

func (life *lifecycle) leave(messages store.Ranges, outcome Outcome) {
	for _, r := range messages {
		life.leaving = append(life.leaving, departure{r, outcome})
	}
}

// departLocked deals with the messages that are leaving, in the order in which
// they were settled, as far as they are in memory.
func (q *Queue) departLocked(now int64) {
	life := q.life
	if len(life.leaving) == 0 {
		return
	}
	var e store.Entry
	for len(life.leaving) > 0 {
		d := &life.leaving[0]
		if l := q.laneLocked(laneOf(d.First)); l.Fetch(d.First, &e) {
			q.judgeLocked(l, &e, d.outcome, now)
		} else if l.Has(d.First) {
			break
		}
		if d.First, d.Count = d.First+1, d.Count-1; d.Count == 0 {
			life.leaving = life.leaving[1:]
		}
	}
	if len(life.leaving) == 0 {
		life.leaving = nil
		q.woken.Broadcast()
	}
	q.commitLocked()
}

// awaitDeparturesLocked lets what consumers have rejected reach the outbox.
func (q *Queue) awaitDeparturesLocked(due *flush.List) {
	for q.life != nil && len(q.life.leaving) > 0 && q.waitLocked(due) == nil {
		continue
	}
}

// stayLocked puts back the leaving messages, one of which cannot be read.
func (q *Queue) stayLocked() {
	for _, d := range q.life.leaving {
		q.laneLocked(laneOf(d.First)).Return(store.Ranges{d.Range})
	}
	q.life.leaving = nil
}

func (q *Queue) judgeLocked(l *store.Log, e *store.Entry, outcome Outcome, now int64) {
	rules, deliveries := &q.life.rules, e.Deliveries+1
	kind := settings.RetryFailed
	if outcome == Returned {
		kind = settings.RetryReturned
	}
	switch {
	case outcome == Rejected:
		q.killLocked(l, e, Refused, now)
	case rules.DeliveryLimit != settings.None && int64(deliveries) > rules.DeliveryLimit:
		if !rules.DeadLetter.On {
			q.options.Listener.Noticed(Event{Kind: EventPoison, Count: 1})
		}
		q.killLocked(l, e, Poisoned, now)
	case rules.Retry.Covers(kind):
		d := e.Message.Draft(e.Large)
		d.Extra = store.Extra{Expires: q.life.deadline(e.Message), Count: deliveries}
		// One that expires first comes back just in time to do so.
		d.Extra.At = store.Earliest(now+1+rules.Retry.Wait(deliveries, 2*rand.Float64()-1), d.Extra.Expires)
		q.followLocked(&d, q.scheduleLocked(&d, levels, now))
		q.life.edit.remove(l, e.Seq)
	default:
		q.life.edit.giveBack(l, e.Seq, deliveries)
	}
}

// killLocked removes a message, and dead-letters it if the queue does that.
func (q *Queue) killLocked(l *store.Log, e *store.Entry, reason Reason, now int64) {
	if q.life.rules.DeadLetter.On {
		q.postLocked(e.Message.Draft(e.Large), reason, now)
	}
	q.life.edit.remove(l, e.Seq)
}
