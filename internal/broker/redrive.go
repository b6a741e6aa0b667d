package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// ErrRedriving means that a queue's last redrive has not ended.
var ErrRedriving = errors.New("a redrive of this queue is running; wait for it, or stop it")

// RedriveOptions choose the dead letters to send back. Zero values set no limit.
type RedriveOptions struct {
	Count       int
	Rate        float64 // a second
	Reason      string  // of their last death
	Destination string  // a queue to send them to in place of their own
}

// A RedriveState is how far a redrive is.
type RedriveState string

// The states.
const (
	RedriveRunning  RedriveState = "running"
	RedriveFinished RedriveState = "finished"
	RedriveStopped  RedriveState = "stopped"
	RedriveFailed   RedriveState = "failed"
)

// RedriveProgress is a redrive at one moment.
type RedriveProgress struct {
	State   RedriveState
	Total   int // the most messages that it will look at
	Moved   int
	Skipped int // were not chosen, or their queue is missing or full; they stay as they were
	Err     error
}

// A redrive reads a queue's ready messages where they lie, publishes them to
// their queues, and then removes them.
type redrive struct {
	RedriveOptions
	session *Session
	from    *queue
	stop    context.CancelFunc
	ended   chan struct{}

	staging staging
	tally   tally
	refused map[uint64]bool

	mu       sync.Mutex
	progress RedriveProgress
}

const redriveBatchMax = 4096

// Redrive starts to return the dead letters that are in a queue now to the queues
// in which they last died. It takes the rights to read the queue and to publish
// through the default exchange.
func (s *Session) Redrive(name string, options RedriveOptions) (RedriveProgress, error) {
	q, err := s.findQueue(catalog.Read, name)
	if err = cmp.Or(err, s.AllowExchange(catalog.Write, ""), s.checkRedrive(name, options)); err != nil {
		return RedriveProgress{}, err
	}
	if q.isStream {
		return RedriveProgress{}, refuse("%s is a stream, from which nothing can be moved", q.definition)
	}
	b := s.broker
	own, err := b.NewSession(s.user, s.vhost.Name(), new(flush.List))
	if err != nil {
		return RedriveProgress{}, err
	}
	ctx, stop := context.WithCancel(b.lifetime)
	r := &redrive{RedriveOptions: options, session: own, from: q, stop: stop, ended: make(chan struct{}), refused: map[uint64]bool{}}
	r.staging = staging{broker: b, due: own.due, confirms: r.tally.confirms(), origin: shard.FromRedrive, referee: r}
	browser := q.Browse(0)
	started := RedriveProgress{State: RedriveRunning, Total: q.Status().Ready}
	r.progress = started
	if last := q.redrive.Load(); last != nil && last.read().State == RedriveRunning || !q.redrive.CompareAndSwap(last, r) {
		stop()
		return RedriveProgress{}, ErrRedriving
	}
	b.workers.Go(func() { r.end(r.run(ctx, browser)) })
	return started, nil
}

func (s *Session) checkRedrive(name string, o RedriveOptions) error {
	known := o.Reason == ""
	for _, reason := range deathReasons {
		known = known || reason == o.Reason
	}
	switch {
	case !known:
		return refuse("unknown reason '%s'; it may be rejected, expired, maxlen or delivery_limit", o.Reason)
	case o.Count < 0 || o.Rate < 0:
		return refuse("count and rate cannot be negative")
	case o.Destination == name:
		return refuse("the destination is the queue itself")
	case o.Destination != "" && s.vhost.Find(o.Destination) == nil:
		return refuse("the destination queue '%s' does not exist", o.Destination)
	}
	return nil
}

// LastRedrive returns the progress of a queue's latest redrive, after stopping
// it if asked to. found is false if there has been none since the broker started.
func (s *Session) LastRedrive(name string, stop bool) (progress RedriveProgress, found bool, err error) {
	q, err := s.findQueue(catalog.Read, name)
	if err != nil || q.redrive.Load() == nil {
		return progress, false, err
	}
	r := q.redrive.Load()
	if stop {
		r.stop()
		<-r.ended
	}
	return r.read(), true, nil
}

// Bars implements referee.
func (r *redrive) Bars(*catalog.Queue) bool { return false }

// Refused implements referee.
func (r *redrive) Refused(number uint64, _ *catalog.Queue) { r.refused[number] = true }

func (r *redrive) read() RedriveProgress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.progress
}

func (r *redrive) end(err error) {
	r.stop()
	r.staging = staging{}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch p := &r.progress; {
	case err == nil:
		p.State, p.Total = RedriveFinished, p.Moved+p.Skipped
	case errors.Is(err, context.Canceled):
		p.State = RedriveStopped
	default:
		p.State, p.Err = RedriveFailed, err
	}
	close(r.ended)
}

func (r *redrive) run(ctx context.Context, browser *shard.Browser) error {
	s, began := r.session, time.Now()
	for moved := 0; r.Count == 0 || moved < r.Count; moved = r.read().Moved {
		limit := min(cmp.Or(r.Count, moved+redriveBatchMax)-moved, redriveBatchMax)
		if r.Rate > 0 {
			limit = int(min(float64(limit), max(1, r.Rate/20)))
		}
		if p := r.read(); r.Rate > 0 && p.Moved+p.Skipped < p.Total {
			select {
			case <-ctx.Done():
			case <-time.After(time.Duration(min(float64(moved)/r.Rate, 1e9)*float64(time.Second)) - time.Since(began)):
			}
		}
		select {
		case <-ctx.Done():
		case <-s.broker.Unblocked():
		}
		s.Admit()
		if err := cmp.Or(ctx.Err(), s.AllowQueue(catalog.Read, r.from.definition.Name), s.AllowExchange(catalog.Write, "")); err != nil {
			return err
		}
		copies, err := browser.Next(limit, s.due)
		if len(copies) == 0 {
			return r.from.refusal(err)
		}
		err = r.move(browser, copies)
		for i := range copies {
			copies[i].Release()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *redrive) move(browser *shard.Browser, copies []shard.Copy) error {
	numbers := make([]uint64, len(copies))
	now, looked := time.Now().UnixMilli(), 0
	var count int
	var bytes int64
	for i := range copies {
		if copies[i].State != shard.Ready {
			continue
		}
		looked++
		if e, to := r.address(&copies[i]); to != nil {
			count, bytes = count+1, bytes+int64(e.BodySize())
			browser.Vacate(count, bytes)
			r.staging.confirms.number()
			numbers[i] = r.staging.confirms.numbered
			r.staging.add(&e, []*catalog.Queue{to}, now, true)
		}
	}
	if !r.tally.await(&r.staging) {
		browser.Remove(nil, r.session.due)
		return storageError(store.ErrDropped)
	}
	var safe store.Ranges
	moved := 0
	for i, number := range numbers {
		if number != 0 && !r.refused[number] {
			safe, moved = safe.Add(copies[i].Seq), moved+1
		}
	}
	clear(r.refused)
	browser.Remove(safe, r.session.due)
	r.session.due.Run()

	r.mu.Lock()
	defer r.mu.Unlock()
	r.progress.Moved += moved
	r.progress.Skipped += looked - moved
	return nil
}

// address returns a dead letter as it first came, with its queue, or no queue if it is to stay.
func (r *redrive) address(c *shard.Copy) (e envelope, to *catalog.Queue) {
	e.Draft = c.Message.Draft(c.Large)
	var properties wire.Properties
	_ = properties.Parse(e.Properties) // they were checked on arrival
	deaths, _ := properties.Headers().Get(deathHeader)
	var death wire.Table
	for first := range deaths.Items() {
		death, _ = first.Table()
		break
	}
	last := wire.Nested(death)
	to = r.session.vhost.Find(cmp.Or(r.Destination, string(fieldOf(last, "queue"))))
	if to != nil && r.Destination == "" && to.Label() == settings.Stream {
		to = to.FindGroup(string(fieldOf(last, "group"))) // the other groups have had it
	}
	if to == nil || to == r.from.definition || r.Reason != "" && string(fieldOf(last, "reason")) != r.Reason {
		return e, nil
	}
	keys, _ := death.Get("routing-keys")
	if all := slices.Collect(keys.Items()); len(all) > 0 {
		if exchange, key := fieldOf(last, "exchange"), all[0].Data; max(len(exchange), len(key)) <= wire.ShortStringMax {
			e.Exchange, e.RoutingKey = exchange, key
		}
	}
	e.Traits |= store.Returning | store.Redriven
	e.seal(&properties, false)
	return e, to
}
