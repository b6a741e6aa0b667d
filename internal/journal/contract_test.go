package journal_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/journal/journaltest"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A recorder is a machine that notes what it is told.
type recorder struct {
	t           *testing.T
	journal     journal.Journal
	onCommitted func()

	mu      sync.Mutex
	after   wal.Index
	records []string // replayed or committed
	terms   []wal.Term
	dropped error
}

func (r *recorder) note(index wal.Index, data []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if want := r.after + wal.Index(len(r.records)) + 1; index != want || r.dropped != nil {
		r.t.Errorf("told of record %d in place of %d; dropped: %v", index, want, r.dropped)
	}
	r.records = append(r.records, string(data))
}

func (r *recorder) Apply(record wal.Record) error {
	r.note(record.Index, record.Data)
	r.terms = append(r.terms, record.Term)
	return nil
}

func (r *recorder) Committed(first wal.Index, positions []wal.Position) {
	for i, at := range positions {
		data, err := r.journal.Files().Read(at, make([]byte, at.Size+wal.RecordOverhead))
		if err != nil {
			r.t.Error(err)
		}
		r.note(first+wal.Index(i), data)
	}
	if r.onCommitted != nil {
		r.onCommitted()
	}
}

func (r *recorder) Dropped(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropped = cause
}

func (r *recorder) seen() ([]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.records), r.dropped
}

func (r *recorder) want(records ...string) {
	r.t.Helper()
	if got, _ := r.seen(); !slices.Equal(got, records) {
		r.t.Fatalf("told of %q, want %q", got, records)
	}
}

func start(t *testing.T, j journal.Journal, after wal.Index) *recorder {
	t.Helper()
	r := &recorder{t: t, journal: j, after: after}
	last, err := j.Start(after, r)
	check(t, err)
	if want := after + wal.Index(len(r.records)); last != want {
		t.Fatalf("Start returned %d, want %d", last, want)
	}
	return r
}

// settle lets every record commit that is going to.
func settle() {
	time.Sleep(10 * time.Millisecond)
	synctest.Wait()
}

type opener func(disk vfs.FS) journal.Journal

func onEachJournal(t *testing.T, test func(t *testing.T, open opener)) {
	options := wal.Options{FileBytes: 300}
	for name, open := range map[string]func(vfs.FS) (journal.Journal, error){
		"local": func(disk vfs.FS) (journal.Journal, error) { return journal.OpenLocal(disk, "j", options) },
		"flaky": func(disk vfs.FS) (journal.Journal, error) { return journaltest.New(disk, "j", options, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(t, func(disk vfs.FS) journal.Journal {
					j, err := open(disk)
					check(t, err)
					t.Cleanup(func() { _ = j.Close() })
					return j
				})
			})
		})
	}
}

func TestCloseCommitsAndEachStartBeginsATerm(t *testing.T) {
	onEachJournal(t, func(t *testing.T, open opener) {
		disk := vfs.NewMem()
		for i, body := range []string{"a", "b", "c"} {
			j := open(disk)
			r := start(t, j, wal.Index(i))
			if index := j.Append([]byte("head "), []byte(body)); index != wal.Index(i+1) {
				t.Errorf("Append returned %d", index)
			}
			check(t, j.Close())
			check(t, j.Close())
			r.want("head " + body)
			if _, err := j.Start(0, r); !errors.Is(err, journal.ErrClosed) {
				t.Errorf("Start after Close gave %v", err)
			}
			disk = disk.Reboot()
		}
		r := start(t, open(disk), 1)
		r.want("head b", "head c")
		if !slices.Equal(r.terms, []wal.Term{2, 3}) {
			t.Errorf("the terms are %v", r.terms)
		}
	})
}

func TestCommittedMayAppendWithoutHoldingUpClose(t *testing.T) {
	onEachJournal(t, func(t *testing.T, open opener) {
		j := open(vfs.NewMem())
		r := start(t, j, 0)
		r.onCommitted = func() { j.Append(nil, nil) }
		j.Append(nil, nil)
		settle()
		check(t, j.Close())
		if got, _ := r.seen(); len(got) < 3 {
			t.Errorf("%d records committed", len(got))
		}
	})
}

func TestConcurrentAppendsKeepTheirIndexes(t *testing.T) {
	onEachJournal(t, func(t *testing.T, open opener) {
		j := open(vfs.NewMem())
		r := start(t, j, 0)
		want := make([]string, 4*500)
		var group sync.WaitGroup
		for writer := range 4 {
			group.Go(func() {
				for i := range 500 {
					data := fmt.Sprint(writer, i)
					want[j.Append([]byte(data), nil)-1] = data
					if i%(writer+2) == 0 {
						j.Flush()
					}
				}
			})
		}
		group.Wait()
		settle()
		r.want(want...)
	})
}

type refuser struct{ journal.Machine }

func (refuser) Apply(wal.Record) error { return errors.ErrUnsupported }

func TestStartStopsAtAnErrorAndSucceedsOnce(t *testing.T) {
	onEachJournal(t, func(t *testing.T, open opener) {
		disk := vfs.NewMem()
		j := open(disk)
		j.Append([]byte("ignored"), nil)
		r := start(t, j, 0)
		if _, err := j.Start(0, r); !errors.Is(err, journal.ErrStarted) {
			t.Errorf("a second Start gave %v", err)
		}
		j.Append([]byte("a"), nil)
		check(t, j.Close())

		j = open(disk)
		if _, err := j.Start(0, refuser{}); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("Start gave %v", err)
		}
		start(t, j, 0).want("a")
	})
}

func TestWhatWasReportedSurvivesADiskFailureAtEveryStep(t *testing.T) {
	onEachJournal(t, func(t *testing.T, open opener) {
		for step := 1; step < 60; step++ {
			disk := vfs.NewMem(vfs.Seed(uint64(step)), vfs.FailAt(step, syscall.EIO))
			j := open(disk)
			r := start(t, j, 0)
			var sent []string
			for i := range 40 {
				sent = append(sent, fmt.Sprintf("%100d", i))
				j.Append([]byte(sent[i]), nil)
				if i%2 == 1 {
					settle()
				}
			}
			reported, dropped := r.seen()
			_, startErr := j.Start(0, r)
			for _, err := range []error{dropped, startErr, j.Close()} {
				if !errors.Is(err, syscall.EIO) {
					t.Fatalf("step %d: got %v, want the disk's error", step, err)
				}
			}
			replayed, _ := start(t, open(disk.Reboot()), 0).seen()
			if len(replayed) < len(reported) || !slices.Equal(replayed, sent[:len(replayed)]) {
				t.Fatalf("step %d: %d records were reported, and these replayed: %q", step, len(reported), replayed)
			}
		}
	})
}

func TestFlakyHoldsAndDropsItsTail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := vfs.NewMem()
		j, err := journaltest.New(disk, "j", wal.Options{}, 1)
		check(t, err)
		r := start(t, j, 0)
		j.Hold()
		j.Append([]byte("kept"), nil)
		settle()
		r.want()
		j.Release()
		settle()
		r.want("kept")

		j.Hold()
		j.Append([]byte("dropped"), nil)
		j.DropTail()
		j.Release()
		j.Append([]byte("ignored"), nil)
		settle()
		if _, dropped := r.seen(); !errors.Is(dropped, journaltest.ErrDropped) {
			t.Errorf("Dropped gave %v", dropped)
		}
		start(t, j, 0).want("kept")
		if index := j.Append([]byte("again"), nil); index != 2 {
			t.Errorf("Append returned %d", index)
		}
		check(t, j.Close())

		local, err := journal.OpenLocal(disk, "j", wal.Options{})
		check(t, err)
		r = start(t, local, 0)
		check(t, local.Close())
		r.want("kept", "again")
		if !slices.Equal(r.terms, []wal.Term{1, 2}) {
			t.Errorf("the terms are %v", r.terms)
		}
	})
}
