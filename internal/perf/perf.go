// Package perf generates load on an AMQP 0-9-1 broker and measures it.
//
// It speaks the protocol through package wire, and pays for each batch rather
// than each message, so that the broker is what limits the result.
//
// Invariant: a paced message's latency counts from when it was due, not from
// when it was sent, so a stalled broker cannot hide its stall.
package perf

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/client"
)

// Run loads the broker until a limit in options is reached or ctx ends. It
// calls report with each interval's sample and returns the whole run's. If the
// run had begun, the sample is valid even beside an error.
func Run(ctx context.Context, options Options, report func(Sample)) (total Sample, err error) {
	if err := options.validate(); err != nil {
		return Sample{}, err
	}
	topology := newTopology(options)
	defer func() { err = errors.Join(err, topology.remove(context.WithoutCancel(ctx))) }()
	if err := topology.declare(ctx); err != nil {
		return Sample{}, err
	}

	r := &run{Options: topology.Options, meter: newMeter()}
	_, _ = rand.Read(r.id[:]) // never fails
	defer r.closeConnections()
	if err := r.connect(ctx); err != nil {
		return Sample{}, err
	}
	return r.load(ctx, report)
}

// run is what the producers and consumers share. Only meter changes once they
// have started.
type run struct {
	Options
	id    [runIDBytes]byte
	start time.Time
	meter *meter

	consumers, producers []*client.Conn
}

// now is the run's clock, which stamps and latencies use.
func (r *run) now() time.Duration { return time.Since(r.start) }

func (r *run) connect(ctx context.Context) error {
	for range r.Consumers {
		c, err := dial(ctx, r.URI, r.subscribe)
		if err != nil {
			return err
		}
		r.consumers = append(r.consumers, c)
	}
	for range r.Producers {
		c, err := dial(ctx, r.URI, r.selectConfirms)
		if err != nil {
			return err
		}
		r.producers = append(r.producers, c)
	}
	return nil
}

func (r *run) closeConnections() {
	for _, c := range append(r.producers, r.consumers...) {
		c.Close()
	}
}

var errFinished = errors.New("the run is over")

func (r *run) load(parent context.Context, report func(Sample)) (Sample, error) {
	// The cause is errFinished, or the first failure.
	ctx, stop := context.WithCancelCause(context.WithoutCancel(parent))
	defer stop(errFinished)
	defer context.AfterFunc(parent, func() { stop(errFinished) })()
	r.start = time.Now()
	if r.Duration > 0 {
		defer time.AfterFunc(r.Duration, func() { stop(errFinished) }).Stop()
	}

	var producers, consumers, supervisor sync.WaitGroup
	launch := func(group *sync.WaitGroup, c *client.Conn, work func() error) {
		group.Go(func() {
			defer context.AfterFunc(ctx, c.CloseSoon)()
			if err := work(); err != nil {
				stop(err)
			}
		})
	}
	for _, c := range r.consumers {
		launch(&consumers, c, func() error { return r.consume(c) })
	}
	for i, c := range r.producers {
		launch(&producers, c, func() error { return r.produce(ctx, c, i) })
	}
	if r.ProducerMessages > 0 || r.ConsumerMessages > 0 {
		supervisor.Go(func() {
			r.awaitCounts(ctx, &producers, &consumers)
			stop(errFinished)
		})
	}

	ticker := time.NewTicker(r.Interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			report(r.meter.takeInterval(r.now()))
		case <-ctx.Done():
		}
	}
	total := r.meter.takeTotal(r.now())
	producers.Wait()
	consumers.Wait()
	supervisor.Wait()
	if err := context.Cause(ctx); !errors.Is(err, errFinished) {
		return total, err
	}
	return total, nil
}

// awaitCounts returns when every limit on the number of messages is reached.
func (r *run) awaitCounts(ctx context.Context, producers, consumers *sync.WaitGroup) {
	if r.ProducerMessages > 0 {
		producers.Wait()
	}
	if r.ConsumerMessages > 0 {
		consumers.Wait()
	} else if r.Consumers > 0 {
		r.awaitDrain(ctx)
	}
}

// awaitDrain lets the consumers catch up. It gives up when nothing arrives any
// more: messages may expire, or go to a consumer outside the run.
func (r *run) awaitDrain(ctx context.Context) {
	const quietMax = 3 * time.Second
	poll := time.NewTicker(time.Millisecond)
	defer poll.Stop()
	var lastReceived int64
	for lastProgress := time.Now(); time.Since(lastProgress) < quietMax; {
		received, caughtUp := r.meter.progress()
		if caughtUp {
			return
		}
		if received > lastReceived {
			lastReceived, lastProgress = received, time.Now()
		}
		select {
		case <-poll.C:
		case <-ctx.Done():
			return
		}
	}
}
