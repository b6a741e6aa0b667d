package shard

import "sync/atomic"

// A Window limits the unsettled messages of several consumers together, on any
// queues. Its holder resumes them when it raises the limit or settles. The zero
// value, like nil, limits nothing.
type Window struct {
	limit atomic.Int64
	used  atomic.Int64
}

// SetLimit changes the limit at once. 0 removes it.
func (w *Window) SetLimit(limit int) { w.limit.Store(int64(limit)) }

// Limit returns the limit, or 0.
func (w *Window) Limit() int {
	if w == nil {
		return 0
	}
	return int(w.limit.Load())
}

// Used returns the messages that count against the limit.
func (w *Window) Used() int { return int(w.used.Load()) }

// Limited reports whether there is a limit.
func (w *Window) Limited() bool { return w != nil && w.limit.Load() > 0 }

// Take counts one more message, if that is within the limit.
func (w *Window) Take() bool {
	for {
		used, limit := w.used.Load(), w.limit.Load()
		if limit > 0 && used >= limit {
			return false
		}
		if w.used.CompareAndSwap(used, used+1) {
			return true
		}
	}
}

// Add counts messages whatever the limit, or with a negative count lets them go.
func (w *Window) Add(count int) {
	if w != nil {
		w.used.Add(int64(count))
	}
}
