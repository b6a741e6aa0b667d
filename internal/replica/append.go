package replica

import (
	"time"

	"github.com/kancilmq/kancil/internal/wal"
	pb "go.etcd.io/raft/v3/raftpb"
)

// batchBytesMax bounds what one sync covers, as in a local journal.
const batchBytesMax = 8 << 20

// An appender is the goroutine that syncs what Raft asks it to: all that has
// gathered at once.
type appender struct {
	*Replica
	batch       wal.Batch
	batched     []*pb.Entry
	term        uint64
	vote        uint64
	commitIndex wal.Index // the latest that Raft has told of
	filledAt    time.Time // when the batch last needed its size
}

func (r *Replica) appendAll() {
	s := r.state.read()
	a := appender{Replica: r, term: uint64(s.Term), vote: uint64(s.Vote)}
	for {
		messages, running := r.await(&r.appends)
		if !running {
			return
		}
		if err := a.store(messages); err != nil {
			r.fail(err)
			return
		}
		r.respond(messages)
	}
}

func (a *appender) store(messages []*pb.Message) error {
	for _, m := range messages {
		// A term comes before its entries, so that no log is ahead of its state.
		if m.GetTerm() != 0 && (m.GetTerm() != a.term || m.GetVote() != a.vote) {
			a.term, a.vote = m.GetTerm(), m.GetVote()
			if err := a.state.update(func(s *state) { s.Term, s.Vote = wal.Term(a.term), ID(a.vote) }); err != nil {
				return err
			}
		}
		a.commitIndex = max(a.commitIndex, wal.Index(m.GetCommit()))
		for _, entry := range m.Entries {
			if err := a.add(entry); err != nil {
				return err
			}
		}
	}
	return a.commit()
}

func (a *appender) add(entry *pb.Entry) error {
	index, changesMembers := wal.Index(entry.GetIndex()), entry.GetType() != pb.EntryNormal
	if n := a.batch.Len(); changesMembers || n > 0 && (index != a.batch.First()+wal.Index(n) || a.batch.Bytes() > batchBytesMax) {
		if err := a.commit(); err != nil {
			return err
		}
	}
	var head []byte
	if changesMembers {
		// Whoever has a change must know, after a crash too, that the one before it is
		// committed. Or it could count a majority of the members of two changes ago.
		if err := a.state.update(func(s *state) { s.Commit = max(s.Commit, min(a.commitIndex, index-1)) }); err != nil {
			return err
		}
		head = ownPrefix
	}
	a.batch.Add(index, wal.Term(entry.GetTerm()), head, entry.Data)
	a.batched = append(a.batched, entry)
	return nil
}

func (a *appender) commit() error {
	if a.batch.Len() == 0 {
		return nil
	}
	at, err := a.entries.write(&a.batch, a.batched)
	if err != nil {
		return err
	}
	if a.options.Reckless {
		a.reportRecklessly(a.batched, at)
	}
	if a.batch.Capacity() > 16*a.batch.Bytes()+1<<20 && time.Since(a.filledAt) > time.Second {
		a.batch = wal.Batch{}
	} else if 16*a.batch.Bytes() >= a.batch.Capacity() {
		a.filledAt = time.Now()
	}
	a.batch.Reset()
	clear(a.batched)
	a.batched = a.batched[:0]
	return nil
}

func (a *appender) reportRecklessly(entries []*pb.Entry, at []wal.Position) {
	defer a.takeTurn()()
	a.report(entries, at)
}
