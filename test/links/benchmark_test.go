package links

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/generator"
)

// backlog fills the queue named in with persistent messages of 1 KiB, and returns their number.
func backlog(s *site) int {
	const step = 10_000
	count := 500_000
	if s.broker == nil {
		count = 100_000
	}
	s.declare("in", nil)
	for sent := 0; sent < count; sent += step {
		s.publish("", "in", numbered(sent, step, 1024)...)
	}
	return count
}

// drain times a transfer, from its start until the last message has arrived.
func drain(b *testing.B, to *site, queue string, count int, start func()) {
	to.declare(queue, nil)
	ch := to.channel()
	began := time.Now()
	start()
	for q := (amqp.Queue{}); q.Messages < count; time.Sleep(5 * time.Millisecond) {
		var err error
		q, err = ch.QueueDeclarePassive(queue, false, false, false, false, nil)
		must(b, err)
	}
	generator.ReportRate(b, count, time.Since(began), "msg/s")
}

func eachBenchmarkPair(b *testing.B, run func(b *testing.B, from, to *site)) {
	own := func(t testing.TB) *site { return kancil(t) }
	for _, pair := range []struct {
		name     string
		from, to func(testing.TB) *site
	}{{"Kancil to Kancil", own, own}, {"RabbitMQ to Kancil", rabbit, own}, {"Kancil to RabbitMQ", own, rabbit}, {"RabbitMQ to RabbitMQ", rabbit, rabbit}} {
		b.Run(pair.name, func(b *testing.B) {
			generator.Measure(b, func() { run(b, pair.from(b), pair.to(b)) })
		})
	}
}

// BenchmarkShovel has the default settings, with one end local and one over TCP.
// It runs in the destination (pull) or in the source (push). Two RabbitMQs are
// two vhosts of one.
func BenchmarkShovel(b *testing.B) {
	b.Run("pull", func(b *testing.B) {
		eachBenchmarkPair(b, func(b *testing.B, from, to *site) {
			drain(b, to, "out", backlog(from), func() { to.shovel(from.uri(), to.localURI(), inToOut) })
		})
	})
	b.Run("push", func(b *testing.B) {
		eachBenchmarkPair(b, func(b *testing.B, from, to *site) {
			drain(b, to, "out", backlog(from), func() { from.shovel(from.localURI(), to.uri(), inToOut) })
		})
	})
}

func BenchmarkMigrate(b *testing.B) {
	eachBenchmarkPair(b, func(b *testing.B, from, to *site) {
		if from.broker == nil && to.broker == nil {
			b.Skip("it needs two brokers")
		}
		to = to.in(from.vhost)
		drain(b, to, "in", backlog(from), func() { startMigration(from, to, "--yes") })
	})
}
