package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/linkspec"
	"github.com/kancilmq/kancil/internal/transfer"
	"github.com/kancilmq/kancil/internal/wire"
)

const (
	prefetch = 4000
	// patience is how long a queue may make no progress before it is given up.
	patience = time.Minute
	// idleMax is how long the source may deliver nothing before its queue is counted again.
	idleMax = 3 * time.Second
)

var (
	retries = transfer.Backoff{First: 100 * time.Millisecond, Max: 3 * time.Second}
	errIdle = errors.New("the source has messages, but delivers none")
)

// A queue is one of the source's, or a stream.
type queue struct {
	vhost, name        string
	stream, autoDelete bool
	counters           transfer.Counters
	expected           atomic.Int64

	// The rest belongs to the worker that has the queue's turn, and else to the round.
	left       int64
	consumers  int
	gone       bool
	err        error
	mayRecover bool   // from err
	next       *int64 // of a stream: the first offset that is not copied, if that is known
}

// hopeless marks an error that another attempt would only repeat. At a source
// with a delivery limit, each attempt would bring its messages closer to that.
type hopeless struct{ error }

func (h hopeless) Unwrap() error { return h.error }

func isHopeless(err error) bool {
	_, marked := errors.AsType[hopeless](err)
	return marked || slices.ContainsFunc([]wire.ReplyCode{wire.AccessRefused, wire.ResourceLocked, wire.PreconditionFailed, wire.FrameError},
		func(code wire.ReplyCode) bool { return client.Refused(err, code) })
}

// persist tries until there has been no progress for too long. The counters may be nil.
func (m *migration) persist(ctx context.Context, counters *transfer.Counters, try func() error) error {
	counters = cmp.Or(counters, new(transfer.Counters))
	var pause time.Duration
	var told string
	for since, moved := time.Now(), counters.Forwarded.Load(); ; {
		err := try()
		if now := counters.Forwarded.Load(); now != moved {
			since, moved, pause = time.Now(), now, 0
		}
		if err == nil || ctx.Err() != nil || isHopeless(err) || time.Since(since) > patience {
			return err
		}
		if err.Error() != told && !errors.Is(err, errIdle) {
			told = err.Error()
			m.Notify(told + "; trying again")
		}
		pause = retries.After(pause)
		_ = transfer.Sleep(ctx, pause) // the next try fails at once
	}
}

// take is a queue's turn.
func (m *migration) take(ctx context.Context, q *queue) {
	move := m.moveQueue
	if q.stream {
		move = m.copyStream
	}
	err := m.persist(ctx, &q.counters, func() error {
		if err := move(ctx, q); err != nil {
			return fmt.Errorf("%s: %w", placeOf(q.vhost, q.name), err)
		}
		return nil
	})
	if ctx.Err() != nil {
		return
	}
	if q.err, q.mayRecover = errors.Unwrap(err), !isHopeless(err); err != nil {
		m.Notify(err.Error())
	}
}

func (m *migration) moveQueue(ctx context.Context, q *queue) error {
	return m.forward(ctx, q, func(c *client.Conn) (transfer.Source, error) {
		state, err := c.InspectQueue(q.name)
		// The end of a consumer would delete an auto-delete queue, and beside others one may never get a turn.
		get := q.autoDelete || state.ConsumerCount > 0
		return transfer.Source{Get: get, Limit: new(int64(state.MessageCount)), Ready: true, Edit: m.editor(q, nil)}, err
	})
}

// editor addresses messages to the queue at the target. If relabel is not nil, it gets their headers.
func (m *migration) editor(q *queue, relabel func(*transfer.Message, wire.Table) wire.Table) func(*transfer.Message) error {
	key, restores := []byte(q.name), m.to.isKancil()
	var properties wire.Properties
	var edited []byte
	return func(message *transfer.Message) error {
		if message.Mandatory = true; restores && relabel == nil {
			return nil
		}
		if err := properties.Parse(message.Properties); err != nil {
			return err
		}
		headers := properties.Headers()
		if relabel != nil {
			headers = relabel(message, headers)
		}
		if !restores {
			message.Exchange, message.RoutingKey, headers = nil, key, transfer.WithoutCopies(headers)
		}
		edited = properties.AppendWithHeaders(edited[:0], headers)
		message.Properties = edited
		return nil
	}
}

// forward makes one attempt to bring a queue's messages to the target.
func (m *migration) forward(ctx context.Context, q *queue, choose func(*client.Conn) (transfer.Source, error)) error {
	job := newJob(m.from, q, &q.counters, choose)
	job.OpenDestination = func(ctx context.Context) (*client.Conn, error) {
		request := wire.QueueDeclare{Queue: q.name, Passive: true}
		if m.to.isKancil() {
			request.Arguments = wire.Table{}.Append(wire.RestoreArgument, wire.Bool(true))
		}
		return m.to.dial(ctx, q.vhost, func(c *client.Conn) error { return c.Call(&request, &wire.QueueDeclareOk{}) })
	}
	return runWatched(ctx, job)
}

// newJob returns one that still lacks its destination.
func newJob(from *broker, q *queue, counters *transfer.Counters, choose func(*client.Conn) (transfer.Source, error)) *transfer.Job {
	return &transfer.Job{AckMode: linkspec.OnConfirm, Prefetch: prefetch, Counters: counters,
		OpenSource: func(ctx context.Context) (source transfer.Source, err error) {
			conn, err := from.dial(ctx, q.vhost, func(c *client.Conn) (err error) {
				source, err = choose(c)
				return err
			})
			source.Conn, source.Queue, source.Tag = conn, q.name, "kancil-migrate"
			return source, err
		}}
}

// runWatched ends a job that has come to a halt.
func runWatched(ctx context.Context, job *transfer.Job) error {
	ctx, stop := context.WithCancelCause(ctx)
	var heldUp atomic.Pointer[error] // nil until the job has started
	job.Report = func(_ transfer.State, cause error) { heldUp.Store(&cause) }
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		c := job.Counters
		for since, forwarded := time.Now(), c.Forwarded.Load(); transfer.Sleep(ctx, idleMax/10) == nil; {
			now, arriving := c.Forwarded.Load(), c.Arriving.Swap(false)
			allSafe := c.Pending.Load() <= max(0, now-c.Settled.Load())
			switch halted := time.Since(since); {
			case now != forwarded || arriving || heldUp.Load() == nil:
				since, forwarded = time.Now(), now
			case halted > idleMax && allSafe:
				stop(errIdle)
			case halted > patience:
				stop(hopeless{cmp.Or(*heldUp.Load(), errors.New("the target confirms nothing"))})
			}
		}
	}()
	err := job.Run(ctx)
	stop(err)
	if <-watched; err == nil {
		return nil
	}
	return context.Cause(ctx)
}
