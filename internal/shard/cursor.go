package shard

import (
	"slices"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// A cursor is a queue whose lane 0 is a view of a stream, with which it shares
// its lock. So it has all that a queue has for sharing messages, taking them back
// and retrying them. A group is a lasting cursor. A reader is one for a single
// consumer, which ends with it and takes nothing back.
type cursor struct {
	stream *Queue
	reader bool
	match  func(wire.Table) bool // nil for all messages

	skipped int // in this hold of the lock
}

// skipsMax keeps a filter that seldom matches from holding up the commits, which
// need the stream's lock.
const skipsMax = 4 * workMax

// readerIDs are above those of the catalog.
const readerIDs = 1 << 63

func (q *Queue) cursorLocked() *cursor {
	if q.life == nil {
		return nil
	}
	return q.life.cursor
}

// DeclareGroup is Declare for a group of a stream. It has no message before Seek.
func (q *Queue) DeclareGroup(id QueueID, options QueueOptions, rules settings.Queue) *Queue {
	return q.shard.declare(q.newCursor(id, options, false), rules)
}

func (q *Queue) newCursor(id QueueID, options QueueOptions, reader bool) *Queue {
	options.Meter = q.options.Meter
	c := &Queue{shard: q.shard, id: id, options: options, mu: q.mu}
	c.woken.L, c.life = c.mu, &lifecycle{cursor: &cursor{stream: q, reader: reader}}
	return c
}

// Read attaches a consumer that reads a stream on its own, from an offset.
func (q *Queue) Read(from store.Seq, rules settings.Queue, options ConsumerOptions) (*Consumer, error) {
	c := q.newCursor(readerIDs+QueueID(q.shard.readers.Add(1)), QueueOptions{Listener: q.options.Listener}, true)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.deleted {
		return nil, ErrDeleted
	}
	c.claimLocked(q.store, nil)
	c.setRulesLocked(rules)
	c.mainLocked().Place(min(from, q.mainLocked().Next()))
	c.catchUpLocked()
	return c.consumeLocked(options)
}

// joinLocked makes a cursor that has claimed its lanes one of its stream's.
func (q *Queue) joinLocked() {
	stream := q.life.cursor.stream
	s := stream.streamLocked()
	if q.deleted = q.deleted || q.mainLocked().Dropped() || stream.deleted; !q.deleted && !slices.Contains(s.cursors, q) {
		s.cursors = append(s.cursors, q)
	}
}

// leaveLocked follows the deletion of a cursor.
func (q *Queue) leaveLocked() {
	c := q.life.cursor
	if s := c.stream.streamLocked(); s != nil {
		s.cursors = slices.DeleteFunc(slices.Clone(s.cursors), func(other *Queue) bool { return other == q }) // the old one may be in use
	}
	if c.reader {
		q.mainLocked().Forget()
	}
}

func (q *Queue) catchUpLocked() {
	stream, l := q.life.cursor.stream, q.mainLocked()
	if q.deleted || !l.Placed() {
		return
	}
	if lost := l.Follow(stream.mainLocked(), stream.life.stream.visible); lost > 0 {
		q.options.Listener.Noticed(Event{Kind: EventGap, Count: lost})
	}
}

// skips reports whether a message is not for the cursor's consumers.
func (c *cursor) skips(m store.Message) bool {
	if c == nil || c.match == nil {
		return false
	}
	var p wire.Properties
	_, _, properties, _ := m.Parts()
	_ = p.Parse(properties) // they were checked on arrival
	return !c.match(p.Headers())
}

// rest returns now if the filter has left work for later, or else 0.
func (c *cursor) rest(now int64) (again int64) {
	if c == nil {
		return 0
	}
	if c.skipped >= skipsMax {
		again = now
	}
	c.skipped = 0
	return again
}

// Placed reports whether a group has ever been given a place in its stream.
func (q *Queue) Placed() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.mainLocked().Placed()
}

// Seek moves a group to an offset, unless it has a place and is to keep it. It
// then owes all from there on and nothing else, and what its members hold is void.
// It waits until that is committed.
func (q *Queue) Seek(to store.Seq, unlessPlaced bool, due *flush.List) error {
	q.mu.Lock()
	err := q.seekLocked(to, unlessPlaced, due)
	st := q.store // one that replaces it would know nothing of the seek
	q.mu.Unlock()
	if due.Run(); err != nil {
		return err
	}
	return st.Sync()
}

func (q *Queue) seekLocked(to store.Seq, unlessPlaced bool, due *flush.List) error {
	q.awaitDeparturesLocked(due)
	switch {
	case q.deleted:
		return ErrDeleted
	case unlessPlaced && q.mainLocked().Placed():
		return nil
	}
	life := q.life
	life.edit.group.Begin()
	for _, l := range q.messageLogsLocked() {
		if l != q.mainLocked() {
			l.Trim(l.Next())
		}
	}
	q.mainLocked().Place(min(to, life.cursor.stream.mainLocked().Next()))
	life.edit.group.End()

	q.epoch++
	life.forgetHolders()
	for _, c := range q.consumers {
		c.renewLocked()
	}
	q.setRulesLocked(life.rules)
	q.catchUpLocked()
	q.proceedLocked(due)
	return nil
}

// renewLocked puts another consumer in this one's place, since its deliveries
// name it and must settle nothing any more.
func (c *Consumer) renewLocked() {
	q := c.queue
	q.willing.remove(c)
	next := q.newConsumerLocked(c.options)
	next.arrival, next.started, next.index = c.arrival, c.started, c.index
	q.consumers[c.index], c.index, c.renewal = next, detached, next
}

// currentLocked returns the consumer that stands for this one now.
func (c *Consumer) currentLocked() *Consumer {
	for c.renewal != nil {
		c = c.renewal
	}
	return c
}

// Offset returns the first offset that a group has not settled or sent to wait for a retry.
func (q *Queue) Offset() store.Seq {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.mainLocked().First()
}
