//go:build unix

package management

import (
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

func (s site) comesToFail(check, reason string) {
	s.t.Helper()
	s.comesToShow("/health/checks/"+check, `{"status":"failed"}`)
	s.want(503, "GET /health/checks/"+check).says(reason)
}

func TestTheAPIOutlastsNodes(t *testing.T) {
	t.Parallel()
	sites := sitesOf(t, startSettledCluster(t).Nodes)
	sites[0].want(201, "PUT /queues/$v/q", `{"durable":true}`)
	sites[0].publish("amq.default", "q", "kept")
	leader := sites[0].nodeOf("q")
	i := slices.IndexFunc(sites, func(s site) bool { return s.broker.Name == leader })
	frozen, s, other := sites[i], sites[(i+1)%3], sites[(i+2)%3]
	s.want(200, "GET /health/checks/node-is-quorum-critical")

	// The first request has to find out that the leader is frozen.
	frozen.broker.Freeze()
	began := time.Now()
	s.shows("/queues/$v", `[{"name":"q"}]`)
	took := time.Since(began)
	if t.Logf("the list took %v", took); took > 10*time.Second { // with room for a crowded machine
		t.Fail()
	}
	s.comesToShow("/queues/$v/q", `{"state":"running","messages":1}`)
	equal(t, "the node", s.want(200, "GET /nodes/"+leader).body, `{"name":"`+leader+`","type":"disc","running":false}`)
	s.shows("/nodes?sort=running", `[{"name":"`+leader+`","running":false,"uptime":null},{"running":true},{"running":true}]`)
	s.shows("/vhosts/$v", `{"messages":1,"cluster_state":{"`+leader+`":"nodedown"}}`)
	s.comesToFail("node-is-quorum-critical", "shard-0")
	s.want(200, "GET /health/checks/is-in-service")
	frozen.broker.Kill()

	other.broker.Kill()
	const down = `{"name":"q","state":"down","durable":true,"node":null,"messages":null,"consumers":null}`
	s.comesToShow("/queues/$v?sort=messages", `[`+down+`]`)
	s.comesToFail("is-in-service", "majority")
	s.comesToFail("metadata-store/initialized", "majority")
	s.shows("/queues/$v/q", down)
	s.want(503, "GET /queues/$v/q/messages")
	s.want(503, "DELETE /queues/$v/q/contents").says("queue 'q' in vhost '$v' is down")
	s.want(503, "PUT /vhosts/more").says("majority")
	s.shows("/overview", `{"object_totals":{"queues":1}}`)

	s.want(409, "POST /cluster/recover", `{"lost":["`+leader+`"]}`).says(other.broker.Name + " is down")
	s.want(200, "POST /cluster/recover", `{"lost":["`+leader+`","`+other.broker.Name+`"]}`).holds(`{"restarted":["catalog","shard-0","shard-1"],"emptied":[]}`)
	s.broker.AwaitReady()
	s.shows("/nodes", `[{"name":"`+s.broker.Name+`"}]`)
	s.comesToShow("/queues/$v/q/messages", `[{"payload":"kept"}]`)
}

func TestADrainedNodeTakesNoClientsAndAnAlarmIsSeenByAll(t *testing.T) {
	t.Parallel()
	c := startSettledCluster(t)
	sites := sitesOf(t, c.Nodes)
	client := sites[1].connect()
	sites[0].want(204, "PUT /nodes/n2/drain")
	client.wantClosed(amqp.ConnectionForced, "drained")
	sites[1].comesToFail("ready-to-serve-clients", "drained")
	sites[1].comesToShow("/health/checks/metadata-store/initialized", `{"status":"ok"}`)
	sites[2].comesToShow("/nodes", `[{"being_drained":false},{"being_drained":true},{"being_drained":false}]`)
	sites[1].want(204, "DELETE /nodes/n2/drain")
	sites[1].broker.AwaitReady()

	full := sites[2]
	full.broker.Terminate()
	full.broker.Configure("disk_free_limit.absolute = 1000000GB")
	full.broker.Restart()
	full.broker.AwaitReady()
	sites[0].comesToShow("/health/checks/alarms", `{"status":"failed","alarms":[{"node":"n3","resource":"disk"}]}`)
	sites[0].want(200, "GET /health/checks/local-alarms")
	full.want(503, "GET /health/checks/local-alarms")
}

// Only with five nodes can a shard lose its majority while the definitions keep theirs.
func TestAQueueThatIsDownIsRefusedWhileTheClusterGoesOn(t *testing.T) {
	t.Parallel()
	nodes := harness.StartCluster(t, 5, "cluster.shards = 1").Nodes
	s := siteOf(t, nodes[0])
	s.want(201, "PUT /queues/$v/q", `{"durable":true}`)
	const voter = `{"voter":true,"online":true}`
	s.comesToShow("/cluster", `{"groups":[{"replicas":[`+strings.Repeat(voter+",", 4)+voter+`]},{"replicas":[`+strings.Repeat(voter+",", 2)+voter+`]}]}`)
	lost := decode[struct{ Members []string }](s.want(200, "GET /queues/$v/q")).Members[:2]
	for _, node := range nodes {
		if slices.Contains(lost, node.Name) {
			node.Kill()
		} else {
			s.broker = node
		}
	}
	// This one sets out before the loss is known.
	s.want(503, "POST /exchanges/$v/amq.default/publish", message("q", "m")).says("is down")
	s.comesToShow("/queues/$v", `[{"name":"q","state":"down"}]`)
	s.comesToShow("/health/checks/is-in-service", `{"status":"ok"}`)
	s.want(503, "POST /queues/$v/q/get", take(1, "ack_requeue_false")).says("is down")
	s.want(201, "PUT /exchanges/$v/x")
}

func TestASingleNodeIsNoCluster(t *testing.T) {
	s := startProcess(t)
	s.shows("/cluster", `{"clustered":false,"nodes":[{"running":true}],"groups":[]}`)
	s.want(400, "PUT /nodes/any/drain").says("--cluster-addr")
}
