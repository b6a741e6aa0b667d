package stats

import (
	"slices"
	"sort"
	"time"
)

const (
	rateMillis    = 5_000
	historyMillis = 3_600_000
	// historyBytesMax is the most that thin leaves of one meter's samples.
	historyBytesMax = 128 * 8 * int64(1+Figures)
)

type sample struct {
	at     int64 // Unix milliseconds
	values Values
}

// grain returns how far apart samples of an age are kept, or 0 for not at all.
func grain(age int64, historic bool) int64 {
	switch {
	case !historic && age <= rateMillis:
		return rateMillis
	case !historic || age > historyMillis:
		return 0
	case age <= rateMillis:
		return 1
	case age <= 120_000:
		return 5_000
	}
	return 60_000
}

// thin keeps the last sample of each grain, and the last of those that are too old.
func (r *record) thin(now int64, historic bool) {
	kept := r.samples[:0]
	for i, s := range r.samples {
		if i+1 < len(r.samples) {
			next := r.samples[i+1].at
			g, nextGrain := grain(now-s.at, historic), grain(now-next, historic)
			if g == nextGrain && (g == 0 || s.at/g == next/g) {
				r.partial = r.partial || g == 0
				continue
			}
		}
		kept = append(kept, s)
	}
	if r.samples = kept; cap(kept) > 4*len(kept) {
		r.samples = slices.Clone(kept)
	}
}

// A Reading is a meter's figures at one moment, with their past.
type Reading struct {
	Values
	at      int64
	samples []sample
	partial bool
}

// before returns the last sample up to a time, if the past is known that far back.
func (r *Reading) before(at int64) (s sample, known bool) {
	i := sort.Search(len(r.samples), func(i int) bool { return r.samples[i].at > at })
	if i == 0 {
		return sample{}, !r.partial
	}
	return r.samples[i-1], true
}

// Rate returns by how much a figure has changed a second, over the last five
// seconds or up to twice that.
func (r *Reading) Rate(figure Figure) float64 {
	from := r.at - rateMillis
	s, known := r.before(from)
	if !known {
		s = r.samples[0]
	}
	if s.at > from-rateMillis {
		from = s.at // an older sample held until about then
	}
	return float64(r.Values[figure]-s.values[figure]) * 1000 / float64(max(r.at-from, 1))
}

// A Point is a figure at a time.
type Point struct {
	UnixMilli int64
	Value     int64
}

// History returns a figure at even steps back from now, newest first, as far as
// an age and as far as it is known. That is at most an hour, in steps of five
// seconds for two minutes and of a minute beyond.
func (r *Reading) History(figure Figure, age, step time.Duration) []Point {
	points := []Point{{r.at, r.Values[figure]}}
	stride := max(step, SamplePeriod).Milliseconds()
	for back := stride; back <= min(age.Milliseconds(), historyMillis); back += stride {
		s, known := r.before(r.at - back)
		if !known {
			break
		}
		points = append(points, Point{r.at - back, s.values[figure]})
	}
	return points
}
