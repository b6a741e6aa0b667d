package operating

import (
	"fmt"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

// series are the values of a scrape, by name and labels as they were written.
type series map[string]float64

func scrape(t testing.TB, b *harness.Broker, path string) series {
	t.Helper()
	status, text := fetch(t, nil, http.MethodGet, "http://"+b.MetricsAddr+path, "")
	equal(t, "status", status, http.StatusOK)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	_, err := parser.TextToMetricFamilies(strings.NewReader(text))
	must(t, err)
	all := series{}
	for line := range strings.Lines(text) {
		if line[0] == '#' {
			continue
		}
		at := strings.LastIndexByte(line, ' ')
		if _, repeated := all[line[:at]]; repeated {
			t.Fatalf("%s is repeated", line[:at])
		}
		all[line[:at]], err = strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
		must(t, err)
	}
	return all
}

func awaitSeries(t *testing.T, b *harness.Broker, path string, want series) (got series) {
	t.Helper()
	harness.Eventually(t, func() error {
		got = scrape(t, b, path)
		for name, value := range want {
			if found, ok := got[name]; !ok || found != value {
				return fmt.Errorf("%s is %v (present: %v), want %v", name, found, ok, value)
			}
		}
		return nil
	})
	return got
}

const (
	ofAMQP = `{protocol="amqp091"}`
	ofJobs = `{vhost="/",queue="jobs"}`
)

// work leaves the queue jobs with three messages ready and two unacknowledged,
// after one was acknowledged and one dead-lettered.
func work(t *testing.T, b *harness.Broker) *client {
	c := connect(t, b.Addr)
	c.declare("dead", nil)
	c.declare("jobs", amqp.Table{"x-queue-type": "quorum", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	c.send("nowhere", "dropped")
	must(t, c.Confirm(false))
	c.send("jobs", "aaaa", "bbbb", "cccc", "dddd", "eeee", "ffff", "gggg")
	must(t, c.Qos(2, 0, false))
	deliveries, err := c.Consume("jobs", "", false, false, false, false, nil)
	must(t, err)
	must(t, receive(t, "delivery", deliveries).Ack(false))
	must(t, receive(t, "delivery", deliveries).Reject(false))
	return c
}

func TestMetricsSumWhatHappened(t *testing.T) {
	t.Parallel()
	b := harness.StartProcess(t, "cluster_name = shop", "vm_memory_high_watermark.absolute = 128MiB", "disk_free_limit.absolute = 1000")
	work(t, b)
	got := awaitSeries(t, b, "/metrics", series{
		"rabbitmq_queue_messages_ready": 4, "rabbitmq_queue_messages_unacked": 2, "rabbitmq_queue_messages": 6, "rabbitmq_queue_messages_bytes": 24,
		"rabbitmq_queues": 2, "rabbitmq_connections": 1, "rabbitmq_channels": 1, "rabbitmq_consumers": 1, "rabbitmq_queues_declared_total": 2,
		"rabbitmq_channel_messages_unconfirmed": 0, "rabbitmq_channel_messages_published_total": 8, "rabbitmq_global_publishers" + ofAMQP: 1,
		"rabbitmq_global_messages_received_total" + ofAMQP: 8, "rabbitmq_global_messages_routed_total" + ofAMQP: 7,
		"rabbitmq_global_messages_received_confirm_total" + ofAMQP: 7, "rabbitmq_global_messages_confirmed_total" + ofAMQP: 7,
		"rabbitmq_global_messages_unroutable_dropped_total" + ofAMQP: 1, "rabbitmq_global_messages_delivered_total" + ofAMQP: 4,
		"rabbitmq_global_messages_acknowledged_total" + ofAMQP: 1, "rabbitmq_global_messages_dead_lettered_rejected_total": 1,
		"rabbitmq_resident_memory_limit_bytes": 128 << 20, "rabbitmq_disk_space_available_limit_bytes": 1000, "rabbitmq_alarms_free_disk_space_watermark": 0,
	})
	positive := []string{"rabbitmq_disk_space_available_bytes", "rabbitmq_connection_incoming_bytes_total", "kancil_sync_duration_seconds_count"}
	if runtime.GOOS == "linux" {
		positive = append(positive, "rabbitmq_process_resident_memory_bytes", "rabbitmq_process_open_fds", "rabbitmq_process_max_fds")
	}
	for _, name := range positive {
		if got[name] <= 0 {
			t.Errorf("%s is %v", name, got[name])
		}
	}
	contains(t, fmt.Sprint(got), `rabbitmq_identity_info{rabbitmq_cluster="shop",rabbitmq_endpoint="aggregated",rabbitmq_node="kancil@`)
}

func TestCountersOutliveWhatTheyCounted(t *testing.T) {
	t.Parallel()
	b := harness.StartProcess(t)
	c := work(t, b)
	before := awaitSeries(t, b, "/metrics", series{"rabbitmq_queue_messages_ready": 4, "rabbitmq_queue_messages_unacked": 2})
	for _, queue := range []string{"jobs", "dead"} {
		_, err := c.QueueDelete(queue, false, false, false)
		must(t, err)
	}
	must(t, c.conn.Close())
	after := awaitSeries(t, b, "/metrics", series{"rabbitmq_queue_messages": 0, "rabbitmq_queues_deleted_total": 2, "rabbitmq_connections": 0, "rabbitmq_channels": 0})
	for name, value := range before {
		if strings.Contains(name, "_total") && after[name] < value {
			t.Errorf("%s fell from %v to %v", name, value, after[name])
		}
	}
}

func TestMetricsOfEachObject(t *testing.T) {
	t.Parallel()
	b := harness.StartProcess(t, "prometheus.return_per_object_metrics = true")
	c := work(t, b)
	c.declare("retried", amqp.Table{"x-delayed-retry-min": 3_600_000})
	c.send("retried", "later")
	c.awaitReady("retried", 1)
	d, _, err := c.Get("retried", false)
	must(t, err)
	must(t, d.Reject(true))
	must(t, c.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	must(t, c.Publish("later", "", false, false, amqp.Publishing{Headers: amqp.Table{"x-delay": 3_600_000}}))
	for _, path := range []string{"/metrics", "/metrics/per-object"} {
		awaitSeries(t, b, path, series{
			"rabbitmq_queue_messages_ready" + ofJobs: 3, "rabbitmq_queue_messages_unacked" + ofJobs: 2, "rabbitmq_queue_consumers" + ofJobs: 1,
			"rabbitmq_queue_messages_ready_bytes" + ofJobs: 12, "rabbitmq_queue_messages_acked_total" + ofJobs: 1,
			`rabbitmq_queue_info{vhost="/",queue="jobs",queue_type="rabbit_quorum_queue",membership="leader"}`: 1,
			`kancil_queue_events_total{vhost="/",queue="jobs",event="dead_lettered_rejected"}`:                 1,
			`kancil_queue_messages_waiting{vhost="/",queue="retried"}`:                                         1, `rabbitmq_queue_messages{vhost="/",queue="retried"}`: 1,
			`rabbitmq_exchange_messages_published_total{vhost="/",exchange=""}`: 9, `kancil_exchange_messages_waiting{vhost="/",exchange="later"}`: 1,
		})
	}
	harness.Eventually(t, func() error {
		got := scrape(t, b, "/metrics")
		age, use := got["kancil_queue_oldest_message_age_seconds"+ofJobs], got["rabbitmq_queue_consumer_utilisation"+ofJobs]
		if age <= 0 || age > 300 || use <= 0 || use >= 1 {
			return fmt.Errorf("a queue whose consumer is full has an age of %v and a utilisation of %v", age, use)
		}
		return nil
	})

	got := awaitSeries(t, b, "/metrics/detailed?family=queue_coarse_metrics&vhost=/", series{"rabbitmq_detailed_queue_messages" + ofJobs: 5})
	if text := fmt.Sprint(got, scrape(t, b, "/metrics/detailed?family=queue_metrics&vhost=other")); strings.Contains(text, "consumers") {
		t.Errorf("the detailed form has what was not asked for: %s", text)
	}
}

func TestAnyNameMakesALabelOfItsOwn(t *testing.T) {
	t.Parallel()
	b := harness.StartProcess(t)
	c, want := connect(t, b.Addr), series{}
	for name, label := range map[string]string{
		`a"} 1 \`: `a\"} 1 \\`, "kué ☕": "kué ☕", "\xfe": "Not UTF-8, base64 is: /g==", "\xff": "Not UTF-8, base64 is: /w==",
	} {
		c.declare(name, nil)
		want[`rabbitmq_queue_messages{vhost="/",queue="`+label+`"}`] = 0
	}
	awaitSeries(t, b, "/metrics/per-object", want)
}

func TestMetricsCanNeedALogin(t *testing.T) {
	t.Parallel()
	b := harness.StartProcess(t, "prometheus.authentication.enabled = true", "load_definitions = "+sampleFile(t, "rabbitmq-4"))
	for login, want := range map[string]int{
		"": 401, "monitor:wrong@": 401, "sensor:sensor-test-pw@": 401, "legacy:legacy-test-pw@": 401, "monitor:monitor-test-pw@": 200, "guest:guest@": 200,
	} {
		for _, path := range []string{"/metrics", "/metrics/per-object", "/metrics/detailed"} {
			status, _ := fetch(t, nil, http.MethodGet, "http://"+login+b.MetricsAddr+path, "")
			equal(t, login+path, status, want)
		}
	}
}

func TestALongScrapeKeepsEachFigureWithItsQueue(t *testing.T) {
	t.Parallel()
	const count = 5000
	b := harness.StartProcess(t, loading(t, `{"queues":[`+entries(count, `{"vhost":"/","name":"q%d"}`)+`]}`))
	c, want := connect(t, b.Addr), series{}
	for i := range count {
		size := i % 3 * i
		if size > 0 {
			c.send(fmt.Sprint("q", i), strings.Repeat("x", size))
		}
		want[fmt.Sprintf(`rabbitmq_queue_messages_bytes{vhost="/",queue="q%d"}`, i)] = float64(size)
	}
	c.awaitReady(fmt.Sprint("q", count-1), 1)
	awaitSeries(t, b, "/metrics/per-object", want)
}
