package shard

import (
	"cmp"
	"errors"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/store"
)

// QueuesPerPublishMax bounds the queues of one call to Publish.
const QueuesPerPublishMax = store.LogsPerAppendMax

// ErrDoubtful is the outcome of a batch that can be neither confirmed nor taken again.
var ErrDoubtful = errors.New("the batch has come before, and some of it may have been refused")

// A Receipt follows a batch until it is safe. Publish calls it before returning.
type Receipt interface {
	// Expect returns a waiter that will be told the outcome of one more step.
	Expect() store.Waiter
	// Refuse says that a queue did not take the message at an index.
	Refuse(index int, by QueueID)
	// Replaces reports whether a message is removed once the batch is safe, as in
	// a transaction, so that its key is free for the batch.
	Replaces(QueueID, store.Seq) bool
	Origin() Origin
}

// An Origin says who sends a batch.
type Origin uint8

// The origins. All but a client keep what is refused, so a deleted queue refuses them.
const (
	FromClient  Origin = iota
	FromOutbox         // which must not wait for another one to be emptied
	FromRedrive        // for which no queue makes room
)

func originOf(receipt Receipt) Origin {
	if receipt == nil {
		return FromClient
	}
	return receipt.Origin()
}

// RefuseAll is the answer of a queue that has gone, or is not to be asked.
func RefuseAll(receipt Receipt, batch *store.Batch, by QueueID) {
	for i := 0; originOf(receipt) != FromClient && i < batch.Len(); i++ {
		receipt.Refuse(i, by)
	}
}

// Publish appends a batch to queues, which must be in ascending order of id,
// and skips those that are deleted. The batch stays the caller's, and the
// receipt may be nil. It may wait for the disk to look up deduplication keys.
// No queue gets again what it has had of a batch with the same stamp.
func (s *Shard) Publish(batch *store.Batch, queues []*Queue, receipt Receipt, due *flush.List) {
	st := s.store.Load()
	var fewLogs [16]*store.Log
	var fewQueues [16]*Queue
	logs, sharing := fewLogs[:0], fewQueues[:0]
	var choosy []*Queue
	var journaled bool
	var err, doubt error
	repeats := st.Repeats(batch.Stamp)
	for _, q := range queues {
		q.mu.Lock()
		had := 0
		if repeats {
			var doubtful bool
			if had, doubtful = q.mainLocked().Had(batch); doubtful {
				doubt = ErrDoubtful
			}
		}
		switch {
		case q.deleted:
			q.mu.Unlock()
			RefuseAll(receipt, batch, q.id)
		case had == batch.Len(): // and it is safe once the original is
			q.mu.Unlock()
			journaled = true
			due.Add(s)
		case had > 0 || q.life != nil && q.life.choosy(originOf(receipt)):
			q.enlivenLocked()
			q.mu.Unlock()
			choosy = append(choosy, q)
		default:
			if !q.willing.empty() {
				q.mainLocked().Expect(batch)
			}
			logs, sharing = append(logs, q.mainLocked()), append(sharing, q)
		}
	}

	if len(logs) > 0 {
		var wrote bool
		wrote, err = st.Append(batch, logs)
		journaled = journaled || wrote
	}
	if journaled && receipt != nil {
		due.Add(s) // ahead of the deliveries, so that the disk works meanwhile
	}
	for _, q := range sharing {
		q.options.Meter.Add(stats.Enqueue, batch.Len())
		q.receivedLocked(batch, due)
		q.mu.Unlock()
	}
	for _, q := range choosy {
		batch.Unshare()
		wrote, failure := q.admit(batch, repeats, st, receipt, due)
		if journaled = journaled || wrote; failure != nil {
			err = failure
		}
	}

	if err = cmp.Or(err, doubt); receipt == nil || !journaled && err == nil {
		return
	}
	waiter, waiting := receipt.Expect(), false
	if err == nil {
		waiting, err = st.Await(waiter)
	}
	if !waiting {
		waiter.Done(err, due)
	} else if len(choosy) > 0 {
		due.Add(s)
	}
}

// receivedLocked follows the arrival of a batch. A message whose time to live
// is 0 may go to a consumer that has room now, and otherwise expires.
func (q *Queue) receivedLocked(batch *store.Batch, due *flush.List) {
	if q.life == nil && batch.Expires() == 0 {
		q.dispatchLocked(0, due)
		return
	}
	q.enlivenLocked()
	published := batch.PublishedMillis()
	q.proceedAtLocked(max(published, q.now()), published-1, due)
	if batch.Expires() == published {
		q.attendLocked(due)
	}
}
