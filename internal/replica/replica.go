// Package replica is one node's copy of a journal that Raft keeps on several.
// Entry n of Raft's log is record n of a wal.Log, so the files are those of a
// single node.
//
// Invariant: a record reaches a machine only once a majority of the voters, and
// this node, have synced it. A replica that has lost anything that it synced is
// never used again: its successor has another ID, and starts from a copy.
//
// Three goroutines serve a replica: one proposes, one writes and one applies.
// Raft itself is stepped, under Replica.mu, by whoever has news for it. Locks are
// taken in the order turn, Replica.mu, and then that of the writer or the entries.
package replica

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// A Node numbers a member of the cluster. Numbers are never reused.
type Node uint16

// An ID names a replica for good: its node, and the index of the record that added it.
type ID uint64

const nodeBits = 16

func newID(node Node, at wal.Index) ID { return ID(at)<<nodeBits | ID(node) }

// Node returns where the replica is.
func (id ID) Node() Node { return Node(id) }

// AddedAt returns the index of the record that added it, or 0 for a founder.
func (id ID) AddedAt() wal.Index { return wal.Index(id >> nodeBits) }

const (
	// TickPeriod is how often Tick must be called. A leader sends heartbeats every
	// other tick, and is replaced after 10 to 20 ticks of silence.
	TickPeriod     = 40 * time.Millisecond
	heartbeatTicks = 2
	electionTicks  = 10

	messageBytes = 512 << 10
	// windowBytesMax bounds what one step may read from the disk, for a follower or to apply.
	windowBytesMax = 4 << 20
)

// Why a journal refuses to start, or drops its tail.
var (
	ErrNotLeader = errors.New("this replica does not lead")
	ErrStopped   = errors.New("the replica has stopped")
)

// Options say where a replica lies and how it reaches the others.
type Options struct {
	FS    vfs.FS
	Dir   string // the data directory
	Name  string // of the group, and of its folder there
	Files wal.Options
	// MemoryBytes bounds both the recent entries that are kept, and those in flight to a follower.
	MemoryBytes int
	Logger      *slog.Logger
	// Send passes on a message, or loses it. Changed says that Status may be different
	// in more than its indexes. Neither may wait or call back.
	Send    func(*pb.Message)
	Changed func()

	// Prompt has followers told of each commit at once, and not with the next entries or heartbeat.
	Prompt bool

	// Reckless has a leader report records as committed once they are on its own
	// disk. It is there to prove that tests notice.
	Reckless bool
}

// A Replica is one member of a Raft group.
type Replica struct {
	options Options
	id      ID
	files   *wal.Log
	entries *entries
	state   *stateFile

	bytes     atomic.Int64 // in its files, as of the last Tidy
	copyFiles atomic.Int64 // in the latest copy sent

	appends, applies inbox
	proposals        chan struct{} // holds a token when the writer has records due
	stopped          chan struct{} // closed when err is set
	workers          sync.WaitGroup

	// turn is held to call a machine, or to attach or detach one. It is a channel
	// because under synctest a wait for a mutex stops the clock.
	turn   chan struct{}
	reader *reader // guarded by turn

	mu          sync.Mutex // guards the rest
	err         error
	node        *raft.RawNode
	applied     wal.Index // the machines have all up to here, once turn is free
	appliedTerm wal.Term
	conf        *pb.ConfState
	confIndex   wal.Index
	writer      *writer   // changed under turn too
	proposed    wal.Index // the last record that a writer of this term has proposed
	changed     wal.Index // likewise, of a change of members
	peers       map[ID]*peer
	reads       map[uint64]chan wal.Index
	lastRead    uint64
	probing     bool // an empty append of this step may be for more than to tell of a commit
}

// Open starts a replica. If the node has none of that group, the error wraps fs.ErrNotExist.
func Open(o Options) (*Replica, error) {
	state, files, err := openFiles(o)
	if err != nil {
		return nil, err
	}
	s := state.read()
	r := &Replica{
		options: o, id: s.ID, files: files, state: state,
		appends: newInbox(), applies: newInbox(),
		proposals: make(chan struct{}, 1), stopped: make(chan struct{}), turn: make(chan struct{}, 1),
		applied: max(s.Commit, files.Checkpointed()), conf: s.confState(), confIndex: s.ConfIndex,
		peers: map[ID]*peer{}, reads: map[uint64]chan wal.Index{},
	}
	r.entries = newEntries(files, o.MemoryBytes)
	if err := r.start(s); err != nil {
		return nil, errors.Join(err, files.Close())
	}
	r.workers.Go(r.proposeAll)
	r.workers.Go(r.appendAll)
	r.workers.Go(r.applyAll)
	return r, nil
}

func (r *Replica) start(s state) (err error) {
	if last := r.entries.last(); last < r.applied {
		return fmt.Errorf("%w: %s ends at record %d but had reached record %d", wal.ErrDamaged, r.options.Name, last, r.applied)
	}
	// Conf changes up to the state's commit index may be yet to apply.
	applied := max(s.ConfIndex, r.files.Checkpointed())
	hard := &pb.HardState{Term: new(uint64(s.Term)), Vote: new(uint64(s.Vote)), Commit: new(uint64(r.applied))}
	r.applied = applied
	window := uint64(min(max(r.options.MemoryBytes, messageBytes), windowBytesMax))
	r.step(func() {
		r.appliedTerm = r.entries.mustTerm(applied)
		r.node, err = raft.NewRawNode(&raft.Config{
			ID: uint64(r.id), Storage: &storage{r, hard}, Applied: uint64(applied), Logger: raftLogger{r.options.Logger},
			ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks,
			MaxSizePerMsg: messageBytes, MaxCommittedSizePerReady: window,
			MaxInflightMsgs: 1024, MaxInflightBytes: window,
			AsyncStorageWrites: true, CheckQuorum: true, PreVote: true, DisableProposalForwarding: true, StepDownOnRemoval: true,
		})
		if err == nil && slices.Equal(r.conf.Voters, []uint64{uint64(r.id)}) {
			err = r.node.Campaign()
		}
	})
	return cmp.Or(err, r.Err())
}

// ID returns the replica's own.
func (r *Replica) ID() ID { return r.id }

// step lets work use Raft, and then sends on all that has come of it.
func (r *Replica) step(work func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil {
		return
	}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case halt:
			r.failLocked(cause.error)
		default:
			panic(cause)
		}
	}()
	for work(); r.node != nil && r.node.HasReady(); {
		r.handleLocked(r.node.Ready())
	}
	r.probing = false
}

func (r *Replica) handleLocked(ready raft.Ready) {
	for _, m := range ready.Messages {
		switch {
		case m.GetTo() == raft.LocalAppendThread:
			r.appends.put(m)
		case m.GetTo() == raft.LocalApplyThread:
			r.applies.put(m)
		case m.GetType() == pb.MsgSnap:
			r.peerLocked(ID(m.GetTo())).needsCopy = true
			r.options.Changed()
		case m.GetType() == pb.MsgApp && len(m.Entries) == 0 && !r.options.Prompt && !r.probing:
		default:
			r.options.Send(m)
		}
	}
	for _, read := range ready.ReadStates {
		if number := binary.LittleEndian.Uint64(read.RequestCtx); r.reads[number] != nil {
			r.reads[number] <- wal.Index(read.Index)
			delete(r.reads, number)
		}
	}
	if ready.SoftState == nil && ready.HardState == nil {
		return
	}
	if w := r.writer; w != nil && !r.leadsLocked(w.term) {
		r.endWriterLocked()
	}
	if ready.SoftState != nil {
		r.forgetReadsLocked()
		clear(r.peers)
		r.proposed, r.changed = 0, 0
		r.options.Changed()
	}
}

func (r *Replica) leadsLocked(term wal.Term) bool {
	s := r.node.BasicStatus()
	return r.err == nil && s.RaftState == raft.StateLeader && wal.Term(s.GetTerm()) == term
}

// Tick advances Raft's clock.
func (r *Replica) Tick() { r.step(func() { r.node.Tick() }) }

// Step takes messages from another replica.
func (r *Replica) Step(messages ...*pb.Message) {
	r.step(func() {
		for _, m := range messages {
			if ID(m.GetTo()) != r.id || raft.IsLocalMsg(m.GetType()) || m.GetType() == pb.MsgSnap || m.GetType() == pb.MsgProp {
				continue
			}
			r.peerLocked(ID(m.GetFrom())).heardAt = time.Now()
			r.probing = r.probing || m.GetType() != pb.MsgAppResp || m.GetReject()
			_ = r.node.Step(m) // it refuses only the answers of replicas that were removed
		}
	})
}

// Unreachable says that messages to a replica may have been lost.
func (r *Replica) Unreachable(id ID) { r.step(func() { r.node.ReportUnreachable(uint64(id)) }) }

// Confirm returns the commit index, once a majority has agreed that this replica still leads.
func (r *Replica) Confirm(ctx context.Context) (wal.Index, error) {
	answer, number := make(chan wal.Index, 1), uint64(0)
	r.step(func() {
		if r.node.BasicStatus().RaftState == raft.StateLeader {
			r.lastRead++
			number, r.reads[r.lastRead] = r.lastRead, answer
			r.node.ReadIndex(binary.LittleEndian.AppendUint64(nil, number))
		}
	})
	if number == 0 {
		return 0, ErrNotLeader
	}
	select {
	case index, ok := <-answer:
		if ok {
			return index, nil
		}
		return 0, ErrNotLeader
	case <-ctx.Done():
		r.step(func() { delete(r.reads, number) })
		return 0, ctx.Err()
	}
}

func (r *Replica) forgetReadsLocked() {
	for _, answer := range r.reads {
		close(answer)
	}
	clear(r.reads)
}

func (r *Replica) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failLocked(err)
}

func (r *Replica) failLocked(err error) {
	if r.err != nil {
		return
	}
	r.err = err
	close(r.stopped)
	r.forgetReadsLocked()
	if r.writer != nil {
		r.endWriterLocked()
	}
	r.options.Changed()
}

// Err returns why the replica has stopped, or nil.
func (r *Replica) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// Stop ends the replica's part in its group, and drops its journals.
func (r *Replica) Stop() {
	r.fail(ErrStopped)
	r.workers.Wait()
}

// Close is Stop, and closes the files, which no machine may be using. It returns
// the failure, if any, that had stopped the replica.
func (r *Replica) Close() error {
	r.Stop()
	err := r.files.Close()
	if cause := r.Err(); !errors.Is(cause, ErrStopped) {
		return cause
	}
	return err
}

// An inbox passes Raft's local messages to one goroutine, in order.
type inbox struct {
	bell     chan struct{}
	messages []*pb.Message // guarded by Replica.mu
}

func newInbox() inbox { return inbox{bell: make(chan struct{}, 1)} }

func (in *inbox) put(m *pb.Message) {
	in.messages = append(in.messages, m)
	ring(in.bell)
}

// await returns what has gathered, which may be nothing, unless the replica has stopped.
func (r *Replica) await(in *inbox) (messages []*pb.Message, running bool) {
	select {
	case <-in.bell:
	case <-r.stopped:
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	messages, in.messages = in.messages, nil
	return messages, r.err == nil
}

// respond delivers the answers that waited for some local messages.
func (r *Replica) respond(done []*pb.Message) {
	r.step(func() {
		for _, local := range done {
			for _, m := range local.Responses {
				if ID(m.GetTo()) == r.id {
					_ = r.node.Step(m) // it fails only once this replica is removed
				} else {
					r.options.Send(m)
				}
			}
		}
	})
}

func ring(bell chan struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}
