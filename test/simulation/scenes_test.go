package simulation

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

var durableQ = catalog.QueueSpec{Name: "q", Durable: true}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func expectRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if refusal, ok := errors.AsType[*wire.Error](err); !ok || !strings.Contains(refusal.Error(), words) {
		t.Errorf("got %v, want a refusal with %q", err, words)
	}
}

func TestANodeThatWasGivenUpTakesAllThatIsPublishedToItsNewQueues(t *testing.T) {
	eachStage(t, 2, 3, func(t *testing.T, s stage) {
		home, other := s.machines[2], s.machines[1]
		s.actorOn(home).declare(catalog.QueueSpec{Name: "before"})
		s.actorOn(other).fill("", "before", 50)
		time.Sleep(time.Second)
		s.cutOff(home, true, true)
		time.Sleep(8 * time.Second)
		s.net.HealAll()
		s.await("healing", 30*time.Second, s.whole)
		time.Sleep(5 * time.Second)
		s.actorOn(home).declare(catalog.QueueSpec{Name: "after"})
		a := s.actorOn(other)
		a.fill("", "after", 60)
		time.Sleep(3 * time.Second)
		expect(t, "confirmed", a.acks.Load(), 60)
		expect(t, "in the queue", a.ready("after"), 60)
	})
}

func (a *actor) declareDeduplicated() {
	a.must(a.DeclareExchange(catalog.ExchangeSpec{Name: "once", Kind: "x-message-deduplication", Durable: true,
		Arguments: wire.Table{}.Append("x-cache-size", wire.Int(100000))}))
	a.declare(durableQ)
	a.must(a.Bind(catalog.BindingSpec{Source: "once", Destination: "q"}))
}

func TestAFloodThroughADeduplicationExchangeDoesNotBlockItself(t *testing.T) {
	eachStage(t, 2, 3, func(t *testing.T, s stage) {
		a := s.actorOn(s.leader)
		a.declareDeduplicated()
		a.fill("once", "", 1000)
		time.Sleep(time.Minute)
		expect(t, "confirmed", a.acks.Load(), 1000)
	})
}

func TestDrainingRepeatsNothingBehindADeduplicationExchange(t *testing.T) {
	eachStage(t, 4, 3, func(t *testing.T, s stage) {
		a := s.actorOn(s.followers[0])
		a.declareDeduplicated()
		drained := make(chan error, 1)
		for i := range 300 {
			if i == 100 {
				go func() { drained <- s.drainLeader() }()
			}
			a.publish("once", "", "x", i)
			time.Sleep(2 * time.Millisecond)
		}
		a.must(<-drained)
		time.Sleep(10 * time.Second)
		expect(t, "confirmed", a.acks.Load(), 300)
		expect(t, "in the queue", a.ready("q"), 300)
	})
}

func TestAQueueIsInUseWhileItsConsumerFindsTheNewLeader(t *testing.T) {
	eachStage(t, 4, 3, func(t *testing.T, s stage) {
		a, b := s.actorOn(s.followers[0]), s.actorOn(s.followers[1])
		a.declare(durableQ)
		b.consume("q", shard.ConsumerOptions{})
		time.Sleep(time.Second)
		s.crash(s.leader, true)
		time.Sleep(100 * time.Millisecond)
		_, err := a.DeleteQueue("q", true, false)
		expectRefusal(t, err, "in use")
	})
}

func TestAnAutoDeleteQueueStaysWhileAConsumerFindsTheNewLeader(t *testing.T) {
	eachStage(t, 4, 3, func(t *testing.T, s stage) {
		a, b := s.actorOn(s.followers[0]), s.actorOn(s.followers[1])
		a.declare(catalog.QueueSpec{Name: "q", Durable: true, AutoDelete: true})
		leaving := a.consume("q", shard.ConsumerOptions{})
		b.consume("q", shard.ConsumerOptions{})
		time.Sleep(time.Second)
		s.crash(s.leader, true)
		time.Sleep(100 * time.Millisecond)
		a.must(a.Cancel(leaving))
		a.fill("", "q", 1)
		time.Sleep(5 * time.Second)
		expect(t, "delivered", len(b.received()), 1)
	})
}

func TestAnExclusiveConsumerKeepsItsQueueThroughAFailover(t *testing.T) {
	eachStage(t, 4, 3, func(t *testing.T, s stage) {
		a, b := s.actorOn(s.followers[0]), s.actorOn(s.followers[1])
		a.declare(durableQ)
		a.consume("q", shard.ConsumerOptions{Exclusive: true})
		s.crash(s.leader, true)
		_, err := b.Consume(broker.ConsumerSpec{Queue: "q"}, shard.ConsumerOptions{Sink: b, Exclusive: true})
		expectRefusal(t, err, "exclusive")
		b.fill("", "q", 1)
		time.Sleep(3 * time.Second)
		expect(t, "delivered", len(a.received()), 1)
	})
}

func TestMessagesWithoutTimeToLiveReachAConsumerThroughAFailover(t *testing.T) {
	eachStage(t, 3, 3, func(t *testing.T, s stage) {
		a := s.actorOn(s.followers[0])
		a.declare(catalog.QueueSpec{Name: "q", Durable: true, Arguments: wire.Table{}.Append("x-message-ttl", wire.Int(0))})
		a.consume("q", shard.ConsumerOptions{Prefetch: 100})
		time.Sleep(time.Second)
		s.crash(s.leader, true)
		a.fill("", "q", 5)
		time.Sleep(5 * time.Second)
		expect(t, "delivered", len(a.received()), 5)
	})
}

func TestADeadNodesOwnQueueBlocksNoPublisher(t *testing.T) {
	eachStage(t, 1, 3, func(t *testing.T, s stage) {
		s.actorOn(s.followers[0]).declare(catalog.QueueSpec{Name: "q"})
		a := s.actorOn(s.followers[1])
		a.fill("", "q", 1)
		time.Sleep(time.Second)
		s.crash(s.followers[0], true)
		time.Sleep(1500 * time.Millisecond)
		began := time.Now()
		a.fill("", "q", 2000)
		if took := time.Since(began); took > 2*time.Second {
			t.Errorf("publishing took %v", took)
		}
	})
}

func (m *machine) shardBytes() (total int64) {
	for _, dir := range []string{"data/shard-0", "data/shard-0.b"} {
		names, _ := m.disk.List(dir) // one of the two is missing
		for _, name := range names {
			if f, err := m.disk.OpenFile(path.Join(dir, name)); err == nil {
				size, _ := f.Size()
				total += size
				_ = f.Close()
			}
		}
	}
	return total
}

func TestAPurgeFreesTheDiskOfANodeWithAnAlarm(t *testing.T) {
	eachStage(t, 1, 3, func(t *testing.T, s stage) {
		a, alarmed := s.actorOn(s.leader), s.followers[0]
		a.declare(durableQ)
		a.fill("", "q", 3000)
		time.Sleep(5 * time.Second)
		alarmed.full.Store(true)
		time.Sleep(12 * time.Second)
		before := alarmed.shardBytes()
		_, err := a.PurgeQueue("q")
		a.must(err)
		time.Sleep(2 * time.Minute)
		if after := alarmed.shardBytes(); after >= before/2 {
			t.Errorf("%d of %d bytes are left", after, before)
		}
		alarmed.full.Store(false)
		s.await("healing", time.Minute, s.whole)
	})
}

func TestTwoOfFiveNodesRecoverWhicheverTheyAre(t *testing.T) {
	eachStage(t, 4, 5, func(t *testing.T, s stage) {
		a := s.actorOn(s.machines[0])
		a.declare(durableQ)
		a.fill("", "q", 50)
		time.Sleep(time.Second)
		replicas := s.running()[0].Cluster().Status().Groups[1].Replicas
		var lost []string
		for _, i := range s.random.Perm(5)[:3] {
			s.crash(s.machines[i], true)
			lost = append(lost, s.machines[i].name)
		}
		kept := 0
		for _, r := range replicas {
			if !slices.Contains(lost, r.Node) {
				kept = 50
			}
		}
		time.Sleep(8 * time.Second)
		survivor := s.running()[s.random.IntN(2)]
		_, err := survivor.Cluster().Recover(context.Background(), lost)
		a.must(err)
		if s.await("recovering", time.Minute, s.whole) {
			a = s.actorOn(survivor.machine)
			a.fill("", "q", 1)
			time.Sleep(time.Second)
			expect(t, "in the queue", a.ready("q"), kept+1)
		}
	})
}

func TestARestartedNodeIsNotGivenUpForItsAbsence(t *testing.T) {
	eachStage(t, 4, 3, func(t *testing.T, s stage) {
		s.crash(s.machines[2], true)
		time.Sleep(10 * time.Second)
		before := len(s.log.String())
		s.start(s.machines[2])
		time.Sleep(8 * time.Second)
		expect(t, "given up", strings.Count(s.log.String()[before:], "gave up a node"), 0)
		expect(t, "not whole", s.whole(), nil)
	})
}

func TestAnAckAfterAHandoverFreesItsKeyForTheNextMessage(t *testing.T) {
	eachStage(t, 2, 3, func(t *testing.T, s stage) {
		a := s.actorOn(s.followers[0])
		a.declare(catalog.QueueSpec{Name: "q", Durable: true, Arguments: wire.Table{}.Append("x-message-deduplication", wire.Bool(true))})
		a.publish("", "q", "first", 1)
		time.Sleep(time.Second)
		ack := shard.Settlement{Outcome: shard.Accepted}
		_, err := a.Get("q", false, func(from *shard.Consumer, e *store.Entry, _ int) {
			ack.From, ack.Messages = from, store.Ranges{}.Add(e.Seq)
		})
		a.must(err)
		a.must(s.drainLeader())
		time.Sleep(time.Second)
		shard.Settle([]shard.Settlement{ack}, &a.due)
		a.publish("", "q", "second", 1)
		a.consume("q", shard.ConsumerOptions{})
		time.Sleep(time.Second)
		expect(t, "delivered", strings.Join(a.received(), " "), "second")
	})
}

func TestAClientThatReadsNothingHoldsUpNoOther(t *testing.T) {
	eachStage(t, 1, 3, func(t *testing.T, s stage) {
		a, b := s.actorOn(s.followers[0]), s.actorOn(s.followers[0])
		a.declare(catalog.QueueSpec{Name: "unread", Durable: true})
		a.fill("", "unread", 1000)
		a.deaf.Store(true)
		a.consume("unread", shard.ConsumerOptions{Prefetch: 1000})
		time.Sleep(5 * time.Second)
		b.declare(durableQ)
		b.fill("", "q", 1)
		b.consume("q", shard.ConsumerOptions{})
		time.Sleep(time.Second)
		expect(t, "delivered", len(b.received()), 1)
	})
}
