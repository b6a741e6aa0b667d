package cluster

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/pki"
	"github.com/kancilmq/kancil/test/internal/workload"
)

func TestNodesFormAClusterInAnyOrder(t *testing.T) {
	t.Parallel()
	// n1 is the one that founds it.
	for name, order := range map[string][]int{"founder first": {0, 2, 1}, "founder second": {2, 0, 1}, "founder last": {1, 2, 0}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.PrepareCluster(t, 3, twoShards)
			for _, i := range order[:2] {
				c.Nodes[i].Restart()
				awaitUnready(t, c.Nodes[i], "a new cluster needs all its nodes")
				_, err := c.Nodes[i].Request("GET", "/overview", "")
				must(t, mentions(err, "no users until it has joined"))
			}
			c.Start()
			stock(t, c.Nodes[order[0]])
			wantStock(t, c.Nodes[order[2]])
		})
	}
}

func TestNodesTrustTheOperatorsCertificatesAndNoOthers(t *testing.T) {
	t.Parallel()
	c := harness.PrepareCluster(t, 3)
	ours, theirs := pki.NewAuthority(t, c.Host()), pki.NewAuthority(t, c.Host())
	certify := func(node *harness.Broker, by *pki.Authority) {
		file := by.WriteFile(node.Name+".pem", node.Name)
		node.SetFlag("--cluster-secret-file", "")
		node.Configure(twoShards, "cluster.ssl.cacertfile = "+ours.RootFile(), "cluster.ssl.certfile = "+file, "cluster.ssl.keyfile = "+file)
	}
	for _, node := range c.Nodes {
		certify(node, ours)
	}
	c.Start()
	stock(t, c.Nodes[0])

	stranger := c.Nodes[2]
	stranger.Terminate()
	certify(stranger, theirs)
	stranger.Restart()
	awaitLog(t, stranger, "a current certificate from an authority")
	awaitUnready(t, stranger, "yet to reach a majority")
	wantStock(t, c.Nodes[1])
}

// withStranger has the third node come back changed, while the others are under load.
// The test checks what it is told, and puts it right.
func withStranger(t *testing.T, test func(c *harness.Cluster, stranger *harness.Broker, shunned func())) {
	t.Parallel()
	c := start(t, twoShards)
	members, stranger := c.Nodes[:2], c.Nodes[2]
	stock(t, stranger)
	load := workload.Start(t, members, workload.Options{})
	test(c, stranger, func() {
		t.Helper()
		load.AwaitProgress(members...)
		awaitDown(t, members[0], stranger)
		_, err := amqp.Dial(stranger.URI())
		must(t, mentions(err, "yet to reach a majority"))
	})
	c.Start()
	awaitWhole(t, stranger, 3)
	load.Finish(stranger)
	// From here on, nothing commits without it.
	members[0].Terminate()
	wantStock(t, stranger)
}

func TestANodeWithTheWrongSecretIsToldSoAndHarmsNothing(t *testing.T) {
	withStranger(t, func(c *harness.Cluster, stranger *harness.Broker, shunned func()) {
		stranger.Terminate()
		stranger.SetFlag("--cluster-secret-file", harness.PrepareCluster(t, 0).Secret)
		stranger.Restart()
		awaitUnready(t, stranger, "give every node the same secret")
		awaitLog(t, c.Nodes[0], "give every node the same secret")
		shunned()
		stranger.Terminate()
		stranger.SetFlag("--cluster-secret-file", c.Secret)
	})
}

func TestANodeWithAnotherClustersDataIsToldSoAndHarmsNothing(t *testing.T) {
	withStranger(t, func(c *harness.Cluster, stranger *harness.Broker, shunned func()) {
		other := start(t, twoShards)
		for _, node := range other.Nodes {
			node.Kill()
		}
		stranger.Terminate()
		stranger.SetFlag("--data-dir", other.Nodes[2].DataDir)
		stranger.Restart()
		awaitUnready(t, stranger, "the data of different clusters")
		awaitLog(t, c.Nodes[0], "the data of different clusters")
		shunned()
		stranger.Terminate()
		stranger.SetFlag("--data-dir", stranger.DataDir)
	})
}

func TestANodeWithAnEmptiedDiskJoinsOnlyOnceItIsForgotten(t *testing.T) {
	withStranger(t, func(c *harness.Cluster, stranger *harness.Broker, shunned func()) {
		loseDisk(t, stranger)
		stranger.Restart()
		awaitUnready(t, stranger, "kancil ctl forget_cluster_node n3")
		shunned()
		ctl(t, c.Nodes[0], "forget_cluster_node", stranger.Name)
	})
}

func standAlone(node *harness.Broker) {
	for _, flag := range []string{"--node-name", "--cluster-addr", "--cluster-peers", "--cluster-secret-file", "--config"} {
		node.SetFlag(flag, "")
	}
}

func TestANodeThatMovesUnannouncedIsNamedByTheOthers(t *testing.T) {
	t.Parallel()
	c := start(t, twoShards)
	mover := c.Nodes[2]
	mover.Terminate()
	addr := c.Add().ClusterAddr
	mover.SetFlag("--cluster-addr", addr)
	mover.SetFlag("--cluster-peers", "n1="+c.Nodes[0].ClusterAddr+",n2="+c.Nodes[1].ClusterAddr+",n3="+addr)
	mover.Restart()
	awaitLog(t, c.Nodes[0], "last said that it is at "+addr)
}

func TestAMembersDirectoryRefusesToStartAsASingleNode(t *testing.T) {
	t.Parallel()
	c := start(t, twoShards)
	member := c.Nodes[0]
	stock(t, member)
	member.Terminate()
	standAlone(member)
	if output, code := member.RunTwin(); code != 1 || !strings.Contains(output, "a member of a cluster; start it with --cluster-addr") {
		t.Fatalf("exit code %d, and the output:\n%s", code, output)
	}
	c.ListPeers()
	c.Start()
	wantStock(t, member)
}

func TestASingleNodeGrowsIntoAClusterThatOutlivesIt(t *testing.T) {
	t.Parallel()
	c := harness.PrepareCluster(t, 3, twoShards)
	first := c.Nodes[1] // not the one that would found an empty cluster
	standAlone(first)
	first.Restart()
	stock(t, first)
	put(t, first, "/users/app", `{"password":"a long password","tags":""}`)
	put(t, first, "/permissions/%2F/app", `{"configure":"","write":"","read":".*"}`)

	ch := channel(t, first)
	_, err := ch.QueueDeclare("events", true, false, false, false, amqp.Table{"x-queue-type": "stream"})
	must(t, err)
	publish(t, ch, "events", "created", "paid", "shipped")
	must(t, ch.Qos(10, 0, false))
	billing := amqp.Table{"x-stream-group": "billing", "x-stream-offset": "first"}
	must(t, expect.Bodies(t, consume(t, ch, "events", billing), "created").Ack(false))

	declare(t, ch, "reminders")
	must(t, ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	must(t, ch.QueueBind("reminders", "", "later", false, nil))
	send(t, ch, "later", "",
		amqp.Publishing{Body: []byte("tomorrow"), Headers: amqp.Table{"x-delay": 86_400_000}},
		amqp.Publishing{Body: []byte("soon"), Headers: amqp.Table{"x-delay": 3000}})
	must(t, ch.Close())
	first.Terminate()

	first.Configure(twoShards)
	c.ListPeers()
	c.Start()
	loseDisk(t, first)

	wantStock(t, c.Nodes[0])
	connection, err := amqp.Dial("amqp://app:a%20long%20password@" + c.Nodes[2].Addr)
	must(t, err)
	defer connection.Close()
	ch, err = connection.Channel()
	must(t, err)
	must(t, ch.Qos(10, 0, false))
	expect.Bodies(t, consume(t, ch, "events", billing), "paid", "shipped")
	expect.Bodies(t, consume(t, ch, "events", amqp.Table{"x-stream-offset": 0}), "created", "paid", "shipped")
	expect.Bodies(t, consume(t, ch, "reminders", nil), "soon")
	harness.Eventually(t, func() error {
		if waiting, err := ch.QueueDeclarePassive("amq.delayed.later", true, false, false, false, nil); err != nil || waiting.Messages != 1 {
			return fmt.Errorf("want one delayed message, and got %+v, %w", waiting, err)
		}
		return nil
	})
	expect.Refusal(t, ch.ExchangeDelete("later", false, false), amqp.AccessRefused, "app")
}
