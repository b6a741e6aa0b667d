package replica

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/framed"
	"github.com/kancilmq/kancil/internal/wal"
	"go.etcd.io/raft/v3"
)

// A replica that is new, or too far behind, is sent a copy of its leader's files.
// The sender writes an offer, the receiver answers with the parts that it lacks,
// those follow, and a last answer says that the copy is in use.

// An Offer describes a copy.
type Offer struct {
	To       ID
	Term     wal.Term // of the sender
	Last     wal.Index
	LastTerm wal.Term
	Voters   []uint64
	Learners []uint64
	Parts    []wal.Part
}

type answer struct {
	Missing []int
	Done    bool
	Refusal string
}

func readAnswer(r io.Reader) (answer, error) {
	a, err := framed.ReadJSON[answer](r)
	if err == nil && a.Refusal != "" {
		err = errors.New(a.Refusal)
	}
	return a, err
}

// BeginCopy notes that a member is getting a copy, and returns the function that
// ends that. SendCopy comes between the two.
func (r *Replica) BeginCopy(to ID) (end func(err error)) {
	r.step(func() { r.peerLocked(to).copying = true })
	return func(err error) {
		r.step(func() {
			p, outcome := r.peerLocked(to), raft.SnapshotFinish
			if p.copying, p.needsCopy, p.copiedAt = false, false, time.Now(); err != nil {
				outcome = raft.SnapshotFailure
			}
			r.node.ReportSnapshot(uint64(to), outcome)
		})
	}
}

// SendCopy offers a member all that is committed.
func (r *Replica) SendCopy(to ID, conn io.ReadWriter) error {
	offer := Offer{To: to}
	c, err := r.files.Copy(func() wal.Index {
		defer r.takeTurn()()
		r.mu.Lock()
		defer r.mu.Unlock()
		offer.Term, offer.Voters, offer.Learners = wal.Term(r.node.BasicStatus().GetTerm()), r.conf.Voters, r.conf.Learners
		return r.applied
	})
	if err != nil {
		return err
	}
	defer c.Close()
	offer.Last, offer.LastTerm, offer.Parts = c.Last, c.Term, c.Parts
	r.copyFiles.Store(int64(len(c.Parts)))
	if err := framed.WriteJSON(conn, offer); err != nil {
		return err
	}
	a, err := readAnswer(conn)
	if err != nil || a.Done {
		return err
	}
	for _, i := range a.Missing {
		if i < 0 || i >= len(c.Parts) {
			return fmt.Errorf("part %d of a copy was asked for, which has %d", i, len(c.Parts))
		}
		if err := c.Write(conn, c.Parts[i]); err != nil {
			return err
		}
	}
	_, err = readAnswer(conn)
	return err
}

// ReceiveCopy answers SendCopy. current is the node's replica of the group, or nil.
// Once all has arrived, it calls swap, which must close any replica, call install
// and open it again. Calls for one group must not overlap.
func ReceiveCopy(o Options, conn io.ReadWriter, current *Replica, swap func(install func() error) error) error {
	offer, err := framed.ReadJSON[Offer](conn)
	if err != nil {
		return err
	}
	if err = offer.receive(o, conn, current, swap); err != nil {
		_ = framed.WriteJSON(conn, answer{Refusal: err.Error()}) // err says more
		return err
	}
	return framed.WriteJSON(conn, answer{Done: true})
}

func (offer *Offer) receive(o Options, conn io.ReadWriter, current *Replica, swap func(install func() error) error) error {
	s, err := o.readState()
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case s.ID > offer.To:
		return errors.New("the replica that the copy is for has been succeeded")
	case s.ID != offer.To && !slices.Contains(offer.Learners, uint64(offer.To)):
		return errors.New("the voter that the copy is for has lost its files, and with them its votes")
	case s.ID == offer.To && current != nil && offer.isIn(current.entries):
		return nil
	}
	folder := o.spare(s.Folder)
	receiver, err := wal.Receive(o.FS, filepath.Join(o.Dir, folder), offer.Parts)
	if err != nil {
		return err
	}
	if err := framed.WriteJSON(conn, answer{Missing: receiver.Missing}); err != nil {
		return err
	}
	for _, i := range receiver.Missing {
		if err := receiver.Read(conn, offer.Parts[i]); err != nil {
			return err
		}
	}
	return swap(func() error { return offer.install(o, folder) })
}

// isIn reports whether a log has all that the copy has. It may then have later
// records that a leader counts on, and so must not be replaced.
func (offer *Offer) isIn(e *entries) bool {
	term, err := e.term(offer.Last)
	return errors.Is(err, wal.ErrRemoved) || err == nil && term == offer.LastTerm
}

func (offer *Offer) install(o Options, folder string) error {
	old, err := o.readState()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s := state{ID: offer.To, Folder: folder, Term: offer.Term, Commit: offer.Last, ConfIndex: offer.Last, Voters: offer.Voters, Learners: offer.Learners}
	if old.ID == offer.To {
		_, files, err := openFiles(o)
		if err != nil {
			return err
		}
		superfluous := offer.isIn(newEntries(files, 0))
		if err := files.Close(); err != nil || superfluous {
			return errors.Join(err, o.wipe(folder))
		}
		if old.Term >= s.Term {
			s.Term, s.Vote = old.Term, old.Vote
		}
	}
	if err := o.writeState(s); err != nil {
		return err
	}
	return o.wipe(o.spare(folder))
}

// Abandon deletes what has arrived of a copy.
func Abandon(o Options) error {
	s, err := o.readState()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return o.wipe(o.spare(s.Folder))
}
