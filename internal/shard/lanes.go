package shard

import (
	"cmp"
	"slices"

	"github.com/kancilmq/kancil/internal/store"
)

// A queue's messages lie in several logs, its lanes. A plain queue has only
// lane 0; the others exist once they are needed.
//
//	2p            messages of priority p
//	2p + 1        those of priority p that are back from waiting for a retry
//	laneOutbox    letters on their way to other queues
//	laneKept      letters that no queue has taken yet
//	laneKeys      deduplication keys
//	from 1<<56    the buckets of the schedule
//
// Consumers are served from the lanes below laneOutbox, highest first. Each of
// those numbers its messages from lane<<laneShift, so a number tells its lane.
const (
	laneOutbox = 1<<9 + iota
	laneKept
	laneKeys

	laneShift = 48
)

func laneOf(seq store.Seq) uint64 { return uint64(seq >> laneShift) }

func (q *Queue) openLocked(lane uint64) *store.Log {
	l := q.store.Log(store.LogID{Owner: uint64(q.id), Lane: lane}, (*owner)(q), q.options.Keep)
	l.Rewritten = lane > laneKeys || lane < laneOutbox && q.life != nil && q.life.rules.DeadLetter.On
	return l
}

// laneLocked returns a lane that consumers are served from, and makes it if need be.
func (q *Queue) laneLocked(lane uint64) *store.Log {
	i, found := slices.BinarySearchFunc(q.lanes, lane, func(l *store.Log, lane uint64) int { return cmp.Compare(lane, l.ID().Lane) })
	if !found {
		l := q.openLocked(lane)
		l.StartAt(store.Seq(lane << laneShift))
		q.lanes = slices.Insert(q.lanes, i, l)
	}
	return q.lanes[i]
}

// mainLocked returns lane 0, whose tombstone is the queue's.
func (q *Queue) mainLocked() *store.Log { return q.lanes[len(q.lanes)-1] }

// priorityLane returns the lane for a new message of a priority.
func (q *Queue) priorityLane(priority uint8) uint64 {
	return 2 * uint64(min(int64(priority), q.life.rules.MaxPriority))
}

// existingLocked returns any lane, or nil.
func (q *Queue) existingLocked(lane uint64) *store.Log {
	if lane < laneOutbox {
		return q.laneLocked(lane)
	}
	return q.life.schedule.find(lane)
}

// firstLocked returns the lane of the first ready message, or nil.
func (q *Queue) firstLocked() *store.Log {
	for _, l := range q.lanes {
		if l.Ready() > 0 {
			return l
		}
	}
	return nil
}

func (q *Queue) readyLocked() (n int) {
	for _, l := range q.lanes {
		n += l.Ready()
	}
	return n
}

// eachLaneLocked calls use with the stretches of ranges that lie in one lane.
func (q *Queue) eachLaneLocked(ranges store.Ranges, use func(*store.Log, store.Ranges)) {
	if len(q.lanes) == 1 {
		use(q.lanes[0], ranges)
		return
	}
	// Sorting gives each lane one record, however its messages were mixed.
	slices.SortFunc(ranges, func(a, b store.Range) int { return cmp.Compare(a.First, b.First) })
	for len(ranges) > 0 {
		lane, n := laneOf(ranges[0].First), 1
		for n < len(ranges) && laneOf(ranges[n].First) == lane {
			n++
		}
		use(q.laneLocked(lane), ranges[:n])
		ranges = ranges[n:]
	}
}

// claimLocked takes over the lanes that a store has recovered for the queue.
func (q *Queue) claimLocked(st *store.Store, recovered []uint64) {
	q.store, q.lanes = st, nil
	q.epoch++
	if q.life != nil {
		q.life.reset()
	}
	q.laneLocked(0)
	for _, lane := range recovered {
		switch {
		case lane < laneOutbox:
			if l := q.laneLocked(lane); lane > 0 || l.Soonest() != 0 {
				q.enlivenLocked()
			}
		case lane == laneOutbox:
			q.enlivenLocked().outbox.fresh = q.openLocked(lane)
		case lane == laneKept:
			q.enlivenLocked().outbox.kept = q.openLocked(lane)
		case lane == laneKeys:
			q.enlivenLocked().keys = newKeys(q.openLocked(lane))
		default:
			q.enlivenLocked().schedule.adopt(q.openLocked(lane))
		}
	}
	if s := q.streamLocked(); s != nil {
		s.visible, s.newest, s.retainAt = q.mainLocked().Next(), q.mainLocked().Newest(), 1
	}
	if q.cursorLocked() != nil {
		q.joinLocked()
		q.catchUpLocked()
	}
	if q.deleted || q.mainLocked().Dropped() {
		q.deleteLocked()
	}
	if q.readyLocked() > 0 || q.epoch > 1 {
		q.options.Meter.Touch()
	}
	q.woken.Broadcast()
}

// contentsLocked returns every lane but the outbox, which outlives a deletion.
func (q *Queue) contentsLocked() []*store.Log {
	logs := slices.Clone(q.lanes)
	if life := q.life; life != nil {
		logs = append(logs, life.schedule.logs()...)
		if life.keys != nil {
			logs = append(logs, life.keys.log)
		}
		if life.outbox.kept != nil {
			logs = append(logs, life.outbox.kept)
		}
	}
	return logs
}
