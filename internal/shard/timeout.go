package shard

import (
	"maps"
	"slices"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/store"
)

// timeoutLocked returns how long the consumer may hold a message, or 0 for ever.
func (c *Consumer) timeoutLocked() int64 {
	q := c.queue
	switch {
	case c.options.NoAck:
		return 0
	case c.options.Timeout != settings.None:
		return c.options.Timeout
	}
	if cursor := q.cursorLocked(); cursor != nil {
		q = cursor.stream
	}
	if q.life != nil && q.life.rules.ConsumerTimeout != settings.None {
		return q.life.rules.ConsumerTimeout
	}
	return c.options.DefaultTimeout
}

// watchLocked starts the clock on deliveries. A consumer that has a timeout is
// watched for all that it holds, since a timeout takes them all back.
func (c *Consumer) watchLocked(entries []store.Entry) {
	if c.deadlines == nil {
		return
	}
	deadline := nowMillis() + 1 + c.timeout
	if len(c.deadlines) == 0 {
		life := c.queue.life
		if life.timed == nil {
			life.timed = map[*Consumer]struct{}{}
		}
		life.timed[c], c.timeoutAt = struct{}{}, deadline
		life.timeoutAt = store.Earliest(life.timeoutAt, deadline)
	}
	for i := range entries {
		c.deadlines[entries[i].Seq] = deadline
	}
}

func (c *Consumer) unwatchLocked(messages store.Ranges) {
	if c.deadlines == nil {
		return
	}
	for _, r := range messages {
		for i := range store.Seq(r.Count) {
			delete(c.deadlines, r.First+i)
		}
	}
	if len(c.deadlines) == 0 {
		delete(c.queue.life.timed, c)
	}
}

// timeOutLocked takes back all messages from the consumers that have held one
// for too long, and cancels them. Their late settlements are void.
func (q *Queue) timeOutLocked(now int64, due *flush.List) {
	life := q.life
	if life.timeoutAt == 0 || life.timeoutAt > now {
		return
	}
	life.timeoutAt = 0
	for c := range life.timed {
		if c.timeoutAt <= now {
			c.timeoutAt = 0
			for _, deadline := range c.deadlines {
				c.timeoutAt = store.Earliest(c.timeoutAt, deadline)
			}
		}
		if c.timeoutAt > now {
			life.timeoutAt = store.Earliest(life.timeoutAt, max(c.timeoutAt, now+scanGrainMillis))
			continue
		}
		var held store.Ranges
		for _, seq := range slices.Sorted(maps.Keys(c.deadlines)) {
			held = held.Add(seq)
		}
		q.options.Listener.Noticed(Event{Kind: EventTimeout, Count: 1})
		attached := c.index != detached
		if attached {
			c.timedOut = true
			q.detachLocked(c)
		}
		q.settleLocked(&Settlement{c, Failed, held})
		c.epoch, c.options.Window = 0, nil
		if attached {
			c.options.Sink.Ended(ErrTimedOut, due)
		}
	}
}
