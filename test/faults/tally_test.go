//go:build faults && linux

package faults

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// waitTarget is reported and not enforced, since a busy machine misses it.
const waitTarget = 2 * time.Second

// A tally is the cases of one kind of fault.
type tally struct {
	cases, closed, late int
	waits               []time.Duration // the longest of each case
}

func (t *tally) add(wait time.Duration, measured bool, closed int) {
	t.cases++
	t.closed += closed
	if !measured {
		return
	}
	if t.waits = append(t.waits, wait); wait > waitTarget {
		t.late++
	}
}

func table(tallies map[string]*tally) string {
	var text strings.Builder
	text.WriteString("The longest wait for a confirm on an undisturbed node, in each case of a fault:\n")
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(columns, "fault\tcases\tconnections closed\tleast\tmedian\t90%%\tmost\tover %v\n", waitTarget)
	for _, f := range faults {
		t := tallies[f.name]
		if t == nil {
			continue
		}
		fmt.Fprintf(columns, "%s\t%d\t%d\t", f.name, t.cases, t.closed)
		if len(t.waits) == 0 {
			fmt.Fprintln(columns, "-\t-\t-\t-\t-")
			continue
		}
		slices.Sort(t.waits)
		for _, percent := range []int{0, 50, 90, 100} {
			fmt.Fprintf(columns, "%v\t", t.waits[min(len(t.waits)*percent/100, len(t.waits)-1)].Round(time.Millisecond))
		}
		fmt.Fprintln(columns, t.late)
	}
	_ = columns.Flush() // a builder never fails
	return text.String()
}
