package cluster

import (
	"flag"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kancilmq/kancil/test/internal/generator"
)

var backlogGibibytes = flag.Int("backlog", 4, "the `GiB` that a replaced node catches up with")

// BenchmarkIdle reports the processor time of three nodes together, with queues that nobody uses.
func BenchmarkIdle(b *testing.B) {
	const settling, period = 10 * time.Second, 30 * time.Second
	for _, queues := range []int{10, 10_000} {
		b.Run("queues="+strconv.Itoa(queues), func(b *testing.B) {
			c := start(b)
			connection := connect(b, c.Nodes[0])
			const declarers = 10
			var parts []func() error
			for first := range declarers {
				ch, err := connection.Channel()
				must(b, err)
				parts = append(parts, func() (err error) {
					for i := first; i < queues && err == nil; i += declarers {
						_, err = ch.QueueDeclare("idle-"+strconv.Itoa(i), true, false, false, false, nil)
					}
					return err
				})
			}
			generator.Timed(b, parts...)
			must(b, connection.Close())
			time.Sleep(settling)
			used := func() (total time.Duration) {
				for _, node := range c.Nodes {
					total += node.ProcessorTime()
				}
				return total
			}
			before := used()
			for b.Loop() {
				time.Sleep(period)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric((used()-before).Seconds()*1000/b.Elapsed().Seconds(), "cpu-ms/s")
		})
	}
}

// BenchmarkReplacedNode reports how long a node with an empty disk takes to become
// a voter of every shard, while a publisher and a consumer go as fast as they can.
func BenchmarkReplacedNode(b *testing.B) {
	const shards, backlogBodyBytes, baseline = 6, 16 << 10, 10 * time.Second
	c := start(b, "vm_memory_high_watermark.absolute = 256MB", fmt.Sprint("cluster.shards = ", shards))
	near, far, replaced := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	ch := channel(b, near)
	var fillers []func() error
	for shard := range shards {
		queue := fmt.Sprint("backlog-", shard)
		declare(b, ch, queue)
		fillers = append(fillers, generator.Publisher(b, near, generator.QueueLoad(queue, *backlogGibibytes<<30/backlogBodyBytes/shards, backlogBodyBytes)))
	}
	generator.Timed(b, fillers...)

	declare(b, ch, "traffic")
	const endless = 1 << 40
	var passed atomic.Int64
	failed := make(chan error, 2)
	for _, part := range []func() error{
		generator.Publisher(b, near, generator.QueueLoad("traffic", endless, 1<<10)),
		generator.Receiver(b, far, generator.Intake{Queue: "traffic", Count: endless, Observe: func(time.Time, []byte) { passed.Add(1) }}),
	} {
		go func() { failed <- part() }() // it ends when the benchmark closes its socket
	}
	time.Sleep(baseline)
	rateBefore := float64(passed.Load()) / baseline.Seconds()

	var passedMeanwhile int64
	for b.Loop() {
		b.StopTimer()
		loseDisk(b, replaced)
		awaitDown(b, near, replaced)
		ctl(b, near, "forget_cluster_node", replaced.Name)
		awaitWhole(b, near, 2)
		b.StartTimer()
		passedMeanwhile -= passed.Load()
		replaced.Restart()
		for get[status](b, near, "/cluster").whole(3) != nil {
			select {
			case err := <-failed: // also at the end of the generator's lifetime
				b.Fatalf("the traffic has stopped: %v", err)
			case <-time.After(200 * time.Millisecond):
			}
		}
		passedMeanwhile += passed.Load()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/catch-up")
	b.ReportMetric(rateBefore, "msg/s-before")
	b.ReportMetric(float64(passedMeanwhile)/b.Elapsed().Seconds(), "msg/s-meanwhile")
	for _, node := range c.Nodes {
		if peak, known := node.PeakMemoryBytes(); known {
			b.ReportMetric(float64(peak>>20), "peak-MiB-"+node.Name)
		}
	}
}
