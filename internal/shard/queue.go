package shard

import (
	"errors"
	"sync"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/store"
)

// Why a queue refuses a request, or ends a consumer.
var (
	ErrDeleted      = errors.New("the queue is deleted")
	ErrInUse        = errors.New("the queue has consumers")
	ErrNotEmpty     = errors.New("the queue has messages")
	ErrExclusiveUse = errors.New("the queue is in exclusive use")
	ErrRebuilt      = errors.New("the queue went back to its committed state")
)

// A QueueID names a queue for good: it is never reused.
type QueueID uint64

// QueueOptions are fixed when a queue is declared.
type QueueOptions struct {
	Keep       store.Durability
	AutoDelete bool // delete it when its last consumer leaves
}

// A Queue hands the messages of a log to consumers.
type Queue struct {
	shard   *Shard
	id      QueueID
	options QueueOptions

	mu        sync.Mutex // guards the fields below, the log, and the consumers' own
	woken     sync.Cond  // for Get, when the log has news
	log       *store.Log
	epoch     uint32 // counts rebuilds; what was taken in an earlier one is void
	deleted   bool
	readErr   error // of the last attempt to read the next message
	consumers []*Consumer
	willing   ring // the consumers that may have room, in their turn
}

// owner is a queue as its log sees it.
type owner Queue

func (o *owner) Lock()   { o.mu.Lock() }
func (o *owner) Unlock() { o.mu.Unlock() }

func (o *owner) WakeLocked(err error, due *flush.List) {
	q := (*Queue)(o)
	if q.readErr = err; err != nil {
		q.shard.options.Logger.Error("a queue cannot deliver its next message, so its consumers are cancelled; "+
			"restore the data directory, or purge the queue", "queue_id", q.id, "error", err)
		q.evictConsumersLocked(err, due)
	}
	q.dispatchLocked(due)
	q.woken.Broadcast()
}

func (q *Queue) claimLocked(st *store.Store) {
	q.log = st.Log(store.LogID{Owner: uint64(q.id)}, (*owner)(q), q.options.Keep)
	q.epoch++
	if q.deleted = q.deleted || q.log.Dropped(); q.deleted {
		q.log.Drop()
	}
	q.woken.Broadcast()
}

// ID returns the queue's id.
func (q *Queue) ID() QueueID { return q.id }

// Status is a queue at one moment.
type Status struct {
	Ready     int
	Consumers int
	Deleted   bool
}

// Status returns the queue's current counts.
func (q *Queue) Status() Status {
	q.mu.Lock()
	defer q.mu.Unlock()
	return Status{Ready: q.log.Ready(), Consumers: len(q.consumers), Deleted: q.deleted}
}

// Purge removes the ready messages and returns their number.
func (q *Queue) Purge() (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.deleted {
		return 0, ErrDeleted
	}
	return q.log.Purge(), nil
}

// Delete drops the messages, ends the consumers and leaves a tombstone, which
// stays until Forget. It returns how many messages were ready.
func (q *Queue) Delete(ifUnused, ifEmpty bool, due *flush.List) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	ready := q.log.Ready()
	switch {
	case ifEmpty && ready > 0:
		return 0, ErrNotEmpty
	case ifUnused && len(q.consumers) > 0:
		return 0, ErrInUse
	}
	q.evictConsumersLocked(ErrDeleted, due)
	q.deleteLocked()
	return ready, nil
}

func (q *Queue) deleteLocked() {
	q.deleted = true
	q.log.Drop()
	q.woken.Broadcast()
}

// Forget lets go of a deleted queue, once its definition is durably gone.
func (q *Queue) Forget() {
	q.shard.mu.Lock()
	defer q.shard.mu.Unlock()
	delete(q.shard.queues, q.id)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.log.Forget()
}
