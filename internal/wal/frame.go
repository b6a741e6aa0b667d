package wal

import "hash/crc32"

// A frame holds a record or a mark.
//
//	0        4               8        16       24
//	+--------+---------------+--------+--------+---------
//	| CRC32C | kind<<28|size | index  | term   | data ...
//	+--------+---------------+--------+--------+---------
//
// The checksum covers all that follows it and starts from the file's salt and
// the frame's offset, so a frame is valid in one place and one use of a file. No
// kind is zero, so zeros are never a frame.
//
// In a log file, each batch starts with a mark. Its index and term are zero, and
// its data says how far the file was synced when the batch was written:
//
//	24       32       36
//	+--------+--------+
//	| salt   | synced |
//	+--------+--------+
//
// The salt lets recovery find marks beyond a frame whose size it cannot trust.
const (
	frameKindShift = 28
	markDataBytes  = 12
	markBytes      = RecordOverhead + markDataBytes
)

type frameKind uint32

const (
	frameRecord frameKind = iota + 1
	frameMark
)

type frame struct {
	kind  frameKind
	index Index
	term  Term
	data  []byte
}

// appendFrame appends a frame that still lacks its checksum.
func appendFrame(b []byte, kind frameKind, index Index, term Term, head, body []byte) []byte {
	b = le.AppendUint32(b, 0)
	b = le.AppendUint32(b, uint32(kind)<<frameKindShift|uint32(len(head)+len(body)))
	b = le.AppendUint64(b, uint64(index))
	b = le.AppendUint64(b, uint64(term))
	return append(append(b, head...), body...)
}

// frameBytes returns the length, framing included, that the frame at the start
// of b claims. It needs RecordOverhead bytes.
func frameBytes(b []byte) int {
	return RecordOverhead + int(le.Uint32(b[4:])&(1<<frameKindShift-1))
}

func (s salt) checksum(whole []byte, offset int64) uint32 {
	return crc32.Update(uint32(s)^uint32(offset), castagnoli, whole[4:])
}

// stamp gives a whole frame its checksum.
func (s salt) stamp(whole []byte, offset int64) {
	le.PutUint32(whole, s.checksum(whole, offset))
}

// decodeFrame decodes b, read from offset, if it is exactly one valid frame. The
// frame's data points into b.
func (s salt) decodeFrame(b []byte, offset int64) (frame, bool) {
	if len(b) < RecordOverhead || frameBytes(b) != len(b) || le.Uint32(b) != s.checksum(b, offset) {
		return frame{}, false
	}
	f := frame{
		kind:  frameKind(le.Uint32(b[4:]) >> frameKindShift),
		index: Index(le.Uint64(b[8:])),
		term:  Term(le.Uint64(b[16:])),
		data:  b[RecordOverhead:len(b):len(b)],
	}
	return f, f.kind == frameRecord || f.kind == frameMark && len(f.data) == markDataBytes
}

// putMark writes over the start of b a mark that is to lie at offset.
func (s salt) putMark(b []byte, offset, synced int64) {
	var data [markDataBytes]byte
	le.PutUint64(data[:], uint64(s))
	le.PutUint32(data[8:], uint32(synced))
	s.stamp(appendFrame(b[:0], frameMark, 0, 0, data[:], nil), offset)
}

// synced returns the offset that a mark vouches for.
func (f frame) synced() int64 { return int64(le.Uint32(f.data[8:])) }
