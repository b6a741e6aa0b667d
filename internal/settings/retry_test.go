package settings

import (
	"math"
	"testing"
)

func TestWaitBeforeARetry(t *testing.T) {
	const hour = 3_600_000
	for _, c := range []struct {
		name  string
		retry Retry
		draw  float64
		waits map[uint32]int64 // by the number of the retry
	}{
		{"linear with no max stays at min", Retry{Min: 100, Max: None}, 0, map[uint32]int64{1: 100, 2: 100, math.MaxUint32: 100}},
		{"linear", Retry{Min: 100, Max: 350}, 0, map[uint32]int64{1: 100, 2: 200, 3: 300, 4: 350, math.MaxUint32: 350}},
		{"exponential", Retry{Min: 100, Max: 1000, Multiplier: 3}, 0, map[uint32]int64{1: 100, 2: 300, 3: 900, 4: 1000}},
		{"a fraction rounds", Retry{Min: 5, Max: None, Multiplier: 1.5}, 0, map[uint32]int64{1: 5, 2: 8, 3: 11}},
		{"a multiplier of 1", Retry{Min: 100, Max: 1000, Multiplier: 1}, 0, map[uint32]int64{1: 100, 9: 100}},
		{"exponential with no max stops at an hour", Retry{Min: 1000, Max: None, Multiplier: 1000}, 0, map[uint32]int64{2: 1e6, 3: hour, math.MaxUint32: hour}},
		{"or at a min above that", Retry{Min: 2 * hour, Max: None, Multiplier: 2}, 0, map[uint32]int64{1: 2 * hour, 5: 2 * hour}},
		{"the largest values", Retry{Min: MillisMax, Max: MillisMax, Multiplier: 1000, JitterPercent: 100}, 1, map[uint32]int64{math.MaxUint32: MillisMax}},
		{"jitter down, also from the max", Retry{Min: 100, Max: 200, JitterPercent: 20}, -1, map[uint32]int64{1: 80, 2: 160, 3: 160}},
		{"jitter up, but not past the max", Retry{Min: 100, Max: 200, JitterPercent: 20}, 1, map[uint32]int64{1: 120, 2: 200}},
		{"jitter up with no max", Retry{Min: 100, Max: None, JitterPercent: 50}, 0.5, map[uint32]int64{1: 125, 7: 125}},
		{"all of it down", Retry{Min: 100, Max: None, JitterPercent: 100}, -1, map[uint32]int64{1: 0}},
	} {
		for n, want := range c.waits {
			if got := c.retry.Wait(n, c.draw); got != want {
				t.Errorf("%s: retry %d waits %d ms, want %d", c.name, n, got, want)
			}
		}
	}
}

func TestWhichRequeuesWait(t *testing.T) {
	for _, c := range []struct {
		retry            Retry
		failed, returned bool
	}{
		{Retry{Kind: RetryAll, Min: 1}, true, true},
		{Retry{Kind: RetryFailed, Min: 1}, true, false},
		{Retry{Kind: RetryReturned, Min: 1}, false, true},
		{Retry{Kind: RetryDisabled, Min: 1}, false, false},
		{Retry{Kind: RetryAll}, false, false},
	} {
		if failed, returned := c.retry.Covers(RetryFailed), c.retry.Covers(RetryReturned); failed != c.failed || returned != c.returned {
			t.Errorf("%+v covers failed: %v, returned: %v", c.retry, failed, returned)
		}
	}
}
