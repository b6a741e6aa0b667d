// Package transfer moves messages from a queue of one broker to another broker.
// Shovels, federation and migration all run on it.
//
// Invariant: with confirms, a message is acknowledged at the source only after the
// destination has confirmed it. One that the destination refuses or fails to
// confirm is held and sent again, not requeued, since requeues count towards a
// delivery limit at which the source may drop it.
//
// A session has four goroutines: the source's reader and its writer, and the
// destination's writer and its reader. They meet in the ledger, once for each batch.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/linkspec"
	"github.com/kancilmq/kancil/internal/wire"
)

// A Message is a delivery on its way to be published. Its slices are borrowed.
// Publishing to the default exchange fails if the queue is missing.
type Message struct {
	Exchange, RoutingKey []byte
	Properties           []byte // encoded
	Redelivered          bool

	Mandatory bool // also for another exchange
	Drop      bool // acknowledge it without publishing it
	Last      bool // take none after it
}

// A Source is an open connection, and what to take from it.
type Source struct {
	Conn       *client.Conn
	Queue, Tag string
	Arguments  wire.Table // of the consumer
	// Get takes messages without a consumer, and ends when the queue is empty.
	Get bool
	// Limit ends the job after so many messages, unless it is nil.
	Limit *int64
	// Ready says that so many are in the queue already. The last acks then wait until
	// all have come, so that the source has no credit for more, which would be requeued.
	Ready bool

	// The rest may be nil.

	// Edit says where a message goes, and may change it.
	Edit func(*Message) error
	// Wanted is asked before the source gets more credit, and now and then.
	Wanted func(context.Context) (bool, error)
	// Beside runs as long as the connection. Its error ends that.
	Beside func(context.Context) error
	// Release frees what those functions use.
	Release func()
}

// A State is how a job is doing.
type State uint8

// The states.
const (
	Starting State = iota
	Running
	Waiting // the destination blocks publishers, or refuses a message
	Failed
)

// Counters may be read at any time.
type Counters struct {
	Forwarded atomic.Int64 // safe at the destination, as far as the mode tells
	Settled   atomic.Int64 // acknowledged at the source, the dropped ones too
	Pending   atomic.Int64 // taken and not yet settled
	Refused   atomic.Int64 // nacks
	Arriving  atomic.Bool  // set when any of a message is read, for a watcher to clear
}

// A Backoff is the pauses between attempts, each twice the last. With a First of
// 0 there is only one attempt.
type Backoff struct{ First, Max time.Duration }

// A Job is one source and one destination.
type Job struct {
	AckMode  linkspec.AckMode
	Prefetch uint16
	Backoff  Backoff
	Counters *Counters

	// The destination is opened first. These are never called at the same time.
	OpenDestination func(context.Context) (*client.Conn, error)
	OpenSource      func(context.Context) (Source, error)
	// Report hears of each change, with the cause of Waiting and Failed.
	Report func(State, error)

	pause    time.Duration // the last one
	pausedAt int64         // Counters.Forwarded then
}

// finalError is a failure after which no attempt follows.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Run returns nil when the source has given all that it should, and ctx's error
// when that ends. What is under way then gets a moment to finish. Any other error
// is the one that ended the only attempt.
func (j *Job) Run(ctx context.Context) error {
	for {
		err := j.attempt(ctx)
		switch _, final := errors.AsType[finalError](err); {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case final:
			return err
		}
		if err := j.retry(ctx, err); err != nil {
			return err
		}
	}
}

// retry reports a failure, and waits until it is time for the next attempt.
func (j *Job) retry(ctx context.Context, cause error) error {
	if j.Report(Failed, cause); j.Backoff.First == 0 {
		return finalError{cause}
	}
	if forwarded := j.Counters.Forwarded.Load(); forwarded != j.pausedAt {
		j.pause, j.pausedAt = 0, forwarded
	}
	j.pause = j.Backoff.After(j.pause)
	return Sleep(ctx, j.pause)
}

// After returns the pause that follows another, or 0.
func (b Backoff) After(last time.Duration) time.Duration { return max(b.First, min(2*last, b.Max)) }

// Sleep waits, or returns the error of ctx if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func (j *Job) attempt(ctx context.Context) error {
	destination, err := j.openDestination(ctx)
	if err != nil {
		return err
	}
	source, err := j.OpenSource(ctx)
	if err != nil {
		destination.Close()
		return atSource(err)
	}
	if source.Release != nil {
		defer source.Release()
	}
	return newSession(j, source, destination.FrameMax()).run(ctx, destination)
}

func (j *Job) openDestination(ctx context.Context) (*client.Conn, error) {
	c, err := j.OpenDestination(ctx)
	if err == nil && j.AckMode == linkspec.OnConfirm {
		if err = c.During(ctx, func() error { return c.Call(&wire.ConfirmSelect{}, &wire.ConfirmSelectOk{}) }); err != nil {
			c.Close()
		}
	}
	return c, atDestination(err)
}

func atSource(err error) error      { return at("source", err) }
func atDestination(err error) error { return at("destination", err) }

func at(end string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", end, err)
}

// A signal wakes one goroutine, now or when it next waits.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
