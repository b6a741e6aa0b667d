// Package memory lends out pooled byte buffers and keeps account of them.
//
// Invariant: a buffer returns to its pool, and its charge to its account, when
// its last reference is released. Its bytes must not be touched after that.
package memory

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// Capacities are powers of two within these bounds. Larger buffers are exact
// and are left to the collector.
const (
	smallestShift = 7
	largestShift  = 21
)

var pools [largestShift + 1]sync.Pool

// An Account sums the charges of live buffers. The zero value is ready to use.
type Account struct{ bytes atomic.Int64 }

// Bytes returns the current sum.
func (a *Account) Bytes() int64 { return a.bytes.Load() }

// A Buffer is a counted reference to pooled memory.
type Buffer struct {
	// Bytes is the part in use. The sole holder may reslice it, or append to
	// it within its capacity.
	Bytes []byte

	whole   []byte
	refs    atomic.Int32
	charge  int32
	account *Account
}

// Get returns an empty buffer, with one reference, that can hold size bytes.
func Get(size int) *Buffer {
	var b *Buffer
	if shift := shiftFor(size); shift <= largestShift {
		b, _ = pools[shift].Get().(*Buffer)
		size = 1 << shift
	}
	if b == nil {
		b = &Buffer{whole: make([]byte, size)}
	}
	b.Bytes = b.whole[:0]
	b.refs.Store(1)
	return b
}

func shiftFor(size int) int {
	return max(smallestShift, bits.Len(uint(max(size, 1)-1)))
}

// Grow returns a buffer with b's contents and room for size more bytes: b
// itself, or a larger one, in which case b is released. b may be nil.
func Grow(b *Buffer, size int) *Buffer {
	if b != nil && cap(b.Bytes)-len(b.Bytes) >= size {
		return b
	}
	return regrow(b, size)
}

func regrow(b *Buffer, size int) *Buffer {
	if b == nil {
		return Get(size)
	}
	grown := Get(max(len(b.Bytes)+size, 2*len(b.Bytes)))
	grown.Bytes = append(grown.Bytes, b.Bytes...)
	b.Release()
	return grown
}

// Cap returns the memory that the buffer occupies.
func (b *Buffer) Cap() int { return len(b.whole) }

// Charge adds the buffer's capacity, and extra bytes that live as long as it
// does, to an account. Its sole holder may call it once.
func (b *Buffer) Charge(account *Account, extra int) {
	b.account, b.charge = account, int32(len(b.whole)+extra)
	account.bytes.Add(int64(b.charge))
}

// Retain adds a reference.
func (b *Buffer) Retain() { b.refs.Add(1) }

// Release drops a reference.
func (b *Buffer) Release() {
	switch refs := b.refs.Add(-1); {
	case refs > 0:
		return
	case refs < 0:
		panic("memory: buffer released twice")
	}
	if b.account != nil {
		b.account.bytes.Add(-int64(b.charge))
		b.account = nil
	}
	b.Bytes = nil
	if shift := shiftFor(len(b.whole)); shift <= largestShift {
		pools[shift].Put(b)
	}
}
