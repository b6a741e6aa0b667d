package replica

import (
	"bytes"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

func FuzzParseMessage(f *testing.F) {
	sample := &pb.Message{Type: pb.MsgApp.Enum(), To: new(uint64(2)), From: new(uint64(1)), Term: new(uint64(3)), Index: new(uint64(7)), Entries: []*pb.Entry{
		{Index: new(uint64(8)), Term: new(uint64(2)), Data: []byte("a record")},
		{Index: new(uint64(9)), Term: new(uint64(3)), Type: pb.EntryConfChangeV2.Enum(), Data: []byte{1}},
	}}
	if got, err := ParseMessage(AppendMessage(nil, sample)); err != nil || !proto.Equal(got, sample) {
		f.Fatalf("got %v, %v; want %v", got, err, sample)
	}
	f.Add(AppendMessage(nil, sample))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := ParseMessage(data)
		if err != nil {
			return
		}
		encoded := AppendMessage(nil, m)
		if again, err := ParseMessage(encoded); err != nil || !bytes.Equal(AppendMessage(nil, again), encoded) {
			t.Errorf("%v comes back as %v, %v", m, again, err)
		}
	})
}
