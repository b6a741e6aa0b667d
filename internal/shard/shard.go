// Package shard runs queues over one store and one journal.
//
// Invariant: a message leaves a queue only when a consumer settles it, by one of
// the queue's rules, or when the queue is purged or deleted. Until then it is
// ready, waiting, or held by exactly one consumer. One that moves on to another
// queue stays in the outbox until it is safe there. If the journal drops its
// tail, the queues go back to what was committed, as they do at start-up.
//
// Locks are taken in the order Shard.mu, Queue.mu (by ascending id), and then
// those of sinks and of the store. No I/O happens under any of them.
package shard

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/store"
)

// A Shard is one journal, one store and the queues in it.
type Shard struct {
	journal journal.Journal
	options store.Options
	store   atomic.Pointer[store.Store] // replaced under mu

	readers    atomic.Uint64 // of streams, ever
	running    atomic.Bool   // rules may act
	closing    chan struct{}
	failed     chan struct{} // closed after err is set
	err        error
	supervisor sync.WaitGroup

	mu         sync.Mutex           // guards the rest
	undeclared map[QueueID][]uint64 // the recovered lanes of each such queue
	queues     map[QueueID]*Queue
}

// Open recovers a shard, which from then on owns the journal. The caller
// declares the queues that it knows of, and then calls Start.
func Open(j journal.Journal, options store.Options) (*Shard, error) {
	st, err := store.Open(j, options)
	if err != nil {
		return nil, err
	}
	s := &Shard{
		journal:    j,
		options:    options,
		closing:    make(chan struct{}),
		failed:     make(chan struct{}),
		queues:     map[QueueID]*Queue{},
		undeclared: recoveredLanes(st),
	}
	s.store.Store(st)
	return s, nil
}

func recoveredLanes(st *store.Store) map[QueueID][]uint64 {
	lanes := map[QueueID][]uint64{}
	for _, id := range st.Recovered() {
		lanes[QueueID(id.Owner)] = append(lanes[QueueID(id.Owner)], id.Lane)
	}
	return lanes
}

// Undeclared returns the queues that Open recovered and nobody has declared.
// Start discards them.
func (s *Shard) Undeclared() []QueueID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.undeclared))
}

// Start begins the shard's background work. No rule acts before it.
func (s *Shard) Start() {
	s.store.Load().Start()
	s.running.Store(true)
	s.supervisor.Go(s.supervise)
	s.eachQueue(func(q *Queue, due *flush.List) { q.attendLocked(due) })
}

// eachQueue calls visit with each queue in turn, locked.
func (s *Shard) eachQueue(visit func(*Queue, *flush.List)) {
	var due flush.List
	s.mu.Lock()
	s.eachQueueLocked(visit, &due)
	s.mu.Unlock()
	due.Run()
}

func (s *Shard) eachQueueLocked(visit func(*Queue, *flush.List), due *flush.List) {
	for _, q := range s.queues {
		q.mu.Lock()
		visit(q, due)
		q.mu.Unlock()
	}
}

// Declare makes the queue with an id, which costs no I/O. It holds whatever was
// recovered for that id, which may be a tombstone.
func (s *Shard) Declare(id QueueID, options QueueOptions, rules settings.Queue) *Queue {
	q := &Queue{shard: s, id: id, options: options}
	q.mu, q.woken.L = &q.ownMu, &q.ownMu
	if rules.Label == settings.Stream {
		q.enlivenLocked().stream = &stream{}
	}
	return s.declare(q, rules)
}

func (s *Shard) declare(q *Queue, rules settings.Queue) *Queue {
	id := q.id
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queues[id] = q
	q.mu.Lock()
	defer q.mu.Unlock()
	q.claimLocked(s.store.Load(), s.undeclared[id])
	delete(s.undeclared, id)
	q.setRulesLocked(rules)
	if q.life != nil && s.running.Load() {
		q.armLocked(q.nextDueLocked(), q.now())
	}
	return q
}

// NewBody starts a large body for messages to this shard.
func (s *Shard) NewBody(persistent bool) *store.Body { return s.store.Load().NewBody(persistent) }

// Full reports whether Admit would wait.
func (s *Shard) Full() bool { return s.store.Load().Full() }

// Admit waits until the shard has room for more messages.
func (s *Shard) Admit() { s.store.Load().Admit() }

// Flush starts to commit what has been published.
func (s *Shard) Flush() { s.journal.Flush() }

// Sync waits until all that has happened so far is committed.
func (s *Shard) Sync() error { return s.store.Load().Sync() }

// Await is store.Store's.
func (s *Shard) Await(waiter store.Waiter) (waiting bool, err error) {
	return s.store.Load().Await(waiter)
}

// Now returns the time that the shard's messages live by, in Unix milliseconds.
func (s *Shard) Now() int64 { return s.options.Clock().UnixMilli() }

// Replicated reports whether a message must be committed before anyone sees it.
func (s *Shard) Replicated() bool { return s.options.Replicated }

func (s *Shard) supervise() {
	for {
		st := s.store.Load()
		select {
		case <-s.closing:
			return
		case <-st.Done():
		}
		err := st.Stop()
		if errors.Is(err, store.ErrDropped) && !s.options.Replicated { // where another node may lead now
			cause := err
			if err = s.rebuild(); err == nil {
				s.options.Logger.Warn("queues went back to their committed state", "cause", cause)
				continue
			}
		}
		s.fail(err)
		return
	}
}

func (s *Shard) fail(err error) {
	s.err = err
	close(s.failed)
	s.halt(err)
}

// halt ends all waits and timers.
func (s *Shard) halt(cause error) {
	s.running.Store(false)
	s.eachQueue(func(q *Queue, due *flush.List) {
		if q.woken.Broadcast(); q.life != nil {
			q.life.stopTimer()
			q.life.outbox.fail(cause, due)
		}
	})
}

// rebuild moves the queues to a store of what the journal has committed. Until
// it is their turn they stay on the failed one, which confirms nothing durable.
func (s *Shard) rebuild() error {
	st, err := store.Open(s.journal, s.options)
	if err != nil {
		return err
	}
	var due flush.List
	lanes := recoveredLanes(st)
	s.mu.Lock()
	s.eachQueueLocked(func(q *Queue, due *flush.List) {
		if q.store == st || q.cursorLocked() != nil && !q.deleted {
			return // it goes with its stream
		}
		family := q.familyLocked()
		for _, member := range family {
			if member.evictConsumersLocked(ErrRebuilt, due); member.life != nil {
				member.life.outbox.fail(ErrRebuilt, due)
			}
		}
		family = q.familyLocked() // without its readers now
		for _, member := range slices.Backward(family) {
			member.claimLocked(st, lanes[member.id])
		}
		for _, member := range slices.Backward(family) { // a stream attends to its groups, so all must have moved
			member.attendLocked(due)
		}
	}, &due)
	st.Start()
	s.store.Store(st)
	s.mu.Unlock()
	due.Run()
	return nil
}

// Failed is closed if the shard can no longer store messages. Close says why.
func (s *Shard) Failed() <-chan struct{} { return s.failed }

// Close commits what has happened and closes the journal.
func (s *Shard) Close() error {
	close(s.closing)
	s.supervisor.Wait()
	s.halt(store.ErrClosed)
	stopErr := s.store.Load().Stop()
	closeErr := s.journal.Close()
	return cmp.Or(closeErr, s.err, stopErr)
}
