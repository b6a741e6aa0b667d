package store

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/wal"
)

// A Follower keeps the index of a journal that another node writes, so that it can
// make checkpoints and give disk back. It is a recovery that never finishes, and
// holds no messages in memory. To take over, close it and Open the journal.
type Follower struct {
	store *Store

	mu sync.Mutex // the lock of every log but the bodies'
}

// Follow recovers what a journal has committed, and goes on applying its records.
func Follow(j journal.Journal, options Options) (*Follower, error) {
	s := newStore(j, options)
	f := &Follower{store: s}
	s.follower = f
	rec := newRecovery(s)
	from, err := rec.readCheckpoint()
	if err != nil {
		return nil, err
	}
	s.appended, s.committed = from, from
	if _, err := j.Start(from, (*following)(rec)); err != nil {
		return nil, fmt.Errorf("replaying the journal of the messages: %w", err)
	}
	s.mergeAt.Store(max(options.RunsMax, s.runs.Load()))
	s.spawn(s.runKeeper)
	return f, nil
}

// Done is closed once the follower has failed, or its journal has ended.
func (f *Follower) Done() <-chan struct{} { return f.store.done }

// Close closes the journal. It returns the error that had ended the follower, if any.
func (f *Follower) Close() error {
	s := f.store
	err := cmp.Or(s.Err(), s.journal.Close())
	s.fail(ErrClosed)
	s.workers.Wait()
	return err
}

// everyOwner is a follower as its logs see it.
type everyOwner Follower

func (o *everyOwner) Lock()                       { o.mu.Lock() }
func (o *everyOwner) Unlock()                     { o.mu.Unlock() }
func (*everyOwner) WakeLocked(error, *flush.List) {}
func (*everyOwner) Group() *Group                 { return nil }

// following is a follower's recovery as its journal sees it.
type following recovery

func (f *following) Apply(record wal.Record) error {
	rec, s := (*recovery)(f), f.store
	s.follower.mu.Lock()
	defer s.follower.mu.Unlock()
	if err := rec.Apply(record); err != nil {
		return err
	}
	// Replay from a checkpoint must see all of a group that the checkpoint lacks.
	through := record.Index
	for _, g := range rec.groups {
		through = min(through, g.begin-1)
	}
	s.mu.Lock()
	s.appended, s.committed = through, through
	s.mu.Unlock()
	if s.journaled.Load() > s.checkpointAt.Load() || s.runs.Load() > s.mergeAt.Load() {
		ring(s.keeperBell)
	}
	return nil
}

func (*following) Committed(wal.Index, []wal.Position) {}

func (f *following) Dropped(cause error) { f.store.fail(fmt.Errorf("%w: %w", ErrDropped, cause)) }
