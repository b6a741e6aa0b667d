package route

import (
	"encoding/binary"
	"math/bits"

	"github.com/kancilmq/kancil/internal/wire"
)

// appendLabel appends bytes that are the same for two values just if they are
// [wire.Value.Equal]. The consistent hash of a header rests on them, so a
// change here would move keys to other queues.
func appendLabel(b []byte, v wire.Value) []byte {
	kind, number, data := v.Normal()
	return append(binary.AppendUvarint(append(b, byte(kind)), number), data...)
}

// field is one header of a message.
type field struct {
	name      []byte
	nameHash  uint64
	value     wire.Value
	label     []byte // of the value
	labelHash uint64 // 0 until a node needs the label
}

// fieldIndex finds a message's headers by name. Of several with one name it
// keeps the first.
type fieldIndex struct {
	all    []field
	slots  []int32 // linear probing; an index into all plus 1, or 0 if free
	labels []byte  // backs the labels in all
}

// load borrows from headers until release.
func (x *fieldIndex) load(headers wire.Table) {
	x.all, x.labels = x.all[:0], x.labels[:0]
	for name, value := range headers.All() {
		x.all = append(x.all, field{name: name, nameHash: hashLabel(name), value: value})
	}
	size := 2 << bits.Len(uint(len(x.all)))
	if cap(x.slots) < size {
		x.slots = make([]int32, size)
	}
	x.slots = x.slots[:size]
	clear(x.slots)
	kept := 0
	for i := range x.all {
		if slot := slotOf(x, x.all[i].name, x.all[i].nameHash); *slot == 0 {
			if kept != i {
				x.all[kept] = x.all[i]
			}
			kept++
			*slot = int32(kept)
		}
	}
	clear(x.all[kept:])
	x.all = x.all[:kept]
}

// release lets go of the message, so that an idle publisher pins no read buffer.
func (x *fieldIndex) release() { clear(x.all) }

// slotOf returns the slot that holds name, or else the free one where it belongs.
func slotOf[Name string | []byte](x *fieldIndex, name Name, hash uint64) *int32 {
	for i := hash; ; i++ {
		slot := &x.slots[i&uint64(len(x.slots)-1)]
		if *slot == 0 {
			return slot
		}
		if f := &x.all[*slot-1]; f.nameHash == hash && string(f.name) == string(name) {
			return slot
		}
	}
}

// find returns the header with the given name and its hash, or nil.
func (x *fieldIndex) find(name string, hash uint64) *field {
	if slot := *slotOf(x, name, hash); slot != 0 {
		return &x.all[slot-1]
	}
	return nil
}

// labelOf returns the label of f's value and its hash.
func (x *fieldIndex) labelOf(f *field) ([]byte, uint64) {
	if f.labelHash == 0 {
		start := len(x.labels)
		x.labels = appendLabel(x.labels, f.value)
		f.label = x.labels[start:]
		f.labelHash = hashLabel(f.label)
	}
	return f.label, f.labelHash
}
