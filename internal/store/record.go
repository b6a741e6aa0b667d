package store

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/kancilmq/kancil/internal/memory"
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
)

const (
	numberBytesMax = binary.MaxVarintLen64
	logIDBytesMax  = 2 * numberBytesMax
)

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func appendLogID(b []byte, id LogID) []byte { return appendNumbers(b, id.Owner, id.Lane) }

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

func (s *Store) recordRun(b *Batch, blk *block, logs []*Log) error {
	buffer := memory.Get(1 + 2*numberBytesMax + len(logs)*(logIDBytesMax+numberBytesMax+1))
	defer buffer.Release()
	var keepers uint64
	for _, l := range logs {
		keepers += bit(l.keeps(b))
	}
	head := appendNumbers(buffer.Bytes, kindRun, b.large.id(), keepers)
	for _, l := range logs {
		if l.keeps(b) {
			l.joinGroup()
			head = appendNumbers(appendLogID(head, l.id), uint64(l.next), bit(l.keep == KeepAll))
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
		head = appendNumbers(nil, kindPiece, l.id.Owner, uint64(r.first))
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
			head = appendNumbers(head, uint64(c.Seq), uint64(c.Deliveries))
		}
		_ = l.store.record(head, nil, nil, nil) // a lost count is one more try
	}
}

func (l *Log) recordMark(mark Seq, waiter Waiter) error {
	return l.store.record(appendNumbers(appendLogID([]byte{kindMark}, l.id), uint64(mark)), nil, nil, waiter)
}

func (l *Log) recordPlace(from Seq) {
	l.joinGroup()
	_ = l.store.record(appendNumbers(appendLogID([]byte{kindPlace}, l.id), uint64(from)), nil, nil, nil) // the owner syncs
}

func (l *Log) recordDrop() {
	_ = l.store.record(appendLogID([]byte{kindDrop}, l.id), nil, nil, nil) // the owner's own record decides
}

// A decoder reads numbers from a record. After an error it returns zeros.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) require(ok bool) {
	if !ok {
		d.rest, d.bad = nil, true
	}
}

func (d *decoder) upTo(limit uint64) uint64 {
	v, n := binary.Uvarint(d.rest)
	if d.require(n > 0 && v <= limit); d.bad {
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

// seqMax leaves room to add counts to sequence numbers.
const seqMax = 1 << 62

func (d *decoder) number() uint64 { return d.upTo(math.MaxUint64) }
func (d *decoder) uint32() uint32 { return uint32(d.upTo(math.MaxUint32)) }
func (d *decoder) seq() Seq       { return Seq(d.upTo(seqMax)) }
func (d *decoder) flag() bool     { return d.upTo(1) == 1 }
func (d *decoder) logID() LogID   { return LogID{d.number(), d.number()} }

func (d *decoder) signed() int64 {
	v := d.number()
	return int64(v>>1) ^ -int64(v&1)
}

// summarise checks that the rest is whole messages, and no holes.
func (d *decoder) summarise() (sum summary) {
	for rest := Message(d.rest); len(rest) > 0; {
		if d.require(len(rest) >= headerBytes && !rest.isHole()); d.bad {
			return sum
		}
		size, _ := rest.extent()
		if d.require(size <= len(rest)); d.bad {
			return sum
		}
		sum.add(rest.BodySize(), rest.Extra().Expires, rest.PublishedMillis())
		rest = rest[size:]
	}
	d.require(sum.count > 0)
	return sum
}
