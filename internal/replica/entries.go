package replica

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/wal"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// A record is an entry's data, which is the machine's unless it is one of these:
//
//	(nothing)    a leader's first entry
//	0            a writer's first record
//	0, change    a change of members, as a raftpb.ConfChangeV2
var ownPrefix = []byte{0}

func isConfChange(data []byte) bool { return len(data) > 1 && data[0] == 0 }

// A halt is thrown through Raft, which has no other way to take a failed disk.
type halt struct{ error }

// entries are the records that this node has synced: the recent ones in memory,
// and the others read back.
type entries struct {
	files    *wal.Log
	bytesMax int

	mu        sync.Mutex
	recent    []recent // they end the log
	bytes     int
	lastIndex wal.Index
	lastTerm  wal.Term
	addedAt   time.Time
	tables    []table // the latest used first
}

type recent struct {
	entry *pb.Entry
	at    wal.Position
}

// A table finds the records of one log file.
type table struct {
	first wal.Index
	terms []wal.Term
	at    []wal.Position
}

const (
	entryOverhead = 160 // in memory
	entryFraming  = 32  // at most, as Raft counts
	tablesMax     = 3   // for two followers and the applier
)

func newEntries(files *wal.Log, bytesMax int) *entries {
	e := &entries{files: files, bytesMax: bytesMax}
	e.lastIndex, e.lastTerm = files.Last()
	return e
}

func (e *entries) last() wal.Index {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.lastIndex
}

// write syncs a batch of entries, in place of any from their first on.
func (e *entries) write(batch *wal.Batch, added []*pb.Entry) ([]wal.Position, error) {
	if err := e.cut(batch.First() - 1); err != nil {
		return nil, err
	}
	at, err := e.files.Replace(batch)
	if err == nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.addLocked(added, at)
	}
	return at, err
}

// cut forgets the entries after an index, if there are any, so that none is read as it goes.
func (e *entries) cut(last wal.Index) (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if last < e.lastIndex {
		e.lastTerm, _, err = e.findLocked(last)
		e.lastIndex, e.recent, e.bytes, e.tables = last, nil, 0, nil
	}
	return err
}

func (e *entries) addLocked(added []*pb.Entry, at []wal.Position) {
	for i, entry := range added {
		e.recent, e.bytes = append(e.recent, recent{entry, at[i]}), e.bytes+len(entry.Data)+entryOverhead
	}
	last := added[len(added)-1]
	e.lastIndex, e.lastTerm, e.addedAt = wal.Index(last.GetIndex()), wal.Term(last.GetTerm()), time.Now()
	for e.bytes > e.bytesMax && len(e.recent) > len(added) {
		e.dropOldestLocked()
	}
}

func (e *entries) dropOldestLocked() {
	e.bytes -= len(e.recent[0].entry.Data) + entryOverhead
	e.recent[0], e.recent = recent{}, e.recent[1:]
}

// release forgets the recent entries before an index, which nobody needs soon.
func (e *entries) release(before wal.Index) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for len(e.recent) > 0 && e.firstRecentLocked() < before {
		e.dropOldestLocked()
	}
}

// rest gives back the memory of a log that has stopped growing.
func (e *entries) rest() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.addedAt) > 5*time.Second {
		e.recent, e.bytes, e.tables = nil, 0, nil
	}
}

func (e *entries) firstRecentLocked() wal.Index { return e.lastIndex + 1 - wal.Index(len(e.recent)) }

func (e *entries) findLocked(index wal.Index) (wal.Term, wal.Position, error) {
	if first := e.firstRecentLocked(); index >= first {
		r := &e.recent[index-first]
		return wal.Term(r.entry.GetTerm()), r.at, nil
	}
	i := slices.IndexFunc(e.tables, func(t table) bool { return index-t.first < wal.Index(len(t.at)) })
	var t table
	if i >= 0 {
		t = e.tables[i]
		e.tables = slices.Delete(e.tables, i, i+1)
	} else {
		first, last, ok := e.files.Span(index)
		if !ok {
			return 0, wal.Position{}, wal.ErrRemoved
		}
		t.first = first
		err := e.files.Range(first, min(last, e.lastIndex), func(r wal.Record) error {
			t.terms, t.at = append(t.terms, r.Term), append(t.at, r.Position)
			return nil
		})
		if err != nil {
			return 0, wal.Position{}, err
		}
	}
	e.tables = slices.Insert(e.tables[:min(len(e.tables), tablesMax-1)], 0, t)
	return t.terms[index-t.first], t.at[index-t.first], nil
}

func (e *entries) term(index wal.Index) (wal.Term, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case index == e.lastIndex:
		return e.lastTerm, nil
	case index > e.lastIndex:
		return 0, raft.ErrUnavailable
	}
	term, _, err := e.findLocked(index)
	return term, err
}

func (e *entries) mustTerm(index wal.Index) wal.Term {
	term, err := e.term(index)
	if err != nil {
		panic(halt{err})
	}
	return term
}

// positions appends where some records lie.
func (e *entries) positions(to []wal.Position, first wal.Index, count int) ([]wal.Position, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for i := range wal.Index(count) {
		_, at, err := e.findLocked(first + i)
		if err != nil {
			return to, err
		}
		to = append(to, at)
	}
	return to, nil
}

// slice returns entries from an index on, at least one and up to about some bytes.
func (e *entries) slice(from, end wal.Index, bytesMax uint64) ([]*pb.Entry, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if end > e.lastIndex+1 {
		return nil, raft.ErrUnavailable
	}
	first := e.firstRecentLocked()
	if from < first {
		return e.readLocked(from, min(end, first), bytesMax)
	}
	found := make([]*pb.Entry, 0, min(end-from, 1024))
	for size := uint64(0); from < end; from++ {
		entry := e.recent[from-first].entry
		if size += uint64(len(entry.Data)) + entryFraming; size > bytesMax && len(found) > 0 {
			break
		}
		found = append(found, entry)
	}
	return found, nil
}

// readLocked is slice for entries that are only on disk. It stops at the end of their file.
func (e *entries) readLocked(from, end wal.Index, bytesMax uint64) ([]*pb.Entry, error) {
	if _, _, err := e.findLocked(from); err != nil {
		return nil, err
	}
	t := e.tables[0]
	at, terms, count := t.at[from-t.first:], t.terms[from-t.first:], 0
	for size := uint64(0); count < min(len(at), int(end-from)); count++ {
		if size += uint64(at[count].Size) + entryFraming; size > bytesMax && count > 0 {
			break
		}
	}
	found, all := make([]*pb.Entry, 0, count), make([]numbered, count)
	err := e.files.ReadRun(at[:count], func(data []byte) {
		i := len(found)
		entry := all[i].set(uint64(from)+uint64(i), uint64(terms[i]), data)
		if found = append(found, entry); isConfChange(data) {
			entry.Type, entry.Data = pb.EntryConfChangeV2.Enum(), data[len(ownPrefix):]
		}
	})
	return found, err
}

// numbered is an entry with the numbers that it points to, so that many take one allocation.
type numbered struct {
	entry       pb.Entry
	index, term uint64
}

func (n *numbered) set(index, term uint64, data []byte) *pb.Entry {
	n.index, n.term = index, term
	n.entry.Index, n.entry.Term, n.entry.Data = &n.index, &n.term, data
	return &n.entry
}

// storage is a replica as Raft sees it, under Replica.mu.
type storage struct {
	*Replica
	hard *pb.HardState // at the start
}

func (s *storage) InitialState() (*pb.HardState, *pb.ConfState, error) { return s.hard, s.conf, nil }

// FirstIndex leaves out the oldest record, since Raft needs the term before its first.
func (s *storage) FirstIndex() (uint64, error) { return uint64(s.files.Oldest()) + 1, nil }

func (s *storage) LastIndex() (uint64, error) { return uint64(s.entries.last()), nil }

func (s *storage) Term(index uint64) (uint64, error) {
	term, err := s.entries.term(wal.Index(index))
	return uint64(term), forRaft(err)
}

func (s *storage) Entries(from, end, bytesMax uint64) ([]*pb.Entry, error) {
	found, err := s.entries.slice(wal.Index(from), wal.Index(end), bytesMax)
	return found, forRaft(err)
}

// Snapshot is only Raft's way to say that a follower needs a copy.
func (s *storage) Snapshot() (*pb.Snapshot, error) {
	return &pb.Snapshot{Metadata: &pb.SnapshotMetadata{Index: new(uint64(s.applied)), Term: new(uint64(s.appliedTerm)), ConfState: s.conf}}, nil
}

func forRaft(err error) error {
	switch {
	case errors.Is(err, wal.ErrRemoved):
		return raft.ErrCompacted
	case err != nil && !errors.Is(err, raft.ErrUnavailable):
		panic(halt{err})
	}
	return err
}
