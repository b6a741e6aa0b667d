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

	// The changes of each owner whose group has begun, in this term, and not ended.
	groups map[uint64][]func()
	term   wal.Term

	current *Log // the log whose items the checkpoint is listing
}

func (s *Store) recover() error {
	rec := &recovery{store: s, bodies: map[uint64]*Body{}}
	from, err := s.files.ReadCheckpoint(rec.applyCheckpoint)
	if err != nil {
		return fmt.Errorf("reading the checkpoint of the messages: %w", err)
	}
	last, err := s.journal.Start(from, &machine{Store: s, recovery: rec})
	if err != nil {
		return fmt.Errorf("replaying the journal of the messages: %w", err)
	}
	s.mu.Lock()
	s.appended, s.committed = last, last
	s.mu.Unlock()
	return rec.finish()
}

func (rec *recovery) log(id LogID) *Log {
	if id.Lane == bodyLane {
		return rec.body(id.Owner).log
	}
	l := rec.store.logLocked(id)
	l.stored = true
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
	if record.Term != rec.term || rec.groups == nil {
		rec.term, rec.groups = record.Term, map[uint64][]func(){}
	}
	d := &decoder{rest: record.Data}
	switch d.number() {
	case kindRun:
		rec.applyRun(d, record.Position)
	case kindPiece:
		body, number := rec.body(d.number()), d.seq()
		rec.restore(body.log, pieceRun(number, placedBlock(record.Position, len(d.rest), summary{count: 1}, false)), 0)
	case kindSpill:
	case kindRemoval:
		rec.applyRemoval(d)
	case kindMark:
		l := rec.log(d.logID())
		if l.mark = Seq(d.number()); l.mark != markOpen {
			d.require(l.mark <= seqMax)
			if l.view == nil {
				l.next = max(l.next, l.mark) // transient messages had the numbers between
			}
		}
	case kindDrop:
		rec.log(d.logID()).drop()
	case kindPlace:
		id, from := d.logID(), d.seq()
		if d.require(id.Lane != bodyLane); !d.bad {
			rec.change(id, func(l *Log) { l.place(from) })
		}
	case kindCounts:
		rec.applyCounts(d)
	case kindBegin:
		rec.groups[d.number()] = nil
	case kindEnd:
		owner := d.number()
		for _, change := range rec.groups[owner] {
			change()
		}
		delete(rec.groups, owner)
	default:
		d.require(false)
	}
	if d.bad {
		return fmt.Errorf("record %d: %w", record.Index, errMalformed)
	}
	return nil
}

// change makes a change to a log: now, or at the end of its owner's group.
func (rec *recovery) change(id LogID, apply func(*Log)) {
	if held, grouped := rec.groups[id.Owner]; grouped {
		rec.groups[id.Owner] = append(held, func() { apply(rec.log(id)) })
	} else {
		apply(rec.log(id))
	}
}

func (rec *recovery) applyCounts(d *decoder) {
	id := d.logID()
	var counts []Count
	for len(d.rest) > 0 {
		counts = append(counts, Count{d.seq(), d.uint32()})
	}
	if !d.bad {
		rec.change(id, func(l *Log) { l.setCounts(counts) })
	}
}

func (rec *recovery) applyRun(d *decoder, at wal.Position) {
	type target struct {
		id       LogID
		first    Seq
		keepsAll bool
	}
	bodyID := d.number()
	targets := make([]target, d.upTo(LogsPerAppendMax))
	for i := range targets {
		targets[i] = target{d.logID(), d.seq(), d.flag()}
		d.require(targets[i].id.Lane != bodyLane)
	}
	sum := d.summarise()
	if d.bad {
		return
	}
	blk := placedBlock(at, len(d.rest), sum, len(targets) > 1)
	for _, t := range targets {
		r := run{first: t.first, span: sum.count, live: sum.count, durable: true, block: blk}
		if !t.keepsAll {
			r.markTransient(d.rest)
		}
		rec.change(t.id, func(l *Log) { rec.restore(l, r, bodyID) })
	}
}

func (rec *recovery) applyRemoval(d *decoder) {
	id := d.logID()
	var ranges Ranges
	for first := Seq(0); len(d.rest) > 0; {
		first += Seq(d.signed())
		d.require(first <= seqMax)
		ranges = append(ranges, Range{first, d.upTo(seqMax)})
	}
	if !d.bad {
		rec.change(id, func(l *Log) {
			if l.remove(ranges); l.view != nil {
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
