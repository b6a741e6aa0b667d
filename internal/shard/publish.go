package shard

import (
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/store"
)

// QueuesPerPublishMax bounds the queues of one call to Publish.
const QueuesPerPublishMax = store.LogsPerAppendMax

// Publish appends a batch to queues, which must be in ascending order of id,
// and skips those that are deleted. The batch stays the caller's.
//
// If the messages are not safe until the journal commits, waiting is true and
// the waiter, which may be nil, hears the outcome later.
func (s *Shard) Publish(batch *store.Batch, queues []*Queue, waiter store.Waiter, due *flush.List) (waiting bool, err error) {
	var few [16]*store.Log
	logs := few[:0]
	for _, q := range queues {
		q.mu.Lock()
		if q.deleted {
			continue
		}
		if !q.willing.empty() {
			q.log.Expect(batch)
		}
		logs = append(logs, q.log)
	}
	if len(logs) > 0 {
		waiting, err = s.store.Load().Append(batch, logs, waiter)
	}
	if waiting && waiter != nil {
		due.Add(s)
	}
	for _, q := range queues {
		q.dispatchLocked(due)
		q.mu.Unlock()
	}
	return waiting, err
}
