package journal

import (
	"errors"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

const (
	// commitDelay is how long a record waits for a Flush, or for company.
	commitDelay = 2 * time.Millisecond

	// shrinkDelay is how long after the last large batch large buffers are let go.
	shrinkDelay = time.Second
)

// Errors of Start.
var (
	ErrStarted = errors.New("the journal is already started")
	ErrClosed  = errors.New("the journal is closed")
)

// Local is the journal of a single node: committed means synced. One goroutine
// writes and syncs a batch while the next one fills. The backlog has no bound of
// its own, so the owner must limit what it appends ahead of Committed.
type Local struct {
	log  *wal.Log
	wake chan struct{} // holds a token when the committer should look again

	// turn is held through Start and Close. It is a channel because those wait
	// for the machine, and under synctest a wait for a mutex stops the clock.
	turn    chan struct{}
	stopped chan struct{} // closed when the committer exits; nil before Start; guarded by turn

	mu        sync.Mutex // guards all below; never held across I/O or a call to the machine
	backlog   backlog
	last      wal.Index // of the last Append
	term      wal.Term
	accepting bool
	due       wal.Index   // records up to this one are to be written without delay
	delay     *time.Timer // runs while delaying
	delaying  bool
	closed    bool
	err       error // what stopped the committer or, once closed, what Close returned
}

var _ Journal = (*Local)(nil)

// OpenLocal opens or creates the journal in dir.
func OpenLocal(fs vfs.FS, dir string, o wal.Options) (*Local, error) {
	log, err := wal.Open(fs, dir, o)
	if err != nil {
		return nil, err
	}
	j := &Local{log: log, wake: make(chan struct{}, 1), turn: make(chan struct{}, 1), delay: stoppedTimer()}
	j.last, _ = log.Last()
	return j, nil
}

func stoppedTimer() *time.Timer {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return timer
}

// Files implements Journal.
func (j *Local) Files() *wal.Log { return j.log }

// Start implements Journal. It succeeds at most once, since a Local drops records
// only when its disk has failed.
func (j *Local) Start(after wal.Index, machine Machine) (wal.Index, error) {
	j.turn <- struct{}{}
	defer func() { <-j.turn }()
	if err := j.startable(); err != nil {
		return 0, err
	}
	if err := j.log.Replay(after, machine.Apply); err != nil {
		return 0, err
	}
	last, term := j.log.Last()
	j.mu.Lock()
	j.last, j.due, j.term, j.accepting = last, last, term+1, true
	j.mu.Unlock()

	j.stopped = make(chan struct{})
	go func() {
		defer close(j.stopped)
		j.commitAll(machine)
	}()
	return last, nil
}

func (j *Local) startable() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.closed:
		return ErrClosed
	case j.err != nil:
		return j.err
	case j.stopped != nil:
		return ErrStarted
	}
	return nil
}

// Append implements Journal. A record that is ignored, because the journal is not
// running, gets an index that is never reported. A record must not exceed
// wal.RecordBytesMax.
func (j *Local) Append(head, body []byte) wal.Index {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.last++
	if !j.accepting {
		return j.last
	}
	j.backlog.add(j.last, j.term, head, body)
	if j.backlog.overflowed() {
		j.flushLocked()
	} else if !j.delaying {
		j.delaying = true
		j.delay.Reset(commitDelay)
	}
	return j.last
}

// Flush implements Journal.
func (j *Local) Flush() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.flushLocked()
}

func (j *Local) flushLocked() {
	if !j.backlog.empty() && j.due < j.last {
		j.due = j.last
		j.signal()
	}
}

func (j *Local) signal() {
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

// Close implements Journal. Records appended once it has begun are ignored, also
// those from Committed. It must not be called by the machine.
func (j *Local) Close() error {
	j.turn <- struct{}{}
	defer func() { <-j.turn }()

	j.mu.Lock()
	again := j.closed
	j.closed, j.accepting, j.due = true, false, j.last
	j.mu.Unlock()

	var err error
	if !again {
		if j.stopped != nil {
			j.signal()
			<-j.stopped
		}
		err = j.log.Close()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err == nil {
		j.err = err
	}
	return j.err
}

// commitAll is the committer. It runs until the journal is closed or fails.
func (j *Local) commitAll(machine Machine) {
	shrink, shrinking := stoppedTimer(), false
	defer shrink.Stop()
	var batch *wal.Batch
	for {
		var closed bool
		if batch, closed = j.exchange(batch); batch == nil {
			if closed {
				return
			}
			if j.await(shrink.C) {
				shrinking = false
			}
			continue
		}
		at, err := j.log.Commit(batch)
		if err != nil {
			j.fail(err)
			machine.Dropped(err)
			return
		}
		machine.Committed(batch.First(), at)
		// Small batches that happen to use a large buffer do not put off its release.
		if batch.Bytes() > idleBatchBytesMax || oversized(batch) && !shrinking {
			shrink.Reset(shrinkDelay)
			shrinking = true
		}
	}
}

// exchange takes back the batch just written, if any, and returns the next one
// that is due, if any.
func (j *Local) exchange(written *wal.Batch) (next *wal.Batch, closed bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if written != nil {
		j.backlog.recycle(written)
	}
	if !j.backlog.dueBy(j.due) {
		return nil, j.closed
	}
	next = j.backlog.take()
	if j.backlog.empty() && j.delaying {
		j.delaying = false
		j.delay.Stop()
	}
	return next, j.closed
}

// await waits for something to do, and reports whether that was to shrink.
func (j *Local) await(shrink <-chan time.Time) (shrunk bool) {
	select {
	case <-j.wake:
	case <-j.delay.C:
		j.mu.Lock()
		j.delaying, j.due = false, j.last
		j.mu.Unlock()
	case <-shrink:
		j.mu.Lock()
		j.backlog.shrink()
		j.mu.Unlock()
		return true
	}
	return false
}

func (j *Local) fail(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.err, j.accepting, j.backlog = err, false, backlog{}
	j.delay.Stop()
}
