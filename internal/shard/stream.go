package shard

import (
	"slices"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// A stream is a queue that delivers nothing itself, and whose messages leave only
// by retention. Consumers attach to its cursors: see cursor.go.
//
// Cursors see a message only once it is committed. Otherwise a crash could give
// an offset that a client has noted to another message.
type stream struct {
	cursors  []*Queue
	visible  store.Seq
	newest   int64 // the time of the last message, so that times never fall
	retainAt int64 // when to apply retention next, or 0
	tries    int   // that retention has left before it waits for retainAt

	headers    wire.Table
	properties []byte
}

const (
	retainAfterPublishMillis = 50
	// usualPropertiesMax is what fits a header frame at the usual frame_max.
	usualPropertiesMax = 128<<10 - wire.FrameOverhead - 12
	offsetHeaderBytes  = 4 + 1 + len(settings.StreamOffset) + 9

	retainPauseMillis = 250

	// Retention goes on as soon as the disk answers, since what was read may be
	// evicted before the timer. It does so once for each limit, or a fast publisher
	// would keep the disk reading at the moving edge.
	retainTries = 3
)

func (q *Queue) streamLocked() *stream {
	if q.life == nil {
		return nil
	}
	return q.life.stream
}

// stamp gives a message that is about to join a stream its time and its offset.
func (s *stream) stamp(d *store.Draft, p *wire.Properties, offset store.Seq) {
	s.newest = max(s.newest, d.PublishedMillis)
	d.PublishedMillis, d.Extra = s.newest, store.Extra{}
	headers := p.Headers()
	if _, stale := headers.Get(settings.StreamOffset); stale {
		headers = headers.Without(settings.StreamOffset)
	}
	s.headers = append(s.headers[:0], headers...).Append(settings.StreamOffset, wire.Int(int64(offset)))
	s.properties = p.AppendWithHeaders(s.properties[:0], s.headers)
	d.Properties = s.properties
}

// A revelation shows a stream's cursors the messages before a number.
type revelation struct {
	queue *Queue
	epoch uint32
	end   store.Seq
}

// grewLocked follows an append to a stream.
func (q *Queue) grewLocked(now int64, due *flush.List) {
	s := q.life.stream
	if cap(s.properties) > 4<<10 {
		s.headers, s.properties = nil, nil
	}
	if q.life.rules.Retention != (settings.Retention{MaxAge: settings.None, MaxBytes: settings.None}) {
		s.retainAt = store.Earliest(s.retainAt, now+retainAfterPublishMillis)
	}
	r := &revelation{q, q.epoch, q.mainLocked().Next()}
	if waiting, err := q.store.Await(r); !waiting && err == nil {
		r.applyLocked()
	} else if len(s.cursors) > 0 {
		due.Add(q.shard)
	}
}

// Done implements store.Waiter.
func (r *revelation) Done(err error, _ *flush.List) {
	if err == nil {
		r.queue.mu.Lock()
		defer r.queue.mu.Unlock()
		r.applyLocked()
	}
}

// applyLocked leaves the deliveries to the timer, so that they delay no commit.
func (r *revelation) applyLocked() {
	q, s := r.queue, r.queue.life.stream
	if q.epoch != r.epoch || q.deleted || r.end <= s.visible {
		return
	}
	s.visible = r.end
	eager := false
	for _, c := range s.cursors {
		c.catchUpLocked()
		eager = eager || !c.willing.empty()
	}
	if now := q.now(); eager {
		q.armLocked(now, now)
	}
}

// attendStreamLocked applies retention if that is due, and serves the cursors.
func (q *Queue) attendStreamLocked(now int64, due *flush.List) {
	s := q.life.stream
	isDue := s.retainAt != 0 && s.retainAt <= now
	if isDue {
		s.tries = retainTries
	}
	if isDue || s.tries > 0 && !q.mainLocked().Loading() {
		if s.tries--; q.retainLocked(now) {
			s.tries = 0
		}
	}
	for _, c := range s.cursors {
		if c.catchUpLocked(); !c.willing.empty() {
			c.proceedAtLocked(now, now, due)
		}
	}
}

// retainLocked reports whether it has removed all that it should.
func (q *Queue) retainLocked(now int64) (done bool) {
	s, l, rule := q.life.stream, q.mainLocked(), q.life.rules.Retention
	s.retainAt, done = 0, true
	if rule.MaxBytes != settings.None {
		fitting, exact := l.SeekBytes(rule.MaxBytes)
		l.Trim(fitting)
		done = exact
	}
	if rule.MaxAge != settings.None {
		young, exact := l.SeekTime(now - rule.MaxAge + 1)
		if l.Trim(young); l.Len() > 0 {
			s.retainAt = max(l.Oldest()+rule.MaxAge, now+retainPauseMillis)
		}
		done = done && exact
	}
	if !done {
		s.retainAt = now + retainAfterPublishMillis
	}
	return done
}

// Locate returns the offset at a position in a stream, which is within what it
// has, or its end. It may wait for the disk.
func (q *Queue) Locate(p settings.Position, due *flush.List) (store.Seq, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.deleted {
		l := q.mainLocked()
		switch p.Kind {
		case settings.AtNext:
			return l.Next(), nil
		case settings.AtLast:
			return max(l.First()+1, l.Next()) - 1, nil
		case settings.AtOffset:
			return min(max(l.First(), store.Seq(p.Value)), l.Next()), nil
		case settings.AtAge:
			p = settings.Position{Kind: settings.AtTime, Value: q.now() - p.Value}
		}
		if seq, known := l.SeekTime(p.Value); known {
			return seq, nil
		}
		if err := q.waitLocked(due); err != nil {
			return 0, err
		}
	}
	return 0, ErrDeleted
}

// Offsets returns a stream's first offset, and the one that its next message gets.
func (q *Queue) Offsets() (first, next store.Seq) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.mainLocked().First(), q.mainLocked().Next()
}

// familyLocked returns the queue and, if it is a stream, its cursors.
func (q *Queue) familyLocked() []*Queue {
	if s := q.streamLocked(); s != nil {
		return append(slices.Clone(s.cursors), q)
	}
	return []*Queue{q}
}
