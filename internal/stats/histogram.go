package stats

import (
	"math/bits"
	"sync/atomic"
	"time"
)

const (
	smallestBucket = 64 * time.Microsecond
	buckets        = 18 // which double, up to eight seconds
)

// A Histogram counts durations. The zero value is ready, for any goroutine.
type Histogram struct {
	counts [buckets + 1]atomic.Uint64
	sum    atomic.Int64
}

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) {
	h.counts[min(bits.Len64(uint64(max(d-1, 0)/smallestBucket)), buckets)].Add(1)
	h.sum.Add(int64(d))
}

// Read returns the number of durations, their sum, and how many were up to each
// of some bounds. Times are seconds.
func (h *Histogram) Read() (count uint64, sum float64, upTo map[float64]uint64) {
	upTo = make(map[float64]uint64, buckets)
	for i := range h.counts {
		if count += h.counts[i].Load(); i < buckets {
			upTo[(smallestBucket << i).Seconds()] = count
		}
	}
	return count, time.Duration(h.sum.Load()).Seconds(), upTo
}
