package store

import (
	"fmt"
	"slices"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/wal"
)

// A Waiter learns, once, that a record is committed or that it may be lost. It
// is called with no lock held, and must not wait for the journal.
type Waiter interface {
	Done(err error, due *flush.List)
}

// pending is what must happen when a record commits.
type pending struct {
	index  wal.Index
	size   int
	block  *block // learns its position, if not nil
	waiter Waiter
}

// record appends to the journal. After an error the waiter is not called.
func (s *Store) record(head, body []byte, blk *block, waiter Waiter) error {
	size := len(head) + len(body) + wal.RecordOverhead
	s.mu.Lock()
	if s.err != nil {
		defer s.mu.Unlock()
		return s.err
	}
	s.appended = s.journal.Append(head, body)
	s.pending = append(s.pending, pending{s.appended, size, blk, waiter})
	s.mu.Unlock()

	if s.uncommitted.Add(int64(size)) > s.options.UncommittedBytes/8 {
		s.journal.Flush()
	}
	if s.journaled.Add(int64(size)) > s.checkpointAt.Load() {
		ring(s.keeperBell)
	}
	return nil
}

// Flush starts to commit what has been recorded.
func (s *Store) Flush() { s.journal.Flush() }

// Await arranges for a waiter to hear when all that has been recorded so far is
// committed. If that is so already, or on an error, the waiter is not called.
func (s *Store) Await(waiter Waiter) (waiting bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil || s.committed >= s.appended {
		return false, s.err
	}
	s.pending = append(s.pending, pending{index: s.appended, waiter: waiter})
	return true, nil
}

// Sync waits until all that has been recorded so far is committed.
func (s *Store) Sync() error {
	outcome := make(channelWaiter, 1)
	if waiting, err := s.Await(outcome); !waiting {
		return err
	}
	s.journal.Flush()
	return <-outcome
}

type channelWaiter chan error

func (w channelWaiter) Done(err error, _ *flush.List) { w <- err }

// A machine is the store as its journal sees it. The journal's calls do not
// overlap, so its own fields need no lock.
type machine struct {
	*Store
	*recovery
	finished []pending
	due      flush.List
}

// Committed implements journal.Machine.
func (m *machine) Committed(first wal.Index, at []wal.Position) {
	last := first + wal.Index(len(at)) - 1
	var size int

	m.mu.Lock()
	n := 0
	for ; n < len(m.pending) && m.pending[n].index <= last; n++ {
		p := &m.pending[n]
		size += p.size
		if p.block != nil {
			p.block.at, p.block.index = at[p.index-first], p.index
			p.block.placed.Store(true)
		}
		if p.waiter != nil {
			m.finished = append(m.finished, *p)
		}
	}
	m.pending = slices.Delete(m.pending, 0, n)
	if m.err == nil {
		m.committed = last // after the blocks, which a checkpoint then relies on
	}
	m.uncommitted.Add(-int64(size))
	m.room.Broadcast()
	m.mu.Unlock()

	for _, p := range m.finished {
		p.waiter.Done(nil, &m.due)
	}
	clear(m.finished)
	m.finished = m.finished[:0]
	m.due.Run()
}

// Dropped implements journal.Machine.
func (m *machine) Dropped(cause error) { m.fail(fmt.Errorf("%w: %w", ErrDropped, cause)) }
