package streams

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/internal/wire"
	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/generator"
	"github.com/kancilmq/kancil/test/internal/harness"
)

// Each benchmark is one run of a fixed number of messages:
//
//	go test ./test/streams -run '^$' -bench . -benchtime 1x -timeout 30m [-scale 0.01]
var scale = flag.Float64("scale", 1, "multiplies the benchmarks' message counts")

func scaled(n int) int { return max(int(float64(n)**scale), 1) }

const (
	smallBodyBytes = 16
	workBodyBytes  = 1024
)

// eachSize runs a benchmark on small messages and on fewer large ones.
func eachSize(b *testing.B, run func(b *testing.B, count, bodyBytes int)) {
	b.Run("16B", func(b *testing.B) { generator.Measure(b, func() { run(b, scaled(10_000_000), smallBodyBytes) }) })
	b.Run("1KiB", func(b *testing.B) { generator.Measure(b, func() { run(b, scaled(1_000_000), workBodyBytes) }) })
}

// replay reads a stream from its start, alone if group is empty.
func (c *client) replay(b *testing.B, stream, group string, count int) time.Duration {
	arguments := wire.Table(nil).Append("x-stream-offset", wire.String("first"))
	if group != "" {
		arguments = arguments.Append("x-stream-group", wire.String(group))
	}
	return generator.Timed(b, generator.Receiver(b, c.broker, generator.Intake{Queue: stream, Count: count, Arguments: arguments}))
}

// BenchmarkReplay fills a stream with 1000 messages unconfirmed, and reads it with
// 1000 unacknowledged: alone and as a group in turn, taking the median of three.
func BenchmarkReplay(b *testing.B) {
	eachSize(b, func(b *testing.B, count, bodyBytes int) {
		c := connect(b, harness.Start(b))
		name := c.stream()
		generator.ReportRate(b, count, generator.Timed(b, generator.Publisher(b, c.broker, generator.QueueLoad(name, count, bodyBytes))), "fill/s")
		var plain, grouped []time.Duration
		for range 3 {
			if plain = append(plain, c.replay(b, name, "", count)); !harness.External() {
				grouped = append(grouped, c.replay(b, name, harness.Name("g"), count))
			}
		}
		generator.ReportRate(b, count, median(plain), "replay/s")
		if grouped != nil {
			generator.ReportRate(b, count, median(grouped), "group/s")
			b.ReportMetric(median(plain).Seconds()/median(grouped).Seconds(), "group/replay")
		}
	})
}

func median(all []time.Duration) time.Duration { return slices.Sorted(slices.Values(all))[len(all)/2] }

// BenchmarkSeek times basic.consume until the first delivery, at random places in
// 100 million small messages under a small budget: after the fill, and again
// after a restart. The operating system's cache stays as it is.
func BenchmarkSeek(b *testing.B) {
	const publishers = 4 // so that the fill does not wait for each sync
	generator.Measure(b, func() {
		each := scaled(100_000_000 / publishers)
		broker := harness.StartProcess(b, "vm_memory_high_watermark.absolute = 128MB")
		name := connect(b, broker).stream()
		var parts []func() error
		for range publishers {
			parts = append(parts, generator.Publisher(b, broker, generator.QueueLoad(name, each, smallBodyBytes)))
		}
		count, began := publishers*each, time.Now()
		took := generator.Timed(b, parts...)
		generator.ReportRate(b, count, took, "fill/s")
		b.ReportMetric(float64(broker.DiskBytes())/float64(count), "disk-B/msg")

		seek := func(prefix string) {
			c := connect(b, broker)
			c.publish(name, "end") // so that every time has a message
			must(b, c.Qos(1, 0, false))
			c.timeSeeks(b, name, prefix+"offset", func() (amqp.Table, int64, int64) {
				offset := rand.Int64N(int64(count))
				return from(offset), offset, offset
			})
			c.timeSeeks(b, name, prefix+"time", func() (amqp.Table, int64, int64) {
				at := began.Add(rand.N(took)).Truncate(time.Second)
				if at.After(began.Add(time.Second)) {
					return from(at), 1, int64(count)
				}
				return from(at), 0, int64(count)
			})
			generator.ReportPeakMemory(b, broker, prefix+"peak-RSS-MiB")
		}
		seek("")
		broker.Terminate()
		stopped := time.Now()
		broker.Restart()
		b.ReportMetric(time.Since(stopped).Seconds(), "restart-s")
		seek("restarted-")
	})
}

// timeSeeks draws positions, each with the bounds of the offset that it must lead to.
func (c *client) timeSeeks(b *testing.B, stream, unit string, draw func() (position amqp.Table, least, most int64)) {
	times := make([]time.Duration, 200)
	for i := range times {
		position, least, most := draw()
		began := time.Now()
		deliveries, err := c.Consume(stream, "seeker", false, false, false, false, position)
		must(b, err)
		d := expect.Receive(b, deliveries)
		times[i] = time.Since(began)
		if offset := offsetOf(b, d); offset < least || offset > most {
			b.Fatalf("%v led to offset %d", position, offset)
		}
		must(b, c.Cancel("seeker", false))
		must(b, d.Ack(false))
	}
	b.ReportMetric(median(times).Seconds()*1000, unit+"-p50-ms")
	b.ReportMetric(slices.Max(times).Seconds()*1000, unit+"-max-ms")
}

// BenchmarkWorkBesideAReplay runs a work queue of persistent 1 KiB messages alone,
// and while a stream that is larger than the budget is read from its start again
// and again. It takes the median of three rounds.
func BenchmarkWorkBesideAReplay(b *testing.B) {
	generator.Measure(b, func() {
		stored, count := scaled(1_000_000), scaled(2_000_000)
		c := connect(b, harness.StartProcess(b, "vm_memory_high_watermark.absolute = 512MB"))
		stream, queue := c.stream(), c.queue()
		generator.Timed(b, generator.Publisher(b, c.broker, generator.QueueLoad(stream, stored, workBodyBytes)))
		work := func() []func() error {
			return []func() error{
				generator.Publisher(b, c.broker, generator.QueueLoad(queue, count, workBodyBytes)),
				generator.Receiver(b, c.broker, generator.Intake{Queue: queue, Count: count}),
			}
		}
		var workAlone, replayAlone, workBeside, replayBeside []time.Duration
		for range 3 {
			workAlone = append(workAlone, generator.Timed(b, work()...))
			replayAlone = append(replayAlone, c.replay(b, stream, "", stored))

			type result struct {
				at  time.Time
				err error
			}
			parts := work()
			results, began := make(chan result, len(parts)), time.Now()
			for _, part := range parts {
				go func() {
					err := part()
					results <- result{time.Now(), err}
				}()
			}
			// The last pass outlasts the work, so only the first one counts.
			for first := true; first || len(results) < len(parts); first = false {
				if took := c.replay(b, stream, "", stored); first {
					replayBeside = append(replayBeside, took)
				}
			}
			var last result
			for range parts {
				last = <-results
				must(b, last.err)
			}
			workBeside = append(workBeside, last.at.Sub(began))
		}
		generator.ReportRate(b, count, median(workAlone), "work-alone/s")
		generator.ReportRate(b, count, median(workBeside), "work-beside/s")
		generator.ReportRate(b, stored, median(replayAlone), "replay-alone/s")
		generator.ReportRate(b, stored, median(replayBeside), "replay-beside/s")
		// At 1 or more, the replay cost the work no more than the share of the machine that it used.
		b.ReportMetric(median(workAlone).Seconds()/median(workBeside).Seconds()+median(replayAlone).Seconds()/median(replayBeside).Seconds(), "sum-of-shares")
	})
}
