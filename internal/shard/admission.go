package shard

import (
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// choosy reports whether the queue decides on each message as it arrives, and
// so cannot share a batch with other queues.
func (life *lifecycle) choosy(from Origin) bool {
	r := &life.rules
	return life.stream != nil || life.cursor != nil || r.MaxPriority > 0 || r.Deduplication.On || r.Relay != settings.NoRelay || life.refuses(from)
}

func (life *lifecycle) refuses(from Origin) bool { return refuses(&life.rules, from) }

// MayRefuse reports whether a queue with some rules ever refuses a message for lack of room.
func MayRefuse(rules settings.Queue, from Origin) bool { return refuses(&rules, from) }

func refuses(r *settings.Queue, from Origin) bool {
	return (r.Overflow != settings.DropHead || from == FromRedrive) && (r.MaxLength != settings.None || r.MaxLengthBytes != settings.None)
}

// An admission takes one batch into a choosy queue.
type admission struct {
	*Queue
	batch   *store.Batch
	into    *store.Store
	receipt Receipt
	origin  Origin
	due     *flush.List
	now     int64

	properties wire.Properties
	key        []byte

	uncommitted      int // messages that will be ready
	uncommittedBytes int64
	duplicates       int
	dealt            int // the messages that have had their verdict
	refused          bool
	journaled        bool
	err              error
}

func (q *Queue) admit(batch *store.Batch, repeats bool, st *store.Store, receipt Receipt, due *flush.List) (journaled bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	a := admission{Queue: q, batch: batch, into: st, receipt: receipt, origin: originOf(receipt), due: due, now: q.now()}
	_, _ = q.life.edit.outcome() // of earlier work
	if repeats {
		a.dealt, _ = q.mainLocked().Had(batch)
	}
	batch.Each(a.consider)
	a.commit()
	if a.duplicates > 0 {
		q.options.Listener.Noticed(Event{Kind: EventDuplicate, Count: a.duplicates})
	}
	if q.life.rules.Relay == settings.RelayNow && receipt != nil && a.origin == FromClient {
		a.awaitRelay()
	}
	if q.life.stream != nil && q.store == st && !q.deleted { // a batch that failed may be there in part
		q.grewLocked(a.now, due)
	}
	q.receivedLocked(batch, due)
	// A duplicate is safe only once its original is.
	return a.journaled || a.duplicates > 0 || batch.Stamp != (store.Stamp{}), a.err
}

// awaitRelay holds up the receipt until the letters so far have been carried. A
// shard that has halted carries none, and has already told those who waited.
func (a *admission) awaitRelay() {
	if a.shard.running.Load() {
		a.life.outbox.await(a.receipt)
	} else if a.err == nil {
		a.err = store.ErrClosed
	}
}

func (a *admission) commit() {
	if stamp := a.batch.Stamp; stamp != (store.Stamp{}) && a.store == a.into {
		a.life.edit.group.Begin()
		a.mainLocked().Progress(stamp, a.dealt, a.refused)
	}
	a.commitLocked()
	a.life.edit.group.End()
	journaled, err := a.life.edit.outcome()
	if a.journaled = a.journaled || journaled; err != nil {
		a.err = err
	}
	a.options.Meter.Add(stats.Enqueue, a.uncommitted)
	a.uncommitted, a.uncommittedBytes = 0, 0
}

// handOver commits the messages so far and offers them to consumers, which those
// with no time to live must not miss.
func (a *admission) handOver() {
	arrived := a.uncommitted > 0
	if a.commit(); arrived {
		a.receivedLocked(a.batch, a.due)
	}
}

// proceeding reports whether there is any point in going on.
func (a *admission) proceeding() bool {
	if a.store != a.into {
		a.err = ErrRebuilt
	}
	return a.err == nil && !a.deleted
}

func (a *admission) consider(index int, d *store.Draft) {
	if index < a.dealt {
		return
	}
	rules := &a.life.rules
	if a.life.stream != nil || rules.MaxPriority > 0 || rules.Deduplication.On || rules.Relay != settings.NoRelay {
		_ = a.properties.Parse(d.Properties) // they were checked on arrival
	}
	keyed := false
	if rules.Deduplication.On {
		a.key, keyed = rules.Deduplication.AppendKey(a.key[:0], &a.properties)
	}
	switch a.decide(d, keyed) {
	case take:
		a.take(d, keyed)
	case dropDuplicate:
		a.duplicates++
	case turnAway:
		a.refuse(index, d)
	case undecided:
		if a.deleted && a.origin != FromClient {
			a.receipt.Refuse(index, a.id)
		}
		return
	}
	a.dealt = index + 1
}

func (a *admission) take(d *store.Draft, keyed bool) {
	rules := &a.life.rules
	var at place
	switch rules.Relay {
	case settings.RelayLater:
		d.Extra = store.Extra{At: d.PublishedMillis + 1 + settings.Delay(&a.properties)} // 1 for the part cut off
		a.scheduleLocked(d, levels, a.now)
	case settings.RelayNow:
		a.postLocked(*d, Relayed, a.now)
	default:
		lane := a.priorityLane(a.properties.Priority())
		if a.life.cursor != nil {
			lane++ // a redriven letter, for this group alone
		}
		l := a.laneLocked(lane)
		if s := a.life.stream; s != nil {
			s.stamp(d, &a.properties, l.Next()+store.Seq(a.life.edit.of(l).added.Len()))
		}
		at = place{lane, a.putLocked(l, d)}
		a.uncommitted++
		a.uncommittedBytes += int64(d.BodySize())
	}
	if keyed {
		hold := hold{place: at, inQueue: rules.Relay == settings.NoRelay}
		if millis := rules.Deduplication.HeldFor(&a.properties); millis > 0 {
			// A stream may keep a message for years, and each key costs memory.
			hold.until, hold.inQueue = d.PublishedMillis+millis, hold.inQueue && a.life.stream == nil
		}
		a.holdLocked(a.key, hold, d.Persistent)
	}
}

func (a *admission) refuse(index int, d *store.Draft) {
	rules := &a.life.rules
	a.refused = true
	passedOn := rules.Overflow == settings.RejectPublishDLX && rules.DeadLetter.On && a.origin != FromRedrive
	if passedOn {
		a.postLocked(*d, Overflowed, a.now)
	}
	// A refused letter may be tried again, and each try would pass on a copy.
	if a.receipt != nil && (!passedOn || a.origin == FromClient) {
		a.receipt.Refuse(index, a.id)
	}
}

// A verdict is what a queue does with a message.
type verdict uint8

const (
	undecided verdict = iota
	take
	dropDuplicate
	turnAway
)

// decide may let go of the queue's lock. It stays undecided only if there is no
// point in going on.
func (a *admission) decide(d *store.Draft, keyed bool) verdict {
	for committed := false; a.proceeding(); committed = true {
		if v := a.tryToDecide(d, keyed); v != undecided {
			return v
		}
		// The answer is in this very edit, or else on the disk.
		if a.handOver(); committed && a.err == nil {
			a.err = a.waitLocked(a.due)
		}
	}
	return undecided
}

func (a *admission) tryToDecide(d *store.Draft, keyed bool) verdict {
	if keyed && d.Traits&store.Returning == 0 {
		counts := func(h hold, persistent bool) bool {
			weaker := d.Persistent && !persistent && (a.options.Keep == store.KeepPersistent || a.life.rules.Relay != settings.NoRelay)
			return !weaker && (h.until > a.now || h.lane >= laneOutbox || a.receipt == nil || !a.receipt.Replaces(a.id, h.seq))
		}
		switch held, known := a.lookUpLocked(a.key, a.now, counts); {
		case !known, held && len(a.life.leaving) > 0: // its holder may have been rejected
			return undecided
		case held:
			return dropDuplicate
		}
	}
	if room := usualPropertiesMax - len(d.Properties); a.life.stream != nil && room >= 0 && room < offsetHeaderBytes {
		return turnAway // no consumer could read it, or get past it
	}
	if !a.life.refuses(a.origin) {
		return take
	}
	over, known := a.exceedsLocked(a.uncommitted+1, a.uncommittedBytes+int64(d.BodySize()))
	if over && a.uncommitted > 0 && !a.willing.empty() {
		a.handOver() // consumers may make room
		over, known = a.exceedsLocked(1, int64(d.BodySize()))
	}
	switch {
	case !known, !over && len(a.life.leaving) > 0: // what was requeued comes first
		return undecided
	case over:
		return turnAway
	}
	return take
}
