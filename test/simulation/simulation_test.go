// Package simulation runs whole clusters over a network and disks in memory, on a
// fake clock. A seed decides the cluster's shape, the faults and what the clients
// do. It does not decide how goroutines are scheduled, nor Raft's timeouts, so a
// failure may need -count to come again.
package simulation

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var (
	seeds   = flag.Int("seeds", 0, "how many seeds to run, in place of the usual few")
	first   = flag.Uint64("seed", 1, "the first seed")
	verbose = flag.Bool("log", false, "print the faults and the nodes' logs")
)

func eachSeed(t *testing.T, usual int, run func(t *testing.T, seed uint64)) {
	if testing.Short() {
		usual = max(usual/4, 1)
	}
	for i := range uint64(cmp.Or(*seeds, usual)) {
		seed := *first + i
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				// The nodes' timers would keep the fake clock running for ever.
				defer time.AfterFunc(30*time.Minute, func() { panic(fmt.Sprintf("seed %d hangs", seed)) }).Stop()
				run(t, seed)
			})
		})
	}
}

func report(t *testing.T, w *world) {
	t.Helper()
	if faults := w.history.violations(); len(faults) > 0 {
		t.Errorf("seed %d:\n%s", w.seed, strings.Join(faults[:min(len(faults), 10)], "\n"))
	}
	if t.Failed() || *verbose {
		t.Logf("%s\n%s", w.history.summary(), w.log.String())
	}
}

func TestThePromisesHoldThroughAnyFaults(t *testing.T) {
	eachSeed(t, 16, func(t *testing.T, seed uint64) {
		w := newWorld(t, seed, false)
		w.run(w.storm)
		report(t, w)
	})
}

func TestClientsOfOtherNodesBarelyNoticeOneThatFails(t *testing.T) {
	eachSeed(t, 8, func(t *testing.T, seed uint64) {
		w := newWorld(t, seed, false)
		w.run(w.oneFailure)
		report(t, w)
	})
}

func TestTheCheckerNoticesConfirmsThatComeBeforeTheCommit(t *testing.T) {
	const tries = 30
	for seed := *first; seed < *first+tries; seed++ {
		noticed := false
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, seed, true)
			w.run(w.oneFailure)
			noticed = slices.ContainsFunc(w.history.violations(), func(v string) bool { return strings.Contains(v, "confirmed and lost") })
		})
		if noticed {
			t.Logf("seed %d loses a message", seed)
			return
		}
	}
	t.Errorf("no loss is noticed in %d seeds", tries)
}
