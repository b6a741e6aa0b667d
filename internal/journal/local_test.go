package journal

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

// batchSizes is a machine that sends the number of records in each batch.
type batchSizes chan int

func (batchSizes) Apply(wal.Record) error                     { return nil }
func (c batchSizes) Committed(_ wal.Index, at []wal.Position) { c <- len(at) }
func (c batchSizes) Dropped(error)                            { close(c) }

func startLocal(t testing.TB, disk vfs.FS, dir string) (*Local, batchSizes) {
	j, err := OpenLocal(disk, dir, wal.Options{})
	if err != nil {
		t.Fatal(err)
	}
	sizes := make(batchSizes)
	if _, err := j.Start(0, sizes); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := j.Close(); err != nil {
			t.Error(err)
		}
	})
	return j, sizes
}

func TestARecordWaitsForAFlushOrTheDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, sizes := startLocal(t, vfs.NewMem(), "j")
		for _, want := range []time.Duration{commitDelay, 0, commitDelay} {
			began := time.Now()
			j.Append(nil, nil)
			j.Append(nil, nil)
			if want == 0 {
				j.Flush()
			}
			if n := <-sizes; n != 2 || time.Since(began) != want {
				t.Errorf("%d records committed after %v, want 2 after %v", n, time.Since(began), want)
			}
			synctest.Wait()
			if j.delay.Stop() {
				t.Error("a timer runs while idle")
			}
		}
	})
}

func TestWhatArrivesDuringACommitFormsTheNextBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, sizes := startLocal(t, vfs.NewMem(), "j")
		began := time.Now()
		j.Append(nil, nil)
		j.Flush()
		synctest.Wait() // the committer now waits in Committed
		body := make([]byte, batchBytesMax/3)
		for range 3 {
			j.Append(nil, body)
		}
		if got := []int{<-sizes, <-sizes, <-sizes}; !slices.Equal(got, []int{1, 2, 1}) || time.Since(began) != 0 {
			t.Errorf("batches of %v records after %v", got, time.Since(began))
		}

		for range 4 { // a trickle keeps no large buffer alive
			time.Sleep(shrinkDelay / 3)
			j.Append(nil, nil)
			<-sizes
		}
		synctest.Wait()
		j.mu.Lock()
		defer j.mu.Unlock()
		if slices.ContainsFunc(j.backlog.free, oversized) {
			t.Error("a large buffer is still held")
		}
	})
}

func TestCommittingAllocatesNothing(t *testing.T) {
	j, sizes := startLocal(t, vfs.OS, t.TempDir())
	body := make([]byte, 100)
	allocs := testing.AllocsPerRun(50, func() {
		for range 10 {
			j.Append(body[:8], body)
		}
		j.Flush()
		for n := 0; n < 10; {
			n += <-sizes
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations for each batch", allocs)
	}
}

// BenchmarkCommit waits for each batch in turn, on the disk that holds TMPDIR.
func BenchmarkCommit(b *testing.B) {
	for _, size := range []int{100, 64 << 10, 1 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			j, sizes := startLocal(b, vfs.OS, b.TempDir())
			body := make([]byte, size)
			b.SetBytes(int64(size))
			for i := 0; b.Loop(); i++ {
				j.Append(nil, body)
				j.Flush()
				<-sizes
				if i%16 != 0 {
					continue
				}
				if oldest := j.Files().Files()[0]; !oldest.Active {
					if err := j.Files().Remove(oldest.ID); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}
