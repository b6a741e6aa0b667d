package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/wire"
)

// bodyBytesMax is the most that RabbitMQ can be set to take.
const bodyBytesMax = 512 << 20

var errOutOfTurn = errors.New("the broker sent a frame out of turn")

// A reader turns the source's deliveries into the frames that publish them.
type reader struct {
	*session
	ctx context.Context

	// The delivery that is arriving.
	expects   wire.FrameType
	deliver   wire.BasicDeliver
	names     []byte // its exchange and key, which must outlast a read
	message   Message
	bodyLeft  uint64
	start     int // of its frames in buffer
	taken     int64
	declining bool // it and all after it go back to the queue

	// The batch of this read.
	buffer     *memory.Buffer
	bufferHint int
	entries    []entry
	cancelOks  int
	getAnswers int64
	sawEmpty   bool
}

func newReader(ctx context.Context, s *session) *reader {
	return &reader{session: s, ctx: ctx, expects: wire.FrameMethod}
}

// Handle implements client.Handler.
func (r *reader) Handle(f *wire.Frame) (err error) {
	switch {
	case f.Type == wire.FrameHeartbeat:
		return nil
	case f.Type == wire.FrameMethod && (r.expects == wire.FrameMethod || f.Channel == 0):
		return r.handleMethod(f.Payload)
	case f.Type != r.expects:
		return errOutOfTurn
	case f.Type == wire.FrameHeader:
		err = r.handleHeader(f.Payload)
	default:
		err = r.handleBody(f.Payload)
	}
	if err == nil && r.bodyLeft == 0 {
		r.complete()
	}
	return err
}

func (r *reader) handleMethod(payload []byte) error {
	id, args, err := wire.SplitMethod(payload)
	if err != nil {
		return err
	}
	switch id {
	case wire.IDBasicDeliver:
		if err := r.deliver.Decode(args); err != nil {
			return err
		}
		return r.begin(r.deliver.DeliveryTag, r.deliver.Exchange, r.deliver.RoutingKey, r.deliver.Redelivered)
	case wire.IDBasicGetOk:
		var ok wire.BasicGetOk
		if err := ok.Decode(args); err != nil {
			return err
		}
		r.getAnswers++
		return r.begin(ok.DeliveryTag, ok.Exchange, ok.RoutingKey, ok.Redelivered)
	case wire.IDBasicGetEmpty:
		r.getAnswers, r.sawEmpty = r.getAnswers+1, true
	case wire.IDBasicConsumeOk:
		if r.source.Wanted == nil {
			r.job.Report(Running, nil)
		}
	case wire.IDBasicCancelOk:
		r.cancelOks++
	}
	return client.Ending(id, args)
}

func (r *reader) begin(tag uint64, exchange, key []byte, redelivered bool) error {
	if !r.declining && tag != uint64(r.taken)+1 {
		return fmt.Errorf("the broker sent delivery tag %d after %d", tag, r.taken)
	}
	r.names = append(append(r.names[:0], exchange...), key...)
	r.message = Message{Exchange: r.names[:len(exchange)], RoutingKey: r.names[len(exchange):], Redelivered: redelivered, Drop: r.declining}
	r.expects = wire.FrameHeader
	return nil
}

func (r *reader) handleHeader(payload []byte) (err error) {
	m := &r.message
	if _, r.bodyLeft, m.Properties, err = wire.ParseContentHeader(payload); err != nil {
		return err
	}
	if r.expects = wire.FrameBody; r.bodyLeft > bodyBytesMax {
		return fmt.Errorf("a message has %d bytes, and the limit for moving one is %d", r.bodyLeft, bodyBytesMax)
	}
	if !m.Drop && r.source.Edit != nil {
		err = r.source.Edit(m)
	}
	if err != nil || m.Drop {
		return err
	}
	const fixedBytes = 64 // of the two frames
	frames := r.grow(fixedBytes + len(m.Exchange) + len(m.RoutingKey) + len(m.Properties))
	publish := wire.BasicPublish{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Mandatory: m.Mandatory || len(m.Exchange) == 0}
	r.buffer.Bytes = wire.AppendContentHeader(publish.Append(frames, client.Channel), client.Channel, r.bodyLeft, m.Properties)
	return nil
}

func (r *reader) handleBody(piece []byte) error {
	if uint64(len(piece)) > r.bodyLeft {
		return errOutOfTurn
	}
	if r.bodyLeft -= uint64(len(piece)); !r.message.Drop {
		frames := r.grow(len(piece) + wire.FrameOverhead*(1+len(piece)/(r.frameMax-wire.FrameOverhead)))
		r.buffer.Bytes = wire.AppendBody(frames, client.Channel, piece, r.frameMax)
	}
	return nil
}

// grow returns the batch's frames, with room for more.
func (r *reader) grow(size int) []byte {
	if r.buffer == nil {
		size = max(size, r.bufferHint)
	}
	r.buffer = memory.Grow(r.buffer, size)
	return r.buffer.Bytes
}

func (r *reader) complete() {
	if r.expects = wire.FrameMethod; r.declining {
		return
	}
	e := entry{stage: safe}
	if !r.message.Drop {
		e = entry{start: uint32(r.start), end: uint32(len(r.buffer.Bytes))}
		r.start = len(r.buffer.Bytes)
	}
	r.entries = append(r.entries, e)
	r.taken++
	r.declining = r.message.Last || r.source.Limit != nil && r.taken >= *r.source.Limit
}

// EndBatch hands over the whole messages, and waits until there is room for more.
func (r *reader) EndBatch() error {
	if len(r.entries) > 0 || r.expects != wire.FrameMethod {
		r.job.Counters.Arriving.Store(true)
	}
	whole := r.cut()
	r.mu.Lock()
	steer := r.cancelOks > 0 || r.getAnswers > 0 || r.declining && !r.exhausted
	if len(r.entries) > 0 {
		r.ledger.add(whole, r.entries)
		r.job.Counters.Pending.Store(int64(r.ledger.open))
		steer = steer || slices.Contains(r.entries, entry{stage: safe})
	}
	r.exhausted = r.exhausted || r.declining || r.sawEmpty
	r.cancelled, r.got = r.cancelled+r.cancelOks, r.got+r.getAnswers
	r.mu.Unlock()

	if whole != nil {
		r.toSend.raise()
	}
	if steer {
		r.toSteer.raise()
	}
	r.entries, r.cancelOks, r.getAnswers = r.entries[:0], 0, 0
	for r.full() && r.ctx.Err() == nil {
		select {
		case <-r.room:
		case <-r.ctx.Done():
		}
	}
	if r.ctx.Err() != nil { // only the close is still awaited
		r.declining, r.message.Drop = true, true
	}
	return nil
}

func (r *reader) full() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ledger.bytes > heldBytesMax
}

// cut returns the buffer of the whole messages, or nil, and keeps what has arrived of the next.
func (r *reader) cut() (whole *memory.Buffer) {
	if r.start == 0 {
		return nil
	}
	const hintMax = 256 << 10
	whole, r.buffer, r.bufferHint = r.buffer, nil, min(len(r.buffer.Bytes), hintMax)
	if rest := whole.Bytes[r.start:]; len(rest) > 0 {
		r.grow(len(rest))
		r.buffer.Bytes = append(r.buffer.Bytes, rest...)
	}
	r.start = 0
	return whole
}
