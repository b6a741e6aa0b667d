package perf

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Counts are numbers of messages.
type Counts struct {
	Sent, Confirmed, Nacked, Returned, Received int64
}

func (c *Counts) add(other Counts) {
	c.Sent += other.Sent
	c.Confirmed += other.Confirmed
	c.Nacked += other.Nacked
	c.Returned += other.Returned
	c.Received += other.Received
}

// Latency is a distribution, to three significant digits.
type Latency struct {
	Count                         int64
	Min, P50, P95, P99, P999, Max time.Duration
}

// Sample is what happened in one stretch of a run.
type Sample struct {
	End    time.Duration // since the run's start
	Length time.Duration
	Counts
	// Delivery and Confirm count from when a message was due or, without a
	// rate, from when it was sent.
	Delivery, Confirm Latency
}

// PerSecond turns one of the sample's counts into a rate.
func (s Sample) PerSecond(count int64) float64 {
	return float64(count) / max(s.Length, time.Microsecond).Seconds()
}

// stampRuns is stamps, with repeats folded: an unpaced batch has only one.
type stampRuns []stampRun

type stampRun struct {
	stamp time.Duration
	count int64
}

func (s *stampRuns) add(stamp time.Duration) {
	if n := len(*s); n > 0 && (*s)[n-1].stamp == stamp {
		(*s)[n-1].count++
	} else {
		*s = append(*s, stampRun{stamp, 1})
	}
}

// tally is what one reader saw in one batch.
type tally struct {
	Counts
	deliveries, confirms stampRuns
}

// latencyMax is the top of the histograms, which count microseconds.
const latencyMax = 24 * time.Hour

// stretch accumulates a Sample.
type stretch struct {
	start                time.Duration
	counts               Counts
	deliveries, confirms *hdrhistogram.Histogram
}

func newStretch() stretch {
	const digits = 3
	return stretch{
		deliveries: hdrhistogram.New(1, latencyMax.Microseconds(), digits),
		confirms:   hdrhistogram.New(1, latencyMax.Microseconds(), digits),
	}
}

func (s *stretch) add(t *tally, now time.Duration) {
	s.counts.add(t.Counts)
	record(s.deliveries, t.deliveries, now)
	record(s.confirms, t.confirms, now)
}

func record(histogram *hdrhistogram.Histogram, stamps stampRuns, now time.Duration) {
	for _, run := range stamps {
		latency := min(max(now-run.stamp, 0), latencyMax)
		_ = histogram.RecordValues(latency.Microseconds(), run.count) // fails only out of range
	}
}

func (s *stretch) sample(now time.Duration) Sample {
	return Sample{End: now, Length: now - s.start, Counts: s.counts, Delivery: summarize(s.deliveries), Confirm: summarize(s.confirms)}
}

func summarize(histogram *hdrhistogram.Histogram) Latency {
	at := func(percentile float64) time.Duration {
		return time.Duration(histogram.ValueAtPercentile(percentile)) * time.Microsecond
	}
	return Latency{Count: histogram.TotalCount(), Min: at(0), P50: at(50), P95: at(95), P99: at(99), P999: at(99.9), Max: at(100)}
}

// meter gathers the tallies of all connections, with one lock for each batch.
type meter struct {
	mu              sync.Mutex // guards both
	interval, total stretch
}

func newMeter() *meter {
	return &meter{interval: newStretch(), total: newStretch()}
}

func (m *meter) addSent(count int64) {
	m.collect(&tally{Counts: Counts{Sent: count}}, 0)
}

// collect adds t, whose messages arrived at now, and empties it.
func (m *meter) collect(t *tally, now time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.interval.add(t, now)
	m.total.add(t, now)
	*t = tally{deliveries: t.deliveries[:0], confirms: t.confirms[:0]}
}

func (m *meter) takeInterval(now time.Duration) Sample {
	next := newStretch()
	next.start = now
	m.mu.Lock()
	ended := m.interval
	m.interval = next
	m.mu.Unlock()
	return ended.sample(now)
}

func (m *meter) takeTotal(now time.Duration) Sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.total.sample(now)
}

// progress reports whether every message that this run queued has come back.
func (m *meter) progress() (received int64, caughtUp bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := m.total.counts
	return counts.Received, m.total.deliveries.TotalCount() >= counts.Sent-counts.Nacked-counts.Returned
}
