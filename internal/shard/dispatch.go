package shard

import (
	"sync"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/store"
)

// These bound what is dealt before the sinks get it. Sinks that share their room
// each report all of it, so together they may overdraw it by one round.
const (
	roundMax      = 512
	roundBytesMax = 512 << 10
)

// A hand is one consumer's share of a round.
type hand struct {
	consumer *Consumer
	room     int  // bytes that its sink still wants
	windowed bool // each message is counted in its window as it is dealt
	entries  []store.Entry
}

// A round is scratch space for dealing messages to consumers, one each in turn,
// so that each sink is then called once.
type round struct {
	hands   []*hand // the first dealt are in use
	dealt   int
	settled store.Ranges // dealt to consumers that do not acknowledge
}

var rounds = sync.Pool{New: func() any { return new(round) }}

// dispatchLocked delivers ready messages for as long as consumers have room. A
// message whose deadline is at the cutoff or before expires instead.
func (q *Queue) dispatchLocked(cutoff int64, due *flush.List) {
	l := q.firstLocked()
	if l != nil && !q.willing.empty() {
		r := rounds.Get().(*round)
		for more := true; more; {
			more = q.dealLocked(r, cutoff)
			q.deliverLocked(r, due)
		}
		rounds.Put(r)
		if l = q.firstLocked(); l != nil {
			l.ReadAhead()
		}
	}
	q.congestion.set(l != nil && q.willing.empty() && len(q.consumers) > 0)
}

// headLocked finds the next message to deliver and returns its lane. It returns
// nil if there is none, or if that must wait for the disk.
func (q *Queue) headLocked(e *store.Entry, cutoff int64) *store.Log {
	for {
		l := q.firstLocked()
		if l == nil || !l.Head(e) {
			return nil
		}
		if q.life == nil {
			return l
		}
		if c := q.life.cursor; c.skips(e.Message) {
			l.Take(e)
			q.life.edit.remove(l, e.Seq)
			if c.skipped++; c.skipped >= skipsMax {
				return nil
			}
			continue
		}
		if deadline := q.life.deadline(e.Message); deadline == 0 || deadline > cutoff {
			return l
		}
		l.Take(e)
		q.killLocked(l, e, Expired, q.now())
	}
}

// dealLocked fills a round, and reports whether another might follow.
func (q *Queue) dealLocked(r *round, cutoff int64) (more bool) {
	var entry store.Entry
	bytes := 0
	for range roundMax {
		if q.willing.empty() {
			return false
		}
		l := q.headLocked(&entry, cutoff)
		if l == nil {
			return false
		}
		c := q.nextTakerLocked(r)
		if c == nil {
			return false
		}
		l.Take(&entry)
		h := c.hand
		h.entries = append(h.entries, entry)
		if c.options.NoAck && !c.options.Relayed {
			r.settled = r.settled.Add(entry.Seq)
		} else {
			c.unsettled++
		}
		if c.hasCredit() {
			q.willing.rotate()
		} else {
			q.willing.remove(c)
		}
		bytes += entry.Size()
		if h.room -= entry.Size(); h.room <= 0 || bytes > roundBytesMax {
			break // only a sink knows whether it will call Resume
		}
	}
	return true
}

// nextTakerLocked returns the first consumer in turn that has room for a
// message, with a hand. Those before it wait for Resume.
func (q *Queue) nextTakerLocked(r *round) *Consumer {
	for !q.willing.empty() {
		c := q.willing.first()
		if c.hand == nil {
			if room := c.options.Sink.Room(); room > 0 {
				c.hand = r.newHand(c, room)
			}
		}
		if c.hand != nil && (!c.hand.windowed || c.options.Window.Take()) {
			return c
		}
		q.willing.remove(c)
	}
	return nil
}

func (r *round) newHand(c *Consumer, room int) *hand {
	if r.dealt == len(r.hands) {
		r.hands = append(r.hands, new(hand))
	}
	h := r.hands[r.dealt]
	r.dealt++
	h.consumer, h.room, h.windowed = c, room, c.options.Window.Limited()
	return h
}

func (q *Queue) deliverLocked(r *round, due *flush.List) {
	for _, h := range r.hands[:r.dealt] {
		c := h.consumer
		if len(h.entries) > 0 {
			if !h.windowed {
				c.options.Window.Add(len(h.entries))
			}
			c.options.Sink.Deliver(c, h.entries, due)
			c.watchLocked(h.entries)
			CountDeliveries(q.options.Meter, stats.Deliver, c.options.NoAck, h.entries)
		}
		clear(h.entries)
		c.hand, h.consumer, h.entries = nil, nil, h.entries[:0]
	}
	if len(r.settled) > 0 {
		q.eachLaneLocked(r.settled, (*store.Log).Remove)
	}
	if q.life != nil {
		q.commitLocked()
	}
	r.dealt, r.settled = 0, r.settled[:0]
}

// CountDeliveries adds deliveries to a meter, as stats.Deliver or stats.Get.
func CountDeliveries(m *stats.Meter, figure stats.Figure, noAck bool, entries []store.Entry) {
	if noAck {
		figure++
	}
	m.Add(figure, len(entries))
	// Redelivered messages come first, but for those of another lane.
	if entries[0].Redelivered || entries[len(entries)-1].Seq-entries[0].Seq >= 1<<(laneShift-1) {
		again := 0
		for i := range entries {
			if entries[i].Redelivered {
				again++
			}
		}
		m.Add(stats.Redeliver, again)
	}
}
