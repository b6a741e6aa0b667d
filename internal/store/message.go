package store

import "encoding/binary"

var le = binary.LittleEndian

// A Message is a view of one stored message. It is the same in memory and on
// disk, where messages lie back to back:
//
//	0      1         2    3        4        8
//	| flags | exchange | key | unused | body  |   lengths, little-endian
//	8                        16
//	| published<<22 | properties |                Unix milliseconds, and a length
//	| expires (6) | at (6) | count (4) |          the Extra, if a flag says so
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
	flagExtra      = 1 << 4 // which is also the size of what it announces
)

// Traits are flags that the store keeps for its users.
type Traits uint8

// The traits.
const (
	// DeadLettered says that the broker itself wrote the x-death header.
	DeadLettered Traits = 1 << 3
	// Returning says that the message has been in one of its queues before.
	Returning Traits = 1 << 5
	// Redriven says that it has been in the queue that it would be dead-lettered to.
	Redriven Traits = 1 << 6
)

// Extra is what only some messages have. Times are Unix milliseconds.
type Extra struct {
	Expires int64  // 0 for never
	At      int64  // its meaning depends on the log
	Count   uint32 // of earlier deliveries
}

// PropertiesBytesMax is the most that a message's properties may occupy.
const PropertiesBytesMax = 1<<propertiesBits - 1

// Parts returns the message's variable fields. A large body is absent.
func (m Message) Parts() (exchange, routingKey, properties, body []byte) {
	start := headerBytes + int(m[0]&flagExtra)
	key := start + int(m[1])
	props := key + int(m[2])
	rest := props + m.propertiesLen()
	return m[start:key], m[key:props], m[props:rest], m[rest:]
}

// BodySize returns the length of the body, large or not.
func (m Message) BodySize() int { return int(le.Uint32(m[4:])) }

// Persistent reports whether the publisher asked for the message to last.
func (m Message) Persistent() bool { return m[0]&flagPersistent != 0 }

// PublishedMillis returns when the message was stored, in Unix time.
func (m Message) PublishedMillis() int64 { return int64(le.Uint64(m[8:]) >> propertiesBits) }

// Traits returns the message's traits.
func (m Message) Traits() Traits { return Traits(m[0]) & (DeadLettered | Returning | Redriven) }

// Extra returns the message's extra fields, which may be zero.
func (m Message) Extra() Extra {
	if m[0]&flagExtra == 0 {
		return Extra{}
	}
	const low48 = 1<<48 - 1
	x := m[headerBytes:]
	return Extra{int64(le.Uint64(x) & low48), int64(le.Uint64(x[6:]) & low48), le.Uint32(x[12:])}
}

// Draft returns a draft of the same message, given its body if that is large.
func (m Message) Draft(large *Body) Draft {
	d := Draft{Large: large, Persistent: m.Persistent(), PublishedMillis: m.PublishedMillis(), Traits: m.Traits(), Extra: m.Extra()}
	d.Exchange, d.RoutingKey, d.Properties, d.Body = m.Parts()
	return d
}

// each calls visit with the messages that lie back to back in data, and their
// offsets in sequence numbers.
func each(data []byte, visit func(at uint32, m Message)) {
	for at := uint32(0); len(data) > 0; {
		size, span := Message(data).extent()
		if m := Message(data[:size]); !m.isHole() {
			visit(at, m)
		}
		at, data = at+span, data[size:]
	}
}

// A summary is what the index knows of messages without reading them.
type summary struct {
	count     uint32
	bodyBytes uint32
	expires   int64 // the earliest of their expiries, or 0
	oldest    int64 // when the first was published
}

func (s *summary) add(bodyBytes int, expires, published int64) {
	if s.count++; s.count == 1 {
		s.oldest = published
	}
	s.bodyBytes += uint32(bodyBytes)
	s.expires = Earliest(s.expires, expires)
}

// Earliest returns the earlier of two times, of which 0 means never.
func Earliest(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

func (m Message) propertiesLen() int { return int(le.Uint32(m[8:]) & PropertiesBytesMax) }

func (m Message) isHole() bool { return m[0]&flagHole != 0 }

// extent returns the bytes and the sequence numbers that the message at the
// start of m takes up.
func (m Message) extent() (size int, span uint32) {
	if m.isHole() {
		return headerBytes, le.Uint32(m[4:])
	}
	size = headerBytes + int(m[0]&flagExtra) + int(m[1]) + int(m[2]) + m.propertiesLen()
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

// IsLarge reports whether the body is not part of the message's bytes.
func (m Message) IsLarge() bool { return m[0]&flagLarge != 0 }

// ParseMessage returns the message at the start of data, if it is whole and no hole.
func ParseMessage(data []byte) (m Message, ok bool) {
	if m = data; len(m) < headerBytes || m.isHole() {
		return nil, false
	}
	size, _ := m.extent()
	return m[:min(size, len(m))], size <= len(m)
}

// republish moves a message's times to another clock.
func (m Message) republish(now int64) {
	if x := m.Extra(); x.Expires != 0 {
		le.PutUint64(m[headerBytes:], uint64(x.Expires+now-m.PublishedMillis())&(1<<48-1)|uint64(x.At)<<48)
	}
	le.PutUint64(m[8:], uint64(now)<<propertiesBits|uint64(m.propertiesLen()))
}
