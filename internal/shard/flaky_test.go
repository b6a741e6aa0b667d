package shard

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/journal/journaltest"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

// A ledger is a client of one queue that remembers what it was told.
type ledger struct {
	queue    *Queue
	consumer *Consumer

	mu        sync.Mutex
	confirmed map[uint32]bool
	nacked    int
	acked     map[uint32]bool
	seen      map[uint32]bool
	held      []heldMessage // also from consumers that have ended
	ended     error
	unflagged []uint32
}

type heldMessage struct {
	from *Consumer
	seq  store.Seq
	id   uint32
}

type receipt struct {
	*ledger
	ids []uint32
}

func (r receipt) Expect() store.Waiter             { return r }
func (r receipt) Refuse(int, QueueID)              {}
func (r receipt) Replaces(QueueID, store.Seq) bool { return false }
func (r receipt) Origin() Origin                   { return FromClient }

func (r receipt) Done(err error, _ *flush.List) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.nacked++
		return
	}
	for _, id := range r.ids {
		r.confirmed[id] = true
	}
}

func (l *ledger) Room() int { return 1 << 20 }

func (l *ledger) Deliver(from *Consumer, entries []store.Entry, _ *flush.List) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range entries {
		_, _, _, body := e.Message.Parts()
		id := binary.BigEndian.Uint32(body)
		if l.seen[id] && !e.Redelivered {
			l.unflagged = append(l.unflagged, id)
		}
		l.seen[id] = true
		l.held = append(l.held, heldMessage{from, e.Seq, id})
	}
}

func (l *ledger) Ended(reason error, _ *flush.List) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = reason
}

func (l *ledger) subscribe(t *testing.T, prefetch int, due *flush.List) {
	var err error
	l.ended = nil
	if l.consumer, err = l.queue.Consume(ConsumerOptions{Sink: l, Prefetch: prefetch}); err != nil {
		t.Fatal(err)
	}
	l.consumer.Resume(due)
}

// settleSome draws outcomes, and settles late too: through consumers from before a rebuild.
func (l *ledger) settleSome(random *rand.Rand, due *flush.List, outcomes ...Outcome) {
	var settlements []Settlement
	l.mu.Lock()
	l.held = slices.DeleteFunc(l.held, func(h heldMessage) bool {
		if random.IntN(3) == 0 {
			return false
		}
		outcome := outcomes[random.IntN(len(outcomes))]
		l.acked[h.id] = l.acked[h.id] || outcome == Accepted
		settlements = append(settlements, Settlement{h.from, outcome, store.Ranges{}.Add(h.seq)})
		return true
	})
	l.mu.Unlock()
	Settle(settlements, due)
}

// sweepFlakyJournals runs a workload, which returns how often it was nacked, for each seed.
func sweepFlakyJournals(t *testing.T, run func(t *testing.T, seed uint64) int) {
	nacked := 0
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { nacked += run(t, seed) })
		})
	}
	if nacked == 0 {
		t.Error("no dropped tail ever held a message")
	}
}

func TestShardKeepsItsPromisesOverAJournalThatDelaysAndDropsItsTail(t *testing.T) {
	sweepFlakyJournals(t, runOverFlakyJournal)
}

func runOverFlakyJournal(t *testing.T, seed uint64) (nacked int) {
	random := rand.New(rand.NewPCG(seed, 0))
	j, err := journaltest.New(vfs.NewMem(), "shard", wal.Options{FileBytes: 2048}, seed)
	if err != nil {
		t.Fatal(err)
	}
	options := store.OptionsFor(64<<20, slog.New(slog.DiscardHandler))
	options.CacheBytes, options.CheckpointBytes, options.RunsMax, options.Tick = 4096, 2048, 16, 20*time.Millisecond
	s, err := Open(j, options)
	if err != nil {
		t.Fatal(err)
	}
	var due flush.List
	ledgers := make([]*ledger, 3)
	for i := range ledgers {
		ledgers[i] = &ledger{queue: s.Declare(QueueID(i+1), QueueOptions{Keep: store.KeepAll}, settings.DefaultQueue()),
			confirmed: map[uint32]bool{}, acked: map[uint32]bool{}, seen: map[uint32]bool{}}
		ledgers[i].subscribe(t, 3, &due)
	}
	s.Start()
	dropTail := func() {
		j.DropTail()
		synctest.Wait()
		time.Sleep(10 * time.Millisecond)
		for _, l := range ledgers {
			if !errors.Is(l.ended, ErrRebuilt) {
				t.Fatalf("a consumer outlived a rebuild: %v", l.ended)
			}
		}
	}

	var lastID uint32
	for range 600 {
		l := ledgers[random.IntN(len(ledgers))]
		switch n := random.IntN(100); {
		case n < 45:
			var batch store.Batch
			r := receipt{ledger: l}
			for range 1 + random.IntN(4) {
				lastID++
				r.ids = append(r.ids, lastID)
				batch.Add(&store.Draft{Body: binary.BigEndian.AppendUint32(nil, lastID)})
			}
			s.Publish(&batch, []*Queue{l.queue}, r, &due)
			batch.Reset()
		case n < 80:
			l.settleSome(random, &due, Accepted, Accepted, Accepted, Failed)
		case n < 97:
			time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
		default:
			dropTail()
			for _, l := range ledgers {
				l.subscribe(t, 3, &due)
			}
		}
		due.Run()
	}

	dropTail()
	for _, l := range ledgers {
		l.held = nil
		l.subscribe(t, 0, &due)
		due.Run()
		time.Sleep(time.Second)
		synctest.Wait()
		l.check(t)
		nacked += l.nacked
	}
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	return nacked
}

// check compares what the queue has finally delivered with what it owes.
func (l *ledger) check(t *testing.T) {
	remaining := map[uint32]bool{}
	for i, h := range l.held {
		if remaining[h.id] = true; i > 0 && h.id <= l.held[i-1].id {
			t.Errorf("message %d came after %d", h.id, l.held[i-1].id)
		}
	}
	for id := range l.confirmed {
		if !l.acked[id] && !remaining[id] {
			t.Errorf("message %d was confirmed, never acked, and is gone", id)
		}
	}
	if len(l.unflagged) > 0 {
		t.Errorf("messages %v came again without the redelivered flag", l.unflagged)
	}
}
