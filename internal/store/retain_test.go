package store

import (
	"testing"
	"testing/synctest"

	"github.com/kancilmq/kancil/internal/vfs"
)

// exactly repeats a search until the disk has answered.
func (b *bench) exactly(seek func() (Seq, bool)) (seq Seq) {
	for exact := false; !exact; synctest.Wait() {
		b.locked(func() { seq, exact = seek() })
	}
	return seq
}

func TestSeekByTimeIsRightAmongMergedRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := testOptions()
		options.PieceBytes = 250 // so that pairs merge, which leaves too few dead entries for a sweep
		b := openBench(t, localJournal(t, vfs.NewMem()), options)
		l := b.log(0)
		for millis := range int64(40) {
			d := sized(100)
			d.PublishedMillis = 1000 + millis
			b.add([]*Log{l}, d)
		}
		must(t, b.Sync())
		if _, err := b.compact(nil, mergeAll); err != nil || l.dead == 0 {
			t.Fatalf("merging left %d dead entries; error %v", l.dead, err)
		}
		for want := range Seq(41) {
			if got := b.exactly(func() (Seq, bool) { return l.SeekTime(1000 + int64(want)) }); got != want {
				t.Errorf("the time of message %d leads to %d", want, got)
			}
		}
	})
}

func TestSeekByBytesIsExactInABatchOnDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := openBench(t, localJournal(t, vfs.NewMem()), testOptions())
		l := b.log(0)
		b.add([]*Log{l}, sized(10_000), sized(84), sized(84), sized(84))
		for limit, want := range map[int64]Seq{0: 3, 199: 3, 200: 2, 300: 1, 10_315: 1, 10_316: 0} {
			b.unload(l)
			if got := b.exactly(func() (Seq, bool) { return l.SeekBytes(limit) }); got != want {
				t.Errorf("%d bytes reach back to %d, want %d", limit, got, want)
			}
		}
	})
}
