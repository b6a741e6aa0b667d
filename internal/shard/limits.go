package shard

import (
	"slices"

	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/store"
)

// exceedsLocked reports whether the ready messages, with some more, would pass
// a length limit. That is not known if it depends on messages that are only on
// disk, whose read then starts.
func (q *Queue) exceedsLocked(more int, moreBytes int64) (exceeds, known bool) {
	rules := &q.life.rules
	more, moreBytes = more-q.life.moving.count, moreBytes-q.life.moving.bytes
	if rules.MaxLength != settings.None && int64(q.readyLocked()+more) > rules.MaxLength {
		return true, true
	}
	if rules.MaxLengthBytes == settings.None {
		return false, true
	}
	for _, l := range q.lanes {
		moreBytes += l.ReadyBytes()
	}
	if moreBytes <= rules.MaxLengthBytes {
		return false, true
	}
	known = !slices.ContainsFunc(q.lanes, func(l *store.Log) bool { return !l.Weighed() })
	return known, known
}

// trimLocked drops the oldest messages of the lowest priority while the queue is
// too long. It returns now if it leaves some of that for later, or else 0.
func (q *Queue) trimLocked(now int64) (again int64) {
	if q.life.rules.Overflow != settings.DropHead {
		return 0
	}
	var e store.Entry
	for n := 0; ; n++ {
		if exceeds, _ := q.exceedsLocked(0, 0); !exceeds {
			return 0
		}
		if n == 8*workMax { // more than any one batch adds
			return now
		}
		l := q.lowestLocked()
		if l == nil || !l.Peek(&e) {
			return 0
		}
		l.Take(&e)
		q.killLocked(l, &e, Overflowed, now)
	}
}

func (q *Queue) lowestLocked() (lowest *store.Log) {
	for _, l := range slices.Backward(q.lanes) {
		if l.Ready() > 0 && (lowest == nil || l.ID().Lane/2 == lowest.ID().Lane/2) {
			lowest = l // within a priority, those back from a retry are older
		}
	}
	return lowest
}
