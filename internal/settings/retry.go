package settings

import "math"

// A RetryKind says which requeues wait.
type RetryKind string

// The kinds of retry.
const (
	RetryAll      RetryKind = "all"
	RetryFailed   RetryKind = "failed"   // reject, and a lost consumer
	RetryReturned RetryKind = "returned" // nack
	RetryDisabled RetryKind = "disabled"
)

// Retry says how long a requeued message waits.
type Retry struct {
	Kind          RetryKind
	Min           int64 // 0 turns retries off
	Max           int64
	Multiplier    float64 // 0 for linear growth
	JitterPercent float64
}

const exponentialMax = 3_600_000

func (r *Retry) on() bool { return r.Min > 0 && r.Kind != RetryDisabled }

// Covers reports whether a requeue of one kind, failed or returned, waits.
func (r *Retry) Covers(kind RetryKind) bool { return r.on() && (r.Kind == RetryAll || r.Kind == kind) }

// Wait returns the time before retry n, counted from 1. Jitter moves it either
// way, by a draw from -1 to 1, and never past a stated maximum.
func (r *Retry) Wait(n uint32, draw float64) int64 {
	wait, most := float64(r.Min)*float64(n), r.Min
	if r.Multiplier != 0 {
		wait, most = float64(r.Min)*math.Pow(r.Multiplier, float64(n-1)), max(r.Min, exponentialMax)
	}
	if r.Max != None {
		most = r.Max
	}
	wait = min(wait, float64(most)) * (1 + draw*r.JitterPercent/100)
	if r.Max != None {
		wait = min(wait, float64(r.Max))
	}
	return int64(math.Round(wait))
}
