package transfer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/linkspec"
	"github.com/kancilmq/kancil/internal/wire"
)

// refusals is the pauses before a refused message is sent again.
var refusals = Backoff{First: 5 * time.Millisecond, Max: time.Second}

var errRefused = errors.New("the destination refuses a message, as a full queue does; it is being tried again")

// deliver sends the ledger's messages, over one connection after another.
func (s *session) deliver(ctx context.Context, conn *client.Conn) error {
	for {
		err := atDestination(s.sendOver(ctx, conn))
		s.mu.Lock()
		s.ledger.recall()
		s.mu.Unlock()
		for s.toSteer.raise(); err != nil; conn, err = s.job.openDestination(ctx) {
			if ctx.Err() != nil {
				return nil
			}
			if err := s.job.retry(ctx, err); err != nil {
				return err
			}
		}
		if conn.FrameMax() < s.frameMax {
			conn.Close()
			return atDestination(errors.New("its frame_max has shrunk"))
		}
		if s.job.Counters.Pending.Load() == 0 { // or else with the first confirm
			s.job.Report(Running, nil)
		}
	}
}

// sendOver returns why it could not go on, and closes the connection.
func (s *session) sendOver(ctx context.Context, conn *client.Conn) error {
	defer conn.Close()
	ctx, end := context.WithCancelCause(ctx)
	read := make(chan struct{})
	go func() {
		defer close(read)
		end(conn.Serve(&confirmReader{session: s}))
	}()
	defer context.AfterFunc(ctx, conn.CloseSoon)()
	err := s.send(ctx, conn)
	<-read // a broken socket ends the reader too, which knows better why
	end(err)
	return context.Cause(ctx)
}

// send is the destination's writer.
func (s *session) send(ctx context.Context, conn *client.Conn) error {
	var runs [][]byte
	var pause time.Duration
	for ctx.Err() == nil {
		s.mu.Lock()
		s.ledger.releaseSpent()
		runs = s.ledger.take(runs[:0])
		refused := s.ledger.refused && s.ledger.inFlight == 0
		if refused {
			s.ledger.refused = false
		} else if !s.ledger.stuck {
			pause = 0
		}
		s.mu.Unlock()

		for _, frames := range runs {
			if err := conn.Write(frames); err != nil {
				return err
			}
		}
		switch {
		case len(runs) > 0 && s.job.AckMode != linkspec.OnConfirm && ctx.Err() == nil:
			_ = s.answer(0, true, true) // 0 is never out of range
			s.toSteer.raise()
		case refused:
			if pause = refusals.After(pause); pause == refusals.Max {
				s.job.Report(Waiting, errRefused)
			}
			_ = Sleep(ctx, pause) // the loop looks at ctx
		case len(runs) == 0:
			select {
			case <-s.toSend:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

func (s *session) answer(number uint64, multiple, ok bool) error {
	s.mu.Lock()
	wasStuck := s.ledger.stuck
	count, err := s.ledger.answer(number, multiple, ok)
	freed := wasStuck && !s.ledger.stuck
	s.mu.Unlock()
	if !ok {
		s.job.Counters.Refused.Add(int64(count))
	} else if s.job.Counters.Forwarded.Add(int64(count)); freed {
		s.job.Report(Running, nil)
	}
	return err
}

// A confirmReader is the destination's reader.
type confirmReader struct {
	*session
	answered bool // in this read
}

// Handle implements client.Handler.
func (r *confirmReader) Handle(f *wire.Frame) error {
	if f.Type != wire.FrameMethod {
		return nil
	}
	id, args, err := wire.SplitMethod(f.Payload)
	if err != nil {
		return err
	}
	switch id {
	case wire.IDBasicAck:
		var m wire.BasicAck
		if err = m.Decode(args); err == nil {
			r.answered, err = true, r.answer(m.DeliveryTag, m.Multiple, true)
		}
	case wire.IDBasicNack:
		var m wire.BasicNack
		if err = m.Decode(args); err == nil {
			r.answered, err = true, r.answer(m.DeliveryTag, m.Multiple, false)
		}
	case wire.IDBasicReturn:
		// It does not say which message it is for, but comes before that one's ack.
		var m wire.BasicReturn
		if err = m.Decode(args); err == nil {
			err = fmt.Errorf("the queue for a message with routing key %q is missing", m.RoutingKey)
		}
	case wire.IDConnectionBlocked:
		var m wire.ConnectionBlocked
		if err = m.Decode(args); err == nil {
			r.mu.Lock()
			r.ledger.stuck = true // so that a stop does not wait for confirms
			r.mu.Unlock()
			r.job.Report(Waiting, fmt.Errorf("the destination blocks publishers: %s", m.Reason))
		}
	case wire.IDConnectionUnblocked:
		r.job.Report(Running, nil)
	default:
		err = client.Ending(id, args)
	}
	return err
}

// EndBatch implements client.Handler.
func (r *confirmReader) EndBatch() error {
	if r.answered {
		r.answered = false
		r.toSteer.raise()
		r.toSend.raise()
	}
	return nil
}
