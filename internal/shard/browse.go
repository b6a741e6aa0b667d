package shard

import (
	"bytes"
	"slices"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/store"
)

// A State is what a message in a queue is doing.
type State uint8

// The states.
const (
	Ready State = iota
	Unacknowledged
	Waiting // until its Extra.At
)

// A Copy is a message that has been looked at. Its holder releases its large body.
type Copy struct {
	store.Entry
	State State
}

// CopyOf returns an entry that outlasts the queue's lock.
func CopyOf(e *store.Entry, state State) Copy {
	c := Copy{*e, state}
	if c.Message = bytes.Clone(e.Message); c.Large != nil {
		c.Large.Retain()
	}
	return c
}

// Release lets go of the copy's large body.
func (c *Copy) Release() {
	if c.Large != nil {
		c.Large.Release()
		c.Large = nil
	}
}

// A Browser goes through the messages that a queue had when it was made, in the
// order of delivery and then the waiting ones, and changes nothing.
type Browser struct {
	queue   *Queue
	epoch   uint32
	stretch []stretch
}

type stretch struct {
	log       *store.Log
	next, end store.Seq
}

const browseBytesMax = 1 << 20

// Browse starts after some messages.
func (q *Queue) Browse(skip int) *Browser {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := &Browser{queue: q, epoch: q.epoch}
	for _, l := range q.messageLogsLocked() {
		s := stretch{log: l, end: l.Next()}
		s.next, skip = l.Skip(skip)
		b.stretch = append(b.stretch, s)
	}
	return b
}

// BrowseFrom starts at an offset of a stream.
func (q *Queue) BrowseFrom(offset store.Seq) *Browser {
	b := q.Browse(0)
	b.stretch[0].next = offset
	return b
}

// messageLogsLocked returns the lanes of the messages that are in the queue.
func (q *Queue) messageLogsLocked() []*store.Log {
	if q.life == nil {
		return q.lanes
	}
	return slices.Concat(q.lanes, q.life.schedule.logs())
}

// Next returns up to limit more messages, and none only at the end. It may wait
// for the disk.
func (b *Browser) Next(limit int, due *flush.List) (copies []Copy, err error) {
	q := b.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	var e store.Entry
	for size := 0; len(b.stretch) > 0 && len(copies) < limit && size < browseBytesMax; {
		switch {
		case q.deleted:
			return nil, ErrDeleted
		case q.epoch != b.epoch:
			return nil, ErrRebuilt
		}
		s := &b.stretch[0]
		switch seq, more := s.log.SeekLive(s.next); {
		case !more || seq >= s.end:
			b.stretch = b.stretch[1:]
		case s.log.Fetch(seq, &e):
			state := Unacknowledged
			if s.log.ID().Lane >= laneOutbox {
				state = Waiting
			} else if s.log.IsReady(seq) {
				state = Ready
			}
			copies, size, s.next = append(copies, CopyOf(&e, state)), size+len(e.Message), seq+1
		case len(copies) > 0:
			return copies, nil
		default:
			if err := q.waitLocked(due); err != nil {
				return nil, err
			}
		}
	}
	return copies, nil
}

// Vacate frees the room of some ready messages until the next Remove, so that
// they do not keep out their own copies should those die again at once.
func (b *Browser) Vacate(count int, bodyBytes int64) {
	q := b.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.life != nil && q.epoch == b.epoch {
		q.life.moving.count, q.life.moving.bytes = count, bodyBytes
	}
}

// Remove takes messages that were seen to be ready out of the queue, even if they
// have been delivered since.
func (b *Browser) Remove(messages store.Ranges, due *flush.List) {
	q := b.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.life != nil {
		q.life.moving.count, q.life.moving.bytes = 0, 0
	}
	if q.epoch == b.epoch && !q.deleted {
		q.eachLaneLocked(messages, (*store.Log).Remove)
		q.options.Meter.Touch()
		q.proceedLocked(due)
	}
}
