package shard

import (
	"errors"
	"slices"
	"sync"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/store"
)

// Why a queue refuses a request, or ends a consumer.
var (
	ErrDeleted      = errors.New("the queue is deleted")
	ErrInUse        = errors.New("the queue has consumers")
	ErrNotEmpty     = errors.New("the queue has messages")
	ErrExclusiveUse = errors.New("the queue is in exclusive use")
	ErrRebuilt      = errors.New("the queue went back to its committed state")
	ErrTimedOut     = errors.New("a delivery was not settled in time")
)

// A QueueID names a queue for good: it is never reused.
type QueueID uint64

// QueueOptions are fixed when a queue is declared.
type QueueOptions struct {
	Keep       store.Durability
	AutoDelete bool // delete it when its last consumer leaves
	Listener   Listener
	Meter      *stats.Meter // or nil
}

// A Listener does for a queue what takes more than the shard. It is called with
// the queue locked, so it must neither wait nor call back.
type Listener interface {
	// LettersWaiting asks for a call to Collect.
	LettersWaiting()
	// Expired says that the queue has deleted itself for lack of use.
	Expired()
	// Noticed reports something that an operator should hear of.
	Noticed(Event)
}

// An Event is something that a queue has done by its rules, or could not do.
type Event struct {
	Kind  EventKind
	Count int
	Err   error
}

// An EventKind says what happened.
type EventKind uint8

// The kinds of event.
const (
	EventDuplicate  EventKind = iota // messages were dropped as duplicates
	EventPoison                      // messages passed the delivery limit with nowhere to go
	EventTimeout                     // a consumer was cancelled for holding messages too long
	EventUnreadable                  // stored messages cannot be read
	EventAbandoned                   // kept letters went with their queue
	EventGap                         // retention took messages that a consumer or a group of a stream had not settled
	EventKinds
)

// A Queue hands messages to consumers.
type Queue struct {
	shard   *Shard
	id      QueueID
	options QueueOptions

	ownMu      sync.Mutex
	mu         *sync.Mutex // ownMu, or that of its stream; guards the fields below, the lanes, and the consumers' own
	woken      sync.Cond   // for those who wait for the disk or for the outbox
	store      *store.Store
	lanes      []*store.Log // that consumers are served from, highest first
	life       *lifecycle   // nil while the queue has no use for one
	epoch      uint32       // counts rebuilds and seeks; what was taken in an earlier one is void
	deleted    bool
	readErr    error // of the last attempt to read a message
	consumers  []*Consumer
	arrivals   uint64 // of consumers
	willing    turns
	congestion congestion
}

// owner is a queue as its lanes see it.
type owner Queue

func (o *owner) Lock()   { o.mu.Lock() }
func (o *owner) Unlock() { o.mu.Unlock() }

func (o *owner) Group() *store.Group {
	if o.life == nil {
		return nil
	}
	return &o.life.edit.group
}

func (o *owner) WakeLocked(err error, due *flush.List) {
	q := (*Queue)(o)
	q.woken.Broadcast()
	if q.readErr = err; err == nil {
		q.attendLocked(due)
		return
	}
	q.options.Listener.Noticed(Event{Kind: EventUnreadable, Count: 1, Err: err})
	q.evictConsumersLocked(err, due)
	if q.life != nil {
		q.stayLocked()
	}
}

// waitLocked lets go of the lock until the queue may have changed. It fails if
// waiting for the disk is in vain.
func (q *Queue) waitLocked(due *flush.List) error {
	if err := q.store.Err(); err != nil {
		return err
	}
	if !due.Empty() {
		q.mu.Unlock()
		due.Run()
		q.mu.Lock()
		return nil
	}
	q.woken.Wait()
	return q.readErr
}

// SetRules changes the queue's settings. They apply at once to the messages in
// it, except that those keep their place among the priorities, that those from
// before deduplication hold no key until they are retried, and that a retried one
// may keep the deadline that it had then. A new timeout is for later deliveries.
func (q *Queue) SetRules(rules settings.Queue, due *flush.List) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.setRulesLocked(rules)
	q.attendLocked(due)
}

// Purge removes the messages that are ready or wait for a retry, and the kept
// letters, and returns their number.
func (q *Queue) Purge() (purged int, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.awaitDeparturesLocked(new(flush.List))
	if q.deleted {
		return 0, ErrDeleted
	}
	for _, l := range q.messageLogsLocked() {
		purged += l.Purge()
	}
	q.options.Meter.Touch()
	q.congestion.set(false)
	if q.keptLocked() > 0 {
		purged += q.life.outbox.kept.Purge()
	}
	return purged, nil
}

// Delete drops the messages, ends the consumers and leaves a tombstone, which
// stays until Forget. It returns how many messages were ready.
func (q *Queue) Delete(ifUnused, ifEmpty bool, due *flush.List) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, member := range q.familyLocked() {
		member.awaitDeparturesLocked(due)
	}
	status := q.statusLocked()
	switch {
	case ifEmpty && status.Ready+status.Waiting+q.keptLocked() > 0:
		return 0, ErrNotEmpty
	case ifUnused && status.Consumers > 0:
		return 0, ErrInUse
	}
	for _, member := range q.familyLocked() {
		member.evictConsumersLocked(ErrDeleted, due)
	}
	q.deleteLocked()
	return status.Ready, nil
}

func (q *Queue) deleteLocked() {
	if kept := q.keptLocked(); kept > 0 {
		q.options.Listener.Noticed(Event{Kind: EventAbandoned, Count: kept})
	}
	q.deleted = true
	q.options.Meter.Touch()
	// The tombstone is first, so that no crash leaves the queue half empty.
	logs := q.contentsLocked()
	proof := q.shard.options.Replicated && q.options.Keep != store.KeepNone // that this node still led
	q.mainLocked().Drop(proof || slices.ContainsFunc(logs, (*store.Log).Stored))
	for _, l := range logs {
		l.Drop(false)
	}
	if q.life != nil {
		q.life.stopTimer()
		q.life.leaving = nil
		if q.life.cursor != nil {
			q.leaveLocked()
		}
		if s := q.life.stream; s != nil {
			for _, c := range s.cursors {
				c.deleteLocked()
			}
		}
	}
	q.woken.Broadcast()
}

// Drain waits until the letters that a deleted queue had sent are delivered, or
// prove unreadable.
func (q *Queue) Drain() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	var none flush.List
	for q.life != nil && q.life.outbox.len() > 0 {
		if q.waitLocked(&none) != nil {
			return q.store.Err()
		}
	}
	return nil
}

// Forget lets go of a deleted queue, once its definition is durably gone.
func (q *Queue) Forget() {
	q.shard.mu.Lock()
	defer q.shard.mu.Unlock()
	delete(q.shard.queues, q.id)
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, l := range q.contentsLocked() {
		l.Forget()
	}
	if q.life != nil && q.life.outbox.fresh != nil {
		q.life.outbox.fresh.Forget()
	}
}
