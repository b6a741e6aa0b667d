package shard

import (
	"maps"
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/store"
)

const (
	// workMax bounds the messages that one kind of work moves in one hold of
	// the queue's lock. The timer brings the queue back for the rest.
	workMax = 2048
	// scanGrainMillis spaces out the searches for messages that have expired.
	scanGrainMillis = 10
	// retryMillis is how soon work that could not be done is tried again.
	retryMillis = 1000
)

// A lifecycle is all that a queue needs beyond first in, first out. A queue gets
// one with its first rule or expiring message, and others pay only a nil check.
type lifecycle struct {
	rules settings.Queue

	stream *stream // nil unless the queue is one
	cursor *cursor // likewise

	timer  *time.Timer
	wakeAt int64 // when it is set for, or 0
	usedAt int64

	active    *Consumer // the single active one
	successor *Consumer // a better one, that waits for it to settle

	timed     map[*Consumer]struct{} // those that hold messages under a timeout
	timeoutAt int64                  // none of them is out of time before this

	contents
}

// contents is the part of a lifecycle that belongs to one store.
type contents struct {
	edit      edit
	leaving   []departure
	outbox    outbox
	schedule  schedule
	keys      *keys // nil without deduplication
	scannedAt int64
	moving    struct { // ready messages that a redrive is about to remove
		count int
		bytes int64
	}
}

func (life *lifecycle) reset() {
	life.contents = contents{}
	life.forgetHolders()
}

// forgetHolders follows a new epoch, in which nobody holds anything yet.
func (life *lifecycle) forgetHolders() {
	life.timed, life.active, life.successor = nil, nil, nil
}

func (q *Queue) now() int64 { return q.shard.Now() }

func (q *Queue) enlivenLocked() *lifecycle {
	if q.life == nil {
		q.life = &lifecycle{rules: settings.DefaultQueue()}
	}
	return q.life
}

func (q *Queue) setRulesLocked(rules settings.Queue) {
	if q.life == nil && rules == settings.DefaultQueue() {
		return
	}
	life := q.enlivenLocked()
	life.rules, life.usedAt = rules, q.now()
	if life.stream != nil {
		life.stream.retainAt = 1
	}
	if life.cursor != nil {
		life.cursor.match = rules.Filter.Matcher()
	}
	for _, l := range q.lanes {
		if l.Rewritten = rules.DeadLetter.On; rules.MaxLengthBytes == settings.None {
			l.StopWeighing()
		}
	}
	if !rules.SingleActive {
		life.active, life.successor = nil, nil
	}
	for _, c := range q.consumers {
		q.willing.remove(c)
	}
	for _, member := range q.familyLocked() {
		for _, c := range slices.AppendSeq(slices.Clone(member.consumers), maps.Keys(member.life.timed)) {
			c.retimeLocked()
		}
	}
	q.electLocked()
	for _, c := range q.consumers {
		c.rejoinLocked()
	}
}

func (q *Queue) pausedLocked() bool {
	if c := q.cursorLocked(); c != nil {
		if q.life.rules.SingleActive && q.life.schedule.len() > 0 {
			return true // it is read in order, so nothing passes a retry
		}
		q = c.stream
	}
	return q.life != nil && q.life.rules.Paused
}

func (q *Queue) useLocked() {
	if q.life != nil && q.life.rules.Expires != settings.None {
		q.life.usedAt = q.now()
	}
}

// proceedLocked delivers, and applies the rules that a change may have brought to bear.
func (q *Queue) proceedLocked(due *flush.List) {
	if q.life == nil {
		q.dispatchLocked(0, due)
		return
	}
	now := q.now()
	q.proceedAtLocked(now, now, due)
}

// proceedAtLocked delivers no message whose deadline is at the cutoff or before.
func (q *Queue) proceedAtLocked(now, cutoff int64, due *flush.List) {
	if q.deleted || !q.shard.running.Load() {
		q.announceLocked()
		return
	}
	// A requeued message keeps its place, so none is delivered past it.
	if q.departLocked(now); len(q.life.leaving) == 0 && !q.pausedLocked() {
		q.dispatchLocked(cutoff, due)
	}
	q.options.Meter.Touch()
	next := store.Earliest(q.expireHeadsLocked(now), q.life.cursor.rest(now))
	next = store.Earliest(next, q.trimLocked(now))
	q.commitLocked()
	q.announceLocked()
	q.armLocked(store.Earliest(next, q.nextDueLocked()), now)
}

// attendLocked does all that has fallen due, and then proceeds.
func (q *Queue) attendLocked(due *flush.List) {
	life := q.life
	if life != nil {
		life.outbox.stalled = false
	}
	if life == nil || q.deleted || !q.shard.running.Load() {
		q.proceedLocked(due)
		return
	}
	now := q.now()
	q.timeOutLocked(now, due)
	q.expireAnywhereLocked(now)
	q.advanceLocked(now)
	if q.sweepKeysLocked(now); life.stream != nil {
		q.attendStreamLocked(now, due)
	}
	q.proceedAtLocked(now, now, due)
	if at := q.expiryLocked(); at == 0 || at > now {
		return
	}
	if q.overdueLocked(now) { // those messages are dead-lettered first
		life.usedAt += now + scanGrainMillis - q.expiryLocked()
		life.stopTimer()
		q.proceedAtLocked(now, now, due)
		return
	}
	q.deleteLocked()
	q.options.Listener.Expired()
}

// expiryLocked returns when the queue will be deleted if nobody uses it, or 0.
func (q *Queue) expiryLocked() int64 {
	if life := q.life; life.rules.Expires != settings.None && len(q.consumers) == 0 && lenOf(life.outbox.kept) == 0 {
		return life.usedAt + life.rules.Expires
	}
	return 0
}

// nextDueLocked returns when attendLocked next has work, or 0. Work that waits
// for the disk is woken by that, so its time need only be a fallback.
func (q *Queue) nextDueLocked() int64 {
	life := q.life
	next := store.Earliest(q.expiryLocked(), life.schedule.next())
	for _, l := range q.lanes {
		if at := l.Soonest(); at != 0 {
			next = store.Earliest(next, max(at, life.scannedAt+scanGrainMillis))
		}
	}
	if next = store.Earliest(next, life.timeoutAt); life.stream != nil {
		next = store.Earliest(next, life.stream.retainAt)
	}
	return store.Earliest(store.Earliest(next, life.keys.next()), life.outbox.next())
}

// armLocked makes sure that the timer goes off no later than a time, unless that is 0.
func (q *Queue) armLocked(at, now int64) {
	life := q.life
	if q.readErr != nil && at != 0 {
		at = max(at, now+retryMillis)
	}
	if at == 0 || life.wakeAt != 0 && life.wakeAt <= at {
		return
	}
	// A timer does not follow the wall clock when that is set, so none is long.
	const longest = 60_000
	life.wakeAt = min(at, now+longest)
	wait := time.UnixMilli(life.wakeAt).Sub(q.shard.options.Clock())
	if life.timer == nil {
		life.timer = time.AfterFunc(wait, q.wake)
	} else {
		life.timer.Reset(wait)
	}
}

func (q *Queue) wake() {
	var due flush.List
	q.shard.store.Load().Chore(func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.life.wakeAt = 0
		q.attendLocked(&due)
	})
	due.Run()
}

func (life *lifecycle) stopTimer() {
	if life.timer != nil {
		life.timer.Stop()
		life.wakeAt = 0
	}
}
