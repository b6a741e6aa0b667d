package shard

import (
	"bytes"
	"encoding/binary"

	"github.com/kancilmq/kancil/internal/keyindex"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// A place is where a message is in its queue.
type place struct {
	lane uint64
	seq  store.Seq
}

// A hold says for how long a deduplication key is taken: while its message is
// in its place, and in any case until a time. So an ack has no key to release.
type hold struct {
	place
	inQueue bool // there is a place
	until   int64
}

// A hold is stored as the body of a message in the lane of keys:
//
//	| until (8) | lane + 1, or 0 (8) | number in the lane (8) | key |
const holdBytes = 24

func (h hold) appendTo(b, key []byte) []byte {
	lane := uint64(0)
	if h.inQueue {
		lane = h.lane + 1
	}
	le := binary.LittleEndian
	return append(le.AppendUint64(le.AppendUint64(le.AppendUint64(b, uint64(h.until)), lane), uint64(h.seq)), key...)
}

func holdOf(m store.Message) (h hold, key []byte) {
	_, _, _, body := m.Parts()
	le := binary.LittleEndian
	lane := le.Uint64(body[8:])
	return hold{place{lane - 1, store.Seq(le.Uint64(body[16:]))}, lane > 0, int64(le.Uint64(body))}, body[holdBytes:]
}

// keys is a queue's holds. They are in a lane, and so mostly on disk. An index
// of their hashes says which of them a key must be compared with.
type keys struct {
	log   *store.Log
	index *keyindex.Index

	// After a restart the index is rebuilt, from this number on, before its first use.
	unindexed store.Seq
	complete  bool

	sweepAt    int64
	stalled    bool // the sweep waits for the disk, and goes on as soon as that answers
	scratch    []byte
	candidates []uint64
}

func newKeys(l *store.Log) *keys {
	return &keys{log: l, index: keyindex.New((*liveKeys)(l))}
}

// liveKeys is the lane as its index sees it.
type liveKeys store.Log

func (l *liveKeys) SeekLive(from uint64) uint64 {
	log := (*store.Log)(l)
	if seq, ok := log.SeekLive(store.Seq(from)); ok {
		return uint64(seq)
	}
	return max(from, uint64(log.Next())) // those of the edit under way
}

// next returns when to sweep, or 0.
func (k *keys) next() int64 {
	if k == nil || k.log.Len() == 0 {
		return 0
	}
	return max(1, k.sweepAt)
}

func (q *Queue) keysLocked() *keys {
	if q.life.keys == nil {
		q.life.keys = newKeys(q.openLocked(laneKeys))
	}
	return q.life.keys
}

func (q *Queue) inForceLocked(h hold, now int64) bool {
	if h.until > now || !h.inQueue {
		return h.until > now
	}
	l := q.existingLocked(h.lane)
	return l != nil && l.Has(h.seq)
}

// holdLocked takes a key.
func (q *Queue) holdLocked(key []byte, h hold, persistent bool) {
	k := q.keysLocked()
	k.scratch = h.appendTo(k.scratch[:0], key)
	seq := q.putLocked(k.log, &store.Draft{Body: k.scratch, Persistent: persistent})
	if k.complete {
		k.index.Add(key, uint64(seq))
	}
}

// followLocked holds a message's key at the place that it has moved to.
func (q *Queue) followLocked(d *store.Draft, to place) {
	rules := &q.life.rules
	if !rules.Deduplication.On {
		return
	}
	var properties wire.Properties
	_ = properties.Parse(d.Properties) // they were checked on arrival
	if key, ok := rules.Deduplication.AppendKey(nil, &properties); ok {
		q.holdLocked(key, hold{place: to, inQueue: true}, d.Persistent)
	}
}

// lookUpLocked reports whether a key has a hold in force that counts. That is not known if it depends on
// a hold that is in the edit under way, or only on disk, whose read then starts.
func (q *Queue) lookUpLocked(key []byte, now int64, counts func(h hold, persistent bool) bool) (held, known bool) {
	k := q.keysLocked()
	pending := store.Seq(q.life.edit.added(k.log))
	if !k.complete && (pending > 0 || !k.rebuild()) {
		return false, false
	}
	// An exchange remembers only its newest keys, whether or not it has swept.
	oldest := store.Seq(0)
	if size := store.Seq(q.life.rules.Deduplication.Size); size > 0 {
		next := k.log.Next() + pending
		oldest = next - min(next, size)
	}
	var e store.Entry
	k.candidates = k.index.Candidates(key, k.candidates[:0])
	for _, candidate := range k.candidates {
		seq := store.Seq(candidate)
		switch {
		case seq < oldest:
		case k.log.Fetch(seq, &e):
			h, other := holdOf(e.Message)
			if !bytes.Equal(key, other) {
				continue
			}
			if !q.inForceLocked(h, now) {
				k.log.Remove(store.Ranges{}.Add(seq))
			} else if counts(h, e.Message.Persistent()) {
				return true, true
			}
		case seq >= k.log.Next() || k.log.Has(seq):
			return false, false
		}
	}
	return false, true
}

// rebuild indexes the recovered holds, as far as they are in memory.
func (k *keys) rebuild() (complete bool) {
	var e store.Entry
	for {
		seq, more := k.log.SeekLive(k.unindexed)
		if k.complete = !more; k.complete || !k.log.Fetch(seq, &e) {
			return k.complete
		}
		_, key := holdOf(e.Message)
		k.index.Add(key, uint64(seq))
		k.unindexed = seq + 1
	}
}

// sweepKeysLocked drops the oldest holds that have ended.
func (q *Queue) sweepKeysLocked(now int64) {
	k := q.life.keys
	if k != nil && !k.complete {
		k.rebuild() // ahead of the first publisher, who would wait for all of it
	}
	if k == nil || now < k.sweepAt && !k.stalled {
		return
	}
	const pauseMillis = 100
	k.sweepAt, k.stalled = now+retryMillis, false
	rules := &q.life.rules.Deduplication
	// A message that stays for long must not keep the ended holds behind its own.
	surplus := k.log.Len() - 2*q.heldMessagesLocked() - workMax
	var e store.Entry
	for left := 4 * workMax; k.log.Ready() > 0; left-- {
		if left == 0 {
			k.sweepAt = now + 1
			break
		}
		if k.stalled = !k.log.Peek(&e); k.stalled {
			break
		}
		h, key := holdOf(e.Message)
		pushedOut := rules.Size > 0 && int64(k.log.Next()-e.Seq) > rules.Size
		if rules.On && !pushedOut && q.inForceLocked(h, now) {
			if h.until > now || surplus <= 0 {
				break
			}
			q.holdLocked(key, h, e.Message.Persistent())
		}
		k.log.Take(&e)
		q.life.edit.remove(k.log, e.Seq)
		surplus--
		k.sweepAt = now + pauseMillis
	}
	q.commitLocked()
	k.index.Trim()
}

func (q *Queue) heldMessagesLocked() int {
	n := q.life.schedule.len()
	for _, l := range q.lanes {
		n += l.Len()
	}
	return n
}
