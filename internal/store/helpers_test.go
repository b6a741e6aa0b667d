package store

import (
	"bytes"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

// A plainOwner owns logs, and does nothing when woken.
type plainOwner struct {
	sync.Mutex
	group Group
}

func (o *plainOwner) WakeLocked(error, *flush.List) {}
func (o *plainOwner) Group() *Group                 { return &o.group }

// A bench is a store with one owner, inside a synctest bubble.
type bench struct {
	*Store
	t     *testing.T
	owner plainOwner
}

func testOptions() Options { return OptionsFor(64<<20, slog.New(slog.DiscardHandler)) }

func openJournal(disk vfs.FS) (*journal.Local, error) {
	return journal.OpenLocal(disk, "store", wal.Options{FileBytes: 1 << 20, SpareFiles: 1})
}

func localJournal(t *testing.T, disk vfs.FS) journal.Journal {
	t.Helper()
	j, err := openJournal(disk)
	must(t, err)
	return j
}

// openBench does not start the store, so there is no housekeeping until the test does.
func openBench(t *testing.T, j journal.Journal, options Options) *bench {
	t.Helper()
	s, err := Open(j, options)
	if err != nil {
		_ = j.Close() // err says more
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = s.Stop(), j.Close() }) // many tests end by cutting the power
	return &bench{Store: s, t: t}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b *bench) log(lane uint64) *Log {
	return b.Log(LogID{Owner: 1, Lane: lane}, &b.owner, KeepPersistent)
}

func (b *bench) locked(work func()) {
	b.owner.Lock()
	defer b.owner.Unlock()
	work()
}

func sized(bodyBytes int) Draft {
	return Draft{Body: bytes.Repeat([]byte{byte(bodyBytes)}, bodyBytes), Persistent: true}
}

// add appends one batch.
func (b *bench) add(logs []*Log, drafts ...Draft) {
	b.t.Helper()
	var batch Batch
	defer batch.Reset()
	for i := range drafts {
		batch.Add(&drafts[i])
	}
	var err error
	b.locked(func() { _, err = b.Append(&batch, logs) })
	must(b.t, err)
}

func (b *bench) addLarge(l *Log, bodyBytes int) {
	b.t.Helper()
	body := b.NewBody(true)
	defer body.Release()
	body.Write(make([]byte, bodyBytes))
	body.Finish()
	b.add([]*Log{l}, Draft{Large: body, Persistent: true})
}

// takeAll reads a log's ready messages, and returns the sizes of their bodies.
func (b *bench) takeAll(l *Log) (sizes []int) {
	b.t.Helper()
	for more := true; more; synctest.Wait() {
		b.locked(func() {
			var e Entry
			for l.Peek(&e) {
				l.Take(&e)
				if _, _, _, body := e.Message.Parts(); !bytes.Equal(body, sized(len(body)).Body) {
					b.t.Errorf("message %d is damaged", e.Seq)
				}
				sizes = append(sizes, e.Message.BodySize())
			}
			more = l.Ready() > 0
		})
	}
	return sizes
}
