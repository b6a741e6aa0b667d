package replica

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
	pb "go.etcd.io/raft/v3/raftpb"
)

// state is what Raft must remember beside its log. It lies in NAME.replica, as
// JSON, whose existence makes the folder that it names a replica.
type state struct {
	ID       ID
	Folder   string
	Term     wal.Term
	Vote     ID
	Commit   wal.Index // no later than the truth
	Voters   []uint64
	Learners []uint64
	// ConfIndex is a committed record as of which those are the members.
	ConfIndex wal.Index
}

func (s *state) confState() *pb.ConfState {
	return &pb.ConfState{Voters: s.Voters, Learners: s.Learners}
}

func (o *Options) statePath() string { return filepath.Join(o.Dir, o.Name+".replica") }

// spare returns the folder for a copy, which then takes the place of the one in use.
func (o *Options) spare(inUse string) string {
	if inUse == o.Name {
		return o.Name + ".b"
	}
	return o.Name
}

func (o *Options) readState() (s state, err error) {
	data, err := vfs.ReadFile(o.FS, o.statePath())
	if err != nil {
		return s, err
	}
	if err := json.Unmarshal(data, &s); err != nil || s.ID == 0 || s.Folder != o.Name && s.Folder != o.spare(o.Name) {
		return s, fmt.Errorf("%w: %s is unreadable", wal.ErrDamaged, o.statePath())
	}
	return s, nil
}

func (o *Options) writeState(s state) error {
	data, _ := json.Marshal(s) // numbers and a string always encode
	return vfs.WriteFileAtomic(o.FS, o.statePath(), data)
}

// A stateFile lets the goroutines of a replica take turns at its state.
type stateFile struct {
	options *Options
	held    chan state // has it while nobody else does
}

func (f *stateFile) read() state {
	s := <-f.held
	f.held <- s
	return s
}

func (f *stateFile) update(change func(*state)) error {
	s := <-f.held
	defer func() { f.held <- s }()
	change(&s)
	return f.options.writeState(s)
}

func openFiles(o Options) (*stateFile, *wal.Log, error) {
	s, err := o.readState()
	if err != nil {
		return nil, nil, err
	}
	files, err := wal.Open(o.FS, filepath.Join(o.Dir, s.Folder), o.Files)
	if err != nil {
		return nil, nil, err
	}
	files.Hold(1)
	f := &stateFile{&o, make(chan state, 1)}
	f.held <- s
	return f, files, nil
}

// Found makes a node the only voter of a group, over whatever it has of that
// group: nothing, the journal of a single node, or a replica that is closed. All
// of that then counts as committed. The group's term will be above the one given.
func Found(o Options, node Node, term wal.Term) error {
	s, err := o.readState()
	if errors.Is(err, fs.ErrNotExist) {
		s = state{ID: newID(node, 0), Folder: o.Name}
	} else if err != nil {
		return err
	}
	files, err := wal.Open(o.FS, filepath.Join(o.Dir, s.Folder), o.Files)
	if err != nil {
		return err
	}
	// No later replica can be sent the log from its start, which lacks this founding.
	last, lastTerm := files.Last()
	s.Term, s.Vote, s.Commit, s.ConfIndex = max(s.Term, lastTerm, term)+1, 0, last+1, last+1
	s.Voters, s.Learners = []uint64{uint64(s.ID)}, nil
	var batch wal.Batch
	batch.Add(last+1, s.Term, nil, nil)
	_, err = files.Commit(&batch)
	if err = errors.Join(err, files.Close()); err != nil {
		return err
	}
	return o.writeState(s)
}

// Exists reports whether the node has a replica of a group.
func Exists(o Options) bool {
	_, err := o.readState()
	return !errors.Is(err, fs.ErrNotExist)
}

// Remove deletes a replica that is closed, and any part of a copy.
func Remove(o Options) error {
	if err := o.FS.Remove(o.statePath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := o.FS.SyncDir(o.Dir); err != nil {
		return err
	}
	return errors.Join(o.wipe(o.Name), o.wipe(o.spare(o.Name)))
}

func (o *Options) wipe(folder string) error { return wal.Wipe(o.FS, filepath.Join(o.Dir, folder)) }
