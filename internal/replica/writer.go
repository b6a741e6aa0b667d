package replica

import (
	"slices"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/wal"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

const (
	// proposeDelay is how long a record waits for a Flush, or for company.
	proposeDelay = 2 * time.Millisecond
	// Records are copied into slabs, since Raft keeps them for as long as it likes.
	slabBytesMin, slabBytesMax = 4 << 10, 1 << 20
	// pipelineBytes is how much is proposed without waiting for the commit of what came
	// before. Less than that gathers meanwhile, to share its packets and its syncs.
	pipelineBytes = 128 << 10
)

// A writer is the journal of a leader, for one stretch of one term.
type writer struct {
	replica *Replica
	machine journal.Machine // set by Start, like term
	term    wal.Term
	ended   bool // guarded by Replica.mu

	mu        sync.Mutex // guards the rest
	accepting bool
	last      wal.Index
	pending   []pb.Entry
	bytes     int  // of those
	busy      bool // some that were proposed are not committed
	due       bool // they wait only for a commit
	slab      []byte
	delay     *time.Timer // runs while records are pending
}

// Writer returns a journal to append to. Its Start fails unless the replica's
// status is Writable, and succeeds at most once.
func (r *Replica) Writer() journal.Journal { return &writer{replica: r} }

// writableLocked reports whether the replica leads, and has applied all that it has.
func (r *Replica) writableLocked() bool {
	if !r.leadsLocked(r.appliedTerm) || r.node.BasicStatus().LeadTransferee != raft.None {
		return false
	}
	return r.writer == nil && r.applied >= r.proposed
}

func (w *writer) Start(after wal.Index, machine journal.Machine) (wal.Index, error) {
	r := w.replica
	defer r.takeTurn()()
	r.mu.Lock()
	applied, term, writable := r.applied, r.appliedTerm, w.machine == nil && r.writableLocked()
	r.mu.Unlock()
	if !writable {
		return 0, ErrNotLeader
	}
	if err := r.replay(after, applied, machine); err != nil {
		return 0, err
	}
	r.mu.Lock()
	if writable = r.writableLocked() && r.appliedTerm == term; writable {
		w.machine, w.term, w.last, w.accepting = machine, term, applied, true
		w.delay = time.AfterFunc(proposeDelay, w.Flush)
		w.Append(ownPrefix, nil)
		r.writer = w
	}
	r.mu.Unlock()
	if !writable {
		return 0, ErrNotLeader
	}
	return applied, nil
}

func (w *writer) Append(head, body []byte) wal.Index {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.addLocked(nil, head, body)
}

func (w *writer) addLocked(kind *pb.EntryType, head, body []byte) wal.Index {
	if w.last++; !w.accepting {
		return w.last
	}
	if size := len(head) + len(body); cap(w.slab)-len(w.slab) < size {
		w.slab = make([]byte, 0, max(size, min(2*cap(w.slab), slabBytesMax), slabBytesMin))
	}
	start := len(w.slab)
	w.bytes += len(head) + len(body)
	w.slab = append(append(w.slab, head...), body...)
	if w.pending = append(w.pending, pb.Entry{Type: kind, Data: slices.Clip(w.slab[start:])}); len(w.pending) == 1 {
		w.delay.Reset(proposeDelay)
	}
	return w.last
}

func (w *writer) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.due = len(w.pending) > 0; w.due && (w.bytes >= pipelineBytes || !w.busy) {
		ring(w.replica.proposals)
	}
}

// committed follows the commit of all records up to an index.
func (w *writer) committed(index wal.Index) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.busy = index < w.last-wal.Index(len(w.pending)); w.due && !w.busy {
		ring(w.replica.proposals)
	}
}

func (w *writer) Files() *wal.Log { return w.replica.files }

// take returns the records that are pending, and the index of the last.
func (w *writer) take() ([]*pb.Entry, wal.Index) {
	w.mu.Lock()
	pending, last := w.pending, w.last
	w.pending, w.bytes, w.due, w.busy = nil, 0, false, w.busy || len(pending) > 0
	w.delay.Stop()
	w.mu.Unlock()
	entries := make([]*pb.Entry, len(pending))
	for i := range pending {
		entries[i] = &pending[i]
	}
	return entries, last
}

// Close proposes what is pending, and reports nothing more.
func (w *writer) Close() error {
	r := w.replica
	defer r.takeTurn()()
	r.step(r.proposeLocked)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.writer == w {
		r.endWriterLocked()
		r.writer = nil
		r.options.Changed()
	}
	return nil
}

func (r *Replica) endWriterLocked() {
	w := r.writer
	w.mu.Lock()
	w.accepting, w.pending = false, nil
	w.delay.Stop()
	w.mu.Unlock()
	w.ended = true
	ring(r.applies.bell)
}

func (r *Replica) proposeAll() {
	for {
		select {
		case <-r.proposals:
			r.step(r.proposeLocked)
		case <-r.stopped:
			return
		}
	}
}

func (r *Replica) proposeLocked() {
	if r.writer == nil || r.writer.ended {
		return
	}
	entries, last := r.writer.take()
	if len(entries) == 0 {
		return
	}
	if r.node.Step(&pb.Message{Type: pb.MsgProp.Enum(), From: new(uint64(r.id)), Entries: entries}) != nil {
		r.endWriterLocked()
		return
	}
	r.proposed = last
}
