package links

import (
	"fmt"
	"net/url"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

// cluster returns one vhost as each of three nodes serves it.
func cluster(t *testing.T) (nodes []*site) {
	vhost := harness.Name("v")
	for _, b := range harness.StartCluster(t, 3, "cluster.shards = 2").Nodes {
		s := &site{t: t, broker: b, login: url.UserPassword("guest", "guest"), httpAddr: b.HTTPAddr, amqpAddr: b.Addr}
		nodes = append(nodes, s.in(vhost))
	}
	return nodes
}

// runner waits until exactly one node has a link in a list, and returns its index.
func runner(t *testing.T, nodes []*site, list string) (index int) {
	t.Helper()
	harness.Eventually(t, func() error {
		var runners []int
		for i, node := range nodes {
			if slices.ContainsFunc(get[[]linkStatus](node, "/"+list), func(l linkStatus) bool { return l.Node == node.broker.Name }) {
				runners, index = append(runners, i), i
			}
		}
		if len(runners) != 1 {
			return fmt.Errorf("it runs on the nodes %v", runners)
		}
		return nil
	})
	return index
}

func TestALinkMovesWhenItsNodeIsKilled(t *testing.T) {
	const count, size = 6000, 500
	for list, start := range map[string]func(near, far *site, uri string){
		"shovels": func(near, far *site, uri string) {
			far.bind("in", "amq.topic", "key")
			near.shovel(uri, near.localURI(), inToOut)
		},
		"federation-links": func(near, far *site, uri string) {
			near.federate(uri, "", "amq.topic")
			far.awaitCopy("key", true)
		},
	} {
		t.Run(list, func(t *testing.T) {
			t.Parallel()
			nodes, far := cluster(t), kancil(t)
			r := newRelay(t, far.amqpAddr, count*size/3)
			nodes[0].bind("out", "amq.topic", "key")
			start(nodes[1], far, far.uriAt(r.addr))
			first := runner(t, nodes, list)
			far.publish("amq.topic", "key", numbered(0, count, size)...)
			expect.Receive(t, r.stalled)
			nodes[first].broker.Kill()
			r.cut(unlimited)

			nodes = slices.Delete(nodes, first, first+1)
			other := nodes[1-runner(t, nodes, list)]
			wantAtLeastOnce(t, other.consume("out"), count)
		})
	}
}

// Of three queues or nodes, some are not where their link or their client is.
func TestQueuesFederateAndMigrateThroughAnyNode(t *testing.T) {
	t.Parallel()
	nodes, far := cluster(t), kancil(t)
	nodes[0].federate(far.uri(), `,"prefetch-count":10`, "jobs.*")
	for i, node := range nodes {
		queue := fmt.Sprint("jobs", i)
		far.declare(queue, nil)
		far.publish("", queue, numbered(0, 100, 1)...)
		node.declare(queue, nil)
		ch := node.channel()
		must(t, ch.Qos(1, 0, false))
		jobs, err := ch.Consume(queue, "", false, false, false, false, nil)
		must(t, err)
		expect.Bodies(t, jobs, "0")
		far.awaitQueue(queue, func(q amqp.Queue) bool { return q.Consumers == 0 && q.Messages == 90 })
	}

	old := far.in("old")
	for i := range nodes {
		old.bind(fmt.Sprint("orders", i), "amq.direct", "paid")
	}
	old.declare("events", stream)
	old.publish("amq.direct", "paid", numbered(0, 100, 1)...)
	old.publish("", "events", numbered(0, 100, 1)...)
	contains(t, finish(t, startMigration(old, nodes[0], "--yes"), 0), "total 400 0")
	contains(t, finish(t, startMigration(old, nodes[1], "--yes"), 0), "total 0 0")
	for i, node := range nodes {
		node.vhost = old.vhost
		expect.Equal(t, "its exchange", expect.Bodies(t, node.consume(fmt.Sprint("orders", i)), "0").Exchange, "amq.direct")
	}
}
