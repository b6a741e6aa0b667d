package replica

import (
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/wal"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"
)

// A peer is what a replica knows of another, beyond what Raft does.
type peer struct {
	heardAt   time.Time
	needsCopy bool
	copying   bool
	copiedAt  time.Time
}

// silence is how long a replica may say nothing and still count as online.
const silence = time.Second

func (r *Replica) peerLocked(id ID) *peer {
	if r.peers[id] == nil {
		r.peers[id] = new(peer)
	}
	return r.peers[id]
}

// Status is a replica at one moment.
type Status struct {
	ID       ID
	Term     wal.Term
	Leads    bool
	Writable bool `json:"-"` // a writer can start
	Commit   wal.Index
	Last     wal.Index
	LastTerm wal.Term
	Bytes    int64 // that a copy would take
	// Members are those as of ConfIndex. Only a leader knows more of them than ID and Voter.
	Members   []Member
	ConfIndex wal.Index
}

// A Member is one of a group's replicas.
type Member struct {
	ID        ID
	Voter     bool
	Online    bool      `json:",omitempty"`
	Match     wal.Index `json:",omitempty"` // the last record that it is known to have
	Streaming bool      `json:",omitempty"` // it is taking records as they come
	NeedsCopy bool      `json:",omitempty"`
	Copying   bool      `json:",omitempty"`
}

// Status returns the replica's state. That of one which has stopped does not lead.
func (r *Replica) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	basic := r.node.BasicStatus()
	s := Status{ID: r.id, Term: wal.Term(basic.GetTerm()), Commit: wal.Index(basic.GetCommit()), ConfIndex: r.confIndex, Writable: r.writableLocked()}
	s.Leads, s.Bytes = r.leadsLocked(s.Term), r.bytes.Load()
	r.entries.mu.Lock()
	s.Last, s.LastTerm = r.entries.lastIndex, r.entries.lastTerm
	r.entries.mu.Unlock()
	r.node.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		m := Member{ID: ID(id), Voter: !progress.IsLearner}
		if p := r.peerLocked(m.ID); s.Leads {
			m.Online = m.ID == r.id || time.Since(p.heardAt) < silence
			m.Match, m.Streaming, m.Copying = wal.Index(progress.Match), progress.State == tracker.StateReplicate, p.copying
			m.NeedsCopy = p.needsCopy && !p.copying
		}
		s.Members = append(s.Members, m)
	})
	return s
}

// Add proposes a learner on a node. Like the other changes, it does nothing unless
// the replica has a writer and the change before is done.
func (r *Replica) Add(node Node) { r.change(pb.ConfChangeAddLearnerNode, newID(node, 0)) }

// Promote proposes that a learner vote.
func (r *Replica) Promote(id ID) { r.change(pb.ConfChangeAddNode, id) }

// Dismiss proposes to remove a replica.
func (r *Replica) Dismiss(id ID) { r.change(pb.ConfChangeRemoveNode, id) }

func (r *Replica) change(kind pb.ConfChangeType, id ID) {
	r.step(func() {
		w, members := r.writer, slices.Concat(r.conf.Voters, r.conf.Learners)
		adding := kind == pb.ConfChangeAddLearnerNode
		present := slices.ContainsFunc(members, func(m uint64) bool { return ID(m) == id || adding && ID(m).Node() == id.Node() })
		if w == nil || w.ended || r.applied < r.changed || present == adding {
			return
		}
		w.mu.Lock()
		if adding {
			id = newID(id.Node(), w.last+1)
		}
		data, _ := proto.Marshal(&pb.ConfChangeV2{Changes: []*pb.ConfChangeSingle{{Type: kind.Enum(), NodeId: new(uint64(id))}}}) // it has no required field
		r.changed = w.addLocked(pb.EntryConfChangeV2.Enum(), data, nil)
		w.mu.Unlock()
		r.proposeLocked()
	})
}

// HandOver asks another voter to lead. A writer that is still open is dropped.
func (r *Replica) HandOver(to ID) {
	r.step(func() {
		if r.node.BasicStatus().RaftState == raft.StateLeader {
			r.node.TransferLeader(uint64(to))
		}
	})
}

// How much log a leader keeps for a follower, in log files, before that needs a copy.
const (
	filesForAny    = 2
	filesForAbsent = 8
	filesForSlow   = 256
)

// Tidy gives back the memory and the files that no replica needs. It should be
// called often enough for the files of a busy log to be reused.
func (r *Replica) Tidy() {
	back := func(files int64) wal.Index { return r.files.Before(files * r.files.FileBytes()) }
	from := back(filesForAny)
	if s := r.Status(); s.Leads {
		for _, m := range s.Members {
			files := int64(filesForAbsent)
			if m.Streaming && m.Online || m.Copying || r.copiedLately(m.ID) {
				files = filesForSlow + r.copyFiles.Load()
			}
			from = min(from, max(m.Match, back(files)))
		}
	}
	r.files.Hold(from)
	var bytes int64
	for _, f := range r.files.Files() {
		bytes += f.Bytes
	}
	r.bytes.Store(bytes)
	r.entries.rest()
	if err := r.files.Sweep(); err != nil {
		r.fail(err)
	}
}

func (r *Replica) copiedLately(id ID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(r.peerLocked(id).copiedAt) < 10*silence
}
