package stats

import (
	"sync"
	"time"
)

// SamplePeriod is how often Sample should be called.
const SamplePeriod = time.Second

// A Sampler sums and samples the meters of one broker.
type Sampler struct {
	listMu  sync.Mutex // taken last of all locks
	touched []*Meter

	mu         sync.Mutex // guards the rest, and the records; taken before those of gauges
	changed    []*Meter   // since the last sample
	historic   map[*record]struct{}
	historyMax int
}

// A record is what a sampler knows of a meter.
type record struct {
	own      Values // as last collected
	children *Values
	changed  bool
	samples  []sample // oldest first; there is one only where something changed
	partial  bool     // samples from before the first have been dropped
}

// NewSampler returns a sampler whose histories take about so much memory. Meters
// beyond that have rates only.
func NewSampler(historyBytes int64) *Sampler {
	return &Sampler{historic: map[*record]struct{}{}, historyMax: int(historyBytes / historyBytesMax)}
}

func (s *Sampler) enlist(m *Meter) {
	s.listMu.Lock()
	defer s.listMu.Unlock()
	s.touched = append(s.touched, m)
}

func (s *Sampler) changeLocked(m *Meter) *record {
	if m.record == nil {
		m.record = new(record)
	}
	if !m.record.changed {
		m.record.changed, s.changed = true, append(s.changed, m)
	}
	return m.record
}

// collectLocked passes on to parents what has been counted.
func (s *Sampler) collectLocked() {
	s.listMu.Lock()
	touched := s.touched
	s.touched = nil
	s.listMu.Unlock()
	for _, m := range touched {
		m.touched.Store(false)
		own, r := m.own(), s.changeLocked(m)
		for p := m.parent; p != nil; p = p.parent {
			sum := s.changeLocked(p)
			if sum.children == nil {
				sum.children = new(Values)
			}
			for i := range own {
				sum.children[i] += own[i] - r.own[i]
			}
		}
		r.own = own
	}
}

func (r *record) total(own Values) Values {
	if r != nil && r.children != nil {
		for i := range own {
			own[i] += r.children[i]
		}
	}
	return own
}

// Sample notes the figures that have changed.
func (s *Sampler) Sample() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collectLocked()
	now := time.Now().UnixMilli()
	for _, m := range s.changed {
		r := m.record
		_, historic := s.historic[r]
		if !historic && (r.children != nil || len(s.historic) < s.historyMax && len(r.samples) > 2) {
			s.historic[r], historic = struct{}{}, true
		}
		r.changed, r.samples = false, append(r.samples, sample{now, r.total(r.own)})
		r.thin(now, historic)
	}
	s.changed = nil
	for r := range s.historic {
		if now-r.samples[len(r.samples)-1].at > historyMillis {
			r.thin(now, false)
			delete(s.historic, r)
		}
	}
}

// Read returns the figures of a meter that is no parent.
func (m *Meter) Read() Reading { return m.read(false) }

// ReadSum returns the figures of a parent.
func (m *Meter) ReadSum() Reading { return m.read(true) }

func (m *Meter) read(collect bool) Reading {
	s := m.sampler
	s.mu.Lock()
	defer s.mu.Unlock()
	if collect {
		s.collectLocked()
	}
	reading := Reading{Values: m.record.total(m.own()), at: time.Now().UnixMilli()}
	if r := m.record; r != nil {
		reading.samples, reading.partial = append(reading.samples, r.samples...), r.partial
	}
	return reading
}

// Still reports whether every rate of a meter that is no parent is zero. It may
// miss some that are, and costs much less than Read.
func (m *Meter) Still(now time.Time) bool {
	m.sampler.mu.Lock()
	defer m.sampler.mu.Unlock()
	r := m.record
	return !m.touched.Load() && (r == nil || !r.changed && r.samples[len(r.samples)-1].at <= now.UnixMilli()-rateMillis)
}
