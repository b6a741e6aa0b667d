package store

import (
	"encoding/binary"
	"slices"

	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/varint"
)

// The journal's records. Each starts with its kind; numbers are varints, and a
// log is its owner and then its lane.
//
//	run     large body's id or 0, n, n × (log, first, keeps all), messages
//	piece   body's id, piece's number, bytes
//	spill   messages that are not to be recovered
//	removal log, then to the end: (first less the previous first, count)
//	mark    log, the bound on what may have been delivered
//	drop    log
//	counts  log, then to the end: (message, deliveries)
//	begin   owner; its runs, removals, counts and places apply only once its end follows
//	end     owner
//	place   log, the number from which it is now a view with nothing removed
//
// A replicated journal has these too:
//
//	stamped  stamp, and then as a run
//	progress stamp, owner, how many of the batch's messages it has dealt with, whether it refused any
//	forget   log
//
// Every record states an outcome, and applying it to a state that already
// reflects it changes nothing, so a checkpoint need not stop the logs.
const (
	kindRun = iota + 1
	kindPiece
	kindSpill
	kindRemoval
	kindMark
	kindDrop
	kindCounts
	kindBegin
	kindEnd
	kindPlace
	kindStamped
	kindProgress
	kindForget
)

const (
	numberBytesMax = binary.MaxVarintLen64
	logIDBytesMax  = 2 * numberBytesMax
)

func appendLogID(b []byte, id LogID) []byte { return varint.Append(b, id.Owner, id.Lane) }

func (s *Store) recordRun(b *Batch, blk *block, logs []*Log) error {
	buffer := memory.Get(1 + 5*numberBytesMax + len(logs)*(logIDBytesMax+numberBytesMax+1))
	defer buffer.Release()
	var keepers uint64
	for _, l := range logs {
		keepers += varint.Bit(l.keeps(b))
	}
	head := varint.Append(buffer.Bytes, kindRun)
	if b.Stamp != (Stamp{}) {
		head = appendStamp(append(buffer.Bytes, kindStamped), b.Stamp)
	}
	head = varint.Append(head, b.large.id(), keepers)
	for _, l := range logs {
		if l.keeps(b) {
			l.joinGroup()
			if g := l.owner.Group(); g != nil && g.end != nil {
				blk.group = g.end
			}
			head = varint.Append(appendLogID(head, l.id), uint64(l.next), varint.Bit(l.keep == KeepAll))
		}
	}
	return s.record(head, b.chunk.Bytes, blk, nil)
}

// write gives a resident run's block a record, if it has none yet. An error
// can be ignored, as the store has failed and commits nothing more.
func (l *Log) write(r *run) {
	if r.block.written.Swap(true) {
		return
	}
	head := []byte{kindSpill}
	if l.id.Lane == bodyLane {
		head = varint.Append(nil, kindPiece, l.id.Owner, uint64(r.first))
	}
	_ = l.store.record(head, r.chunk.Bytes, r.block, nil)
}

// pairsPerRecordMax bounds the records that are lists.
const pairsPerRecordMax = 4096

func (l *Log) recordRemoval(ranges Ranges) {
	l.joinGroup()
	for len(ranges) > 0 {
		n := min(len(ranges), pairsPerRecordMax)
		buffer := memory.Get(1 + logIDBytesMax + n*2*numberBytesMax)
		head := appendLogID(append(buffer.Bytes, kindRemoval), l.id)
		var previous Seq
		for _, r := range ranges[:n] {
			head = binary.AppendUvarint(binary.AppendVarint(head, int64(r.First-previous)), r.Count)
			previous = r.First
		}
		_ = l.store.record(head, nil, nil, nil) // a lost removal is a redelivery
		buffer.Release()
		ranges = ranges[n:]
	}
}

func (l *Log) recordCounts(counts []Count) {
	l.joinGroup()
	for some := range slices.Chunk(counts, pairsPerRecordMax) {
		head := appendLogID([]byte{kindCounts}, l.id)
		for _, c := range some {
			head = varint.Append(head, uint64(c.Seq), uint64(c.Deliveries))
		}
		_ = l.store.record(head, nil, nil, nil) // a lost count is one more try
	}
}

func (l *Log) recordMark(mark Seq, waiter Waiter) error {
	return l.store.record(varint.Append(appendLogID([]byte{kindMark}, l.id), uint64(mark)), nil, nil, waiter)
}

func (l *Log) recordPlace(from Seq) {
	l.joinGroup()
	_ = l.store.record(varint.Append(appendLogID([]byte{kindPlace}, l.id), uint64(from)), nil, nil, nil) // the owner syncs
}

func (l *Log) recordDrop() {
	_ = l.store.record(appendLogID([]byte{kindDrop}, l.id), nil, nil, nil) // the owner's own record decides
}

// A decoder reads the store's own fields too.
type decoder struct{ varint.Decoder }

func newDecoder(record []byte) *decoder { return &decoder{varint.Decoder{Rest: record}} }

// seqMax leaves room to add counts to sequence numbers.
const seqMax = 1 << 62

func (d *decoder) seq() Seq     { return Seq(d.UpTo(seqMax)) }
func (d *decoder) logID() LogID { return LogID{d.Number(), d.Number()} }

// summarise checks that the rest is whole messages, and no holes.
func (d *decoder) summarise() (sum summary) {
	for rest := d.Rest; len(rest) > 0; {
		m, ok := ParseMessage(rest)
		if d.Require(ok); d.Bad {
			return sum
		}
		sum.add(m.BodySize(), m.Extra().Expires, m.PublishedMillis())
		rest = rest[len(m):]
	}
	d.Require(sum.count > 0)
	return sum
}
