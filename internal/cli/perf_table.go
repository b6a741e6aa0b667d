package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/perf"
)

// perfTable prints a run's samples, with only the columns that its options
// can fill.
type perfTable struct {
	out      io.Writer
	counters []perfCounter
	delays   []perfDelay
	started  bool
	err      error // of the first failed write
}

type perfCounter struct {
	name  string
	of    func(perf.Sample) int64
	shown bool // in every row; otherwise only when it is not zero
}

type perfDelay struct {
	name string
	of   func(perf.Sample) perf.Latency
}

func newPerfTable(out io.Writer, o perf.Options) *perfTable {
	producing, consuming := o.Producers > 0, o.Consumers > 0
	confirming := producing && o.ConfirmWindow > 0
	t := &perfTable{out: out, counters: []perfCounter{
		{"sent", func(s perf.Sample) int64 { return s.Sent }, producing},
		{"confirmed", func(s perf.Sample) int64 { return s.Confirmed }, confirming},
		{"received", func(s perf.Sample) int64 { return s.Received }, consuming},
		{"nacked", func(s perf.Sample) int64 { return s.Nacked }, false},
		{"returned", func(s perf.Sample) int64 { return s.Returned }, false},
	}}
	if producing && consuming {
		t.delays = append(t.delays, perfDelay{"delivery", func(s perf.Sample) perf.Latency { return s.Delivery }})
	}
	if confirming {
		t.delays = append(t.delays, perfDelay{"confirm", func(s perf.Sample) perf.Latency { return s.Confirm }})
	}
	return t
}

func (t *perfTable) println(line string) {
	if t.err == nil {
		_, t.err = fmt.Fprintln(t.out, line)
	}
}

func (t *perfTable) printRow(s perf.Sample) {
	var heading, row, remarks strings.Builder
	column := func(width int, name, value string) {
		fmt.Fprintf(&heading, "%*s", width, name)
		fmt.Fprintf(&row, "%*s", width, value)
	}
	column(7, "time", fmt.Sprintf("%.1fs", s.End.Seconds()))
	for _, counter := range t.counters {
		if count := counter.of(s); counter.shown {
			column(13, counter.name+"/s", fmt.Sprintf("%.0f", s.PerSecond(count)))
		} else if count > 0 {
			fmt.Fprintf(&remarks, "  %d %s", count, counter.name)
		}
	}
	for _, delay := range t.delays {
		latency := delay.of(s)
		column(14, delay.name+" p50", formatLatency(latency, latency.P50))
		column(9, "p95", formatLatency(latency, latency.P95))
		column(9, "p99", formatLatency(latency, latency.P99))
	}
	if !t.started {
		t.started = true
		t.println(heading.String())
	}
	t.println(row.String() + remarks.String())
}

func (t *perfTable) printSummary(s perf.Sample) {
	if t.started {
		t.println("")
	}
	t.println(fmt.Sprintf("Summary of %.2fs", s.Length.Seconds()))
	for _, counter := range t.counters {
		if count := counter.of(s); counter.shown || count > 0 {
			t.println(fmt.Sprintf("%-10s %d messages, %.0f/s", counter.name, count, s.PerSecond(count)))
		}
	}
	for _, delay := range t.delays {
		l := delay.of(s)
		t.println(fmt.Sprintf("%-10s min %s, p50 %s, p95 %s, p99 %s, p99.9 %s, max %s", delay.name,
			formatLatency(l, l.Min), formatLatency(l, l.P50), formatLatency(l, l.P95),
			formatLatency(l, l.P99), formatLatency(l, l.P999), formatLatency(l, l.Max)))
	}
}

// formatLatency formats one value of a distribution.
func formatLatency(of perf.Latency, value time.Duration) string {
	switch {
	case of.Count == 0:
		return "-"
	case value < time.Millisecond:
		return fmt.Sprintf("%dµs", value.Microseconds())
	case value < 100*time.Millisecond:
		return fmt.Sprintf("%.2fms", value.Seconds()*1000)
	case value < time.Second:
		return fmt.Sprintf("%dms", value.Milliseconds())
	default:
		return fmt.Sprintf("%.2fs", value.Seconds())
	}
}
