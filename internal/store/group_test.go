package store

import (
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

// A steppedJournal commits one record at a time, as a replicated one may.
type steppedJournal struct {
	files   *wal.Log
	machine journal.Machine
	records [][]byte
}

func (j *steppedJournal) Start(_ wal.Index, m journal.Machine) (wal.Index, error) {
	j.machine = m
	return 0, nil
}

func (j *steppedJournal) Append(head, body []byte) wal.Index {
	j.records = append(j.records, slices.Concat(head, body))
	return wal.Index(len(j.records))
}

func (j *steppedJournal) Flush()          {}
func (j *steppedJournal) Files() *wal.Log { return j.files }
func (j *steppedJournal) Close() error    { return j.files.Close() }

type groupingOwner struct {
	sync.Mutex
	group Group
}

func (*groupingOwner) WakeLocked(error, *flush.List) {}
func (o *groupingOwner) Group() *Group               { return &o.group }

func TestAMessageIsCommittedOnlyWithTheEndOfItsGroup(t *testing.T) {
	files, err := wal.Open(vfs.NewMem(), "d", wal.Options{})
	if err != nil {
		t.Fatal(err)
	}
	options, j := OptionsFor(64<<20, slog.Default()), &steppedJournal{files: files}
	options.Replicated = true
	s, err := Open(j, options)
	if err != nil {
		t.Fatal(err)
	}
	owner := new(groupingOwner)
	l := s.Log(LogID{1, 0}, owner, KeepAll)
	var b Batch
	b.Add(&Draft{Body: []byte("pay"), Persistent: true})
	l.Expect(&b)
	owner.group.Begin()
	l.Progress(Stamp{1, 1, 1}, 1, false)
	if _, err := s.Append(&b, []*Log{l}); err != nil {
		t.Fatal(err)
	}
	owner.group.End()

	for i, record := range j.records {
		var batch wal.Batch
		batch.Add(wal.Index(i+1), 1, record, nil)
		at, err := files.Commit(&batch)
		if err != nil {
			t.Fatal(err)
		}
		j.machine.Committed(wal.Index(i+1), at)
		var e Entry
		if got, want := l.Head(&e) && e.Committed(), i+1 == len(j.records); got != want {
			t.Errorf("with %d of %d records, committed is %t", i+1, len(j.records), got)
		}
	}
}
