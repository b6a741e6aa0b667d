package store

import (
	"encoding/binary"

	"github.com/kancilmq/kancil/internal/memory"
)

var le = binary.LittleEndian

// A Message is a view of one stored message. It is the same in memory and on
// disk, where messages lie back to back:
//
//	0      1         2    3        4        8
//	| flags | exchange | key | unused | body  |   lengths, little-endian
//	8                        16
//	| published<<22 | properties |                Unix milliseconds, and a length
//	| exchange | routing key | properties | body, unless it is large |
//
// A hole has only the header, and stands for as many sequence numbers as its
// body length says. Compaction leaves one where messages were removed.
type Message []byte

const (
	headerBytes    = 16
	propertiesBits = 22

	flagPersistent = 1 << 0
	flagLarge      = 1 << 1
	flagHole       = 1 << 2
)

// PropertiesBytesMax is the most that a message's properties may occupy.
const PropertiesBytesMax = 1<<propertiesBits - 1

// Parts returns the message's variable fields. A large body is absent.
func (m Message) Parts() (exchange, routingKey, properties, body []byte) {
	key := headerBytes + int(m[1])
	props := key + int(m[2])
	rest := props + m.propertiesLen()
	return m[headerBytes:key], m[key:props], m[props:rest], m[rest:]
}

// BodySize returns the length of the body, large or not.
func (m Message) BodySize() int { return int(le.Uint32(m[4:])) }

// Persistent reports whether the publisher asked for the message to last.
func (m Message) Persistent() bool { return m[0]&flagPersistent != 0 }

// PublishedMillis returns when the message was stored, in Unix time.
func (m Message) PublishedMillis() int64 { return int64(le.Uint64(m[8:]) >> propertiesBits) }

func (m Message) propertiesLen() int { return int(le.Uint32(m[8:]) & PropertiesBytesMax) }

func (m Message) isHole() bool { return m[0]&flagHole != 0 }

// extent returns the bytes and the sequence numbers that the message at the
// start of m takes up.
func (m Message) extent() (size int, span uint32) {
	if m.isHole() {
		return headerBytes, le.Uint32(m[4:])
	}
	size = headerBytes + int(m[1]) + int(m[2]) + m.propertiesLen()
	if m[0]&flagLarge == 0 {
		size += m.BodySize()
	}
	return size, 1
}

func appendHole(b []byte, span uint32) []byte {
	if span == 0 {
		return b
	}
	return le.AppendUint64(le.AppendUint64(b, flagHole|uint64(span)<<32), 0)
}

// A Draft is a message on its way in. Its slices are borrowed.
type Draft struct {
	Exchange, RoutingKey []byte // at most 255 bytes each
	Properties           []byte
	Body                 []byte
	Large                *Body // in place of Body
	Persistent           bool
	PublishedMillis      int64
}

// Size returns the bytes that the draft adds to a batch.
func (d *Draft) Size() int {
	return headerBytes + len(d.Exchange) + len(d.RoutingKey) + len(d.Properties) + len(d.Body)
}

// batchBytesMax keeps a run cheap to read back and to search.
const batchBytesMax = 128 << 10

// A Batch collects messages that go to the same logs. The zero value is empty.
type Batch struct {
	chunk      *memory.Buffer
	count      uint32
	persistent uint32
	large      *Body
	charged    bool // chunk itself is in some logs
	sizeHint   int  // what the batch held last time
}

// Len returns the number of messages.
func (b *Batch) Len() int { return int(b.count) }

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

	flags, bodySize := uint64(0), uint64(len(d.Body))
	if d.Persistent {
		flags = flagPersistent
		b.persistent++
	}
	if d.Large != nil {
		flags, bodySize = flags|flagLarge, uint64(d.Large.size)
		b.large = d.Large
		b.large.Retain()
	}
	start := len(b.chunk.Bytes)
	b.chunk.Bytes = b.chunk.Bytes[:start+size]
	m := b.chunk.Bytes[start:]
	le.PutUint64(m, flags|uint64(len(d.Exchange))<<8|uint64(len(d.RoutingKey))<<16|bodySize<<32)
	le.PutUint64(m[8:], uint64(d.PublishedMillis)<<propertiesBits|uint64(len(d.Properties)))
	at := headerBytes + copy(m[headerBytes:], d.Exchange)
	at += copy(m[at:], d.RoutingKey)
	at += copy(m[at:], d.Properties)
	copy(m[at:], d.Body)
	b.count++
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
