package store

import (
	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/varint"
)

// A Draft is a message on its way in. Its slices are borrowed.
type Draft struct {
	Exchange, RoutingKey []byte // at most 255 bytes each
	Properties           []byte
	Body                 []byte
	Large                *Body // in place of Body
	Persistent           bool
	PublishedMillis      int64
	Traits               Traits
	Extra                Extra
}

// Size returns the bytes that the draft adds to a batch.
func (d *Draft) Size() int {
	return headerBytes + d.extraBytes() + len(d.Exchange) + len(d.RoutingKey) + len(d.Properties) + len(d.Body)
}

// BodySize returns the length of the body, large or not.
func (d *Draft) BodySize() int {
	if d.Large != nil {
		return d.Large.size
	}
	return len(d.Body)
}

func (d *Draft) extraBytes() int {
	if d.Extra == (Extra{}) {
		return 0
	}
	return flagExtra
}

// batchBytesMax keeps a run cheap to read back and to search.
const batchBytesMax = 128 << 10

// A Batch collects messages that go to the same logs. The zero value is empty.
type Batch struct {
	Stamp Stamp

	chunk *memory.Buffer
	summary
	persistent uint32
	large      *Body
	charged    bool // chunk itself is in some logs
	sizeHint   int  // what the batch held last time
}

// Len returns the number of messages.
func (b *Batch) Len() int { return int(b.count) }

// Expires returns the earliest of the messages' own expiries, or 0.
func (b *Batch) Expires() int64 { return b.expires }

// PublishedMillis returns the time of the first message, which must exist.
func (b *Batch) PublishedMillis() int64 { return b.oldest }

// Each calls visit with each message and its index. The draft is reused.
func (b *Batch) Each(visit func(index int, d *Draft)) {
	d := new(Draft)
	each(b.chunk.Bytes, func(at uint32, m Message) {
		*d = m.Draft(b.large)
		visit(int(at), d)
	})
}

// Fits reports whether the batch can take d. An empty batch takes anything,
// and a message with a large body travels alone.
func (b *Batch) Fits(d *Draft) bool {
	return b.count == 0 || b.large == nil && d.Large == nil && len(b.chunk.Bytes)+d.Size() <= batchBytesMax
}

// Add copies in a draft that fits.
func (b *Batch) Add(d *Draft) {
	size := d.Size()
	if b.chunk == nil {
		b.chunk = memory.Get(max(size, b.sizeHint))
	}
	b.chunk = memory.Grow(b.chunk, size)

	flags, bodySize := uint64(d.Traits)|uint64(d.extraBytes()), uint64(d.BodySize())
	if d.Persistent {
		flags |= flagPersistent
		b.persistent++
	}
	if d.Large != nil {
		flags |= flagLarge
		b.large = d.Large
		b.large.Retain()
	}
	start := len(b.chunk.Bytes)
	b.chunk.Bytes = b.chunk.Bytes[:start+size]
	m := b.chunk.Bytes[start:]
	le.PutUint64(m, flags|uint64(len(d.Exchange))<<8|uint64(len(d.RoutingKey))<<16|bodySize<<32)
	le.PutUint64(m[8:], uint64(d.PublishedMillis)<<propertiesBits|uint64(len(d.Properties)))
	at := headerBytes
	if flags&flagExtra != 0 {
		le.PutUint64(m[at:], uint64(d.Extra.Expires))
		le.PutUint64(m[at+6:], uint64(d.Extra.At))
		le.PutUint32(m[at+12:], d.Extra.Count)
		at += flagExtra
	}
	at += copy(m[at:], d.Exchange)
	at += copy(m[at:], d.RoutingKey)
	at += copy(m[at:], d.Properties)
	copy(m[at:], d.Body)
	b.add(int(bodySize), d.Extra.Expires, d.PublishedMillis)
}

// Reset empties the batch.
func (b *Batch) Reset() {
	if b.chunk == nil {
		return
	}
	hint := min(len(b.chunk.Bytes), batchBytesMax)
	b.chunk.Release()
	if b.large != nil {
		b.large.Release()
	}
	*b = Batch{sizeHint: hint}
}

// Unshare gives the batch bytes of its own. Those that it shares with logs count
// against the cache, and cannot be evicted while its holder waits for the disk.
func (b *Batch) Unshare() {
	if shared := b.chunk; b.charged {
		b.chunk, b.charged = memory.Get(len(shared.Bytes)), false
		b.chunk.Bytes = append(b.chunk.Bytes, shared.Bytes...)
		shared.Release()
	}
}

// share returns a reference to the batch's bytes, charged to an account. A log
// may hold them for long, so they are copied if they use little of their buffer.
func (b *Batch) share(account *memory.Account, extra int) *memory.Buffer {
	const smallest = 512
	chunk := b.chunk
	if used := len(chunk.Bytes); b.charged || chunk.Cap() > max(4*used, smallest) {
		chunk = memory.Get(used)
		chunk.Bytes = append(chunk.Bytes, b.chunk.Bytes...)
	} else {
		chunk.Retain()
		b.charged = true
	}
	chunk.Charge(account, extra)
	return chunk
}

// Contents returns the batch's bytes, and its large body if it has one. Retain
// them to keep them past a change to the batch.
func (b *Batch) Contents() (*memory.Buffer, *Body) { return b.chunk, b.large }

// Load fills an empty batch with another node's contents, as published now. It
// reports whether they are sound.
func (b *Batch) Load(messages []byte, large *Body, now int64) bool {
	for rest := messages; len(rest) > 0; {
		m, ok := ParseMessage(rest)
		if !ok || m.IsLarge() != (large != nil) || large != nil && (len(m) < len(messages) || m.BodySize() != large.size) {
			return false
		}
		rest = rest[len(m):]
	}
	if len(messages) == 0 {
		return false
	}
	b.chunk, b.large = memory.Get(len(messages)), large
	if b.chunk.Bytes = append(b.chunk.Bytes, messages...); large != nil {
		large.Retain()
	}
	each(b.chunk.Bytes, func(_ uint32, m Message) {
		m.republish(now)
		b.persistent += uint32(varint.Bit(m.Persistent()))
		b.add(m.BodySize(), m.Extra().Expires, now)
	})
	return true
}
