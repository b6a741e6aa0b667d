package store

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kancilmq/kancil/internal/wal"
)

var errMalformed = errors.New("its checksum is right but its contents are not valid")

// A recovery rebuilds the logs from a checkpoint and the records after it. It
// reads no clock and no settings, and runs before anything else has the store.
type recovery struct {
	store *Store

	// Bodies are counted only at the end, since a checkpoint may lack the body
	// of a message that a later record removes.
	bodies map[uint64]*Body

	// The owners whose group has begun, under this writer, and not ended.
	groups map[uint64]*heldGroup
	term   wal.Term

	current *Log // the log whose items the checkpoint is listing
}

type heldGroup struct {
	begin   wal.Index
	changes []func()
}

func newRecovery(s *Store) *recovery {
	return &recovery{store: s, bodies: map[uint64]*Body{}, groups: map[uint64]*heldGroup{}}
}

func (rec *recovery) readCheckpoint() (wal.Index, error) {
	from, err := rec.store.files.ReadCheckpoint(rec.applyCheckpoint)
	if err != nil {
		return 0, fmt.Errorf("reading the checkpoint of the messages: %w", err)
	}
	return from, nil
}

func (s *Store) recover() error {
	rec := newRecovery(s)
	from, err := rec.readCheckpoint()
	if err != nil {
		return err
	}
	last, err := s.journal.Start(from, &machine{Store: s, recovery: rec})
	if err != nil {
		return fmt.Errorf("replaying the journal of the messages: %w", err)
	}
	s.mu.Lock()
	s.appended, s.committed = last, max(s.committed, last)
	s.mu.Unlock()
	if s.writesForgets = s.options.Replicated; s.options.Replicated { // a follower may still have a body that this store has never heard of
		s.lastBodyID.Store(max(s.lastBodyID.Load(), uint64(last)<<bodiesPerRecordBits))
	}
	return rec.finish()
}

// bodiesPerRecordBits leaves a writer 2^16 ids for each record that it commits.
const bodiesPerRecordBits = 16

func (rec *recovery) log(id LogID) *Log {
	if id.Lane == bodyLane {
		return rec.body(id.Owner).log
	}
	s := rec.store
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.logLocked(id)
	if l.stored = true; s.follower != nil && l.owner == nil {
		l.owner = (*everyOwner)(s.follower)
	}
	return l
}

// body returns the body with an id, holding one reference until finish.
func (rec *recovery) body(id uint64) *Body {
	if rec.bodies[id] == nil {
		rec.bodies[id] = rec.store.newBody(id)
		rec.store.lastBodyID.Store(max(id, rec.store.lastBodyID.Load()))
	}
	return rec.bodies[id]
}

func (rec *recovery) forget(id LogID) {
	if id.Lane != bodyLane {
		rec.log(id).Forget()
	} else if body := rec.bodies[id.Owner]; body != nil {
		delete(rec.bodies, id.Owner)
		body.Release()
	}
}

// restore adds a recovered run, without its transient messages, unless the log
// has passed it already.
func (rec *recovery) restore(l *Log, r run, bodyID uint64) {
	if r.first < l.next || l.dropped || (l.view != nil) != (r.block == marksOnly) {
		return
	}
	for i := r.seek(planeTransient, 0, true); i < r.span; i = r.seek(planeTransient, i+1, true) {
		r.remove(i, i+1)
	}
	if r.live == 0 {
		l.next = r.end()
		return
	}
	if bodyID != 0 {
		r.large = rec.body(bodyID)
		r.large.Retain()
	}
	l.push(r)
}

// Apply implements journal.Machine.
func (rec *recovery) Apply(record wal.Record) error {
	rec.store.journaled.Add(int64(len(record.Data) + wal.RecordOverhead))
	if record.Term != rec.term || record.Begins {
		rec.term = record.Term
		clear(rec.groups)
	}
	if len(record.Data) == 0 && rec.store.options.Replicated {
		return nil
	}
	d := newDecoder(record.Data)
	switch d.Number() {
	case kindRun:
		rec.applyRun(d, record, Stamp{})
	case kindStamped:
		rec.applyRun(d, record, d.stamp())
	case kindProgress:
		rec.applyProgress(d)
	case kindForget:
		rec.forget(d.logID())
	case kindPiece:
		body, number := rec.body(d.Number()), d.seq()
		body.Lock()
		rec.restore(body.log, pieceRun(number, placedBlock(record.Position, len(d.Rest), summary{count: 1}, false)), 0)
		body.Unlock()
	case kindSpill:
	case kindRemoval:
		rec.applyRemoval(d)
	case kindMark:
		l := rec.log(d.logID())
		if l.mark = Seq(d.Number()); l.mark != markOpen {
			d.Require(l.mark <= seqMax)
			if l.view == nil {
				l.next = max(l.next, l.mark) // transient messages had the numbers between
			}
		}
	case kindDrop:
		rec.log(d.logID()).drop()
	case kindPlace:
		id, from := d.logID(), d.seq()
		if d.Require(id.Lane != bodyLane); !d.Bad {
			rec.change(id, func(l *Log) { l.place(from) })
		}
	case kindCounts:
		rec.applyCounts(d)
	case kindBegin:
		rec.groups[d.Number()] = &heldGroup{begin: record.Index}
	case kindEnd:
		owner := d.Number()
		if g := rec.groups[owner]; g != nil {
			for _, change := range g.changes {
				change()
			}
		}
		delete(rec.groups, owner)
	default:
		d.Require(false)
	}
	if d.Bad {
		return fmt.Errorf("record %d: %w", record.Index, errMalformed)
	}
	return nil
}

// hold makes a change: now, or at the end of its owner's group.
func (rec *recovery) hold(owner uint64, apply func()) {
	if g := rec.groups[owner]; g != nil {
		g.changes = append(g.changes, apply)
	} else {
		apply()
	}
}

// change is hold for a change to a log.
func (rec *recovery) change(id LogID, apply func(*Log)) {
	rec.hold(id.Owner, func() { apply(rec.log(id)) })
}

func (rec *recovery) applyCounts(d *decoder) {
	id := d.logID()
	var counts []Count
	for len(d.Rest) > 0 {
		counts = append(counts, Count{d.seq(), d.Uint32()})
	}
	if !d.Bad {
		rec.change(id, func(l *Log) {
			for i := 0; i < len(counts) && rec.store.follower != nil; i++ {
				l.reach(counts[i].Seq + 1)
			}
			l.setCounts(counts)
		})
	}
}

func (rec *recovery) applyRun(d *decoder, record wal.Record, stamp Stamp) {
	type target struct {
		id       LogID
		first    Seq
		keepsAll bool
	}
	bodyID := d.Number()
	targets := make([]target, d.UpTo(LogsPerAppendMax))
	for i := range targets {
		targets[i] = target{d.logID(), d.seq(), d.Flag()}
		d.Require(targets[i].id.Lane != bodyLane)
	}
	sum := d.summarise()
	if d.Bad {
		return
	}
	blk := placedBlock(record.Position, len(d.Rest), sum, len(targets) > 1)
	blk.index = record.Index
	for _, t := range targets {
		if stamp != (Stamp{}) {
			rec.store.progress(stamp, false, share{t.id.Owner, sum.count})
		}
		r := run{first: t.first, span: sum.count, live: sum.count, durable: true, block: blk}
		if !t.keepsAll {
			r.markTransient(d.Rest)
		}
		rec.change(t.id, func(l *Log) { rec.restore(l, r, bodyID) })
	}
}

func (rec *recovery) applyRemoval(d *decoder) {
	id := d.logID()
	var ranges Ranges
	for first := Seq(0); len(d.Rest) > 0; {
		first += Seq(d.Signed())
		d.Require(first <= seqMax)
		ranges = append(ranges, Range{first, d.UpTo(seqMax)})
	}
	if !d.Bad {
		rec.change(id, func(l *Log) {
			following := rec.store.follower != nil
			for i := 0; i < len(ranges) && following; i++ {
				l.reach(ranges[i].First + Seq(ranges[i].Count))
			}
			if l.remove(ranges); l.view != nil && !following {
				l.view.recovered = append(l.view.recovered, ranges...)
			}
		})
	}
}

// finish drops the bodies that no message has, and checks that every file
// still needed is there.
func (rec *recovery) finish() error {
	for _, id := range slices.Sorted(maps.Keys(rec.bodies)) {
		rec.bodies[id].Release()
	}
	rec.bodies, rec.groups = nil, nil

	present := map[wal.FileID]bool{}
	for _, f := range rec.store.files.Files() {
		present[f.ID] = true
	}
	for _, l := range rec.store.logs {
		if l.seenBefore = l.mark; l.view != nil {
			continue // Follow finishes it
		}
		l.seenBefore = min(l.mark, l.next)
		maps.DeleteFunc(l.counts, func(seq Seq, _ uint32) bool { return !l.Has(seq) })
		for i := range l.runs {
			r := &l.runs[i]
			if r.live > 0 && !present[r.block.at.File] {
				return fmt.Errorf("file %d, which holds messages, is missing; restore the data directory from a backup", r.block.at.File)
			}
			if l.id.Lane == bodyLane {
				l.owner.(*Body).size += int(r.block.size)
			}
		}
	}
	for _, l := range rec.store.logs {
		for i := range l.runs {
			if r := &l.runs[i]; r.large != nil && r.large.size != int(r.block.bodyBytes) {
				return fmt.Errorf("a message has %d of the %d bytes of its body; restore the data directory from a backup", r.large.size, r.block.bodyBytes)
			}
		}
	}
	return nil
}
