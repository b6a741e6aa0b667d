package store

import (
	"bytes"
	"slices"
	"testing"

	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

// samples returns the records and the checkpoint of a store that has done a bit of everything.
func samples(f *testing.F) (records, checkpoint [][]byte) {
	check := func(err error) {
		if err != nil {
			f.Fatal(err)
		}
	}
	j, err := openJournal(vfs.NewMem())
	check(err)
	defer j.Close()
	s, err := Open(j, testOptions())
	check(err)
	owner := new(plainOwner)
	logs := []*Log{s.Log(LogID{1, 0}, owner, KeepPersistent), s.Log(LogID{1, 2}, owner, KeepAll)}
	body := s.NewBody(true)
	body.Write([]byte("large"))
	body.Finish()
	owner.group.Begin()
	for _, drafts := range [][]Draft{{sized(1), {Extra: Extra{Expires: 9}}, sized(2)}, {{Large: body, Persistent: true}}} {
		var batch Batch
		for i := range drafts {
			batch.Add(&drafts[i])
		}
		_, err = s.Append(&batch, logs)
		check(err)
	}
	logs[0].Remove(Ranges{{2, 1}})
	logs[0].SetCounts([]Count{{0, 3}})
	owner.group.End()
	check(logs[0].setMark(1, nil))
	logs[1].Drop(false)
	view := s.Log(LogID{2, 0}, owner, KeepAll)
	owner.group.Begin()
	view.Place(1)
	owner.group.End()
	view.Follow(logs[0], 3*markedSpan)
	view.Remove(Ranges{{2, 1}, {2 * markedSpan, 5}})
	view.SetCounts([]Count{{1, 2}})
	check(view.setMark(markOpen, nil))
	check(s.Sync())
	check(s.files.Replay(0, func(r wal.Record) error {
		records = append(records, bytes.Clone(r.Data))
		return nil
	}))
	_, err = s.checkpoint()
	check(err)
	_, err = s.files.ReadCheckpoint(func(data []byte) error {
		checkpoint = append(checkpoint, bytes.Clone(data))
		return nil
	})
	check(err)
	return records, checkpoint
}

// recordEnd separates the records within one input.
var recordEnd = []byte("\xff\x00|")

func newTestRecovery() *recovery {
	return newRecovery(&Store{options: testOptions(), logs: map[LogID]*Log{}, producers: map[uint64]*producer{}})
}

func (rec *recovery) applyAll(records []byte) error {
	for data := range bytes.SplitSeq(records, recordEnd) {
		if err := rec.Apply(wal.Record{Data: data, Position: wal.Position{Size: uint32(len(data))}}); err != nil {
			return err
		}
	}
	return nil
}

// checkIndex checks what the rest of the store relies on.
func checkIndex(t *testing.T, s *Store) {
	for id, l := range s.logs {
		var live int
		var end Seq
		for i := range l.runs {
			r := &l.runs[i]
			if r.first < end || r.end() > l.next || r.live > r.span || r.live > 0 && r.live != l.readyIn(r) {
				t.Fatalf("log %v, which ends at %d, has the run %+v after %d", id, l.next, *r, end)
			}
			if r.live > 0 && r.seek(planeGone, 0, false) == r.span {
				t.Fatalf("log %v has a live run with no message", id)
			}
			live, end = live+int(r.live), r.end()
		}
		if l.view != nil && slices.ContainsFunc(l.runs, func(r run) bool { return r.live > 0 && r.marks != nil && r.span > spanMax }) {
			t.Fatalf("view %v has marks on a long run", id)
		}
		if live != l.Len() || live != l.Ready() {
			t.Fatalf("log %v counts %d messages, %d of them ready, and has %d", id, l.Len(), l.Ready(), live)
		}
	}
}

func FuzzRecords(f *testing.F) {
	records, _ := samples(f)
	f.Add(bytes.Join(records, recordEnd))
	for _, record := range records {
		f.Add(record)
	}
	f.Fuzz(func(t *testing.T, records []byte) {
		if rec := newTestRecovery(); rec.applyAll(records) == nil {
			checkIndex(t, rec.store)
		}
	})
}

func FuzzCheckpoint(f *testing.F) {
	records, checkpoint := samples(f)
	f.Add(slices.Concat(checkpoint...), []byte{kindSpill})
	f.Add(slices.Concat(checkpoint...), bytes.Join(records, recordEnd))
	f.Fuzz(func(t *testing.T, checkpoint, records []byte) {
		rec := newTestRecovery()
		if rec.applyCheckpoint(checkpoint) != nil {
			return
		}
		if checkIndex(t, rec.store); rec.applyAll(records) == nil {
			checkIndex(t, rec.store)
		}
	})
}
