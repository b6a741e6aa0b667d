package replica

import (
	"encoding/binary"
	"errors"

	"github.com/kancilmq/kancil/internal/varint"
	"github.com/kancilmq/kancil/internal/wal"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// A message travels as its fields but for the entries, as protobuf behind a
// length, and then the entries, which are consecutive:
//
//	| length | fields | count | count × (term, type, length, data) |
//
// Numbers are varints. Protobuf would copy and allocate for each entry.

var errMalformed = errors.New("a message from another replica is malformed")

// AppendMessage encodes a message.
func AppendMessage(b []byte, m *pb.Message) []byte {
	fields := &pb.Message{Type: m.Type, To: m.To, From: m.From, Term: m.Term, LogTerm: m.LogTerm, Index: m.Index,
		Commit: m.Commit, Reject: m.Reject, RejectHint: m.RejectHint, Context: m.Context}
	b = binary.AppendUvarint(b, uint64(proto.Size(fields)))
	b, _ = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(b, fields) // it has no required field
	b = binary.AppendUvarint(b, uint64(len(m.Entries)))
	for _, e := range m.Entries {
		b = binary.AppendUvarint(binary.AppendUvarint(b, e.GetTerm()), uint64(e.GetType()))
		b = append(binary.AppendUvarint(b, uint64(len(e.Data))), e.Data...)
	}
	return b
}

// MessageBytes returns roughly what AppendMessage adds.
func MessageBytes(m *pb.Message) int {
	size := 96
	for _, e := range m.GetEntries() {
		size += len(e.Data) + 16
	}
	return size
}

// ParseMessage decodes a message, whose entries keep the bytes.
func ParseMessage(data []byte) (*pb.Message, error) {
	d, m := varint.NewDecoder(data), new(pb.Message)
	if proto.Unmarshal(d.Bytes(), m) != nil || len(m.Entries)+len(m.Responses) > 0 {
		return nil, errMalformed
	}
	all := make([]numbered, d.UpTo(uint64(len(d.Rest)/3)))
	m.Entries = make([]*pb.Entry, len(all))
	for i := range all {
		term, kind := d.Number(), pb.EntryType(d.UpTo(uint64(pb.EntryConfChangeV2)))
		e := all[i].set(m.GetIndex()+1+uint64(i), term, d.Bytes())
		if m.Entries[i] = e; kind != pb.EntryNormal {
			e.Type = kind.Enum()
		}
		d.Require(kind != pb.EntryConfChange && len(e.Data) < wal.RecordBytesMax)
	}
	if d.Require(len(d.Rest) == 0); d.Bad {
		return nil, errMalformed
	}
	return m, nil
}
