package store

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/memory"
)

// bodyLane marks the log of a large body, whose owner is the body's id.
const bodyLane = math.MaxUint64

// A Body is a large message body: written piece by piece as it arrives, held
// once however many messages have it, and read piece by piece. Its pieces are
// the runs of a log, so they are cached, spilled and moved like any others.
type Body struct {
	refs atomic.Int32

	// The writer's own, until Finish.
	size    int
	eager   bool
	filling *memory.Buffer

	mu  sync.Mutex
	log *Log
}

// NewBody starts a body, with one reference. An eager one is journaled as it
// arrives, which suits a persistent message.
func (s *Store) NewBody(eager bool) *Body {
	b := s.newBody(s.lastBodyID.Add(1))
	b.eager = eager
	return b
}

func (s *Store) newBody(id uint64) *Body {
	b := &Body{}
	b.refs.Store(1)
	b.Lock() // housekeeping can see the log from here on
	defer b.Unlock()
	b.log = s.Log(LogID{id, bodyLane}, b, KeepAll)
	b.log.stored = true
	return b
}

func pieceRun(number Seq, blk *block) run {
	return run{first: number, span: 1, live: 1, durable: true, block: blk}
}

func (b *Body) id() uint64 {
	if b == nil {
		return 0
	}
	return b.log.id.Owner
}

// Lock implements Owner.
func (b *Body) Lock() { b.mu.Lock() }

// Unlock implements Owner.
func (b *Body) Unlock() { b.mu.Unlock() }

// WakeLocked implements Owner. A body's readers wait for the disk themselves.
func (b *Body) WakeLocked(error, *flush.List) {}

// Group implements Owner. Pieces are never in one.
func (b *Body) Group() *Group { return nil }

// Size returns the number of bytes written.
func (b *Body) Size() int { return b.size }

// Write copies in more of the body.
func (b *Body) Write(data []byte) {
	pieceBytes := b.log.store.options.PieceBytes
	for len(data) > 0 {
		if b.filling == nil {
			// Room is taken in proportion to what has come, not to what is promised.
			b.filling = memory.Get(min(2*(b.size+len(data)), pieceBytes))
		}
		n := min(len(data), pieceBytes-len(b.filling.Bytes))
		b.filling = memory.Grow(b.filling, n)
		b.filling.Bytes = append(b.filling.Bytes, data[:n]...)
		b.size += n
		data = data[n:]
		if len(b.filling.Bytes) == pieceBytes {
			b.Finish()
		}
	}
}

// Finish stores what Write has gathered as a piece. It is needed after the last
// Write, and may come earlier too.
func (b *Body) Finish() {
	if b.filling == nil {
		return
	}
	l := b.log
	b.Lock()
	r := pieceRun(l.next, &block{size: uint32(len(b.filling.Bytes)), summary: summary{count: 1}})
	r.chunk, b.filling = b.filling, nil
	r.chunk.Charge(&l.store.cache, runOverhead)
	if b.eager {
		l.write(&r)
	}
	l.push(r)
	b.Unlock()
	l.store.checkPressure()
}

// Unstored returns the bytes that Write holds outside the store's budget.
func (b *Body) Unstored() int {
	if b.filling == nil {
		return 0
	}
	return b.filling.Cap()
}

// writeAll makes sure that every piece has a record, ahead of the message's.
func (b *Body) writeAll() {
	b.Lock()
	defer b.Unlock()
	for i := range b.log.runs {
		b.log.write(&b.log.runs[i])
	}
}

// ReadPiece passes the piece with a number, counted from 0, to use, which must
// neither keep it nor wait. ReadPiece itself may wait for the disk.
func (b *Body) ReadPiece(number int, use func(piece []byte)) error {
	var failed *block
	for err := error(nil); ; {
		b.Lock()
		if number >= len(b.log.runs) || b.log.runs[number].first != Seq(number) {
			b.Unlock()
			return fmt.Errorf("piece %d of large body %d is missing", number, b.id())
		}
		r := b.log.runs[number]
		if r.chunk != nil {
			use(r.chunk.Bytes)
			b.Unlock()
			return nil
		}
		b.Unlock()
		if r.block == failed {
			return err
		}
		var chunk *memory.Buffer
		if chunk, err = b.log.store.readBlock(r.block); err == nil {
			use(chunk.Bytes)
			chunk.Release()
			return nil
		}
		failed = r.block // it may have been moved meanwhile
	}
}

// Retain adds a reference.
func (b *Body) Retain() { b.refs.Add(1) }

// Release drops a reference. The last one frees the body, and so does a recovery
// that finds no message with it.
func (b *Body) Release() {
	if b.refs.Add(-1) > 0 {
		return
	}
	if b.filling != nil {
		b.filling.Release()
	}
	b.Lock()
	defer b.Unlock()
	b.log.Forget()
}
