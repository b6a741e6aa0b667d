package shard

import (
	"cmp"
	"slices"

	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// A schedule holds messages until the time in their Extra.At. It is a timing
// wheel whose buckets are lanes, so it needs no memory for each message and
// reads the disk in order.
//
// A bucket of level 0 spans 8 ms and is released when that has passed. Each
// level's buckets span 64 of the level below. One of those opens a whole span
// before it starts, and has that long to pass its messages down.
type schedule struct {
	buckets [levels][]*store.Log // each level's, earliest first

	// floor is above every number in a retired bucket. A bucket's lane can come
	// up again if the clock is set back, and replay needs its numbers to rise.
	floor store.Seq

	stalled [levels]bool // the level's first bucket waits for the disk, or for a higher one
}

const (
	levels     = 7 // the top one spans 17 years
	grainShift = 3
	levelShift = 6
	slotBits   = 56
)

func shiftOf(level int) int { return grainShift + level*levelShift }

func bucketLane(level int, at int64) uint64 {
	return uint64(level+1)<<slotBits | uint64(at>>shiftOf(level))
}

func levelOf(lane uint64) int { return min(max(int(lane>>slotBits), 1), levels) - 1 }

func opensAt(lane uint64) int64 {
	level, slot := levelOf(lane), int64(lane&(1<<slotBits-1))
	if level == 0 {
		return (slot+1)<<grainShift - 1
	}
	return (slot - 1) << shiftOf(level)
}

// span returns the times that a bucket is for.
func span(lane uint64) (from, end int64) {
	shift, slot := shiftOf(levelOf(lane)), int64(lane&(1<<slotBits-1))
	return slot << shift, (slot + 1) << shift
}

// open reports whether a level's first bucket is.
func (s *schedule) open(level int, now int64) bool {
	return len(s.buckets[level]) > 0 && opensAt(s.buckets[level][0].ID().Lane) <= now
}

func (s *schedule) overdue(now int64) bool {
	for level := range levels {
		if s.open(level, now) {
			if from, _ := span(s.buckets[level][0].ID().Lane); from <= now {
				return true
			}
		}
	}
	return false
}

// behind reports whether a higher level may hold messages for a level's first
// bucket, or an earlier one. That happens when the schedule runs late.
func (s *schedule) behind(level int) bool {
	_, end := span(s.buckets[level][0].ID().Lane)
	return slices.ContainsFunc(s.buckets[level+1:], func(buckets []*store.Log) bool {
		if len(buckets) == 0 {
			return false
		}
		from, _ := span(buckets[0].ID().Lane)
		return from < end
	})
}

func (s *schedule) search(lane uint64) (i int, found bool) {
	return slices.BinarySearchFunc(s.buckets[levelOf(lane)], lane, func(l *store.Log, lane uint64) int { return cmp.Compare(l.ID().Lane, lane) })
}

func (s *schedule) find(lane uint64) *store.Log {
	if i, found := s.search(lane); found {
		return s.buckets[levelOf(lane)][i]
	}
	return nil
}

func (s *schedule) adopt(l *store.Log) {
	lane := l.ID().Lane
	i, _ := s.search(lane)
	s.buckets[levelOf(lane)] = slices.Insert(s.buckets[levelOf(lane)], i, l)
}

func (s *schedule) logs() []*store.Log { return slices.Concat(s.buckets[:]...) }

func (s *schedule) len() (n int) {
	for _, level := range s.buckets {
		for _, l := range level {
			n += l.Len()
		}
	}
	return n
}

// next returns when a bucket opens, or 0.
func (s *schedule) next() (at int64) {
	for level, buckets := range s.buckets {
		if len(buckets) > 0 && !s.stalled[level] {
			at = store.Earliest(at, max(1, opensAt(buckets[0].ID().Lane)))
		}
	}
	return at
}

// scheduleLocked puts a message in a bucket below a level, or releases it if it
// is due. It prefers a bucket that is still passing its messages down, so that
// messages with the same delay keep their order.
func (q *Queue) scheduleLocked(d *store.Draft, below int, now int64) place {
	s := &q.life.schedule
	for level := below - 1; level >= 0; level-- {
		lane := bucketLane(level, d.Extra.At)
		l := s.find(lane)
		if l == nil && now < opensAt(lane) {
			l = q.openLocked(lane)
			l.StartAt(s.floor)
			s.adopt(l)
		}
		if l != nil {
			return place{lane, q.putLocked(l, d)}
		}
	}
	if q.life.rules.Relay != settings.NoRelay {
		q.postLocked(*d, Relayed, now)
		return place{}
	}
	var properties wire.Properties
	_ = properties.Parse(d.Properties) // they were checked on arrival
	lane := q.priorityLane(properties.Priority()) + 1
	return place{lane, q.putLocked(q.laneLocked(lane), d)}
}

// advanceLocked empties the buckets that are open, the most urgent first.
func (q *Queue) advanceLocked(now int64) {
	s := &q.life.schedule
	var reading [levels]bool
	for level, left := 0, workMax; level < levels; level++ {
		s.stalled[level] = s.open(level, now) && (reading[level] || s.behind(level))
		if left == 0 || !s.open(level, now) || s.stalled[level] {
			continue
		}
		l := s.buckets[level][0]
		// However late it is, messages go down as they would have in time, and so in order.
		left = q.passDownLocked(l, level, left, min(now, opensAt(l.ID().Lane)))
		if l.Len() > 0 {
			reading[level] = left > 0
			l.ReadAhead()
		} else {
			s.floor = max(s.floor, l.Next())
			s.buckets[level] = slices.Delete(s.buckets[level], 0, 1)
			l.Forget()
		}
		level = -1 // a lower level may go on now
	}
}

// passDownLocked moves up to some messages out of a bucket, and returns how many more it could have.
func (q *Queue) passDownLocked(l *store.Log, level, most int, now int64) (left int) {
	var e store.Entry
	for left = most; left > 0 && l.Peek(&e); left-- {
		l.Take(&e)
		d := e.Message.Draft(e.Large)
		q.followLocked(&d, q.scheduleLocked(&d, level, now))
		q.life.edit.remove(l, e.Seq)
	}
	q.commitLocked()
	return left
}
