package amqp

import (
	"log/slog"
	"net"
	"sync"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

const (
	// deliveryBytes is how much unwritten output stops deliveries.
	deliveryBytes = 256<<10 - 16<<10 // with a usual last message, it fills one pooled buffer
	// replyBytes is how much stops the reader, whose requests would add more.
	// It is far above deliveryBytes, so that a client that is not reading its
	// deliveries can still publish.
	replyBytes = 4 << 20

	// methodBytes is room for the usual method frame. A larger one grows the buffer.
	methodBytes = 128
	// segmentOverhead is what a waiting large body counts for in replyBytes.
	segmentOverhead = 1 << 10
)

// A segment is frames that wait to be written, or a large body yet to be framed.
type segment struct {
	frames *memory.Buffer

	large   *store.Body
	size    int
	channel uint16
}

// An output is the frames on their way to a socket. Any goroutine may add to
// it, and none of them ever waits for the socket.
type output struct {
	socket   net.Conn
	raw      *rawSocket
	logger   *slog.Logger
	frameMax int

	mu         sync.Mutex // guards the rest, and the marked state of channels
	progressed sync.Cond
	segments   []segment
	filling    *memory.Buffer // follows the segments
	bytes      int            // of frames that are not written yet
	largeBytes int            // of large bodies that are not written yet
	writing    bool           // someone is writing, and will see what is added
	sealed     bool           // nothing more is accepted
	halfClose  bool           // shut the socket for writing once all is written
	active     bool           // something was added since wasIdle
	stalled    []*subscription
	meter      *stats.Meter // nil before there is a session; only the reader changes it
}

func (o *output) init(socket net.Conn, raw *rawSocket, logger *slog.Logger) {
	o.socket, o.raw, o.logger = socket, raw, logger
	o.progressed.L = &o.mu
}

// openLocked returns bytes to append about size more to, and pass to closeLocked.
func (o *output) openLocked(size int) []byte {
	if o.filling != nil && len(o.filling.Bytes) >= deliveryBytes && cap(o.filling.Bytes)-len(o.filling.Bytes) < size {
		o.cutLocked()
	}
	o.filling = memory.Grow(o.filling, size)
	return o.filling.Bytes
}

func (o *output) closeLocked(b []byte) {
	if !o.sealed {
		o.bytes += len(b) - len(o.filling.Bytes)
		o.filling.Bytes, o.active = b, true
	}
}

func (o *output) cutLocked() {
	if o.filling != nil {
		o.segments, o.filling = append(o.segments, segment{frames: o.filling}), nil
	}
}

func (o *output) sendLocked(channel uint16, method wire.Method, due *flush.List) {
	o.closeLocked(method.Append(o.openLocked(methodBytes), channel))
	due.Add(o)
}

func (o *output) send(channel uint16, method wire.Method, due *flush.List) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sendLocked(channel, method, due)
}

func (o *output) sendBytes(frames []byte, due *flush.List) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closeLocked(append(o.openLocked(len(frames)), frames...))
	due.Add(o)
}

// sendLast sends a method of the connection, after which nothing else goes out.
func (o *output) sendLast(method wire.Method) {
	var due flush.List
	o.mu.Lock()
	o.sendLocked(0, method, &due)
	o.sealed = true
	o.mu.Unlock()
	due.Run()
}

// contentBytes is room for a message's frames, the method's included.
func contentBytes(variable int) int { return 64 + variable + variable/256 }

// appendContentLocked adds the frames that follow a method. It takes bytes from
// openLocked and returns bytes for closeLocked.
func (o *output) appendContentLocked(b []byte, channel uint16, properties, body []byte, large *store.Body) []byte {
	if large == nil {
		return wire.AppendBody(wire.AppendContentHeader(b, channel, uint64(len(body)), properties), channel, body, o.frameMax)
	}
	o.closeLocked(wire.AppendContentHeader(b, channel, uint64(large.Size()), properties))
	if !o.sealed {
		o.cutLocked()
		large.Retain()
		o.segments = append(o.segments, segment{large: large, size: large.Size(), channel: channel})
		o.bytes += segmentOverhead
		o.largeBytes += large.Size()
	}
	return o.openLocked(methodBytes)
}

// roomLocked returns how many more bytes of deliveries are wanted.
func (o *output) roomLocked() int {
	if o.sealed {
		return 0
	}
	return max(0, deliveryBytes-o.bytes-o.largeBytes)
}

// wasIdle reports whether nothing has been added since the last call.
func (o *output) wasIdle() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	idle := !o.active && o.bytes == 0
	o.active = false
	return idle
}

// failed reports whether the output takes nothing more.
func (o *output) failed() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sealed
}

func (o *output) overfull() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.bytes > replyBytes
}

// awaitRoom waits until the output is not overfull.
func (o *output) awaitRoom() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.bytes > replyBytes {
		o.startWriterLocked()
		o.progressed.Wait()
	}
}

// closeWrite ends the output, and tells the peer so after its last byte.
func (o *output) closeWrite() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sealed, o.halfClose = true, true
	o.startWriterLocked()
}

// finish waits until all is written, or writing has failed.
func (o *output) finish() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sealed = true
	if o.filling != nil || len(o.segments) > 0 {
		o.startWriterLocked()
	}
	for o.writing {
		o.progressed.Wait()
	}
}
