package shard

import (
	"encoding/binary"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// A deafListener ignores what its queue says.
type deafListener struct{}

func (deafListener) LettersWaiting() {}
func (deafListener) Expired()        {}
func (deafListener) Noticed(Event)   {}

// numbered returns a message whose body, key and priority come from its id.
func numbered(id uint32) *store.Draft {
	body := binary.BigEndian.AppendUint32(nil, id)
	var p wire.Properties
	_ = p.Parse(p.AppendWithText(nil, wire.PropertyMessageID, string(body))) // they are the codec's own
	return &store.Draft{Properties: p.AppendWithPriority(nil, uint8(id%3)), Body: body, Persistent: true, PublishedMillis: time.Now().UnixMilli()}
}

func deduplicating() settings.Queue {
	rules := settings.DefaultQueue()
	rules.Deduplication = settings.Deduplication{On: true, By: "message_id"}
	return rules
}

// withDeduplicatingQueue gives a test a way to publish batches, which returns how many messages are then ready.
func withDeduplicatingQueue(t *testing.T, test func(t *testing.T, publish func(...*store.Draft) int)) {
	synctest.Test(t, func(t *testing.T) {
		j, err := journal.OpenLocal(vfs.NewMem(), "shard", wal.Options{})
		if err != nil {
			t.Fatal(err)
		}
		s, err := Open(j, store.OptionsFor(1<<30, slog.New(slog.DiscardHandler)))
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		q := s.Declare(1, QueueOptions{Listener: deafListener{}}, deduplicating())
		s.Start()
		test(t, func(drafts ...*store.Draft) int {
			var batch store.Batch
			var due flush.List
			for _, d := range drafts {
				batch.Add(d)
			}
			s.Publish(&batch, []*Queue{q}, nil, &due)
			batch.Reset()
			due.Run()
			return q.Status().Ready
		})
	})
}

// Among so many keys, some 18 pairs have the same 32 bits of hash, whatever its seed.
func TestKeysWhoseHashesCollideAreNotDuplicates(t *testing.T) {
	withDeduplicatingQueue(t, func(t *testing.T, publish func(...*store.Draft) int) {
		const keys, perBatch = 400_000, 1000
		for first := uint32(0); first < keys; first += perBatch {
			drafts := []*store.Draft{numbered(first / 2)} // which is a duplicate
			for id := first; id < first+perBatch; id++ {
				drafts = append(drafts, numbered(id))
			}
			if ready := publish(drafts...); ready != int(first+perBatch) {
				t.Fatalf("%d keys made %d messages", first+perBatch, ready)
			}
		}
	})
}

func TestReturningLetterHoldsItsKeyInAQueueThatHasNotYetLookedOneUp(t *testing.T) {
	withDeduplicatingQueue(t, func(t *testing.T, publish func(...*store.Draft) int) {
		returning := numbered(1)
		returning.Traits = store.Returning
		publish(returning, numbered(2))
		if ready := publish(numbered(1), numbered(2)); ready != 2 {
			t.Errorf("two keys made %d messages", ready)
		}
	})
}
