package store

import (
	"testing"
	"testing/synctest"

	"github.com/kancilmq/kancil/internal/journal/journaltest"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

// synctest.Wait returns only once every goroutine is blocked, so a spin hangs this test.
func TestAdmitSleepsWhileTheJournalIsSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, err := journaltest.New(vfs.NewMem(), "store", wal.Options{}, 1)
		must(t, err)
		b := openBench(t, j, testOptions())
		l := b.log(0)
		b.Start()
		j.Hold()
		for !b.Full() {
			b.add([]*Log{l}, sized(100_000))
		}
		admitted := make(chan struct{})
		go func() {
			defer close(admitted)
			b.Admit()
		}()
		synctest.Wait()
		select {
		case <-admitted:
			t.Error("a publisher was admitted to a full store")
		default:
		}
		j.Release()
		<-admitted
	})
}

func TestFirstPublishedReadsAHeadOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := openBench(t, localJournal(t, vfs.NewMem()), testOptions())
		l := b.log(0)
		b.add([]*Log{l}, Draft{PublishedMillis: 5, Persistent: true}, Draft{PublishedMillis: 6, Persistent: true})
		must(t, b.Sync())
		b.locked(func() {
			l.FirstPublished()
			l.dropChunk(&l.runs[0])
			if millis, ok := l.FirstPublished(); millis != 5 || !ok || l.loading {
				t.Errorf("after an eviction the answer is %d, %v, and loading is %v", millis, ok, l.loading)
			}
			l.Remove(Ranges{{0, 1}})
			if millis, ok := l.FirstPublished(); ok {
				t.Errorf("the next head is on disk, yet dated %d", millis)
			}
		})
	})
}
