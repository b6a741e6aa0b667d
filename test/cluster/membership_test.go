package cluster

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/workload"
)

func TestReplicasAndLeadersSpreadOverNewNodesAndLeaveAForgottenOne(t *testing.T) {
	t.Parallel()
	c := start(t, "cluster.shards = 5")
	first, staying := c.Nodes[0], c.Nodes[1:3]
	stock(t, first)
	load := workload.Start(t, staying, workload.Options{})
	for range 2 {
		node := c.Add()
		node.Restart()
		ctl(t, node, "join_cluster", first.ClusterAddr)
		node.AwaitReady()
	}
	awaitStatus(t, first, func(s status) error {
		for _, node := range c.Nodes {
			if replicas, leads := s.shares(node); replicas != 3 || leads != 1 {
				return fmt.Errorf("%s has %d replicas and leads %d, want 3 and 1", node.Name, replicas, leads)
			}
		}
		return s.whole(5)
	})
	load.AwaitProgress(staying...)

	newest := c.Nodes[4]
	must(t, mentions(tryCtl(t, newest, "forget_cluster_node", first.Name), "stop or drain it first"))
	first.Kill()
	awaitDown(t, newest, first)
	ctl(t, newest, "forget_cluster_node", first.Name)
	awaitWhole(t, newest, 4)
	if output, code := first.RunTwin(); code != 1 || !strings.Contains(output, "the cluster has forgotten this node") {
		t.Fatalf("the forgotten node has exit code %d, and the output:\n%s", code, output)
	}
	load.Finish(newest)
	wantStock(t, newest)
}

func TestADrainedNodeHasNoClientsAndLeadsNothingUntilItIsRevived(t *testing.T) {
	t.Parallel()
	const reason = "drained for maintenance"
	c := start(t, twoShards)
	node := leaderOf(t, c, firstShard)
	load := workload.Start(t, c.Nodes, workload.Options{})
	closed := connect(t, node).NotifyClose(make(chan *amqp.Error, 1))
	awaitLeading := func(want bool) {
		awaitStatus(t, c.Except(node)[0], func(s status) error {
			if _, leads := s.shares(node); (leads > 0) != want {
				return fmt.Errorf("%s leads %d shards", node.Name, leads)
			}
			return s.whole(3)
		})
	}

	load.Disturb(node)
	ctl(t, node, "drain")
	expect.Refusal(t, expect.Receive(t, closed), amqp.ConnectionForced, reason)
	must(t, mentions(node.Ready(), reason))
	awaitLeading(false)
	load.AwaitProgress(c.Except(node)...)

	ctl(t, node, "revive")
	node.AwaitReady()
	load.Calm()
	awaitLeading(true)
	load.Finish(node)
}

func TestTheLastOfThreeNodesRecoversAndGrowsAgain(t *testing.T) {
	t.Parallel()
	c := start(t, twoShards)
	lost, last := c.Nodes[:2], c.Nodes[2]
	recovery := []string{"recover_cluster", "--yes", lost[0].Name, lost[1].Name}
	must(t, mentions(tryCtl(t, last, recovery...), "is not lost"))
	loseDisk(t, lost[0])
	stock(t, lost[1]) // which now takes the last node too
	loseDisk(t, lost[1])
	awaitDown(t, last, lost...)
	ctl(t, last, recovery...)
	last.AwaitReady()
	awaitWhole(t, last, 1)
	ch := channel(t, last)
	declare(t, ch, "since")
	publish(t, ch, "since", "the recovery")

	c.Start()
	awaitWhole(t, last, 3)
	loseDisk(t, last)
	wantStock(t, lost[0])
	expect.Bodies(t, consume(t, channel(t, lost[1]), "since", nil), "the recovery")
}
