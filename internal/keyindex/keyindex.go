// Package keyindex finds, among millions of numbered keys that are kept
// elsewhere, the few that a key could be equal to. It takes a little over four
// bytes for each.
//
// Invariant: Candidates returns the number of every live key that is equal to
// the one asked for. It may return others, so the caller compares.
package keyindex

import (
	"hash/maphash"
	"slices"
)

// Keys tells an index which numbers still count.
type Keys interface {
	// SeekLive returns the first live number from one on. Those that are yet to
	// be given out count as live.
	SeekLive(from uint64) uint64
}

// The newest keys are in a hash table, whose slots are 32 bits of hash above the
// key's offset from a base, plus one. A table that covers spanMax numbers is
// sealed into a generation of half the size, which is dropped when all of its
// keys are dead. Nothing is ever deleted key by key.
const (
	spanMax    = 3 << 18 // fills the largest table to three quarters
	slotsMin   = 16
	groupShift = 4 // a generation knows only which 16 numbers a key is among
)

// An Index belongs to one goroutine at a time.
type Index struct {
	keys Keys
	hash func(key []byte) uint32

	base   uint64
	newest uint64
	slots  []uint64
	used   int
	sealed []generation // oldest first
}

// A generation's entries are the low half of a hash above a group of offsets.
// They are ordered by the high half, and starts says where each such begins.
type generation struct {
	base, end uint64
	starts    []uint32
	entries   []uint32
}

// New returns an empty index. Its hash is seeded, so nobody can choose keys that collide.
func New(keys Keys) *Index {
	seed := maphash.MakeSeed()
	return &Index{keys: keys, hash: func(key []byte) uint32 { return uint32(maphash.Bytes(seed, key)) }}
}

func (x *Index) numberOf(slot uint64) uint64 { return x.base + uint64(uint32(slot)) - 1 }

func (x *Index) live(number uint64) bool { return x.keys.SeekLive(number) == number }

// Add notes a key, whose number must be higher than any before.
func (x *Index) Add(key []byte, number uint64) {
	if x.used > 0 && number-x.base >= spanMax {
		x.seal()
	}
	if x.used == 0 {
		x.base = number
	}
	if 4*x.used >= 3*len(x.slots) {
		x.resize()
	}
	hash, mask := x.hash(key), uint32(len(x.slots)-1)
	i := hash & mask
	// A key that comes again and again takes over its own dead slot.
	for x.slots[i] != 0 && (uint32(x.slots[i]>>32) != hash || x.live(x.numberOf(x.slots[i]))) {
		i = (i + 1) & mask
	}
	if x.slots[i] == 0 {
		x.used++
	}
	x.slots[i] = uint64(hash)<<32 | (number - x.base + 1)
	x.newest = number
}

// survivors returns the slots of the live keys, and ruins the table.
func (x *Index) survivors() []uint64 {
	if x.used == 0 {
		return nil
	}
	// Finding out in the order of the numbers is cheap.
	alive := make([]bool, x.newest-x.base+2)
	for number := x.keys.SeekLive(x.base); number <= x.newest; number = x.keys.SeekLive(number + 1) {
		alive[number-x.base+1] = true
	}
	return slices.DeleteFunc(x.slots, func(slot uint64) bool { return !alive[uint32(slot)] })
}

func (x *Index) resize() {
	survivors := x.survivors()
	size := slotsMin
	for size < 2*len(survivors) {
		size *= 2
	}
	x.slots, x.used = make([]uint64, size), len(survivors)
	mask := uint32(size - 1)
	for _, slot := range survivors {
		i := uint32(slot>>32) & mask
		for x.slots[i] != 0 {
			i = (i + 1) & mask
		}
		x.slots[i] = slot
	}
}

func (x *Index) seal() {
	if survivors := x.survivors(); len(survivors) > 0 {
		g := generation{base: x.base, starts: make([]uint32, 1<<16+1), entries: make([]uint32, len(survivors))}
		for _, slot := range survivors {
			g.starts[slot>>48]++
			g.end = max(g.end, x.numberOf(slot)+1)
		}
		for i := 1; i < len(g.starts); i++ {
			g.starts[i] += g.starts[i-1]
		}
		for _, slot := range survivors {
			g.starts[slot>>48]--
			g.entries[g.starts[slot>>48]] = uint32(slot>>32)<<16 | (uint32(slot)-1)>>groupShift
		}
		x.sealed = append(x.sealed, g)
	}
	clear(x.slots)
	x.used = 0
}

// Candidates appends the numbers that a key may have.
func (x *Index) Candidates(key []byte, numbers []uint64) []uint64 {
	hash := x.hash(key)
	if x.used > 0 {
		mask := uint32(len(x.slots) - 1)
		for i := hash & mask; x.slots[i] != 0; i = (i + 1) & mask {
			if uint32(x.slots[i]>>32) == hash {
				numbers = append(numbers, x.numberOf(x.slots[i]))
			}
		}
	}
	for i := range x.sealed {
		g := &x.sealed[i]
		for _, entry := range g.entries[g.starts[hash>>16]:g.starts[hash>>16+1]] {
			if entry>>16 == hash&0xffff {
				first := g.base + uint64(entry&0xffff)<<groupShift
				for number := first; number < min(first+1<<groupShift, g.end); number++ {
					numbers = append(numbers, number)
				}
			}
		}
	}
	return numbers
}

// Trim gives back the memory of generations, and of a table, whose keys are all dead.
func (x *Index) Trim() {
	x.sealed = slices.DeleteFunc(x.sealed, func(g generation) bool { return x.keys.SeekLive(g.base) >= g.end })
	if x.used > 0 && x.keys.SeekLive(x.base) > x.newest {
		x.slots, x.used = nil, 0
	}
}
