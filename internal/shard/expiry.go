package shard

import (
	"slices"

	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/store"
)

// deadline returns when a message expires in this queue, or 0 for never.
func (life *lifecycle) deadline(m store.Message) int64 {
	if life.rules.MessageTTL == settings.None {
		return m.Extra().Expires
	}
	return store.Earliest(m.Extra().Expires, m.PublishedMillis()+life.rules.MessageTTL)
}

// expireHeadsLocked applies the queue's own time to live. Within a lane that
// ends in order, so only heads need a look. It returns when to look again, or 0.
func (q *Queue) expireHeadsLocked(now int64) (next int64) {
	if q.life.rules.MessageTTL == settings.None {
		return 0
	}
	var e store.Entry
	left := 8 * workMax // more than any one batch adds
	for _, l := range q.lanes {
		for published, ok := l.FirstPublished(); ok; published, ok = l.FirstPublished() {
			if deadline := published + q.life.rules.MessageTTL; deadline > now || left == 0 {
				next = store.Earliest(next, deadline)
				break
			}
			if !l.Peek(&e) {
				break
			}
			l.Take(&e)
			q.killLocked(l, &e, Expired, now)
			left--
		}
	}
	return next
}

// expireAnywhereLocked applies the messages' own times to live.
func (q *Queue) expireAnywhereLocked(now int64) {
	q.life.scannedAt = now
	left := workMax
	for _, l := range q.lanes {
		l.Expired(now, left, func(e *store.Entry) {
			q.killLocked(l, e, Expired, now)
			left--
		})
	}
	if left <= 0 {
		q.life.scannedAt = 0 // there may be more, which should not wait
	}
	q.commitLocked()
}

// overdueLocked reports whether any message may be on its way to being a dead letter.
func (q *Queue) overdueLocked(now int64) bool {
	life := q.life
	if !life.rules.DeadLetter.On || q.readErr != nil {
		return false
	}
	if len(life.leaving) > 0 || life.rules.DeadLetter.AtLeastOnce && life.outbox.len() > 0 || life.schedule.overdue(now) {
		return true
	}
	return slices.ContainsFunc(q.lanes, func(l *store.Log) bool {
		if l.Ready() == 0 {
			return false
		}
		if at := l.Soonest(); at != 0 && at <= now {
			return true
		}
		if life.rules.MessageTTL == settings.None {
			return false
		}
		published, known := l.FirstPublished()
		return !known || published+life.rules.MessageTTL <= now
	})
}
