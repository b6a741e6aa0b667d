package shard

import (
	"slices"

	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/store"
)

// exceedsLocked reports whether the ready messages, with some more, would pass
// a length limit.
func (q *Queue) exceedsLocked(more int, moreBytes int64) bool {
	rules := &q.life.rules
	if rules.MaxLength != settings.None && int64(q.readyLocked()+more) > rules.MaxLength {
		return true
	}
	if rules.MaxLengthBytes == settings.None {
		return false
	}
	for _, l := range q.lanes {
		moreBytes += l.ReadyBytes()
	}
	return moreBytes > rules.MaxLengthBytes
}

// trimLocked drops the oldest messages of the lowest priority while the queue is
// too long. It returns now if it leaves some of that for later, or else 0.
func (q *Queue) trimLocked(now int64) (again int64) {
	if q.life.rules.Overflow != settings.DropHead {
		return 0
	}
	var e store.Entry
	for n := 0; q.exceedsLocked(0, 0); n++ {
		if n == 8*workMax { // more than any one batch adds
			return now
		}
		l := q.lowestLocked()
		if l == nil || !l.Peek(&e) {
			break
		}
		l.Take(&e)
		q.killLocked(l, &e, Overflowed, now)
	}
	return 0
}

func (q *Queue) lowestLocked() (lowest *store.Log) {
	for _, l := range slices.Backward(q.lanes) {
		if l.Ready() > 0 && (lowest == nil || l.ID().Lane/2 == lowest.ID().Lane/2) {
			lowest = l // within a priority, those back from a retry are older
		}
	}
	return lowest
}
