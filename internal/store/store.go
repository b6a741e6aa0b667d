// Package store keeps logs of messages: in memory while a budget allows, and
// in the files of one journal, so that one sync covers them all.
//
// Invariant: once a Waiter has been told of success, the persistent messages
// that it waited for are in every later Open of the journal, until they are
// removed. What Open finds is the last checkpoint plus the records after it.
//
// A Log is guarded by its Owner's lock, which is held while the log changes
// and while the record of that change is appended. Locks are taken in the
// order Owner, Body, Store.mu, and none is held across a disk call.
package store

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/wal"
)

var (
	// ErrClosed is the outcome of work offered to a closed store.
	ErrClosed = errors.New("the message store is closed")
	// ErrDropped is why a store fails when its journal does not commit it all.
	ErrDropped = errors.New("the journal stopped committing")
)

// Options size a store. They change its speed and its use of memory and disk,
// never its answers.
type Options struct {
	// CacheBytes bounds the messages held in memory.
	CacheBytes int64
	// UncommittedBytes bounds what waits for the journal.
	UncommittedBytes int64
	// CheckpointBytes is how much is journaled between checkpoints, and how
	// much dead data may lie in half-used files.
	CheckpointBytes int64
	// RunsMax is the size of the index above which small runs are merged.
	RunsMax int64
	// PieceBytes is the size of the pieces of a large body, and of merged runs.
	PieceBytes int
	// Tick is the period of housekeeping.
	Tick time.Duration

	// Replicated says that followers apply the records too.
	Replicated bool
	// Clock gives the time that messages live by.
	Clock func() time.Time

	Logger *slog.Logger
}

// OptionsFor returns the options that suit a broker's whole memory budget. The
// cache is capped because a backlog is read back about as fast as it is sent.
func OptionsFor(budgetBytes int64, logger *slog.Logger) Options {
	return Options{
		CacheBytes:       min(budgetBytes/4, 128<<20),
		UncommittedBytes: min(budgetBytes/32, 8<<20),
		CheckpointBytes:  32 << 20,
		RunsMax:          min(budgetBytes/32/runOverhead, 256<<10),
		PieceBytes:       256<<10 - 256, // a piece's record fills a pooled buffer
		Tick:             time.Second,
		Clock:            time.Now,
		Logger:           logger,
	}
}

// A Store is the logs of one journal during one of its terms. When the journal
// drops its tail the store fails for good, and a new one is opened.
type Store struct {
	options       Options
	journal       journal.Journal
	files         *wal.Log
	writesForgets bool      // it is replicated, and leads; set once replay is over
	follower      *Follower // nil unless it is one's

	cache       memory.Account
	replay      memory.Account // what views have read back
	uncommitted atomic.Int64   // bytes appended and not yet committed
	journaled   atomic.Int64   // bytes appended since the last checkpoint began
	freed       atomic.Int64   // bytes in files that died since then, roughly
	runs        atomic.Int64   // live runs in all logs
	ticks       atomic.Int64
	lastBodyID  atomic.Uint64

	checkpointAt atomic.Int64 // the value of journaled that calls for a checkpoint
	mergeAt      atomic.Int64 // the value of runs that calls for merging

	evictorBell chan struct{}
	keeperBell  chan struct{}
	readers     chan struct{} // a token for each disk read under way
	loaders     chan struct{} // a token for each load under way
	chores      chan struct{} // and for each chore
	done        chan struct{} // closed when err is set
	workers     sync.WaitGroup

	mu        sync.Mutex // guards the fields below
	room      sync.Cond  // signalled when Admit may be able to return
	err       error
	logs      map[LogID]*Log
	producers map[uint64]*producer // by node
	pending   []pending
	appended  wal.Index
	committed wal.Index
}

// Open recovers what the journal has committed. The caller then claims the
// logs that it wants with Log, and calls Start.
func Open(j journal.Journal, options Options) (*Store, error) {
	s := newStore(j, options)
	if err := s.recover(); err != nil {
		return nil, err
	}
	s.mergeAt.Store(max(options.RunsMax, s.runs.Load()))
	return s, nil
}

func newStore(j journal.Journal, options Options) *Store {
	s := &Store{
		producers:   map[uint64]*producer{},
		options:     options,
		journal:     j,
		files:       j.Files(),
		evictorBell: make(chan struct{}, 1),
		keeperBell:  make(chan struct{}, 1),
		readers:     make(chan struct{}, readersMax),
		loaders:     make(chan struct{}, readersMax),
		chores:      make(chan struct{}, choresMax),
		done:        make(chan struct{}),
		logs:        map[LogID]*Log{},
	}
	s.room.L = &s.mu
	s.checkpointAt.Store(options.CheckpointBytes)
	return s
}

// Recovered returns the logs that Open found and nobody has claimed.
func (s *Store) Recovered() []LogID {
	var ids []LogID
	for _, l := range s.allLogs() {
		if l.owner == nil {
			ids = append(ids, l.id)
		}
	}
	return ids
}

// Log claims a recovered log, or makes an empty one, which costs no I/O.
func (s *Store) Log(id LogID, owner Owner, keep Durability) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.logLocked(id)
	l.owner, l.keep = owner, keep
	return l
}

func (s *Store) logLocked(id LogID) *Log {
	l := s.logs[id]
	if l == nil {
		l = &Log{store: s, id: id}
		s.logs[id] = l
	}
	return l
}

func (s *Store) allLogs() []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.AppendSeq(make([]*Log, 0, len(s.logs)), maps.Values(s.logs))
}

// Start discards the logs that nobody claimed and begins housekeeping.
func (s *Store) Start() {
	for _, l := range s.allLogs() {
		if l.owner == nil {
			l.Forget()
		}
	}
	s.spawn(s.runEvictor)
	s.spawn(s.runKeeper)
}

// spawn runs work in a goroutine that Stop waits for, unless the store is done.
func (s *Store) spawn(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.workers.Go(work)
	}
}

// Done is closed once the store has failed or stopped.
func (s *Store) Done() <-chan struct{} { return s.done }

// Err returns the reason why Done is closed, or nil.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// fail ends the store's life, and tells those who wait for commits.
func (s *Store) fail(cause error) {
	s.mu.Lock()
	if s.err != nil {
		s.mu.Unlock()
		return
	}
	s.err = cause
	orphans := s.pending
	s.pending = nil
	close(s.done)
	s.room.Broadcast()
	s.mu.Unlock()

	var due flush.List
	for _, p := range orphans {
		if p.waiter != nil {
			p.waiter.Done(cause, &due)
		}
	}
	due.Run()
}

// Stop records exactly what has been delivered, commits, and ends the store's
// goroutines. It returns the error that had made the store fail, if any. The
// journal stays open.
func (s *Store) Stop() error {
	for _, l := range s.allLogs() {
		if l.owner != nil {
			l.owner.Lock()
			l.closeMark()
			l.owner.Unlock()
		}
	}
	err := s.Sync()
	s.fail(ErrClosed)
	s.workers.Wait()
	return err
}

func ring(bell chan struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}
