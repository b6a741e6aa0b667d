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

// retimeLocked gives the consumer the timeout that applies now, for its later
// deliveries. If that is none, those that it holds are no longer timed either.
func (c *Consumer) retimeLocked() {
	if c.timeout = c.timeoutLocked(); c.timeout == 0 {
		if c.deadlines = nil; c.queue.life != nil {
			delete(c.queue.life.timed, c)
		}
	} else if c.deadlines == nil {
		c.queue.enlivenLocked()
		c.deadlines = map[store.Seq]int64{}
	}
}

// withoutVoid leaves out the messages that a timeout has taken back.
func (c *Consumer) withoutVoid(messages store.Ranges) (rest store.Ranges) {
	for _, r := range messages {
		for i := range store.Seq(r.Count) {
			if _, void := c.void[r.First+i]; !void {
				rest = rest.Add(r.First + i)
			}
		}
	}
	return rest
}

// watchLocked starts the clock on deliveries.
func (c *Consumer) watchLocked(entries []store.Entry) {
	if c.deadlines == nil {
		return
	}
	deadline := c.queue.now() + 1 + c.timeout
	if len(c.deadlines) == 0 || deadline < c.timeoutAt {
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

// timeOutLocked takes back all timed messages from the consumers that have held one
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
		void := c.deadlines
		c.deadlines = nil
		delete(life.timed, c)
		q.settleLocked(&Settlement{c, Failed, held})
		c.void = void
		if attached {
			c.options.Sink.Ended(ErrTimedOut, due)
		}
	}
}
