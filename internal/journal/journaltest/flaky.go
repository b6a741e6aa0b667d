// Package journaltest provides a journal that takes the liberties which the
// contract allows and a local disk seldom does: it commits late, in arbitrary
// groups, and drops its tail.
//
// Invariant: only what it reports as committed is in its files, unless the disk
// fails, and those files are the ones that journal.Local writes.
package journaltest

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

const delayMax = 3 * time.Millisecond

// ErrDropped is the cause that DropTail gives to the machine.
var ErrDropped = errors.New("the journal dropped its uncommitted records")

// Flaky is a journal.Journal for tests. The machine may call Append, Flush and
// Files; the other methods wait for its calls to return.
type Flaky struct {
	log     *wal.Log
	wake    chan struct{}
	closing chan struct{}
	stopped chan struct{}

	// turn is held to write the log or call the machine, and is taken before mu.
	// It is a channel because under synctest a wait for a mutex stops the clock.
	turn   chan struct{}
	random *rand.Rand // the committer's

	closeOnce sync.Once
	closeErr  error

	mu      sync.Mutex      // guards all below
	machine journal.Machine // nil unless running
	pending [][]byte        // the records up to last
	last    wal.Index
	term    wal.Term
	held    bool
	closed  bool
}

var _ journal.Journal = (*Flaky)(nil)

// New opens or creates the journal in dir. The seed picks delays and groups.
func New(fs vfs.FS, dir string, o wal.Options, seed uint64) (*Flaky, error) {
	log, err := wal.Open(fs, dir, o)
	if err != nil {
		return nil, err
	}
	f := &Flaky{
		log:     log,
		wake:    make(chan struct{}, 1),
		closing: make(chan struct{}),
		stopped: make(chan struct{}),
		turn:    make(chan struct{}, 1),
		random:  rand.New(rand.NewPCG(seed, 0)),
	}
	f.last, _ = log.Last()
	go f.commitAll()
	return f, nil
}

func (f *Flaky) takeTurn() (release func()) {
	f.turn <- struct{}{}
	return func() { <-f.turn }
}

// Files implements journal.Journal.
func (f *Flaky) Files() *wal.Log { return f.log }

// Start implements journal.Journal. It may be called again after DropTail.
func (f *Flaky) Start(after wal.Index, machine journal.Machine) (wal.Index, error) {
	defer f.takeTurn()()
	f.mu.Lock()
	closed, running := f.closed, f.machine != nil
	f.mu.Unlock()
	switch {
	case closed:
		return 0, journal.ErrClosed
	case running:
		return 0, journal.ErrStarted
	}
	if err := f.log.Replay(after, machine.Apply); err != nil {
		return 0, err
	}
	last, term := f.log.Last()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.machine, f.last, f.term = machine, last, max(f.term, term)+1
	return last, nil
}

// Append implements journal.Journal.
func (f *Flaky) Append(head, body []byte) wal.Index {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return f.last + 1
	}
	f.last++
	if f.machine != nil {
		f.pending = append(f.pending, slices.Concat(head, body))
		f.signal()
	}
	return f.last
}

// Flush implements journal.Journal, and hastens nothing.
func (f *Flaky) Flush() {}

// Hold stops commits until Release or Close, also across DropTail and Start. It
// returns once a commit that is under way has been reported.
func (f *Flaky) Hold() {
	defer f.takeTurn()()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.held = true
}

// Release undoes Hold.
func (f *Flaky) Release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.held = false
	f.signal()
}

// DropTail discards what is not committed and calls Dropped with ErrDropped. The
// next Start uses the same indexes again, in a higher term. If the journal is not
// running, DropTail does nothing.
func (f *Flaky) DropTail() {
	defer f.takeTurn()()
	f.drop(ErrDropped)
}

// Close implements journal.Journal. It commits what is pending, held or not.
func (f *Flaky) Close() error {
	f.closeOnce.Do(func() {
		close(f.closing)
		<-f.stopped
		defer f.takeTurn()()
		f.mu.Lock()
		f.closed, f.held = true, false
		pending := len(f.pending)
		f.mu.Unlock()
		f.commit(pending)
		f.mu.Lock()
		f.machine = nil
		f.mu.Unlock()
		f.closeErr = f.log.Close()
	})
	return f.closeErr
}

func (f *Flaky) signal() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// commitAll lets records gather for a while, then commits them in random groups.
// None waits for more than twice delayMax, however many there are.
func (f *Flaky) commitAll() {
	defer close(f.stopped)
	for {
		select {
		case <-f.wake:
		case <-f.closing:
			return
		}
		f.mu.Lock()
		waiting := len(f.pending)
		f.mu.Unlock()
		for budget := delayMax; waiting > 0; {
			delay := time.Duration(f.random.Int64N(int64(budget) + 1))
			budget -= delay
			select {
			case <-time.After(delay):
			case <-f.closing:
				return
			}
			group := 1 + f.random.IntN(waiting)
			waiting -= group
			release := f.takeTurn()
			f.commit(group)
			release()
		}
	}
}

// commit commits up to n records. The caller has the turn.
func (f *Flaky) commit(n int) {
	f.mu.Lock()
	if n = min(n, len(f.pending)); n == 0 || f.held {
		f.mu.Unlock()
		return
	}
	var batch wal.Batch
	first := f.last + 1 - wal.Index(len(f.pending))
	for i, data := range f.pending[:n] {
		batch.Add(first+wal.Index(i), f.term, data, nil)
	}
	f.pending = slices.Delete(f.pending, 0, n)
	machine := f.machine
	f.mu.Unlock()

	at, err := f.log.Commit(&batch)
	if err != nil {
		f.drop(err)
		return
	}
	machine.Committed(first, at)
	clear(at) // a machine that keeps the slice should not get away with it
}

// drop stops the journal and tells the machine. The caller has the turn.
func (f *Flaky) drop(cause error) {
	f.mu.Lock()
	machine := f.machine
	f.machine, f.pending = nil, nil
	f.mu.Unlock()
	if machine != nil {
		machine.Dropped(cause)
	}
}
