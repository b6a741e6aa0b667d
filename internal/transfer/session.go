package transfer

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/linkspec"
	"github.com/kancilmq/kancil/internal/wire"
)

const (
	// heldBytesMax is how much a session holds before it stops reading the source.
	// The message that crosses it is held whole.
	heldBytesMax = 8 << 20
	// finishTimeout is how long what is under way may take once a job is told to
	// stop, and then how long the source may take to close.
	finishTimeout = 5 * time.Second
	// getsMax bounds the gets that await their answer.
	getsMax = 100
)

// polling is the pauses between questions to Source.Wanted while nothing moves.
var polling = Backoff{First: 2 * time.Millisecond, Max: 200 * time.Millisecond}

var errFinished = errors.New("the source has given all that it should")

// A session lasts as long as one connection to the source.
type session struct {
	job      *Job
	source   Source
	frameMax int // of the destination

	toSend, toSteer, room signal

	mu        sync.Mutex // guards the rest
	ledger    ledger
	exhausted bool  // no more is to be asked of the source
	cancelled int   // the cancels that it has answered
	got       int64 // and the gets
}

func newSession(job *Job, source Source, frameMax int) *session {
	return &session{job: job, source: source, frameMax: frameMax, ledger: newLedger(),
		toSend: newSignal(), toSteer: newSignal(), room: newSignal()}
}

// run closes both connections. It returns nil if the source is exhausted and has all its acks.
func (s *session) run(stop context.Context, destination *client.Conn) error {
	conn := s.source.Conn
	defer conn.Close()
	if err := conn.During(stop, s.setPrefetch); err != nil {
		destination.Close()
		return atSource(err)
	}
	if s.source.Get || s.source.Wanted != nil { // or else once it has its consumer
		s.job.Report(Running, nil)
	}

	ctx, end := context.WithCancelCause(context.WithoutCancel(stop))
	read := make(chan error, 1)
	go func() {
		err := atSource(conn.Serve(newReader(ctx, s)))
		end(err)
		read <- err
	}()
	var workers sync.WaitGroup
	workers.Go(func() { end(s.steer(ctx, stop)) })
	workers.Go(func() { end(s.deliver(ctx, destination)) })
	if s.source.Beside != nil {
		workers.Go(func() { end(atSource(s.source.Beside(ctx))) })
	}
	select {
	case <-ctx.Done():
	case <-stop.Done():
		end(cmp.Or(Sleep(ctx, finishTimeout), stop.Err()))
	}

	defer time.AfterFunc(finishTimeout, conn.Abort).Stop()
	workers.Wait()
	acks, _ := s.settle(nil, math.MaxUint64, true)
	_ = conn.Write(acks) // the reader reports a broken socket
	conn.BeginClose()
	err := <-read
	s.ledger.spend(math.MaxUint64)
	s.ledger.releaseSpent()
	s.job.Counters.Pending.Store(0)
	if cause := context.Cause(ctx); !errors.Is(cause, errFinished) {
		return cause
	}
	return err
}

func (s *session) limit() int64 { return *cmp.Or(s.source.Limit, new(int64(math.MaxInt64))) }

func (s *session) prefetch() uint16 {
	if limit := s.limit(); limit < int64(cmp.Or(s.job.Prefetch, math.MaxUint16)) {
		return uint16(limit)
	}
	return s.job.Prefetch
}

func (s *session) setPrefetch() error {
	return s.source.Conn.Call(&wire.BasicQos{PrefetchCount: s.prefetch()}, &wire.BasicQosOk{})
}

// lastAck returns the highest tag that may be acknowledged now.
func (s *session) lastAck(h *helm) uint64 {
	if s.source.Ready && h.consuming {
		return uint64(s.limit() - int64(s.prefetch()))
	}
	return math.MaxUint64
}

// settle appends the acks that are due.
func (s *session) settle(frames []byte, lastTag uint64, all bool) (_ []byte, count int) {
	s.mu.Lock()
	heldBytes := s.ledger.bytes
	withAcks, count := s.ledger.settle(frames, lastTag, all)
	freed := s.ledger.bytes < heldBytes
	s.job.Counters.Pending.Store(int64(s.ledger.open))
	s.mu.Unlock()
	if s.job.Counters.Settled.Add(int64(count)); freed {
		s.room.raise()
		s.toSend.raise() // to release what is spent
	}
	if s.job.AckMode == linkspec.NoAck {
		return frames, count
	}
	return withAcks, count
}

// A helm is what the source has been told.
type helm struct {
	consuming bool
	stopping  bool
	cancels   int
	gets      int64
}

// steer is the source's writer. It returns when it has been told to stop, or the
// source is exhausted, and nothing is under way any more.
func (s *session) steer(ctx, stop context.Context) error {
	var h helm
	var frames, acks []byte
	var pause time.Duration
	for stopped := stop.Done(); ; {
		var count int
		acks, count = s.settle(acks[:0], s.lastAck(&h), false)
		s.mu.Lock()
		exhausted, cancelled, got := s.exhausted || s.limit() == 0, s.cancelled, s.got
		open, stuck := s.ledger.open, s.ledger.stuck
		s.mu.Unlock()

		var poll <-chan time.Time
		frames = frames[:0]
		switch {
		case h.stopping:
		case exhausted || stopped == nil:
			frames, h.stopping = h.cancel(frames, s.source.Tag), true // its answer comes after all deliveries
		case s.source.Get:
			room := min(getsMax, int64(cmp.Or(s.job.Prefetch, getsMax))-int64(open))
			for ; h.gets < min(got+room, s.limit()); h.gets++ {
				frames = (&wire.BasicGet{Queue: s.source.Queue}).Append(frames, client.Channel)
			}
		case s.source.Wanted == nil:
			frames = h.want(frames, true, s)
		default:
			wanted, err := s.source.Wanted(ctx)
			if err != nil {
				return atDestination(err)
			}
			if frames = h.want(frames, wanted, s); len(frames) > 0 || count > 0 {
				pause = 0
			}
			pause = polling.After(pause)
			poll = time.After(pause)
		}
		// A cancel goes before the acks, which would bring more.
		if err := s.source.Conn.Write(append(frames, acks...)); err != nil {
			_ = Sleep(ctx, time.Second) // the reader knows better why, unless it waits for room
			return atSource(err)
		}

		switch drained := h.stopping && cancelled == h.cancels && open == 0; {
		case drained && exhausted:
			return errFinished
		case stopped == nil && (drained || stuck):
			return stop.Err()
		}
		select {
		case <-ctx.Done():
			return nil
		case <-stopped:
			stopped = nil
		case <-s.toSteer:
		case <-poll:
		}
	}
}

// want starts or cancels the consumer, unless it is as wanted.
func (h *helm) want(frames []byte, wanted bool, s *session) []byte {
	switch {
	case wanted == h.consuming:
		return frames
	case !wanted:
		return h.cancel(frames, s.source.Tag)
	}
	h.consuming = true
	consume := wire.BasicConsume{Queue: s.source.Queue, ConsumerTag: s.source.Tag, NoAck: s.job.AckMode == linkspec.NoAck, Arguments: s.source.Arguments}
	return consume.Append(frames, client.Channel)
}

func (h *helm) cancel(frames []byte, tag string) []byte {
	h.consuming = false
	h.cancels++
	return (&wire.BasicCancel{ConsumerTag: tag}).Append(frames, client.Channel)
}
