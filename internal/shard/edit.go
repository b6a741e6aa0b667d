package shard

import "github.com/kancilmq/kancil/internal/store"

// An edit gathers changes to a queue's lanes, such as the two halves of a move,
// into batches. They take effect together, across a crash too, at the commit,
// which comes before the queue is unlocked.
type edit struct {
	group   store.Group
	changes map[*store.Log]*change
	order   []*change // the first len(changes) are in use, and the rest spare
	last    *change

	// What the appends since the last call to outcome came to.
	journaled bool
	err       error
}

type change struct {
	log      *store.Log
	added    store.Batch
	removed  store.Ranges
	returned store.Ranges
	counts   []store.Count
}

func (e *edit) of(l *store.Log) *change {
	if e.last != nil && e.last.log == l {
		return e.last
	}
	if e.last = e.changes[l]; e.last == nil {
		if e.changes == nil {
			e.changes = map[*store.Log]*change{}
		}
		if len(e.changes) == len(e.order) {
			e.order = append(e.order, new(change))
		}
		e.last = e.order[len(e.changes)]
		e.last.log, e.changes[l] = l, e.last
	}
	return e.last
}

// added returns how many messages wait to be appended to a lane.
func (e *edit) added(l *store.Log) int {
	if c := e.changes[l]; c != nil {
		return c.added.Len()
	}
	return 0
}

// putLocked copies a message to the end of a lane, and returns its number there.
func (q *Queue) putLocked(l *store.Log, d *store.Draft) store.Seq {
	e := &q.life.edit
	c := e.of(l)
	if !c.added.Fits(d) {
		e.group.Begin()
		q.appendLocked(c)
	}
	c.added.Add(d)
	return l.Next() + store.Seq(c.added.Len()-1)
}

func (e *edit) remove(l *store.Log, seq store.Seq) {
	c := e.of(l)
	c.removed = c.removed.Add(seq)
}

// giveBack makes a taken message ready again, with a count of its deliveries.
func (e *edit) giveBack(l *store.Log, seq store.Seq, deliveries uint32) {
	c := e.of(l)
	c.returned, c.counts = c.returned.Add(seq), append(c.counts, store.Count{Seq: seq, Deliveries: deliveries})
}

func (q *Queue) appendLocked(c *change) {
	if c.added.Len() == 0 {
		return
	}
	if c.log.ID().Lane < laneOutbox && !q.willing.empty() {
		c.log.Expect(&c.added)
	}
	e := &q.life.edit
	journaled, err := q.store.Append(&c.added, []*store.Log{c.log})
	if e.journaled = e.journaled || journaled; err != nil {
		e.err = err // the store has failed, so no removal is recorded either
	}
	c.added.Reset()
}

func (q *Queue) commitLocked() {
	e := &q.life.edit
	changes := e.order[:len(e.changes)]
	if len(changes) == 0 {
		return
	}
	if len(changes) > 1 {
		e.group.Begin()
	}
	for _, c := range changes {
		q.appendLocked(c)
	}
	for _, c := range changes {
		if len(c.counts) > 0 {
			c.log.SetCounts(c.counts)
			c.log.Return(c.returned)
		}
		if len(c.removed) > 0 {
			c.log.Remove(c.removed)
		}
		*c = change{added: c.added}
	}
	e.group.End()
	clear(e.changes)
	e.last = nil
}

// outcome reports on the appends since it was last called.
func (e *edit) outcome() (journaled bool, err error) {
	journaled, err = e.journaled, e.err
	e.journaled, e.err = false, nil
	return journaled, err
}
