package lifecycle

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/internal/wire"
	"github.com/kancilmq/kancil/test/internal/generator"
	"github.com/kancilmq/kancil/test/internal/harness"
)

// Each benchmark is one run of a fixed number of messages:
//
//	go test ./test/lifecycle -run '^$' -bench . -benchtime 1x -timeout 30m [-scale 0.01]
var (
	scale = flag.Float64("scale", 1, "multiplies the benchmarks' message counts")
	lead  = flag.Duration("lead", time.Minute, "time to publish ten million delayed messages before the first is due")
)

const (
	smallBudget    = "vm_memory_high_watermark.absolute = 128MB"
	workBodyBytes  = 1024
	smallBodyBytes = 16
)

func scaled[T int | time.Duration](n T) T { return max(T(float64(n)**scale), 1) }

// putDigits fills a field with a decimal number, padded with zeros.
func putDigits(field []byte, n int) {
	for i := len(field) - 1; i >= 0; i-- {
		field[i], n = '0'+byte(n%10), n/10
	}
}

// withKeys gives message n a key of 32 bytes made from number(n).
func withKeys(l generator.Load, number func(n int) int) generator.Load {
	key := strings.Repeat("k", 32)
	l.Properties = generator.PersistentProperties().AppendWithHeaders(nil, wire.Table(nil).Append(keyHeader, wire.String(key)))
	at := bytes.Index(l.Properties, []byte(key))
	l.Vary = func(n int, _ time.Time, properties, _ []byte) { putDigits(properties[at:at+10], number(n)) }
	return l
}

func withUniqueKeys(l generator.Load) generator.Load {
	return withKeys(l, func(n int) int { return n })
}

func withRandomPriorities(l generator.Load) generator.Load {
	l.Properties = generator.PersistentProperties().AppendWithPriority(nil, 0)
	l.Vary = func(_ int, _ time.Time, properties, _ []byte) { properties[len(properties)-1] = byte(rand.IntN(10)) }
	return l
}

// withExpirations gives each message a TTL, and stamps its body with the deadline.
func withExpirations(l generator.Load, ttl func(now time.Time) time.Duration) generator.Load {
	const digits = 8
	l.Properties = generator.PersistentProperties().AppendWithText(nil, wire.PropertyExpiration, strings.Repeat("0", digits))
	l.Vary = func(_ int, now time.Time, properties, body []byte) {
		putDigits(properties[len(properties)-digits:], int(stampDue(body, now, ttl(now))))
	}
	return l
}

// stampDue rounds a wait up to milliseconds, and notes in the body when it ends.
// Lateness therefore includes the message's way to the broker.
func stampDue(body []byte, now time.Time, wait time.Duration) (millis int64) {
	millis = max(ms(wait), 0) + 1
	binary.BigEndian.PutUint64(body, uint64(now.UnixNano()+millis*int64(time.Millisecond)))
	return millis
}

// lateness collects how long after their stamps messages arrived.
type lateness []time.Duration

func (l *lateness) observe(now time.Time, body []byte) {
	*l = append(*l, time.Duration(now.UnixNano()-int64(binary.BigEndian.Uint64(body))))
}

func (l lateness) report(b *testing.B) {
	slices.Sort(l)
	for name, share := range map[string]float64{"min": 0, "p50": 0.5, "p99": 0.99, "p99.9": 0.999, "max": 1} {
		b.ReportMetric(l[int(share*float64(len(l)-1))].Seconds()*1000, "late-"+name+"-ms")
	}
	if l[0] < -time.Millisecond {
		b.Errorf("a message came %v early", -l[0])
	}
}

// BenchmarkDurable shows what each feature costs a queue with one publisher and
// one consumer of persistent 1 KiB messages.
func BenchmarkDurable(b *testing.B) {
	same := func(l generator.Load) generator.Load { return l }
	for _, variant := range []struct {
		name       string
		args       amqp.Table
		shape      func(generator.Load) generator.Load
		kancilOnly bool
	}{
		{"plain", nil, same, false},
		{"ttl-and-dead-letters", amqp.Table{"x-message-ttl": ms(long), "x-dead-letter-exchange": "amq.fanout"}, same, false},
		{"priorities", amqp.Table{"x-max-priority": 9}, withRandomPriorities, false},
		{"deduplication", deduplicating, withUniqueKeys, true},
		{"deduplication-cache-ttl", merged(deduplicating, amqp.Table{"x-cache-ttl": ms(long)}), withUniqueKeys, true},
	} {
		b.Run(variant.name, func(b *testing.B) {
			if variant.kancilOnly {
				harness.KancilOnly(b, "RabbitMQ does not deduplicate")
			}
			generator.Measure(b, func() {
				count := scaled(5_000_000)
				c := connect(b, harness.Start(b), "classic")
				q := c.queue(variant.args)
				generator.ReportRate(b, count, generator.Timed(b,
					generator.Publisher(b, c.broker, variant.shape(generator.QueueLoad(q, count, workBodyBytes))),
					generator.Receiver(b, c.broker, generator.Intake{Queue: q, Count: count})), "msgs/s")
				c.waitReady(q, 0)
			})
		})
	}
}

// BenchmarkDeadLetters moves a backlog of persistent messages to another queue.
func BenchmarkDeadLetters(b *testing.B) {
	b.Run("16B", func(b *testing.B) { benchmarkDeadLetters(b, smallBodyBytes) })
	b.Run("1KiB", func(b *testing.B) { benchmarkDeadLetters(b, workBodyBytes) })
}

func benchmarkDeadLetters(b *testing.B, bodyBytes int) {
	count := scaled(1_000_000)
	for _, label := range labels {
		b.Run("rejected/"+label, func(b *testing.B) {
			generator.Measure(b, func() {
				c := connect(b, harness.Start(b), label)
				dead := c.queue()
				q := c.queue(deadLettersTo(dead))
				generator.Timed(b, generator.Publisher(b, c.broker, generator.QueueLoad(q, count, bodyBytes)))
				reject := generator.Receiver(b, c.broker, generator.Intake{Queue: q, Count: count, Reject: true})
				began := time.Now()
				generator.Timed(b, reject)
				generator.ReportRate(b, count, c.whenFilled(dead, count).Sub(began), "dead-letters/s")
			})
		})
		b.Run("expired/"+label, func(b *testing.B) {
			generator.Measure(b, func() {
				c := connect(b, harness.Start(b), label)
				dead := c.queue()
				q, trial := c.queue(deadLettersTo(dead)), c.queue()
				// All expire at one moment, which a trial puts well after the last publish.
				tenth := generator.Timed(b, generator.Publisher(b, c.broker, generator.QueueLoad(trial, count/10, bodyBytes)))
				_, err := c.QueueDelete(trial, false, false, false)
				must(b, err)
				deadline := time.Now().Add(2*time.Second + 30*tenth)
				generator.Timed(b, generator.Publisher(b, c.broker, withExpirations(generator.QueueLoad(q, count, bodyBytes), deadline.Sub)))
				if time.Now().After(deadline) {
					b.Fatal("messages began to expire before the last was published")
				}
				time.Sleep(time.Until(deadline))
				generator.ReportRate(b, count, c.whenFilled(dead, count).Sub(deadline), "dead-letters/s")
			})
		})
	}
}

// whenFilled returns when a queue came to hold count messages, and deletes it.
func (c *client) whenFilled(queue string, count int) time.Time {
	c.t.Helper()
	for began := time.Now(); ; time.Sleep(2 * time.Millisecond) {
		ready := c.inspect(queue).Messages
		if now := time.Now(); ready >= count {
			equal(c.t, "messages in "+queue, ready, count)
			_, err := c.QueueDelete(queue, false, false, false)
			must(c.t, err)
			return now
		} else if now.Sub(began) > generator.Lifetime {
			c.t.Fatalf("queue %q has %d messages, want %d", queue, ready, count)
		}
	}
}

// BenchmarkDelayed holds ten million small messages under a small budget. They
// fall due in random order at 50,000 a second, and the first 20 s are timed.
func BenchmarkDelayed(b *testing.B) {
	const interval = time.Second / 50_000
	generator.Measure(b, func() {
		count := scaled(10_000_000)
		c := connect(b, harness.StartProcess(b, smallBudget), "classic")
		x := c.delayedExchange("fanout")
		q := c.bind(c.queue(), x, "")

		const placeholder = "########"
		delay := wire.Int(int64(binary.BigEndian.Uint64([]byte(placeholder))))
		messages := generator.Load{Exchange: x, Count: count, BodyBytes: smallBodyBytes}
		messages.Properties = generator.PersistentProperties().AppendWithHeaders(nil, wire.Table(nil).Append("x-delay", delay))
		at := bytes.Index(messages.Properties, []byte(placeholder))
		turns := rand.Perm(count)
		firstDue := time.Now().Add(time.Second + scaled(*lead))
		messages.Vary = func(n int, now time.Time, properties, body []byte) {
			wait := firstDue.Sub(now) + time.Duration(turns[n])*interval
			binary.BigEndian.PutUint64(properties[at:], uint64(stampDue(body, now, wait)))
		}
		generator.ReportRate(b, count, generator.Timed(b, generator.Publisher(b, c.broker, messages)), "published/s")
		if over := time.Since(firstDue); over > 0 {
			b.Fatalf("publishing ended %v after the first message was due; raise -lead", over)
		}
		equal(b, "waiting", c.inspect(waiting(x)).Messages, count)

		late := make(lateness, 0, min(count, int(20*time.Second/interval)))
		generator.Timed(b, generator.Receiver(b, c.broker, generator.Intake{Queue: q, Count: cap(late), Observe: late.observe}))
		late.report(b)
		generator.ReportPeakMemory(b, c.broker, "peak-RSS-MiB")
	})
}

// BenchmarkHeldKeys holds ten million keys under a small budget, by x-cache-ttl
// or by their queued messages, and then repeats a sample of every age.
func BenchmarkHeldKeys(b *testing.B) {
	const sampleEvery = 100
	for _, holder := range []string{"cached", "queued"} {
		b.Run(holder, func(b *testing.B) {
			generator.Measure(b, func() {
				count := scaled(10_000_000)
				c := connect(b, harness.StartProcess(b, smallBudget), "classic")
				var q string
				var parts []func() error
				ready := 0
				if holder == "cached" {
					q = c.queue(deduplicating, amqp.Table{"x-cache-ttl": ms(long)})
					parts = append(parts, generator.Receiver(b, c.broker, generator.Intake{Queue: q, Count: count}))
				} else {
					q, ready = c.queue(deduplicating), count
				}
				parts = append(parts, generator.Publisher(b, c.broker, withUniqueKeys(generator.QueueLoad(q, count, smallBodyBytes))))
				generator.ReportRate(b, count, generator.Timed(b, parts...), "keys/s")
				harness.Eventually(b, func() error { // a consumer would hide a duplicate that got through
					if c.inspect(q).Consumers > 0 {
						return errors.New("the consumer has not left")
					}
					return nil
				})

				repeats := withKeys(generator.QueueLoad(q, max(count/sampleEvery, 1), smallBodyBytes), func(n int) int { return n * sampleEvery })
				generator.ReportRate(b, repeats.Count, generator.Timed(b, generator.Publisher(b, c.broker, repeats)), "duplicates/s")
				equal(b, "ready after the duplicates", c.inspect(q).Messages, ready)
				generator.ReportPeakMemory(b, c.broker, "peak-RSS-MiB")
			})
		})
	}
}

// BenchmarkExpiryBehindALongLivedHead times dead letters whose deadlines come in
// random order at 20,000 a second.
func BenchmarkExpiryBehindALongLivedHead(b *testing.B) {
	harness.KancilOnly(b, "RabbitMQ expires only the head")
	generator.Measure(b, func() {
		count := scaled(200_000)
		c := connect(b, harness.Start(b), "classic")
		q, dead := c.queueAndSink()
		c.send("", q, expiring("head", long))
		messages := withExpirations(generator.QueueLoad(q, count, workBodyBytes), func(time.Time) time.Duration {
			return time.Second + rand.N(scaled(10*time.Second))
		})
		late := make(lateness, 0, count)
		generator.Timed(b, generator.Publisher(b, c.broker, messages), generator.Receiver(b, c.broker, generator.Intake{Queue: dead, Count: count, Observe: late.observe}))
		late.report(b)
		c.wantDrained(q, "head")
	})
}
