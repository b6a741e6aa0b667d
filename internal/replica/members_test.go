package replica

import (
	"log/slog"
	"testing"
	"testing/synctest"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/kancilmq/kancil/internal/vfs"
)

// A replica two changes behind its own log could win an election with the vote
// of a member that has been removed.
func TestAPowerCutLeavesAtMostOneChangeOfMembersUncommitted(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	change := func(index uint64, kind pb.ConfChangeType, id uint64) *pb.Entry {
		data, err := proto.Marshal(&pb.ConfChangeV2{Changes: []*pb.ConfChangeSingle{{Type: kind.Enum(), NodeId: &id}}})
		must(err)
		return &pb.Entry{Index: &index, Term: new(uint64(1)), Type: pb.EntryConfChangeV2.Enum(), Data: data}
	}
	one, two := new(uint64(1)), new(uint64(2))
	both := 0
	for step := range 25 {
		synctest.Test(t, func(t *testing.T) {
			disk := vfs.NewMem()
			o := Options{FS: disk, Dir: "d", Name: "g", MemoryBytes: 1 << 20, Logger: slog.New(slog.DiscardHandler), Send: func(*pb.Message) {}, Changed: func() {}}
			must(Found(o, 2, 0))
			s, err := o.readState()
			must(err)
			s.Voters, s.Learners = []uint64{1, 2, 3}, []uint64{4}
			must(o.writeState(s))

			disk = disk.Reboot(vfs.PowerOffAt(step + 1))
			o.FS = disk
			if r, err := Open(o); err == nil {
				r.Step(&pb.Message{Type: pb.MsgApp.Enum(), From: one, To: two, Term: one, LogTerm: one, Index: one, Commit: two,
					Entries: []*pb.Entry{change(2, pb.ConfChangeAddNode, 4), change(3, pb.ConfChangeRemoveNode, 3)}})
				synctest.Wait()
				_ = r.Close() // the power may be off
			}

			o.FS = disk.Reboot()
			r, err := Open(o)
			must(err)
			synctest.Wait()
			if status := r.Status(); status.Last == 3 {
				if both++; status.Commit < 2 {
					t.Errorf("cut at step %d: both changes are stored, and the commit is %d", step+1, status.Commit)
				}
			}
			must(r.Close())
		})
	}
	if both == 0 {
		t.Error("no cut came late enough to leave both changes")
	}
}
