package amqp

import (
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/wire"
)

// Flush implements flush.Flusher. The caller makes one write that cannot block,
// which spares most output a hand-over. A goroutine does whatever is left.
func (o *output) Flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.writing {
		return
	}
	if frames := o.filling; frames != nil && len(o.segments) == 0 && o.raw != nil {
		o.filling, o.writing = nil, true
		o.mu.Unlock()
		rest := o.raw.offer(frames.Bytes)
		o.mu.Lock()
		o.writing = false
		o.bytes -= len(frames.Bytes) - len(rest)
		o.meter.Add(stats.BytesOut, len(frames.Bytes)-len(rest))
		if frames.Bytes = rest; len(rest) > 0 {
			o.segments = append([]segment{{frames: frames}}, o.segments...)
		} else {
			frames.Release()
		}
		o.progressed.Broadcast()
	}
	if o.filling != nil || len(o.segments) > 0 || len(o.stalled) > 0 || o.halfClose {
		o.startWriterLocked()
	}
}

func (o *output) startWriterLocked() {
	if !o.writing {
		o.writing = true
		go o.write() // finish waits for it
	}
}

// write writes until there is nothing left, and refills the output from the
// consumers that were waiting for room, each in its turn.
func (o *output) write() {
	var due flush.List
	o.mu.Lock()
	defer o.mu.Unlock()
	for {
		if len(o.stalled) > 0 && (o.sealed || o.roomLocked() > deliveryBytes/2) {
			sub := o.stalled[0]
			o.stalled[0], o.stalled, sub.stalled = nil, o.stalled[1:], false
			o.mu.Unlock()
			sub.Resume(&due)
			due.Run()
			o.mu.Lock()
			continue
		}
		if len(o.segments) == 0 {
			o.cutLocked()
		}
		if len(o.segments) == 0 {
			break
		}
		s := o.segments[0]
		o.segments[0], o.segments = segment{}, o.segments[1:]
		o.mu.Unlock()
		err := o.writeSegment(s)
		o.mu.Lock()
		if o.meter.Add(stats.BytesOut, s.size); s.frames != nil {
			o.meter.Add(stats.BytesOut, len(s.frames.Bytes))
		}
		o.releaseLocked(s)
		if err != nil {
			o.discardLocked()
		}
		o.progressed.Broadcast()
	}
	if half, ok := o.socket.(interface{ CloseWrite() error }); ok && o.halfClose {
		_ = half.CloseWrite() // the socket is closed soon in any case
	}
	o.writing, o.halfClose = false, false
	o.progressed.Broadcast()
}

func (o *output) releaseLocked(s segment) {
	if s.large != nil {
		o.bytes -= segmentOverhead
		o.largeBytes -= s.size
		s.large.Release()
	} else {
		o.bytes -= len(s.frames.Bytes)
		s.frames.Release()
	}
}

// discardLocked gives up on a socket. Its reader goes on to the end of what the
// client had sent, and then requeues what was not acknowledged.
func (o *output) discardLocked() {
	o.sealed = true
	o.cutLocked()
	for _, s := range o.segments {
		o.releaseLocked(s)
	}
	o.segments = nil
}

func (o *output) writeSegment(s segment) error {
	if s.large == nil {
		if len(s.frames.Bytes) == 0 {
			return nil
		}
		_, err := o.socket.Write(s.frames.Bytes)
		return err
	}
	for number, left := 0, s.size; left > 0; number++ {
		var frames *memory.Buffer
		err := s.large.ReadPiece(number, func(piece []byte) {
			frames = memory.Get(len(piece) + wire.FrameOverhead*(1+len(piece)/(o.frameMax-wire.FrameOverhead)))
			frames.Bytes = wire.AppendBody(frames.Bytes, s.channel, piece, o.frameMax)
			left -= len(piece)
		})
		if err != nil {
			// The protocol has no way to take back a message that has begun.
			o.logger.Error("dropping a connection: a message's body cannot be read; restore the data directory, or purge the queue",
				"peer", o.socket.RemoteAddr().String(), "error", err)
			_ = o.socket.Close()
			return err
		}
		_, err = o.socket.Write(frames.Bytes)
		frames.Release()
		if err != nil {
			return err
		}
	}
	return nil
}
