package operating

import (
	"fmt"
	"testing"

	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestEveryNodeMeasuresTheClusterAndSumsCountOnce(t *testing.T) {
	t.Parallel()
	nodes := harness.StartCluster(t, 3, "cluster.shards = 2").Nodes
	work(t, nodes[0])
	for _, b := range nodes {
		awaitSeries(t, b, "/metrics", series{
			"kancil_node_ready": 1, "rabbitmq_unreachable_cluster_peers_count": 0, `kancil_cluster_member_up{member="n3"}`: 1,
			`kancil_cluster_group_has_leader{group="shard-1"}`:                1,
			`kancil_cluster_replica_voter{group="shard-0",member="n3"}`:       1,
			`kancil_cluster_replica_lag_records{group="shard-0",member="n2"}`: 0,
		})
	}
	harness.Eventually(t, func() error {
		sums := series{}
		for _, b := range nodes {
			for name, value := range scrape(t, b, "/metrics") {
				sums[name] += value
			}
		}
		for name, want := range (series{
			"rabbitmq_queues": 2, "rabbitmq_connections": 1, "rabbitmq_consumers": 1, "rabbitmq_queue_consumers": 1,
			"rabbitmq_queue_messages_ready": 4, "rabbitmq_queue_messages_unacked": 2, "rabbitmq_global_messages_received_total" + ofAMQP: 8,
		}) {
			if sums[name] != want {
				return fmt.Errorf("the sum of %s is %v, want %v", name, sums[name], want)
			}
		}
		return nil
	})

	nodes[2].Kill()
	connect(t, nodes[0].Addr).declare("missed", nil)
	harness.Eventually(t, func() error {
		got := scrape(t, nodes[1], "/metrics")
		leaders := got[`kancil_cluster_replica_leader{group="catalog",member="n1"}`] + got[`kancil_cluster_replica_leader{group="catalog",member="n2"}`]
		if lag := got[`kancil_cluster_replica_lag_records{group="catalog",member="n3"}`]; lag == 0 || leaders != 1 {
			return fmt.Errorf("n3 lags by %v, and %v of the others lead", lag, leaders)
		}
		return nil
	})
	awaitSeries(t, nodes[1], "/metrics", series{`kancil_cluster_member_up{member="n3"}`: 0, "rabbitmq_unreachable_cluster_peers_count": 1})
}
