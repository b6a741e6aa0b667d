package shard

import (
	"encoding/binary"
	"errors"
	"log/slog"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/journal/journaltest"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// A flakyStream is a stream with a group and a reader, over a flaky journal.
type flakyStream struct {
	t             *testing.T
	journal       *journaltest.Flaky
	shard         *Shard
	stream        *Queue
	group, reader *ledger
	due           flush.List
	lastID        uint32
	named         map[store.Seq]uint32 // the id that each offset was delivered with
	readTo        store.Seq
}

func openFlakyStream(t *testing.T, seed uint64, cacheBytes int64, groupRules settings.Queue) *flakyStream {
	f := &flakyStream{t: t, named: map[store.Seq]uint32{}}
	var err error
	f.journal, err = journaltest.New(vfs.NewMem(), "shard", wal.Options{FileBytes: 2048}, seed)
	f.must(err)
	options := store.OptionsFor(64<<20, slog.New(slog.DiscardHandler))
	options.CacheBytes, options.CheckpointBytes, options.RunsMax, options.Tick = cacheBytes, 2048, 16, 20*time.Millisecond
	f.shard, err = Open(f.journal, options)
	f.must(err)
	t.Cleanup(func() { f.must(f.shard.Close()) })

	rules, kept := settings.DefaultQueue(), QueueOptions{Keep: store.KeepAll, Listener: deafListener{}}
	rules.Label, rules.Retention = settings.Stream, settings.Retention{MaxAge: settings.None, MaxBytes: settings.None}
	f.stream = f.shard.Declare(1, kept, rules)
	f.group = &ledger{queue: f.stream.DeclareGroup(2, kept, groupRules), confirmed: map[uint32]bool{}, acked: map[uint32]bool{}, seen: map[uint32]bool{}}
	f.shard.Start()
	f.must(f.group.queue.Seek(0, true, &f.due))
	f.subscribe(3)
	return f
}

func (f *flakyStream) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// subscribe has the reader go on where it was, as a client that notes its offset does.
func (f *flakyStream) subscribe(prefetch int) {
	f.group.subscribe(f.t, prefetch, &f.due)
	f.reader = &ledger{seen: map[uint32]bool{}}
	c, err := f.stream.Read(f.readTo, settings.DefaultQueue(), ConsumerOptions{Sink: f.reader})
	f.must(err)
	c.Resume(&f.due)
}

func (f *flakyStream) publish(count int) {
	var batch store.Batch
	defer batch.Reset()
	r := receipt{ledger: f.group}
	for range count {
		f.lastID++
		r.ids = append(r.ids, f.lastID)
		batch.Add(&store.Draft{Properties: []byte{0, 0}, Body: binary.BigEndian.AppendUint32(nil, f.lastID)})
	}
	f.shard.Publish(&batch, []*Queue{f.stream}, r, &f.due)
}

// pause lets time pass, and checks what was delivered.
func (f *flakyStream) pause(d time.Duration) {
	f.due.Run()
	time.Sleep(d)
	synctest.Wait()
	for _, l := range []*ledger{f.group, f.reader} {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, h := range l.held {
			if id, known := f.named[h.seq]; known && id != h.id {
				f.t.Fatalf("offset %d named message %d, and then %d", h.seq, id, h.id)
			}
			f.named[h.seq] = h.id
		}
	}
	for _, h := range f.reader.held {
		if h.seq != f.readTo {
			f.t.Fatalf("the reader got offset %d, want %d", h.seq, f.readTo)
		}
		f.readTo++
	}
	f.reader.held = nil
}

func (f *flakyStream) dropTail() {
	f.journal.DropTail()
	if f.pause(10 * time.Millisecond); !errors.Is(f.group.ended, ErrRebuilt) || !errors.Is(f.reader.ended, ErrRebuilt) {
		f.t.Fatalf("after a rebuild the member has ended with %v, and the reader with %v", f.group.ended, f.reader.ended)
	}
}

func TestStreamKeepsItsPromisesOverAJournalThatDelaysAndDropsItsTail(t *testing.T) {
	sweepFlakyJournals(t, runStreamOverFlakyJournal)
}

func runStreamOverFlakyJournal(t *testing.T, seed uint64) (nacked int) {
	random, rules := rand.New(rand.NewPCG(seed, 0)), settings.DefaultQueue()
	rules.SingleActive = seed%3 == 0
	f := openFlakyStream(t, seed, 4096<<(seed%4), rules)
	for range 400 {
		switch n := random.IntN(100); {
		case n < 25:
			f.publish(1 + random.IntN(4))
		case n < 60:
			f.group.settleSome(random, &f.due, Accepted, Accepted, Accepted, Failed)
		case n < 97:
			f.pause(time.Duration(random.IntN(3000)) * time.Microsecond)
		default:
			f.dropTail()
			f.subscribe(3)
		}
		f.pause(0)
	}
	f.dropTail()
	f.group.held = nil
	f.subscribe(0)
	f.pause(time.Second)
	f.group.check(t)
	read := map[uint32]bool{}
	for seq := range f.readTo {
		read[f.named[seq]] = true
	}
	for id := range f.group.confirmed {
		if !read[id] {
			t.Errorf("message %d was confirmed, and the reader never got it", id)
		}
	}
	return f.group.nacked
}

func TestSingleActiveGroupDoesNotWaitForAHolderFromBeforeARebuild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rules := settings.DefaultQueue()
		rules.SingleActive = true
		f := openFlakyStream(t, 1, 4096, rules)
		f.publish(1)
		f.pause(time.Second)
		f.dropTail()
		f.subscribe(1)
		if f.pause(time.Second); len(f.group.held) != 2 {
			t.Errorf("the message was delivered %d times, want once to each member", len(f.group.held))
		}
	})
}

// A flusher runs a function when its list is run.
type flusher struct{ run func() }

func (f *flusher) Flush() { f.run() }

func TestSeekThatTheJournalDropsFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := openFlakyStream(t, 1, 4096, settings.DefaultQueue())
		f.publish(2)
		f.pause(time.Second)
		f.journal.Hold()
		var due flush.List
		due.Add(&flusher{f.dropTail}) // between the seek and its wait
		if err := f.group.queue.Seek(2, false, &due); err == nil || f.group.queue.Offset() != 0 {
			t.Errorf("the group is at %d after the answer %v", f.group.queue.Offset(), err)
		}
		f.journal.Release()
	})
}

func TestFilterThatMissesMuchLetsGoOfTheLockAndGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, problem := settings.ForReader(wire.Table{}.Append("x-stream-filter", wire.String("rare")), "")
		if problem != nil {
			t.Fatal(problem)
		}
		f := openFlakyStream(t, 1, 16<<20, reader.Rules)
		for range 3 {
			f.publish(skipsMax / 2)
		}
		f.pause(time.Second)
		g := f.group.queue
		g.mu.Lock()
		f.must(g.seekLocked(0, false, &f.due))
		left := g.readyLocked()
		g.mu.Unlock()
		if f.pause(time.Millisecond); left != skipsMax/2 || g.Status().Ready != 0 {
			t.Errorf("%d messages were left for later, and %d still are", left, g.Status().Ready)
		}
	})
}
