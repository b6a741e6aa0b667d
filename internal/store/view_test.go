package store

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/journal/journaltest"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

// A reader owns a view and, as a queue does, takes what it can whenever it is woken.
type reader struct {
	*plainOwner
	view   *Log
	credit int
}

func (b *bench) reader(id uint64, source *Log, from Seq, keep Durability) *reader {
	r := &reader{plainOwner: &b.owner}
	r.view = b.Log(LogID{Owner: id}, r, keep)
	b.locked(func() {
		r.view.Place(from)
		r.view.Follow(source, source.Next())
	})
	return r
}

func (r *reader) WakeLocked(error, *flush.List) {
	if r.credit == 0 {
		return
	}
	var e Entry
	for ; r.credit > 0 && r.view.Head(&e); r.credit-- {
		r.view.Take(&e)
		r.view.Remove(Ranges{{e.Seq, 1}})
	}
	r.view.ReadAhead()
}

func (r *reader) take(count int) {
	r.Lock()
	defer r.Unlock()
	r.credit += count
	r.WakeLocked(nil, nil)
}

// onDisk returns a log whose runs, of 10 messages and 32 KiB each, are not in memory.
func (b *bench) onDisk(runs int) *Log {
	l, drafts := b.log(0), make([]Draft, 10)
	for i := range drafts {
		drafts[i] = sized(3200)
	}
	for range runs {
		b.add([]*Log{l}, drafts...)
	}
	b.unload(l)
	return l
}

func (b *bench) unload(l *Log) {
	must(b.t, b.Sync())
	b.locked(func() {
		for i := range l.runs {
			l.dropChunk(&l.runs[i])
		}
	})
}

func smallCache() Options {
	options := testOptions()
	options.CacheBytes = 1 << 20
	return options
}

func TestReplayEvictsNothingFromTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := openBench(t, localJournal(t, vfs.NewMem()), smallCache())
		stream, queue := b.onDisk(200), b.log(1)
		for b.cache.Bytes() < b.evictFrom()-64<<10 {
			b.add([]*Log{queue}, sized(30_000))
		}
		cached, r := b.cache.Bytes(), b.reader(2, stream, 0, KeepNone)
		b.Start()
		r.take(2000)
		synctest.Wait()
		if r.credit != 0 || queue.absent != 0 || b.cache.Bytes() != cached {
			t.Errorf("with %d messages unread, %d runs of the queue are evicted, and the cache went from %d to %d bytes", r.credit, queue.absent, cached, b.cache.Bytes())
		}
	})
}

func TestAThousandStalledReadersStayWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := openBench(t, localJournal(t, vfs.NewMem()), smallCache())
		stream := b.onDisk(100)
		var readers []*reader
		for i := range 1000 {
			readers = append(readers, b.reader(uint64(2+i), stream, Seq(i), KeepNone))
		}
		b.Start()
		for _, r := range readers {
			r.take(1)
		}
		synctest.Wait()
		for i, r := range readers {
			if r.credit != 0 {
				t.Fatalf("reader %d got nothing", i)
			}
		}
		if held := b.replay.Bytes(); held > b.replayBytesMax() || b.cache.Bytes() != 0 {
			t.Errorf("they hold %d bytes, of %d allowed, and %d in the cache", held, b.replayBytesMax(), b.cache.Bytes())
		}
		time.Sleep(3 * b.options.Tick)
		if held := b.replay.Bytes(); held != 0 {
			t.Errorf("they still hold %d bytes", held)
		}
	})
}

func TestViewStaysSmallHoweverFarBehindItIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := openBench(t, localJournal(t, vfs.NewMem()), testOptions())
		stream := b.onDisk(1)
		r := b.reader(2, stream, 0, KeepNone)
		b.locked(func() { r.view.Follow(stream, 100_000_000) })
		b.exactly(func() (Seq, bool) {
			var e Entry
			found := r.view.Peek(&e)
			if found {
				r.view.Take(&e)
				r.view.Return(Ranges{{e.Seq, 1}})
			}
			return e.Seq, found
		})
		r.take(1)
		synctest.Wait()
		size := len(r.view.runs) * runOverhead
		for i := range r.view.runs {
			size += 8 * len(r.view.runs[i].marks)
		}
		if size > 2<<10 || r.view.Ready() != 100_000_000-1 {
			t.Errorf("a view of %d messages takes %d bytes", r.view.Ready(), size)
		}
	})
}

func TestLongViewMatchesASetAcrossCheckpointsAndReplay(t *testing.T) {
	const length = 20 * markedSpan
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			random, disk := rand.New(rand.NewPCG(seed, 0)), vfs.NewMem()
			gone, end := make([]bool, length), Seq(0)
			for range 3 {
				b := openBench(t, localJournal(t, disk), testOptions())
				source, view := b.log(0), b.Log(LogID{Owner: 2}, &b.owner, KeepAll)
				if !view.Placed() {
					b.add([]*Log{source}, sized(1))
					view.Place(0)
				}
				view.Follow(source, end)
				for seq := range end {
					if view.Has(seq) == gone[seq] {
						t.Fatalf("seed %d: message %d is in the view: %v, want the opposite", seed, seq, gone[seq])
					}
				}
				checkIndex(t, b.Store)
				for step := range 12 {
					end += Seq(1 + random.IntN(length/36))
					view.Follow(source, end)
					first := Seq(random.Uint64N(uint64(end)))
					removed := Range{first, min(1+random.Uint64N(1<<random.IntN(15)), uint64(end-first))}
					view.Remove(Ranges{removed})
					for i := range Seq(removed.Count) {
						gone[first+i] = true
					}
					if step == 6 {
						_, err := b.checkpoint()
						must(t, err)
					}
				}
				must(t, b.Sync())
				disk = disk.Reboot()
			}
		})
	}
}

func TestReaderThatHasCaughtUpLetsGoOfWhatItReplayed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := openBench(t, localJournal(t, vfs.NewMem()), testOptions())
		stream := b.onDisk(10)
		r := b.reader(2, stream, 0, KeepNone)
		b.Start()
		r.take(1000)
		for range 10 {
			time.Sleep(b.options.Tick / 2)
			b.add([]*Log{stream}, sized(1))
			b.locked(func() { r.view.Follow(stream, stream.Next()) })
			r.take(0)
		}
		if held := b.replay.Bytes(); held != 0 || r.credit != 1000-110 {
			t.Errorf("it holds %d bytes after %d messages", held, 1000-r.credit)
		}
	})
}

// synctest.Wait returns only once every goroutine is blocked, so reading in circles hangs this test.
func TestGroupOverTheReplayLimitSleepsWhileTheJournalIsSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, err := journaltest.New(vfs.NewMem(), "store", wal.Options{}, 1)
		must(t, err)
		options := testOptions()
		options.CacheBytes = 1
		b := openBench(t, j, options)
		r := b.reader(2, b.onDisk(3), 0, KeepAll)
		j.Hold()
		r.take(30)
		if synctest.Wait(); r.credit != 30 {
			t.Error("a message was taken before the journal knew of it")
		}
		j.Release()
		time.Sleep(time.Second)
		if synctest.Wait(); r.credit != 0 {
			t.Errorf("%d messages are unread", r.credit)
		}
	})
}
