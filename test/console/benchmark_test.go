//go:build clients

package console

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/internal/perf"
	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/generator"
)

// Each benchmark is one run, whose figures are its own:
//
//	go test -tags clients ./test/console -run '^$' -bench . -benchtime 1x
var (
	queues      = flag.Int("queues", 100_000, "queues in a benchmark")
	connections = flag.Int("connections", 10_000, "connections in a benchmark")
	rounds      = flag.Int("rounds", 5, "rounds of each measurement")
	roundTime   = flag.Duration("round-time", 10*time.Second, "the length of a round of work")
)

func median(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }

// startCrowded has many queues, at their worst for the console: each has a
// binding, a dead-letter exchange and a message, and so is a finding.
func startCrowded(b *testing.B) site {
	s := startNode(b)
	s.do("PUT policies/%2F/dead", `{"pattern":"^q","definition":{"dead-letter-exchange":"amq.direct"}}`)
	const step = 10_000
	for first := 0; first < *queues; first += step {
		end := min(first+step, *queues)
		s.declareQueues(first, end)
		s.do("POST definitions/%2F", `{"bindings":`+entries(first, end, `{"source":"amq.fanout","destination":"q.%d","destination_type":"queue","routing_key":""}`)+`}`)
	}
	s.connect("publisher").publish("amq.fanout", "", "m")
	return s
}

// BenchmarkPages reports the time from following a link until the page is drawn with its data.
func BenchmarkPages(b *testing.B) {
	generator.Measure(b, func() {
		s := startCrowded(b)
		for i := range *connections {
			s.connect(fmt.Sprint("client-", i))
		}
		tab := s.console()
		for _, page := range [][2]string{
			{"overview", ""}, {"queues", "queues"}, {"queues-by-depth", "queues?sort=messages&reverse=1"}, {"queues-searched", "queues?name=.99"},
			{"queue", "queues/%2F/q.100"}, {"topology", "topology"}, {"topology-focused", "topology?queue=q.100"},
			{"connections", "connections"},
			{"connections-by-rate", "connections?sort=recv_oct_details.rate&reverse=1"}, {"channels", "channels"}, {"consumers", "consumers"},
		} {
			var millis []float64
			for range *rounds {
				tab.visit("definitions")
				millis = append(millis, tab.visit(page[1]))
			}
			b.ReportMetric(median(millis), "ms-"+page[0])
		}
	})
}

// BenchmarkWorkWhileWatched runs the workload "work" with the overview open and
// with it shut, in turns. The browser's own use of the machine is included.
func BenchmarkWorkWhileWatched(b *testing.B) {
	generator.Measure(b, func() {
		s := startCrowded(b)
		tab := s.console()
		uri, err := amqp.ParseURI(s.URI())
		expect.Must(b, err)
		work := func() float64 {
			summary, err := perf.Run(b.Context(), perf.Options{
				URI: uri, Duration: *roundTime, Interval: *roundTime, Producers: 5, Consumers: 5,
				BodyBytes: 256, Persistent: true, ConfirmWindow: 200, Prefetch: 100,
			}, func(perf.Sample) {})
			expect.Must(b, err)
			return summary.PerSecond(summary.Received)
		}
		work() // grows the files that later rounds reuse
		var rates [2][]float64
		var busy [2]time.Duration
		for range *rounds {
			for side, url := range []string{"about:blank", s.url()} {
				if run(tab, chromedp.Navigate(url)); side == 1 {
					tab.until("settled")
				}
				rates[side] = append(rates[side], work())
				before := s.ProcessorTime()
				time.Sleep(*roundTime)
				busy[side] += s.ProcessorTime() - before
			}
		}
		b.Logf("shut: %.0f msgs/s; open: %.0f msgs/s", rates[0], rates[1])
		b.ReportMetric(100*median(rates[1])/median(rates[0]), "%-kept")
		// This is what the console asks of an idle broker, which noise hides less.
		b.ReportMetric(100*(busy[1]-busy[0]).Seconds()/roundTime.Seconds()/float64(*rounds), "broker-%-of-a-core")
	})
}
