package store

import (
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

func TestCompactionMovesMessagesFarLargerThanTheAverageOfTheirBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const blocks, largeBytes, smallPerBlock = 200, 100_000, 120
		if blocks*largeBytes <= wal.RecordBytesMax {
			t.Fatal("the survivors would fit one record, so merging them all would pass")
		}
		disk := vfs.NewMem()
		b := openBench(t, localJournal(t, disk), testOptions())
		l := b.log(0)
		for i := range Seq(blocks) {
			b.add([]*Log{l}, append([]Draft{sized(largeBytes)}, slices.Repeat([]Draft{sized(5)}, smallPerBlock)...)...)
			b.locked(func() { l.Remove(Ranges{{i*(smallPerBlock+1) + 1, smallPerBlock}}) })
		}
		must(t, b.Sync())
		_, err := b.compact(nil, mergeAll)
		must(t, err)
		for _, r := range l.runs {
			if r.live > 0 && int(r.block.size) > 2*b.options.PieceBytes {
				t.Fatalf("a merged block has %d bytes", r.block.size)
			}
		}
		if runs := b.runs.Load(); runs > blocks/2 {
			t.Errorf("%d of %d runs are left", runs, blocks)
		}
		_, err = (&keeper{Store: b.Store}).reclaim()
		must(t, err)

		b = openBench(t, localJournal(t, disk.Reboot()), testOptions())
		if sizes := b.takeAll(b.log(0)); !slices.Equal(sizes, slices.Repeat([]int{largeBytes}, blocks)) {
			t.Errorf("the bodies have sizes %v", sizes)
		}
	})
}

func TestFanOutOfSingleMessagesMultipliesNeitherIndexNorDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const queues, messages, bodyBytes = 300, 1000, 1100
		disk, options := vfs.NewMem(), testOptions()
		b := openBench(t, localJournal(t, disk), options)
		var logs []*Log
		for lane := range uint64(queues) {
			logs = append(logs, b.log(lane))
		}
		b.Start()
		var mostRuns int64
		for range messages {
			b.Admit()
			b.add(logs, sized(bodyBytes))
			must(t, b.Sync())
			mostRuns = max(mostRuns, b.runs.Load())
		}
		if mostRuns > 3*options.RunsMax {
			t.Errorf("the index grew to %d runs, with a limit of %d", mostRuns, options.RunsMax)
		}
		time.Sleep(10 * time.Second)
		if used, copies := disk.Usage(), int64(messages*bodyBytes); used > 6*copies {
			t.Errorf("the disk holds %d times the messages' bytes", used/copies)
		}
		for _, l := range []*Log{logs[0], logs[queues-1]} {
			if sizes := b.takeAll(l); !slices.Equal(sizes, slices.Repeat([]int{bodyBytes}, messages)) {
				t.Errorf("a log has %d messages", len(sizes))
			}
		}
	})
}

// A packlessDisk has no room for compaction.
type packlessDisk struct {
	*vfs.Mem
	full     atomic.Bool
	refusals atomic.Int64
}

func (d *packlessDisk) Rename(from, to string) error {
	if d.full.Load() && strings.HasSuffix(to, ".pack") {
		d.refusals.Add(1)
		return syscall.ENOSPC
	}
	return d.Mem.Rename(from, to)
}

func TestStoreOutlivesAFailedCompactionAndTriesAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const messages = 100
		disk, options := &packlessDisk{Mem: vfs.NewMem()}, testOptions()
		options.RunsMax = 8
		disk.full.Store(true)
		b := openBench(t, localJournal(t, disk), options)
		l := b.log(0)
		b.Start()
		publish := func() {
			for range messages {
				b.Admit()
				b.add([]*Log{l}, sized(10))
				must(t, b.Sync())
				synctest.Wait()
			}
		}
		if publish(); disk.refusals.Load() == 0 {
			t.Fatal("no compaction was tried")
		}
		disk.full.Store(false)
		if publish(); b.runs.Load() >= messages {
			t.Errorf("the index still has %d runs", b.runs.Load())
		}
		if got := len(b.takeAll(l)); got != 2*messages {
			t.Errorf("%d messages are left, want %d", got, 2*messages)
		}
	})
}
