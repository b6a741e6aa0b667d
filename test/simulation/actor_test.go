package simulation

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// A stage is a settled cluster of one shard, on which a test plays one exact scene.
type stage struct {
	*world
	leader    *machine
	followers []*machine
}

func eachStage(t *testing.T, usual, nodes int, scene func(t *testing.T, s stage)) {
	eachSeed(t, usual, func(t *testing.T, seed uint64) {
		w := emptyWorld(t, seed)
		w.shards = 1
		w.addFounders(nodes)
		for _, m := range w.machines {
			w.start(m)
		}
		defer report(t, w)
		defer w.end()
		if !w.await("forming", 30*time.Second, w.whole) {
			return
		}
		time.Sleep(5 * time.Second)
		s, leader := stage{world: w}, w.running()[0].Cluster().Status().Groups[1].Leader
		for _, m := range w.machines {
			if m.name == leader {
				s.leader = m
			} else {
				s.followers = append(s.followers, m)
			}
		}
		scene(t, s)
	})
}

func (s stage) drainLeader() error {
	return s.followers[0].process.Load().Cluster().SetDrained(context.Background(), s.leader.name, true)
}

// An actor is a client that does only what a test tells it.
type actor struct {
	*broker.Session
	t           *testing.T
	due         flush.List
	publisher   *broker.Publisher
	acks, nacks atomic.Int64
	deaf        atomic.Bool // it reads no deliveries

	mu     sync.Mutex
	bodies []string
	ended  error
}

func (s stage) actorOn(m *machine) *actor {
	a := &actor{t: s.t}
	var err error
	a.Session, err = m.process.Load().NewSession(broker.Owner, "/", &a.due)
	a.must(err)
	a.publisher = a.NewPublisher(nil)
	a.publisher.ConfirmTo(a)
	return a
}

func (a *actor) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

func (a *actor) Confirm(first, last uint64, ok bool, _ *flush.List) {
	count := &a.nacks
	if ok {
		count = &a.acks
	}
	count.Add(int64(last - first + 1))
}

func (a *actor) Room() int {
	if a.deaf.Load() {
		return 0
	}
	return 1 << 20
}

func (a *actor) Deliver(_ *shard.Consumer, entries []store.Entry, _ *flush.List) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i := range entries {
		_, _, _, body := entries[i].Message.Parts()
		a.bodies = append(a.bodies, string(body))
	}
}

func (a *actor) Ended(reason error, _ *flush.List) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ended = reason
}

// received fails the test if the broker has cancelled the actor's consumer.
func (a *actor) received() []string {
	a.t.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.must(a.ended)
	return slices.Clone(a.bodies)
}

func (a *actor) declare(spec catalog.QueueSpec) {
	a.t.Helper()
	_, err := a.DeclareQueue(spec, false)
	a.must(err)
}

func (a *actor) ready(queue string) int {
	a.t.Helper()
	status, err := a.InspectQueue(queue)
	a.must(err)
	return status.Ready
}

// publish gives the message a key for deduplication, which only some destinations heed.
func (a *actor) publish(exchange, routingKey, body string, key int) {
	a.t.Helper()
	m := broker.Message{Exchange: []byte(exchange), RoutingKey: []byte(routingKey), Body: []byte(body)}
	headers := wire.Table{}.Append("x-deduplication-header", wire.String(strconv.Itoa(key)))
	a.must(m.Properties.Parse(m.Properties.AppendWithHeaders(nil, headers)))
	_, err := a.publisher.Publish(&m)
	a.must(err)
	a.publisher.Flush()
	a.due.Run()
}

func (a *actor) fill(exchange, routingKey string, count int) {
	a.t.Helper()
	for i := range count {
		a.publish(exchange, routingKey, string(make([]byte, 300)), i)
	}
}

func (a *actor) consume(queue string, options shard.ConsumerOptions) *broker.Subscription {
	a.t.Helper()
	options.Sink = a
	sub, err := a.Consume(broker.ConsumerSpec{Queue: queue}, options)
	a.must(err)
	sub.Resume(&a.due)
	a.due.Run()
	return sub
}
