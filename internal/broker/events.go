package broker

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/shard"
)

// An Event is something out of the ordinary that happened to a queue's messages.
type Event uint8

// The events.
const (
	Duplicate  = Event(shard.EventDuplicate)
	Poison     = Event(shard.EventPoison)
	Timeout    = Event(shard.EventTimeout)
	Unreadable = Event(shard.EventUnreadable)
	Gap        = Event(shard.EventGap)
	Abandoned  = Event(shard.EventAbandoned)
)

// What became of letters that no queue took.
const (
	LetterUnroutable = Event(shard.EventKinds) + iota
	LetterRefused
	LetterCycled
	LetterKept
)

// Why messages were dead-lettered, whatever then became of them.
const (
	DeadRejected = LetterKept + 1 + iota
	DeadExpired
	DeadOverflowed
	DeadPoisoned

	EventKinds // their number
)

var eventReports = [EventKinds]struct {
	level slog.Level
	text  string
}{
	Duplicate:        {slog.LevelInfo, "dropped duplicates"},
	Poison:           {slog.LevelWarn, "dropped messages past x-delivery-limit; give the queue a dead-letter exchange to keep them"},
	Timeout:          {slog.LevelWarn, "cancelled consumers that passed their timeout, and requeued their deliveries"},
	Unreadable:       {slog.LevelError, "stored messages cannot be read; restore the data directory, or purge the queue"},
	Abandoned:        {slog.LevelWarn, "dropped dead or delayed messages that were kept for another try, since their source is deleted"},
	Gap:              {slog.LevelWarn, "retention removed messages that a consumer of the stream had not got to; it goes on at the oldest"},
	LetterUnroutable: {slog.LevelWarn, "dropped dead or delayed messages that route to no queue; check the exchange and its bindings"},
	LetterRefused:    {slog.LevelWarn, "dropped dead letters that a full queue refused; x-dead-letter-strategy=at-least-once keeps them"},
	LetterCycled:     {slog.LevelWarn, "dropped dead letters for a queue that they had already died in"},
	LetterKept:       {slog.LevelWarn, "keeping dead or delayed messages that were refused or route to no queue, to try them again"},
}

// events counts a queue's events. Most queues never have any, so it is made with the first.
type events struct {
	mu       sync.Mutex
	counts   [EventKinds]uint64
	reported [EventKinds]uint64
	cause    error // of the last Unreadable
	listed   bool  // the queue waits to be reported
}

// Events returns how often each event has happened to any queue since the broker started.
func (b *Broker) Events() (counts [EventKinds]uint64) {
	for event := range counts {
		counts[event] = b.events[event].Load()
	}
	return counts
}

func (q *queue) count(event Event, n int, cause error) {
	q.broker.events[event].Add(uint64(n))
	if q.events.Load() == nil {
		q.events.CompareAndSwap(nil, new(events))
	}
	e := q.events.Load()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.counts[event] += uint64(n); cause != nil {
		e.cause = cause
	}
	if !e.listed && eventReports[event].text != "" {
		e.listed = true
		q.broker.eventful.add(q)
	}
}

// The log gets at most so many queues' events in each period.
const (
	reportPeriod    = 2 * time.Second
	reportQueuesMax = 20
)

func (b *Broker) report(queues []*queue) {
	n := min(len(queues), reportQueuesMax)
	if n < len(queues) {
		b.eventful.add(queues[n:]...)
	}
	for _, q := range queues[:n] {
		q.report()
	}
	select {
	case <-b.eventful.closing:
	case <-time.After(reportPeriod):
	}
}

func (q *queue) report() {
	e := q.events.Load()
	e.mu.Lock()
	counts, reported, cause := e.counts, e.reported, e.cause
	e.reported, e.listed = counts, false
	e.mu.Unlock()

	where := slog.String("queue", q.definition.Name)
	if x := q.definition.Holds(); x != nil {
		where = slog.String("exchange", x.Name)
	}
	for event, r := range eventReports {
		if counts[event] == reported[event] || r.text == "" {
			continue
		}
		attrs := []slog.Attr{slog.String("vhost", q.definition.VHost().Name()), where,
			slog.Uint64("count", counts[event]-reported[event]), slog.Uint64("total", counts[event])}
		if stream, name := q.definition.Group(); stream != nil {
			attrs = append(attrs, slog.String("group", name))
		}
		if Event(event) == Unreadable {
			attrs = append(attrs, slog.Any("error", cause))
		}
		q.broker.options.Logger.LogAttrs(context.Background(), r.level, r.text, attrs...)
	}
}
