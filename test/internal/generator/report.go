package generator

import (
	"testing"
	"time"

	"github.com/kancilmq/kancil/test/internal/harness"
)

// Measure runs a benchmark whose figures are all its own.
func Measure(b *testing.B, run func()) {
	for b.Loop() {
		run()
	}
	b.ReportMetric(0, "ns/op") // hides it
}

// ReportRate reports a count for each second.
func ReportRate(b *testing.B, count int, took time.Duration, unit string) {
	b.ReportMetric(float64(count)/took.Seconds(), unit)
}

// ReportPeakMemory reports the broker's largest resident size, where that is known.
func ReportPeakMemory(b *testing.B, broker *harness.Broker, unit string) {
	if peak, ok := broker.PeakMemoryBytes(); ok {
		b.ReportMetric(float64(peak)/(1<<20), unit)
	}
}
