package store

import (
	"slices"
	"sort"
	"sync"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/memory"
)

// A LogID names a log in records and checkpoints. It is never reused.
type LogID struct {
	Owner uint64
	Lane  uint64
}

// An Owner is the holder of some logs. Its lock guards them: every method of a
// Log needs it held.
type Owner interface {
	sync.Locker

	// WakeLocked says that a call that had to wait for the disk may now succeed;
	// or, with an error, that a message that is needed cannot be read.
	WakeLocked(err error, due *flush.List)

	// Group returns the group that the owner's records may be in.
	Group() *Group
}

// Durability says which messages of a log survive a restart.
type Durability uint8

// The kinds of durability.
const (
	KeepNone Durability = iota
	KeepPersistent
	KeepAll
)

// A Log is a sequence of messages, from which any may be removed, with one
// cursor over it. A message is ready if the cursor has not reached it yet, or
// if it was returned after being taken.
type Log struct {
	store *Store
	id    LogID
	owner Owner
	keep  Durability

	// Rewritten says that the owner may copy what is read back, so that is a chore.
	Rewritten bool

	runs []run // in order; dead ones stay until they are the majority
	dead int
	live int // messages
	next Seq // the number that the next message gets

	view *view // nil unless it is one
	cursor
	scale
	soonest int64          // no run's expires is earlier; 0 if none has one
	counts  map[Seq]uint32 // deliveries of the messages that have been counted

	residentBytes int64 // capacity of the runs' chunks
	absent        int   // live runs without a chunk
	loading       bool
	unreadable    *block // failed to load, so it is not tried again ahead of need

	stored  bool // the journal or a checkpoint mentions this log
	dropped bool

	removeHint int // index of the run last removed from
}

// A Range is consecutive sequence numbers.
type Range struct {
	First Seq
	Count uint64
}

// Ranges is a list of sequence numbers in any order.
type Ranges []Range

// Add appends one number.
func (rs Ranges) Add(seq Seq) Ranges {
	if n := len(rs) - 1; n >= 0 && rs[n].First+Seq(rs[n].Count) == seq {
		rs[n].Count++
		return rs
	}
	return append(rs, Range{seq, 1})
}

// Dropped reports whether the log was dropped, perhaps before a restart.
func (l *Log) Dropped() bool { return l.dropped }

// ID returns the log's id.
func (l *Log) ID() LogID { return l.id }

// Next returns the number that the next message will get.
func (l *Log) Next() Seq { return l.next }

// StartAt makes sure that later messages are numbered from seq or above.
func (l *Log) StartAt(seq Seq) { l.next = max(l.next, seq) }

// Len returns the number of messages, ready or taken.
func (l *Log) Len() int { return l.live }

// Has reports whether a message is in the log.
func (l *Log) Has(seq Seq) bool { return l.holder(seq) != nil }

// SeekLive returns the first message in the log from a number on.
func (l *Log) SeekLive(seq Seq) (found Seq, ok bool) {
	for i := l.find(seq, &l.removeHint); i < len(l.runs); i++ {
		if r := &l.runs[i]; r.live > 0 {
			if at := r.seek(planeGone, uint32(max(seq, r.first)-r.first), false); at < r.span {
				return r.first + Seq(at), true
			}
		}
	}
	return 0, false
}

// holder returns the run that has a message, or nil if the message is gone.
func (l *Log) holder(seq Seq) *run {
	if i := l.find(seq, &l.removeHint); i < len(l.runs) {
		if r := &l.runs[i]; r.live > 0 && seq >= r.first && !r.has(planeGone, uint32(seq-r.first)) {
			return r
		}
	}
	return nil
}

// Err returns the reason why the log's store has ended, or nil.
func (l *Log) Err() error { return l.store.Err() }

// find returns the index of the first run, live or dead, that ends after seq.
// It tries *hint first, and leaves the answer there.
func (l *Log) find(seq Seq, hint *int) int {
	if i := *hint; i < len(l.runs) && uint64(seq-l.runs[i].first) < uint64(l.runs[i].span) {
		return i
	}
	*hint = l.search(seq)
	return *hint
}

func (l *Log) search(seq Seq) int {
	return sort.Search(len(l.runs), func(i int) bool { return l.runs[i].end() > seq })
}

// push adds a run of ready messages at the end, and takes over its references.
func (l *Log) push(r run) {
	chunk := r.chunk
	r.chunk, r.expires = nil, r.block.expires
	l.soonest = Earliest(l.soonest, r.expires)
	l.runs = append(l.runs, r)
	l.weighNew(&l.runs[len(l.runs)-1])
	l.live += int(r.live)
	l.next = r.end()
	l.ready += int(r.live)
	l.absent++
	if chunk != nil {
		l.setChunk(&l.runs[len(l.runs)-1], chunk)
	}
	l.store.runs.Add(1)
}

func (l *Log) setChunk(r *run, chunk *memory.Buffer) {
	r.chunk = chunk
	l.residentBytes += int64(chunk.Cap())
	l.absent--
}

func (l *Log) dropChunk(r *run) {
	if r.chunk == nil {
		return
	}
	l.residentBytes -= int64(r.chunk.Cap())
	l.absent++
	r.chunk.Release()
	r.chunk = nil
}

// bury lets go of all that a run holds, but for its large body.
func (l *Log) bury(r *run) {
	l.dropChunk(r)
	l.readyBytes -= int64(r.readyBytes)
	*r = run{first: r.first, span: r.span}
	l.absent--
	l.dead++
	l.store.runs.Add(-1)
}

// sweep takes dead runs out of the index once that is worth the copying.
func (l *Log) sweep() {
	if l.dead*2 <= len(l.runs) {
		return
	}
	l.runs = slices.DeleteFunc(l.runs, func(r run) bool { return r.live == 0 })
	l.dead = 0
	if cap(l.runs) > 4*len(l.runs)+32 {
		l.runs = append([]run(nil), l.runs...)
	}
}

// Remove deletes messages for good, whether ready or taken, and ignores those
// that are gone already. Nobody waits for its record: after a crash the
// messages may be back.
func (l *Log) Remove(ranges Ranges) {
	durable, bodies := l.takeOut(ranges)
	if durable {
		l.recordRemoval(ranges)
	}
	// A checkpoint that has the message and lacks its body relies on that record.
	if g := l.owner.Group(); g != nil && g.begun != nil {
		g.bodies = append(g.bodies, bodies...)
	} else {
		releaseAll(bodies)
	}
}

func releaseAll(bodies []*Body) {
	for _, b := range bodies {
		b.Release()
	}
}

// remove is for a removal that needs no record.
func (l *Log) remove(ranges Ranges) {
	_, bodies := l.takeOut(ranges)
	releaseAll(bodies)
}

// takeOut reports whether any durable run changed, and which bodies to release.
func (l *Log) takeOut(ranges Ranges) (durable bool, bodies []*Body) {
	var freed int64
	for _, rg := range ranges {
		from, end := rg.First, rg.First+Seq(rg.Count)
		if l.forgetCounts(rg); l.view != nil {
			l.isolateEdges(rg)
		}
		for i := l.find(from, &l.removeHint); from < end && i < len(l.runs); {
			r := &l.runs[i]
			from = max(from, r.first)
			to := min(end, r.end())
			if from < l.fresh {
				to = min(to, l.fresh) // so that all are on one side of the cursor
			}
			if r.live > 0 && from < to {
				removed, returned := r.remove(uint32(from-r.first), uint32(to-r.first))
				l.returned -= returned
				l.live -= removed
				wereReady := removed
				if from < l.fresh {
					wereReady = returned
				}
				if l.ready -= wereReady; wereReady > 0 {
					l.reweigh(r)
				}
				durable = durable || r.durable && removed > 0
				if r.block.placed.Load() {
					freed += r.bytesFor(removed)
				}
				if r.live == 0 {
					if r.large != nil {
						bodies = append(bodies, r.large)
					}
					l.bury(r)
				}
			}
			if from = max(from, to); from >= r.end() {
				i++
			}
		}
	}
	if freed > 0 {
		l.store.freed.Add(freed)
	}
	l.sweep()
	return durable, bodies
}

// Purge removes the ready messages and returns their number.
func (l *Log) Purge() int {
	purged := l.ready
	var ranges Ranges
	for seq, left := l.rescan, l.returned; left > 0; left-- {
		seq = l.seekReturned(seq)
		ranges = ranges.Add(seq)
		seq++
	}
	l.Remove(append(ranges, Range{l.fresh, uint64(l.next - l.fresh)}))
	return purged
}

// Stored reports whether a later Open may find the log.
func (l *Log) Stored() bool { return l.stored }

// Drop removes every message. If the log is stored, or insist is set, it leaves
// a tombstone that later Opens find until Forget is called.
func (l *Log) Drop(insist bool) {
	if l.stored = l.stored || insist; l.stored && !l.dropped {
		l.recordDrop()
	}
	l.drop()
}

func (l *Log) drop() {
	l.remove(Ranges{{0, uint64(l.next)}})
	if l.dropped = true; l.view != nil {
		l.letGo(true)
	}
}

// Forget discards the log. It may still be among those that the next Open
// recovers, so the reason must be known from elsewhere.
func (l *Log) Forget() {
	l.drop()
	s := l.store
	if s.writesForgets && l.stored { // followers know no reasons
		_ = s.record(appendLogID([]byte{kindForget}, l.id), nil, nil, nil) // the next leader forgets it again
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.logs[l.id] == l {
		delete(s.logs, l.id)
	}
}
