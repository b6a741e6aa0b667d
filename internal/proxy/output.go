package proxy

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
)

// An output is the frames on their way to one end of a link. Adding never waits,
// so credit and the bound on pending messages are what limit it.
type output struct {
	conn    Conn
	bell    chan struct{}
	closed  chan struct{}
	stopped chan struct{}
	close   func()

	mu       sync.Mutex // guards the rest
	ended    bool
	segments []segment
	filling  *memory.Buffer // follows them
}

// A segment is one of these.
type segment struct {
	frames *memory.Buffer
	large  *store.Body
	gate   *gate
}

// A gate holds up what follows it until a commit.
type gate struct {
	output *output
	open   atomic.Bool
}

// Done implements store.Waiter. What was waiting for a commit that has failed is never sent.
func (g *gate) Done(err error, due *flush.List) {
	if err != nil {
		g.output.close()
		return
	}
	g.open.Store(true)
	due.Add(g.output)
}

func newOutput(conn Conn) *output {
	o := &output{conn: conn, bell: make(chan struct{}, 1), closed: make(chan struct{}), stopped: make(chan struct{})}
	o.close = sync.OnceFunc(func() {
		close(o.closed)
		_ = conn.Close() // nothing more is expected of it
	})
	go o.write()
	return o
}

func (o *output) isClosed() bool {
	select {
	case <-o.closed:
		return true
	default:
		return false
	}
}

// frame adds one, of about some bytes, whose contents fill appends.
func (o *output) frame(kind frameKind, size int, fill func([]byte) []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.frameLocked(kind, size, fill)
}

func (o *output) frameLocked(kind frameKind, size int, fill func([]byte) []byte) {
	if o.ended {
		return
	}
	const slack = 256
	if o.filling != nil && len(o.filling.Bytes) > chunkBytes/4 && len(o.filling.Bytes)+size > chunkBytes {
		o.cutLocked()
	}
	if o.filling == nil {
		o.filling = memory.Get(size + slack)
		o.filling.Bytes = o.filling.Bytes[:chunkHeader]
	}
	o.filling = memory.Grow(o.filling, size+slack/2)
	o.filling.Bytes = appendFrame(o.filling.Bytes, kind, fill)
}

// frames adds some that are whole.
func (o *output) frames(b []byte) {
	for len(b) > 0 {
		kind, contents := frameKind(b[0]), b[frameHeader:][:binary.LittleEndian.Uint32(b[1:])]
		o.frame(kind, len(contents), func(to []byte) []byte { return append(to, contents...) })
		b = b[frameHeader+len(contents):]
	}
}

func appendFrame(b []byte, kind frameKind, fill func([]byte) []byte) []byte {
	start := len(b)
	b = fill(append(b, byte(kind), 0, 0, 0, 0))
	binary.LittleEndian.PutUint32(b[start+1:], uint32(len(b)-start-frameHeader))
	return b
}

func (o *output) cutLocked() {
	if o.filling != nil {
		o.segments, o.filling = append(o.segments, segment{frames: o.filling}), nil
	}
}

// largeLocked adds a body, which the next frame must claim. It may be nil.
func (o *output) largeLocked(body *store.Body) {
	if body != nil && !o.ended {
		o.cutLocked()
		body.Retain()
		o.segments = append(o.segments, segment{large: body})
	}
}

// awaitLocked holds up later frames until all that a shard has recorded is committed.
func (o *output) awaitLocked(s *shard.Shard, due *flush.List) {
	g := &gate{output: o}
	switch waiting, err := s.Await(g); {
	case err != nil:
		o.ended = true
		o.close()
	case waiting:
		o.cutLocked()
		o.segments = append(o.segments, segment{gate: g})
		due.Add(s)
	}
}

// Flush implements flush.Flusher.
func (o *output) Flush() {
	select {
	case o.bell <- struct{}{}:
	default:
	}
}

// next returns what may be sent now. Small chunks that gates have kept apart are joined.
func (o *output) next() (s segment) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for {
		if len(o.segments) == 0 {
			if o.cutLocked(); len(o.segments) == 0 {
				return s
			}
		}
		switch first := o.segments[0]; {
		case first.gate != nil && first.gate.open.Load():
		case first.gate != nil:
			return s
		case s.frames == nil:
			s = first
		case first.frames == nil || len(s.frames.Bytes)+len(first.frames.Bytes) > chunkBytes:
			return s
		default:
			s.frames = memory.Grow(s.frames, len(first.frames.Bytes))
			s.frames.Bytes = append(s.frames.Bytes, first.frames.Bytes[chunkHeader:]...)
			first.frames.Release()
		}
		if o.segments[0], o.segments = (segment{}), o.segments[1:]; s.large != nil {
			return s
		}
	}
}

func (o *output) write() {
	defer close(o.stopped)
	defer o.close()
	for {
		var err error
		switch s := o.next(); {
		case s.frames != nil:
			err = o.conn.Send(s.frames)
		case s.large != nil:
			err = o.writeLarge(s.large)
			s.large.Release()
		default:
			select {
			case <-o.bell:
			case <-o.closed:
				return
			}
		}
		if err != nil {
			return
		}
	}
}

func (o *output) writeLarge(body *store.Body) error {
	alone := func(kind frameKind, data []byte) *memory.Buffer {
		chunk := memory.Get(chunkHeader + frameHeader + len(data))
		chunk.Bytes = appendFrame(chunk.Bytes[:chunkHeader], kind, func(b []byte) []byte { return append(b, data...) })
		return chunk
	}
	for number, left := 0, body.Size(); left > 0; number++ {
		var chunk *memory.Buffer
		if body.ReadPiece(number, func(piece []byte) { chunk, left = alone(framePiece, piece), left-len(piece) }) != nil {
			chunk, left = alone(frameBroken, nil), 0
		}
		if err := o.conn.Send(chunk); err != nil {
			return err
		}
	}
	return nil
}

// finish closes the connection, and lets go of what was not sent.
func (o *output) finish() {
	o.close()
	<-o.stopped
	o.mu.Lock()
	o.cutLocked()
	segments := o.segments
	o.ended, o.segments = true, nil
	o.mu.Unlock()
	for _, s := range segments {
		if s.frames != nil {
			s.frames.Release()
		} else if s.large != nil {
			s.large.Release()
		}
	}
}
