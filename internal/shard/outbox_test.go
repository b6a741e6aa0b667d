package shard

import (
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/journal/journaltest"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

func TestPublishersBehindUncarriedLettersAreAnsweredOnceTheShardHalts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, err := journaltest.New(vfs.NewMem(), "shard", wal.Options{FileBytes: 2048}, 0)
		if err != nil {
			t.Fatal(err)
		}
		s, err := Open(j, store.OptionsFor(64<<20, slog.New(slog.DiscardHandler)))
		if err != nil {
			t.Fatal(err)
		}
		rules := settings.DefaultQueue()
		rules.Relay = settings.RelayNow
		q := s.Declare(1, QueueOptions{Keep: store.KeepAll, Listener: deafListener{}}, rules)
		s.Start()
		publish := func() *tallyReceipt {
			var due flush.List
			var batch store.Batch
			batch.Add(&store.Draft{Properties: []byte{0, 0}, Persistent: true})
			r := &tallyReceipt{}
			s.Publish(&batch, []*Queue{q}, r, &due)
			batch.Reset()
			due.Run()
			return r
		}

		before := publish()
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
		for name, r := range map[string]*tallyReceipt{"before": before, "after": publish()} {
			if r.open.Load() != 0 || !r.failed.Load() {
				t.Errorf("the publish %s the halt has %d open steps, and failed is %t", name, r.open.Load(), r.failed.Load())
			}
		}
	})
}

// A tallyReceipt counts the steps whose outcome it has not been told.
type tallyReceipt struct {
	receipt
	open   atomic.Int32
	failed atomic.Bool
}

func (r *tallyReceipt) Expect() store.Waiter {
	r.open.Add(1)
	return r
}

func (r *tallyReceipt) Done(err error, _ *flush.List) {
	if r.open.Add(-1); err != nil {
		r.failed.Store(true)
	}
}
