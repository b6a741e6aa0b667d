// Package varint reads and writes records that are made of varints and of byte
// strings behind their lengths.
//
// Invariant: a Decoder never reads past its input, and after an error it
// returns zeros, so that its user need check only once.
package varint

import (
	"encoding/binary"
	"math"
)

// Append adds numbers.
func Append(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

// AppendBytes adds a byte string.
func AppendBytes[T []byte | string](b []byte, data T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(data))), data...)
}

// Bit returns the number for a flag.
func Bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// A Decoder reads one record.
type Decoder struct {
	Rest []byte
	Bad  bool
}

// NewDecoder starts at the beginning of a record.
func NewDecoder(record []byte) *Decoder { return &Decoder{Rest: record} }

// Require fails the decoder unless a condition holds.
func (d *Decoder) Require(ok bool) {
	if !ok {
		d.Rest, d.Bad = nil, true
	}
}

// UpTo reads a number that has a limit.
func (d *Decoder) UpTo(limit uint64) uint64 {
	v, n := binary.Uvarint(d.Rest)
	if d.Require(n > 0 && v <= limit); d.Bad {
		return 0
	}
	d.Rest = d.Rest[n:]
	return v
}

// Number reads any number.
func (d *Decoder) Number() uint64 { return d.UpTo(math.MaxUint64) }

// Uint32 reads a number that fits 32 bits.
func (d *Decoder) Uint32() uint32 { return uint32(d.UpTo(math.MaxUint32)) }

// Count reads how many items follow, each of at least one byte.
func (d *Decoder) Count() int { return int(d.UpTo(uint64(len(d.Rest)))) }

// Flag reads what Bit gave.
func (d *Decoder) Flag() bool { return d.UpTo(1) == 1 }

// Signed reads what binary.AppendVarint wrote.
func (d *Decoder) Signed() int64 {
	v := d.Number()
	return int64(v>>1) ^ -int64(v&1)
}

// Bytes reads a byte string, which stays part of the record.
func (d *Decoder) Bytes() []byte {
	n := d.Count()
	if d.Require(n <= len(d.Rest)); d.Bad {
		return nil
	}
	data := d.Rest[:n:n]
	d.Rest = d.Rest[n:]
	return data
}
