package cluster

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/workload"
)

func bulky(t *testing.T) {
	if testing.Short() {
		t.Skip("it writes hundreds of megabytes")
	}
}

// failOver harms the leader of each of some groups in turn, under load.
func failOver(t *testing.T, o workload.Options, harm func(*harness.Broker), groups ...int) {
	t.Parallel()
	c := start(t, twoShards)
	load := workload.Start(t, c.Nodes, o)
	for _, group := range groups {
		victim := leaderOf(t, c, group)
		load.Disturb(victim)
		harm(victim)
		load.AwaitProgress(c.Except(victim)...)
		if victim.Running() {
			victim.Thaw()
		}
		c.Start()
		load.Calm()
	}
	load.Finish(c.Nodes[0])
}

func TestClientsOfOtherNodesOutlastAKilledLeader(t *testing.T) {
	failOver(t, workload.Options{}, (*harness.Broker).Kill, firstShard, catalog)
}

func TestClientsOfOtherNodesOutlastAFrozenLeader(t *testing.T) {
	failOver(t, workload.Options{}, (*harness.Broker).Freeze, firstShard, catalog)
}

func TestLargeBodiesComeWholeThroughAFailover(t *testing.T) {
	bulky(t)
	failOver(t, workload.Options{Queues: 1, BodyBytes: 3 << 20, Rate: 5, Window: 2}, (*harness.Broker).Kill, firstShard)
}

func TestARollingRestartLosesNothing(t *testing.T) {
	t.Parallel()
	c := start(t, twoShards)
	load := workload.Start(t, c.Nodes, workload.Options{})
	for _, node := range c.Nodes {
		load.Disturb(node)
		node.Terminate()
		load.AwaitProgress(c.Except(node)...)
		c.Start()
		load.Calm()
	}
	load.Finish(c.Nodes[0])
}

func TestALateAckSettlesNothingElse(t *testing.T) {
	t.Parallel()
	c := start(t, oneShard)
	leader := leaderOf(t, c, firstShard)
	survivor := c.Except(leader)[0]
	type holder struct {
		queue      string
		multiple   bool
		ch         *amqp.Channel
		deliveries <-chan amqp.Delivery
		old        amqp.Delivery
	}
	holders := []*holder{{queue: "single"}, {queue: "multiple", multiple: true}}
	for _, h := range holders {
		h.ch = channel(t, survivor)
		declare(t, h.ch, h.queue)
		publish(t, h.ch, h.queue, "settled", "held")
		h.deliveries = subscribe(t, h.ch, h.queue, nil)
		// With the first gone, a new leader's second delivery is of another message than the old one's.
		first := upTo(t, h.deliveries, "settled", "held")
		must(t, first["settled"].Ack(false))
		h.old = first["held"]
		publish(t, h.ch, h.queue, "kept") // which commits after the ack
		upTo(t, h.deliveries, "kept")
	}
	leader.Kill()
	for _, h := range holders {
		publish(t, h.ch, h.queue, "new")
		expect.Equal(t, "redelivered", upTo(t, h.deliveries, "kept", "new")["kept"].Redelivered, true)
		must(t, h.old.Ack(h.multiple))
		publish(t, h.ch, h.queue, "last") // which would fail if the ack had closed the channel
		must(t, h.ch.Close())
		upTo(t, subscribe(t, channel(t, survivor), h.queue, nil), "kept", "new", "last")
	}
}

func TestAMinorityConfirmsNothingSendsItsClientsAwayAndHeals(t *testing.T) {
	t.Parallel()
	const reason = "this node has lost the majority of its cluster"
	c := start(t, twoShards)
	alone := leaderOf(t, c, firstShard)
	stock(t, alone)
	ch := channel(t, alone)
	doubtful := []string{"doubtful-0", "doubtful-1"}
	declare(t, ch, doubtful...)
	closed, confirms := ch.NotifyClose(make(chan *amqp.Error, 1)), ch.NotifyPublish(make(chan amqp.Confirmation, len(doubtful)))
	for _, node := range c.Except(alone) {
		node.Kill()
	}
	for _, queue := range doubtful {
		must(t, ch.Publish("", queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent}))
	}
	awaitUnready(t, alone, reason)
	expect.Refusal(t, expect.Receive(t, closed), amqp.ConnectionForced, reason)
	for confirm := range confirms {
		expect.Equal(t, "confirmed by a minority", confirm.Ack, false)
	}
	_, err := amqp.Dial(alone.URI())
	must(t, mentions(err, reason))

	c.Except(alone)[0].Restart()
	alone.AwaitReady()
	wantStock(t, alone)
}

func TestANodeThatWasAwayPastTheLogCatchesUpFromACopy(t *testing.T) {
	bulky(t)
	t.Parallel()
	c := start(t, oneShard)
	leader := leaderOf(t, c, firstShard)
	away, third := c.Except(leader)[0], c.Except(leader)[1]
	away.Kill()
	stock(t, leader)
	ch := channel(t, leader)
	declare(t, ch, "later")
	_, err := ch.QueueDeclare("passing", true, false, false, false, amqp.Table{"x-max-length": 1})
	must(t, err)
	const logMebibytes = 8 * 16
	filler := strings.Repeat("x", 1<<20)
	for range logMebibytes * 3 / 2 {
		publish(t, ch, "passing", filler)
	}
	awaitDown(t, leader, away)
	harness.Eventually(t, func() error {
		if size := leader.DiskBytes() >> 20; size > logMebibytes*5/4 {
			return fmt.Errorf("the leader keeps %d MiB", size)
		}
		return nil
	})

	c.Start()
	awaitLog(t, away, `msg="received a copy from the leader" group=shard-0`)
	awaitWhole(t, leader, 3)
	// The third misses a message, so that only the copy can lead.
	third.Kill()
	publish(t, ch, "later", "after the copy")
	leader.Kill()
	third.Restart()
	third.AwaitReady()
	wantStock(t, third)
	expect.Bodies(t, consume(t, channel(t, third), "later", nil), "after the copy")
	// Like any other leader, it can hand over.
	ctl(t, away, "drain")
	awaitStatus(t, away, func(s status) error {
		if s.Groups[firstShard].Leader != third.Name {
			return fmt.Errorf("%s does not lead", third.Name)
		}
		return nil
	})
}

func TestADiskAlarmOnOneNodeDoesNotStopPublishersOnTheOthers(t *testing.T) {
	t.Parallel()
	c := start(t, twoShards)
	full := leaderOf(t, c, firstShard)
	others := c.Except(full)
	load := workload.Start(t, others, workload.Options{})
	full.Terminate()
	full.Configure(twoShards, "disk_free_limit.absolute = 1000000GB")
	c.Start()
	harness.Eventually(t, func() error {
		_, err := others[0].Request(http.MethodGet, "/health/checks/alarms", "")
		return mentions(err, full.Name)
	})
	load.AwaitProgress(others...)
	stock(t, others[0])

	full.Terminate()
	full.Configure(twoShards)
	c.Start()
	awaitWhole(t, full, 3)
	load.Finish(full)
	others[0].Terminate()
	wantStock(t, full)
}

func TestANodeStopsThoughAPublisherWaitsForAShardWithNoMajority(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 5, "cluster.shards = 1")
	replicas := awaitWhole(t, c.Nodes[0], 5).Groups[firstShard].Replicas
	node := named(t, c, replicas[0].Node)
	ch := channel(t, node)
	declare(t, ch, "q")
	named(t, c, replicas[1].Node).Kill()
	named(t, c, replicas[2].Node).Kill()
	var sent atomic.Int64
	go func() {
		for body := make([]byte, 1<<20); ch.Publish("", "q", false, false, amqp.Publishing{Body: body}) == nil; {
			sent.Add(1)
		}
	}()
	for before := int64(-1); before != sent.Load(); time.Sleep(time.Second) {
		before = sent.Load()
	}
	node.Terminate() // which checks that it exits, and well
}
