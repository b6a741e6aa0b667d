package operating

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kancilmq/kancil/test/internal/generator"
	"github.com/kancilmq/kancil/test/internal/harness"
)

// Each benchmark is one run, whose figures are its own:
//
//	go test ./test/operating -run '^$' -bench . -benchtime 1x
//
// BenchmarkImport also takes KANCIL_TEST_URI with KANCIL_TEST_HTTP_URL.
var (
	messages = flag.Int("messages", 4_000_000, "messages in one round of a benchmark")
	rounds   = flag.Int("rounds", 5, "rounds of each side of a comparison")
	queues   = flag.Int("queues", 100_000, "queues that are scraped and listed")
)

func apiOf(b *harness.Broker) string {
	base := "http://" + b.HTTPAddr
	if harness.External() {
		base = os.Getenv("KANCIL_TEST_HTTP_URL")
	}
	return strings.Replace(base, "://", "://guest:guest@", 1) + "/api"
}

func request(b *testing.B, method, url, body string) string {
	b.Helper()
	status, answer := fetch(b, nil, method, url, body)
	if status >= http.StatusMultipleChoices {
		b.Fatalf("%s %s: %d %s", method, url, status, answer)
	}
	return answer
}

func entries(count int, format string) string {
	all := make([]string, count)
	for i := range all {
		all[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(all, ",")
}

const queueEntry = `{"name":"orders.customer.%d","durable":true,"auto_delete":false,"arguments":{}}`

// BenchmarkImport imports 10,000 durable queues, each bound to a topic exchange.
func BenchmarkImport(b *testing.B) {
	const count = 10_000
	file := `{"exchanges":[{"name":"orders","type":"topic","durable":true,"auto_delete":false,"internal":false,"arguments":{}}],
		"queues":[` + entries(count, queueEntry) + `],"bindings":[` + entries(count,
		`{"source":"orders","destination":"orders.customer.%d","destination_type":"queue","routing_key":"order.%[1]d.#","arguments":{}}`) + `]}`
	generator.Measure(b, func() {
		api, vhost := apiOf(harness.Start(b)), harness.Name("import")
		request(b, http.MethodPut, api+"/vhosts/"+vhost, "{}")
		began := time.Now()
		request(b, http.MethodPost, api+"/definitions/"+vhost, file)
		b.ReportMetric(time.Since(began).Seconds(), "s")
		bindings := request(b, http.MethodGet, api+"/exchanges/"+vhost+"/orders/bindings/source", "")
		equal(b, "bindings", strings.Count(bindings, `"routing_key"`), count)
	})
}

// durable returns the rate of one publisher and one consumer of persistent 1 KiB
// messages, with confirms and acks.
func durable(b *testing.B, c *client, through generator.Dialer) float64 {
	queue := harness.Name("durable")
	c.declare(queue, nil)
	took := generator.Timed(b,
		generator.Publisher(b, through, generator.QueueLoad(queue, *messages, 1024)),
		generator.Receiver(b, through, generator.Intake{Queue: queue, Count: *messages}))
	return float64(*messages) / took.Seconds()
}

// compare takes turns, so that the machine's moods fall on both sides, and reports
// medians. The broker's processor time says more than the rates on a shared machine.
func compare(b *testing.B, broker *harness.Broker, without, with func() float64) {
	var rates, micros [2][]float64
	without() // grows the files that later rounds reuse
	for range *rounds {
		for side, run := range []func() float64{without, with} {
			before := broker.ProcessorTime()
			rates[side] = append(rates[side], run())
			micros[side] = append(micros[side], float64((broker.ProcessorTime()-before).Microseconds())/float64(*messages))
		}
	}
	median := func(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }
	for side, name := range []string{"without", "with"} {
		b.Logf("%s: %.0f msgs/s", name, rates[side])
		b.ReportMetric(median(rates[side]), "msgs/s-"+name)
		b.ReportMetric(median(micros[side]), "broker-µs/msg-"+name)
	}
	b.ReportMetric(100*median(rates[1])/median(rates[0]), "%-kept")
}

// BenchmarkTLS includes the clients' own encryption, on the same processors.
func BenchmarkTLS(b *testing.B) {
	generator.Measure(b, func() {
		broker, ca := startSecured(b)
		c := connect(b, broker.Addr)
		compare(b, broker, func() float64 { return durable(b, c, broker) }, func() float64 { return durable(b, c, generator.TLS{Addr: broker.TLSAddr, Config: ca.Client("")}) })
	})
}

// download reads an answer in large pieces, and keeps none of it.
func download(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, make([]byte, 256<<10))
	return err
}

// BenchmarkWatched asks about 100,000 queues without a pause, which is the worst
// that one watcher can do, while messages flow through another queue.
func BenchmarkWatched(b *testing.B) {
	metrics := func(b *harness.Broker) string { return "http://" + b.MetricsAddr }
	for _, watcher := range []struct {
		name string
		base func(*harness.Broker) string
		path string
	}{
		{"scrape", metrics, "/metrics"}, {"scrape-per-object", metrics, "/metrics/per-object"},
		{"list-page", apiOf, "/queues?page=1"}, {"list-all", apiOf, "/queues"},
	} {
		b.Run(watcher.name, func(b *testing.B) {
			generator.Measure(b, func() {
				broker := startCrowded(b)
				c, url := connect(b, broker.Addr), watcher.base(broker)+watcher.path
				began := time.Now()
				must(b, download(b.Context(), url))
				b.ReportMetric(time.Since(began).Seconds(), "s-idle")

				load := func() float64 { return durable(b, c, broker) }
				compare(b, broker, load, func() float64 {
					ctx, stop := context.WithCancel(b.Context())
					defer stop()
					ended := make(chan error, 1)
					go func() { ended <- watch(ctx, url) }()
					rate := load()
					stop()
					must(b, <-ended)
					return rate
				})
				b.ReportMetric(secondsUnderLoad(b, url, load), "s-busy")
			})
		})
	}
}

func startCrowded(b *testing.B, config ...string) *harness.Broker {
	broker := harness.StartProcess(b, config...)
	const step = 10_000 // a file of them all would outweigh what is measured
	for first := 0; first < *queues; first += step {
		format := strings.Replace(queueEntry, "%d", fmt.Sprint(first/step, ".%d"), 1)
		request(b, http.MethodPost, apiOf(broker)+"/definitions/%2F", `{"queues":[`+entries(min(step, *queues-first), format)+`]}`)
	}
	broker.Terminate()
	broker.Restart()
	return broker
}

func watch(ctx context.Context, url string) error {
	for {
		if err := download(ctx, url); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// secondsUnderLoad times one answer, unless it outlasts a scraper's patience by far.
func secondsUnderLoad(b *testing.B, url string, load func() float64) float64 {
	load()
	ctx, cancel := context.WithTimeout(b.Context(), 20*time.Second)
	defer cancel()
	took := make(chan time.Duration, 1)
	go func() {
		began := time.Now()
		_ = download(ctx, url) // watch has checked the answers
		took <- time.Since(began)
	}()
	for len(took) == 0 {
		load()
	}
	return (<-took).Seconds()
}

// BenchmarkScrapeMemory scrapes every object, four times at once, under a small budget.
func BenchmarkScrapeMemory(b *testing.B) {
	generator.Measure(b, func() {
		broker := startCrowded(b, "vm_memory_high_watermark.absolute = 128MiB")
		report := func(unit string) {
			if peak, ok := broker.PeakMemoryBytes(); ok {
				b.ReportMetric(float64(peak)/(1<<20), unit)
			}
		}
		report("peak-MiB-before")
		scrape := func() error { return download(b.Context(), "http://"+broker.MetricsAddr+"/metrics/per-object") }
		for range *rounds {
			generator.Timed(b, scrape, scrape, scrape, scrape)
		}
		report("peak-MiB-after")
	})
}
