//go:build faults && linux

// Package faults kills, freezes, partitions and restarts real nodes under load, on a
// schedule drawn from a seed. `make faults` runs it, and takes DURATION, SEED and NODES.
package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/workload"
)

var (
	duration  = flag.Duration("duration", 10*time.Minute, "how long to go on")
	seed      = flag.Uint64("seed", 0, "the schedule's; 0 draws one")
	nodeCount = flag.Int("nodes", 3, "3 or 5")
)

type nodes = []*harness.Broker

// A fault is done to its victims, whose clients may lose their connections.
type fault struct {
	name    string
	victims func(all int) int
	begin   func(w *network, victims, others nodes)
	// total is set if no majority is left, so that any node may close its clients.
	total bool
}

func one(int) int          { return 1 }
func two(int) int          { return 2 }
func majority(all int) int { return all/2 + 1 }
func every(all int) int    { return all }

func each(harm func(*harness.Broker)) func(*network, nodes, nodes) {
	return func(_ *network, victims, _ nodes) {
		for _, n := range victims {
			harm(n)
		}
	}
}

var faults = []fault{
	{"kill", one, each((*harness.Broker).Kill), false},
	{"freeze", one, each((*harness.Broker).Freeze), false},
	{"restart", one, each((*harness.Broker).Terminate), false},
	{"isolate", one, func(w *network, victims, others nodes) { w.cut(victims, others); w.cut(others, victims) }, false},
	{"cut outbound", one, func(w *network, victims, others nodes) { w.cut(victims, others) }, false},
	{"cut inbound", one, func(w *network, victims, others nodes) { w.cut(others, victims) }, false},
	{"cut one link", two, func(w *network, ends, _ nodes) { w.cut(ends[:1], ends[1:]); w.cut(ends[1:], ends[:1]) }, false},
	{"cut half a link", two, func(w *network, ends, _ nodes) { w.cut(ends[:1], ends[1:]) }, false},
	{"kill a majority", majority, each((*harness.Broker).Kill), true},
	{"kill all", every, each((*harness.Broker).Kill), true},
}

// holds fall on both sides of an election, of a node counting as down, of its
// closing its clients, and of the others giving it up.
var holds = []time.Duration{300 * time.Millisecond, time.Second, 2 * time.Second, 4 * time.Second, 7 * time.Second}

// outlast is the hold from which the other nodes must get on before the fault ends.
const outlast = 3 * time.Second

func TestNoFaultBreaksAPromise(t *testing.T) {
	if *nodeCount < 3 {
		t.Fatal("a cluster that survives a fault has at least 3 nodes")
	}
	if *seed == 0 {
		*seed = 1 + rand.Uint64N(1e9)
	}
	fmt.Printf("SEED=%d NODES=%d DURATION=%v\n", *seed, *nodeCount, *duration)
	random := rand.New(rand.NewPCG(*seed, 0))

	becomeRouter(t)
	c := harness.PrepareCluster(t, *nodeCount, "loopback_users = none")
	for _, n := range c.Nodes {
		n.Lifetime = *duration + 5*time.Minute
	}
	w := isolate(t, c)
	c.Start()
	load := workload.Start(t, c.Nodes, workload.Options{Queues: 6, BodyBytes: 500, Rate: 1000, Window: 2000})

	tallies := map[string]*tally{}
	var round []int
	for began := time.Now(); time.Since(began) < *duration && load.Sound() && !t.Failed(); round = round[1:] {
		if len(round) == 0 {
			round = random.Perm(len(faults))
		}
		f := faults[round[0]]
		order := slices.Clone(c.Nodes)
		random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		victims := order[:f.victims(len(order))]
		hold := time.Duration(float64(holds[random.IntN(len(holds))]) * (0.75 + random.Float64()/2)).Round(time.Millisecond)
		rest := time.Duration(random.Int64N(int64(4 * time.Second)))

		fmt.Printf("%s %-15s %-14s for %-7v", time.Now().Format("15:04:05.000"), f.name, names(victims), hold)
		before := load.Counts()
		wait, measured := inflict(c, w, load, f, victims, hold, rest)
		closed := load.Counts().Disconnections - before.Disconnections
		if tallies[f.name] == nil {
			tallies[f.name] = new(tally)
		}
		tallies[f.name].add(wait, measured, closed)
		if fmt.Printf(" %2d connections closed", closed); measured {
			fmt.Printf(", longest confirm wait %v", wait.Round(time.Millisecond))
		}
		fmt.Println()
	}
	fmt.Printf("\n%+v\n\n%s\n", load.Finish(c.Nodes[0]), table(tallies))
}

// inflict returns the longest wait for a confirm on the other nodes, from the fault
// to the end of the rest after it, unless those were no majority.
func inflict(c *harness.Cluster, w *network, load *workload.Load, f fault, victims nodes, hold, rest time.Duration) (wait time.Duration, measured bool) {
	others := c.Except(victims...)
	if f.total {
		others = nil
	}
	load.Disturb(c.Except(others...)...)
	f.begin(w, victims, others)
	if time.Sleep(hold); hold >= outlast {
		load.AwaitProgress(others...)
	}
	w.heal()
	for _, n := range victims {
		if n.Running() {
			n.Thaw()
		}
	}
	c.Start()
	time.Sleep(rest)
	return load.Calm(), len(others) > 0
}

func names(all nodes) (list string) {
	for _, n := range all {
		list += n.Name + " "
	}
	return list
}
