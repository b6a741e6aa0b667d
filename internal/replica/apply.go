package replica

import (
	"cmp"
	"fmt"

	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/wal"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"
)

func (r *Replica) takeTurn() (release func()) {
	r.turn <- struct{}{}
	return func() { <-r.turn }
}

// applyAll passes committed entries to the machines.
func (r *Replica) applyAll() {
	var at []wal.Position
	for running := true; running; {
		var messages []*pb.Message
		messages, running = r.await(&r.applies)
		release := r.takeTurn()
		for i := 0; running && i < len(messages); i++ {
			var err error
			entries := messages[i].Entries
			if at, err = r.entries.positions(at[:0], wal.Index(entries[0].GetIndex()), len(entries)); err == nil {
				err = r.apply(entries, at)
			}
			if running = err == nil; !running {
				r.fail(err)
			}
		}
		r.dropEnded()
		release()
		r.respond(messages)
	}
}

// apply has the turn.
func (r *Replica) apply(entries []*pb.Entry, at []wal.Position) error {
	for _, entry := range entries {
		if entry.GetType() != pb.EntryNormal {
			if err := r.changeMembers(entry); err != nil {
				return err
			}
		}
	}
	last := entries[len(entries)-1]
	r.mu.Lock()
	if r.applied = wal.Index(last.GetIndex()); r.appliedTerm != wal.Term(last.GetTerm()) || r.writer == nil && r.leadsLocked(r.appliedTerm) {
		r.options.Changed()
	}
	r.appliedTerm = wal.Term(last.GetTerm())
	r.entries.release(r.neededLocked())
	r.mu.Unlock()
	if r.reader != nil {
		for i, entry := range entries {
			record := wal.Record{Index: wal.Index(entry.GetIndex()), Term: wal.Term(entry.GetTerm()), Position: at[i], Data: entry.Data}
			if entry.GetType() != pb.EntryNormal {
				record.Data = nil
			}
			if err := pass(record, r.reader.machine); err != nil {
				return err
			}
		}
	}
	if !r.options.Reckless {
		r.report(entries, at)
	}
	return nil
}

// neededLocked returns the first entry that is worth keeping in memory.
func (r *Replica) neededLocked() wal.Index {
	needed := r.applied
	if r.writer != nil {
		r.node.WithProgress(func(_ uint64, _ raft.ProgressType, p tracker.Progress) {
			if p.State == tracker.StateReplicate {
				needed = min(needed, wal.Index(p.Match))
			}
		})
	}
	return needed
}

// pass gives a machine a record. It gets the journal's own with no data.
func pass(record wal.Record, machine journal.Machine) error {
	if len(record.Data) > 0 && record.Data[0] == 0 {
		record.Begins, record.Data = len(record.Data) == 1, nil
	}
	return machine.Apply(record)
}

// report tells the writer's machine which of its records are committed. It has the turn.
func (r *Replica) report(entries []*pb.Entry, at []wal.Position) {
	w := r.writer
	if w == nil {
		return
	}
	own := 0
	for own < len(entries) && wal.Term(entries[own].GetTerm()) == w.term {
		own++
	}
	if own > 0 {
		w.machine.Committed(wal.Index(entries[0].GetIndex()), at[:own])
		w.committed(wal.Index(entries[own-1].GetIndex()))
	}
}

func (r *Replica) changeMembers(entry *pb.Entry) error {
	var change pb.ConfChangeV2
	if err := proto.Unmarshal(entry.Data, &change); err != nil {
		return fmt.Errorf("record %d: %w", entry.GetIndex(), err)
	}
	var conf *pb.ConfState
	index := wal.Index(entry.GetIndex())
	r.step(func() {
		conf = r.node.ApplyConfChange(&change)
		r.conf, r.confIndex = conf, index
		r.options.Changed()
	})
	if conf == nil {
		return r.Err()
	}
	return r.state.update(func(s *state) {
		s.Voters, s.Learners, s.ConfIndex, s.Commit = conf.Voters, conf.Learners, index, max(s.Commit, index)
	})
}

// dropEnded tells the machines whose journals have ended. It has the turn.
func (r *Replica) dropEnded() {
	r.mu.Lock()
	w, err := r.writer, r.err
	if w != nil && w.ended {
		r.writer = nil
		r.options.Changed()
	} else {
		w = nil
	}
	r.mu.Unlock()
	if w != nil {
		w.machine.Dropped(cmp.Or(err, ErrNotLeader))
	}
	if reader := r.reader; reader != nil && err != nil {
		r.reader = nil
		reader.machine.Dropped(err)
	}
}

// replay has the turn.
func (r *Replica) replay(after, through wal.Index, machine journal.Machine) error {
	return r.files.Range(after+1, through, func(record wal.Record) error { return pass(record, machine) })
}

// A reader is a journal whose records are all another's.
type reader struct {
	*Replica
	machine journal.Machine
}

// Reader returns a journal that goes on calling Apply after Start, and must not be
// appended to. A replica has one at a time.
func (r *Replica) Reader() journal.Journal { return &reader{Replica: r} }

func (j *reader) Start(after wal.Index, machine journal.Machine) (wal.Index, error) {
	defer j.takeTurn()()
	j.mu.Lock()
	applied, err := j.applied, j.err
	j.mu.Unlock()
	if err == nil {
		err = j.replay(after, applied, machine)
	}
	if err == nil {
		j.machine, j.reader = machine, j
	}
	return applied, err
}

func (*reader) Append(_, _ []byte) wal.Index { panic("replica: a follower has appended a record") }

func (*reader) Flush() {}

func (j *reader) Files() *wal.Log { return j.files }

func (j *reader) Close() error {
	defer j.takeTurn()()
	if j.reader == j {
		j.reader = nil
	}
	return nil
}
