package shard

import (
	"context"
	"encoding/binary"
	"fmt"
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
)

func TestRulesKeepTheirPromisesOverAJournalThatDelaysAndDropsItsTail(t *testing.T) {
	reasons, nacked := map[Reason]int{}, 0
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { nacked += runRulesOverFlakyJournal(t, seed, reasons) })
		})
	}
	if nacked == 0 || len(reasons) < 4 {
		t.Errorf("%d batches were nacked, and letters left for the reasons %v", nacked, reasons)
	}
}

func flakyRules(random *rand.Rand) settings.Queue {
	rules := deduplicating()
	rules.DeadLetter.On, rules.MaxPriority, rules.DeliveryLimit, rules.ConsumerTimeout = true, 2, 1, 30
	rules.MessageTTL, rules.MaxLength, rules.Retry.Min = 40+random.Int64N(200), 10+random.Int64N(40), 1+random.Int64N(20)
	return rules
}

// A carrier is the letters' target. It is slow, so that it finishes some parcels
// after a rebuild, and refuses some letters.
type carrier struct {
	deafListener
	calls   chan struct{}
	random  *rand.Rand
	carried map[uint32]bool
	reasons map[Reason]int
}

func (c *carrier) LettersWaiting() { c.calls <- struct{}{} }

func (c *carrier) run(ctx context.Context, q *Queue) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.calls:
		}
		if parcel := q.Collect(func(settings.DeadLetter) bool { return true }); parcel != nil {
			time.Sleep(time.Duration(c.random.IntN(20)) * time.Millisecond)
			c.carry(parcel)
		}
	}
}

func (c *carrier) carry(parcel *Parcel) {
	var result Result
	if parcel.Last {
		result.Pause = 50 * time.Millisecond
	}
	for i, letter := range parcel.Letters {
		switch {
		case c.random.IntN(4) > 0:
			c.carried[binary.BigEndian.Uint32(letter.Body)] = true
			c.reasons[letter.Reason]++
		case parcel.Retried:
			result.Stay = append(result.Stay, i)
		default:
			result.Keep = append(result.Keep, letter)
		}
	}
	var due flush.List
	parcel.Finish(result, &due)
	due.Run()
}

func runRulesOverFlakyJournal(t *testing.T, seed uint64, reasons map[Reason]int) (nacked int) {
	random := rand.New(rand.NewPCG(seed, 0))
	j, err := journaltest.New(vfs.NewMem(), "shard", wal.Options{FileBytes: 2048}, seed)
	if err != nil {
		t.Fatal(err)
	}
	options := store.OptionsFor(64<<20, slog.New(slog.DiscardHandler))
	options.CacheBytes, options.CheckpointBytes, options.RunsMax, options.Tick = 4096<<random.IntN(4), 2048, 16, 20*time.Millisecond
	s, err := Open(j, options)
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	}()
	var due flush.List
	rules := flakyRules(random)
	c := &carrier{calls: make(chan struct{}, 1000), random: rand.New(rand.NewPCG(seed, 1)), carried: map[uint32]bool{}, reasons: reasons}
	l := &ledger{queue: s.Declare(1, QueueOptions{Keep: store.KeepPersistent, Listener: c}, rules),
		confirmed: map[uint32]bool{}, acked: map[uint32]bool{}, seen: map[uint32]bool{}}
	go c.run(t.Context(), l.queue)
	s.Start()
	resubscribe := func(prefetch int) {
		synctest.Wait()
		if l.consumer != nil {
			l.consumer.Cancel(true, &due)
		}
		l.subscribe(t, prefetch, &due)
	}
	dropTail := func() {
		j.DropTail()
		time.Sleep(10 * time.Millisecond)
	}
	publish := func(ids ...uint32) {
		var batch store.Batch
		for _, id := range ids {
			batch.Add(numbered(id))
		}
		s.Publish(&batch, []*Queue{l.queue}, receipt{l, ids}, &due)
		batch.Reset()
	}

	var lastID uint32
	for range 600 {
		switch n := random.IntN(100); {
		case n < 25:
			lastID += 2
			publish(lastID-1, lastID)
		case n < 32 && lastID > 0:
			publish(lastID - random.Uint32N(min(lastID, 10))) // as a publisher that lacks a confirm does
		case n < 55:
			l.settleSome(random, &due, Accepted, Rejected, Failed, Failed, Returned)
		case n < 59:
			resubscribe(3)
		case n < 97:
			time.Sleep(time.Duration(random.IntN(6000)) * time.Microsecond)
		default:
			dropTail()
			resubscribe(3)
		}
		due.Run()
	}

	// From here on nothing dies, so all that is in the queue is delivered, and only once.
	rules.MessageTTL, rules.MaxLength, rules.ConsumerTimeout = settings.None, settings.None, 0
	l.queue.SetRules(rules, &due)
	dropTail()
	synctest.Wait()
	l.held = nil
	resubscribe(0)
	due.Run()
	time.Sleep(5 * time.Second)
	synctest.Wait()
	if status := l.queue.Status(); status != (Status{Unacked: len(l.held), Consumers: 1}) {
		t.Errorf("the queue ends as %+v", status)
	}
	remaining := map[uint32]bool{}
	for _, h := range l.held {
		if remaining[h.id] {
			t.Errorf("message %d is in the queue twice", h.id)
		}
		remaining[h.id] = true
	}
	for id := range l.confirmed {
		if !l.acked[id] && !remaining[id] && !c.carried[id] {
			t.Errorf("message %d was confirmed, never acked, and is gone", id)
		}
	}
	return l.nacked
}
