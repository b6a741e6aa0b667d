package proxy

import (
	"encoding/binary"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/varint"
)

// A frame is its kind (1), its length (4), and then varints and byte strings.
//
// From a proxy:
//
//	hello    node, run, attempt
//	catalog  the index that the host's definitions must reach before it reads on
//	publish  number, origin, n, n queues, n, n × (queue, message that it replaces), messages
//	call     id, request
//	pool     id, more bytes of credit, or 0 to end it
//	resume   consumer, the limit of its window, how much of that other links have used
//	prefetch consumer, count
//	settle   holder, outcome, then to the end: (first, count)
//	ack      queue, and the rest likewise, for messages from an earlier link
//	attached (nothing) follows the consumers from an earlier link
//
// From a host:
//
//	answer   number, safe, then to the end: (index of a message, queue that refused it)
//	reply    id of a call, reply
//	deliver  consumer or call, pool, holder, queue, messages left, then to the end: (number, deliveries, redelivered, message)
//	ended    consumer, timed out
//
// From either, ahead of a publish or a deliver that has one large message:
//
//	piece    bytes of its body
//	broken   (nothing) the rest cannot be read
type frameKind byte

const (
	frameHello frameKind = iota + 1
	frameCatalog
	framePublish
	frameCall
	framePool
	frameResume
	framePrefetch
	frameSettle
	frameAck
	frameAttached
	frameAnswer
	frameReply
	frameDeliver
	frameEnded
	framePiece
	frameBroken
)

const (
	frameHeader = 5
	// chunkBytes is the size from which a chunk is sent without more frames.
	chunkBytes = 240 << 10
)

// An input reads one end of a link.
type input struct {
	conn    Conn
	newBody func() *store.Body
	admit   func()
	due     flush.List

	// The large body for the next frame.
	body   *store.Body
	broken bool
}

// read handles frames until the link ends or one is malformed, which handle says
// by failing the decoder. A frame's bytes and its body last only through the call.
func (in *input) read(handle func(frameKind, *varint.Decoder)) {
	defer in.dropBody()
	var d varint.Decoder
	for !d.Bad {
		chunk, err := in.conn.Receive()
		if err != nil {
			return
		}
		for rest := chunk.Bytes[chunkHeader:]; len(rest) > 0 && !d.Bad; {
			if d.Require(len(rest) >= frameHeader && int64(binary.LittleEndian.Uint32(rest[1:])) <= int64(len(rest)-frameHeader)); d.Bad {
				break
			}
			end := frameHeader + int(binary.LittleEndian.Uint32(rest[1:]))
			kind := frameKind(rest[0])
			d.Rest, rest = rest[frameHeader:end], rest[end:]
			in.handle(kind, &d, handle)
		}
		chunk.Release()
		in.due.Run()
	}
}

func (in *input) handle(kind frameKind, d *varint.Decoder, other func(frameKind, *varint.Decoder)) {
	switch kind {
	case framePiece:
		if in.body == nil {
			in.body = in.newBody()
		}
		in.due.Run()
		in.admit()
		in.body.Write(d.Rest)
	case frameBroken:
		in.broken = true
	default:
		if in.body != nil {
			in.body.Finish()
		}
		other(kind, d)
		in.dropBody()
	}
}

func (in *input) dropBody() {
	if in.body != nil {
		in.body.Release()
	}
	in.body, in.broken = nil, false
}
