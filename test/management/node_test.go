package management

import (
	"net"
	"slices"
	"testing"

	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestOverviewAndNodesDescribeTheBroker(t *testing.T) {
	s := start(t)
	node := decode[struct{ Node string }](s.want(200, "GET /overview")).Node
	want := `{"name":"` + node + `","running":true,"type":"disc","mem_alarm":false,"disk_free_alarm":false,"partitions":[]}`
	if !harness.Clustered() {
		s.shows("/nodes", "["+want+"]")
	}
	s.shows("/nodes/"+escape(node), want)
	s.want(404, "GET /nodes/missing@nowhere")
	s.addUser("management").shows("/overview", `{"rates_mode":"basic","node":null,"listeners":null}`)

	s.want(204, "PUT /cluster-name", `{"name":"$v"}`)
	s.shows("/cluster-name", `{"name":"$v"}`)
	s.shows("/overview", `{"cluster_name":"$v"}`)
	s.shows("/global-parameters/cluster_name", `{"value":"$v"}`)
}

func TestOverviewTotalsCoverTheVHostsThatAUserMaySee(t *testing.T) {
	s := startProcess(t)
	s.want(201, "PUT /queues/$v/q")
	s.want(201, "PUT /queues/%2F/q")
	s.want(200, "POST /exchanges/%2F//publish", message("q", "elsewhere"))
	c := s.connect()
	c.publish("", "q", "1", "2")
	s.shows("/overview", `{"object_totals":{"queues":2,"exchanges":14,"connections":1,"channels":1,"consumers":0},
		"queue_totals":{"messages":3,"messages_ready":3,"messages_unacknowledged":0},"message_stats":{"publish":3}}`)
	s.addUser("management").shows("/overview", `{"object_totals":{"queues":1,"exchanges":7,"connections":0},
		"queue_totals":{"messages":2},"message_stats":{"publish":2}}`)
}

func TestHealthChecks(t *testing.T) {
	s := start(t)
	_, port, _ := net.SplitHostPort(s.broker.Addr)
	for _, check := range []string{
		"alarms", "local-alarms", "virtual-hosts", "node-is-quorum-critical", "certificate-expiration/1/months",
		"port-listener/" + port, "protocol-listener/amqp", "protocol-listener/amqp091", "protocol-listener/http",
		"is-in-service", "ready-to-serve-clients", "metadata-store/initialized",
	} {
		s.shows("/health/checks/"+check, `{"status":"ok"}`)
	}
	s.shows("/aliveness-test/$v", `{"status":"ok"}`)
	s.shows("/queues/$v", `[]`)
	s.want(503, "GET /health/checks/port-listener/1").holds(`{"status":"failed","missing":1}`)
	s.want(503, "GET /health/checks/protocol-listener/mqtt").holds(`{"status":"failed"}`)
	s.want(400, "GET /health/checks/port-listener/x")
	s.want(400, "GET /health/checks/certificate-expiration/1/fortnights")
}

func TestADiskAlarmFailsTheHealthCheck(t *testing.T) {
	s := startProcess(t, "disk_free_limit.absolute = 1000000GB")
	s.comesToShow("/nodes", `[{"disk_free_alarm":true}]`)
	s.want(503, "GET /health/checks/alarms").holds(`{"status":"failed","alarms":[{"resource":"disk"}]}`)
	s.want(201, "PUT /queues/$v/q")
	s.want(503, "POST /exchanges/$v//publish", message("q", "blocked")).says("disk")
}

func TestFeatureFlagsAreAllEnabled(t *testing.T) {
	s := start(t)
	type flag struct{ Name, State string }
	flags := decode[[]flag](s.want(200, "GET /feature-flags"))
	equal(t, "quorum queues", slices.Contains(flags, flag{"quorum_queue", "enabled"}), true)
	s.want(204, "PUT /feature-flags/quorum_queue/enable", "{}")
	s.want(400, "PUT /feature-flags/nonsense/enable", "{}").says("unsupported")
}
