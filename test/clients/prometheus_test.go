//go:build clients

package clients

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

const installPrometheus = "apt-get install --no-install-recommends prometheus"

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startWithTraffic returns a broker whose queue "jobs" has two messages ready and one unacknowledged.
func startWithTraffic(t *testing.T) *harness.Broker {
	broker := harness.StartProcess(t, "cluster_name = shop")
	conn, err := amqp.Dial(broker.URI())
	succeed(t, err)
	t.Cleanup(func() { succeed(t, conn.Close()) })
	ch, err := conn.Channel()
	succeed(t, err)
	for _, name := range []string{"jobs", "odd \"\\\xff"} {
		_, err = ch.QueueDeclare(name, true, false, false, false, nil)
		succeed(t, err)
	}
	for range 3 {
		succeed(t, ch.Publish("", "jobs", false, false, amqp.Publishing{Body: []byte("job")}))
	}
	_, _, err = ch.Get("jobs", false)
	succeed(t, err)
	return broker
}

func TestPromtoolFindsNoFault(t *testing.T) {
	require(t, installPrometheus, ".", "promtool", "--version")
	broker := startWithTraffic(t)
	for _, path := range []string{"", "/per-object", "/detailed?family=queue_metrics&family=queue_coarse_metrics"} {
		response, err := http.Get("http://" + broker.MetricsAddr + "/metrics" + path)
		succeed(t, err)
		cmd := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
		cmd.Stdin = response.Body
		if output, err := cmd.CombinedOutput(); err != nil || response.StatusCode != http.StatusOK {
			t.Errorf("/metrics%s: %s, %v\n%s", path, response.Status, err, output)
		}
		succeed(t, response.Body.Close())
	}
}

const prometheusConfig = `
global: {scrape_interval: 200ms}
scrape_configs:
  - {job_name: sums, static_configs: [{targets: [%q]}]}
  - {job_name: objects, metrics_path: /metrics/per-object, static_configs: [{targets: [%[1]q]}]}
`

// startPrometheus returns the address of a server that scrapes a target.
func startPrometheus(t *testing.T, target string) string {
	dir := t.TempDir()
	succeed(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), fmt.Appendf(nil, prometheusConfig, target), 0o600))
	free, err := net.Listen("tcp", "127.0.0.1:0")
	succeed(t, err)
	succeed(t, free.Close())
	cmd := exec.CommandContext(t.Context(), "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
		"--web.listen-address="+free.Addr().String(), "--log.level=error")
	cmd.Dir, cmd.Stderr = dir, t.Output()
	succeed(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it
	return free.Addr().String()
}

// holds fails unless a query has a result.
func holds(addr, query string) error {
	response, err := http.Get("http://" + addr + "/api/v1/query?query=" + url.QueryEscape(query))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct {
		Data  struct{ Result []json.RawMessage }
		Error string
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || len(answer.Data.Result) == 0 {
		return fmt.Errorf("%s has no result: %s %s", query, response.Status, answer.Error)
	}
	return nil
}

func TestPrometheusAnswersTheUsualQueries(t *testing.T) {
	require(t, installPrometheus, ".", "prometheus", "--version")
	addr := startPrometheus(t, startWithTraffic(t).MetricsAddr)
	const ofShop = ` * on(instance, job) group_left(rabbitmq_cluster) rabbitmq_identity_info{rabbitmq_cluster="shop",rabbitmq_endpoint="aggregated"}`
	for _, query := range []string{
		`sum(up) == 2`,
		`sum(rabbitmq_queue_messages_ready` + ofShop + `) == 2`,
		`sum(rabbitmq_global_messages_received_total` + ofShop + `) == 3`,
		`sum(rate(rabbitmq_global_messages_acknowledged_total[1m])` + ofShop + `) == 0`,
		`rabbitmq_queue_messages_unacked{vhost="/",queue="jobs"} == 1`,
		`count(rabbitmq_queue_consumers{job="objects"} == 0) == 2`,
		`rabbitmq_process_resident_memory_bytes / rabbitmq_resident_memory_limit_bytes < 1`,
		`rabbitmq_process_open_fds / rabbitmq_process_max_fds > 0`,
		`rabbitmq_disk_space_available_bytes > rabbitmq_disk_space_available_limit_bytes`,
		`max by(instance) (rabbitmq_alarms_free_disk_space_watermark) == 0`,
		`kancil_queue_oldest_message_age_seconds{queue="jobs"} > 0`,
	} {
		harness.Eventually(t, func() error { return holds(addr, query) })
	}
}
