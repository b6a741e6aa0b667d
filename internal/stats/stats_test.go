package stats

import (
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const roomy = 1 << 20

func newMeter(s *Sampler, parent *Meter, gauge Gauge) *Meter {
	m := new(Meter)
	m.Init(s, parent, gauge)
	return m
}

// run publishes at a rate through some meters, and samples as a broker does.
func run(s *Sampler, span time.Duration, perSecond int, meters ...*Meter) {
	for range span / SamplePeriod {
		time.Sleep(SamplePeriod)
		for _, m := range meters {
			m.Add(Publish, perSecond)
		}
		s.Sample()
	}
}

func wantRate(t *testing.T, r Reading, want float64) {
	t.Helper()
	if got := r.Rate(Publish); math.Abs(got-want) > want/100 {
		t.Fatalf("the rate is %v, want %v", got, want)
	}
}

func TestARateFollowsTheTraffic(t *testing.T) {
	for name, historyBytes := range map[string]int64{"with history": roomy, "without": 0} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := NewSampler(historyBytes)
				m := newMeter(s, nil, nil)
				wantRate(t, m.Read(), 0)
				for _, rate := range []int{100, 7, 0, 3000, 0} {
					run(s, 11*time.Second, rate, m)
					for range 200 {
						run(s, time.Second, rate, m)
						wantRate(t, m.Read(), float64(rate))
					}
				}
			})
		})
	}
}

func TestABurstAfterALongSilenceShowsAtOnceAndFades(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSampler(roomy)
		m := newMeter(s, nil, nil)
		run(s, time.Minute, 10, m)
		run(s, 2*time.Hour, 0, m)
		m.Add(Publish, 500)
		wantRate(t, m.Read(), 100)
		run(s, 11*time.Second, 0, m)
		wantRate(t, m.Read(), 0)
	})
}

func TestHistoryReachesBackAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSampler(roomy)
		m := newMeter(s, nil, nil)
		run(s, 3*time.Hour, 1, m)
		r := m.Read()
		for _, c := range []struct {
			age, step time.Duration
			points    int
			slack     int64
		}{{time.Minute, 5 * time.Second, 13, 5}, {time.Hour, time.Minute, 61, 60}, {8 * time.Hour, time.Minute, 61, 60}} {
			points := r.History(Publish, c.age, c.step)
			if len(points) != c.points {
				t.Errorf("%v has %d points, want %d", c.age, len(points), c.points)
			}
			for _, p := range points {
				if want := r.Values[Publish] - (points[0].UnixMilli-p.UnixMilli)/1000; p.Value > want || p.Value < want-c.slack {
					t.Errorf("%v has a point of %d, want up to %d less than %d", c.age, p.Value, c.slack, want)
				}
			}
		}
	})
}

type fixedLevels struct{ ready int }

func (l *fixedLevels) Levels() (ready, unacked, waiting int) { return l.ready, 0, 0 }

func TestSumsAreCurrentAndKeepTheCountsOfWhatHasGone(t *testing.T) {
	s := NewSampler(roomy)
	root := newMeter(s, nil, nil)
	vhost, depth := newMeter(s, root, nil), &fixedLevels{5}
	queue := newMeter(s, vhost, depth)
	queue.Add(Enqueue, 5)
	newMeter(s, root, &fixedLevels{2}).Add(Enqueue, 2)
	want := func(m *Meter, enqueued, ready int64) {
		t.Helper()
		if r := m.ReadSum(); r.Values[Enqueue] != enqueued || r.Values[Ready] != ready {
			t.Errorf("%d enqueued and %d ready, want %d and %d", r.Values[Enqueue], r.Values[Ready], enqueued, ready)
		}
	}
	want(vhost, 5, 5)
	want(root, 7, 7)
	depth.ready = 0
	queue.Touch()
	want(root, 7, 2)
}

func TestNoCountIsLostToASampleUnderWay(t *testing.T) {
	const writers, each = 4, 20_000
	s := NewSampler(roomy)
	root := newMeter(s, nil, nil)
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			m := newMeter(s, root, nil)
			for i := range each {
				if m.Add(Ack, 1); i%1000 == 0 {
					s.Sample()
				}
			}
		})
	}
	group.Wait()
	if got := root.ReadSum().Values[Ack]; got != writers*each {
		t.Errorf("the sum is %d, want %d", got, writers*each)
	}
}

func TestHistoriesKeepToTheirBudgetAndEndWithTheTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const histories, sampleBytes = 3, 8 * int64(1+Figures)
		s := NewSampler(histories * historyBytesMax)
		meters := make([]*Meter, 20)
		for i := range meters {
			meters[i] = newMeter(s, nil, nil)
		}
		run(s, 2*time.Hour, 1, meters...)
		long := 0
		for _, m := range meters {
			if held := int64(cap(m.record.samples)) * sampleBytes; held > historyBytesMax+historyBytesMax/2 {
				t.Errorf("a meter holds %d bytes", held)
			} else if held > 4*sampleBytes {
				long++
			}
		}
		if long != histories {
			t.Errorf("%d meters have a history, want %d", long, histories)
		}
		if run(s, 61*time.Minute, 0); len(s.historic)+len(s.changed)+len(s.touched) > 0 {
			t.Error("the sampler still holds meters that have been idle for an hour")
		}
	})
}

func TestAHistogramsBoundsAreInclusive(t *testing.T) {
	var h Histogram
	for _, d := range []time.Duration{0, smallestBucket, smallestBucket + 1, time.Minute} {
		h.Observe(d)
	}
	count, sum, upTo := h.Read()
	if count != 4 || math.Abs(sum-60) > 0.001 || upTo[64e-6] != 2 || upTo[128e-6] != 3 || upTo[8.388608] != 3 {
		t.Errorf("count %d, sum %v, buckets %v", count, sum, upTo)
	}
}
