// Package stats counts what happens, and remembers enough of the past for rates
// and charts.
//
// Invariant: a reading is current. Counting costs one uncontended atomic add,
// and what is idle costs nothing: sums and samples are made only from the meters
// that have been touched.
package stats

import "sync/atomic"

// A Figure is one of the numbers that a meter has.
type Figure uint8

// The figures. Those of a channel count what its client did; a vhost's and the
// broker's are the sums of their exchanges', queues' and connections'.
const (
	Publish           Figure = iota // by clients, to an exchange
	Route                           // of those, copies sent on to queues
	PublishConfirming               // of those, the ones on a channel in confirm mode
	Confirm                         // of those, acked or nacked
	ReturnUnroutable                // of those, mandatory ones that reached no queue
	DropUnroutable                  // the others that reached no queue
	Enqueue                         // into a queue, dead letters included
	Deliver
	DeliverNoAck
	Get
	GetNoAck
	GetEmpty
	Redeliver
	Ack
	BytesIn
	BytesOut

	// Levels, which also fall.
	Ready
	Unacked
	Waiting // for a retry

	Figures
)

// Values has a number for each figure.
type Values [Figures]int64

// A Gauge knows the levels of a meter.
type Gauge interface {
	// Levels may take locks under which the meter is touched.
	Levels() (ready, unacked, waiting int)
}

// A Meter has the figures of one object. Any goroutine may use it, after Init.
type Meter struct {
	counts  [Ready]atomic.Int64
	touched atomic.Bool

	sampler *Sampler
	parent  *Meter
	gauge   Gauge
	record  *record // guarded by the sampler; nil until first touched
}

// Init attaches a meter. Its figures count towards the parent's, if there is
// one. The gauge may be nil too.
func (m *Meter) Init(sampler *Sampler, parent *Meter, gauge Gauge) {
	m.sampler, m.parent, m.gauge = sampler, parent, gauge
}

// Add counts. On a nil meter it does nothing, like Touch.
func (m *Meter) Add(figure Figure, n int) {
	if m != nil && n != 0 {
		m.counts[figure].Add(int64(n))
		m.Touch()
	}
}

// Touch says that the levels may have changed.
func (m *Meter) Touch() {
	if m != nil && !m.touched.Load() && !m.touched.Swap(true) {
		m.sampler.enlist(m)
	}
}

// Count returns a figure that is not a level, of a meter that is no parent.
func (m *Meter) Count(figure Figure) int64 { return m.counts[figure].Load() }

// own returns the figures without those of children.
func (m *Meter) own() (v Values) {
	for i := range m.counts {
		v[i] = m.counts[i].Load()
	}
	if m.gauge != nil {
		ready, unacked, waiting := m.gauge.Levels()
		v[Ready], v[Unacked], v[Waiting] = int64(ready), int64(unacked), int64(waiting)
	}
	return v
}
