package broker

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wire"
)

const superName = "orders"

func partitionName(i int) string { return fmt.Sprint(superName, "-", i) }

func (c *client) declareSuperStream(partitions int) {
	c.t.Helper()
	c.must(c.DeclareExchange(catalog.ExchangeSpec{Name: superName, Kind: "direct", Durable: true, Arguments: wire.Table{}.Append("x-super-stream", yes)}))
	for i := range partitions {
		c.mustDeclare(partitionName(i), streamWith(nil))
		c.must(c.Bind(catalog.BindingSpec{Source: superName, Destination: partitionName(i), Key: fmt.Sprint(i),
			Arguments: wire.Table{}.Append("x-stream-partition-order", number(int64(i)))}))
	}
}

// A superWorkload has members of one group of a super stream come and go.
type superWorkload struct {
	*client
	random     *rand.Rand
	partitions int
	feed       feed
	members    []*member // that are attached
	held       map[*member][]holding
	lastID     int
	unsettled  map[string][]int // ids by key, in order
	homes      map[string]shard.QueueID
}

func (w *superWorkload) step() {
	switch n := w.random.IntN(100); {
	case n < 8 && len(w.members) < 7:
		w.join()
	case n < 15 && len(w.members) > 0:
		m := pick(w.random, w.members)
		w.members = slices.DeleteFunc(w.members, func(other *member) bool { return other == m })
		w.must(w.Cancel(m.sub))
	case n < 45:
		for range 1 + w.random.IntN(6) {
			key := fmt.Sprint("key", w.random.IntN(12))
			w.lastID++
			w.unsettled[key] = append(w.unsettled[key], w.lastID)
			w.mustPublish(superName, key, w.lastID, nil)
		}
	case n < 92:
		for m := range w.held {
			w.settleFirst(m, w.random.IntN(5), pick(w.random, []shard.Outcome{shard.Accepted, shard.Accepted, shard.Accepted, shard.Failed}))
		}
	case n < 96:
		w.pause(time.Duration(w.random.IntN(3000)) * time.Millisecond)
	default:
		w.checkShares()
	}
	w.observe()
}

func (w *superWorkload) join() {
	m := &member{feed: &w.feed, prefetch: 1 + w.random.IntN(8)}
	w.must(w.attach(m, superName, inGroup("g", "first").Append("x-priority", number(w.random.Int64N(3)))))
	w.members = append(w.members, m)
}

// settleFirst accepts some of what a member holds, or else returns it all.
func (w *superWorkload) settleFirst(m *member, count int, outcome shard.Outcome) {
	held := w.held[m]
	if outcome != shard.Accepted || count > len(held) {
		count = len(held)
	}
	var messages []*received
	for _, h := range held[:count] {
		if messages = append(messages, h.received); outcome == shard.Accepted {
			w.unsettled[h.key] = slices.DeleteFunc(w.unsettled[h.key], func(id int) bool { return id == h.id })
		}
	}
	if w.held[m] = held[count:]; count == len(held) {
		delete(w.held, m)
	}
	w.settle(outcome, messages...)
	m.sub.Resume(&w.due)
	w.observe()
}

func (w *superWorkload) observe() {
	w.settleDown()
	for _, item := range w.feed.drain() {
		r, m := item.message, item.member
		if r == nil || !slices.Contains(w.members, m) || len(w.held[m]) >= m.prefetch {
			w.t.Fatalf("a member that holds %d of %d got %+v", len(w.held[m]), m.prefetch, item)
		}
		id, err := w.identify(r)
		w.must(err)
		partition, ahead := r.from.Queue(), 0
		if home, known := w.homes[r.key]; known && home != partition {
			w.t.Fatalf("%s is in two partitions", r.key)
		}
		w.homes[r.key] = partition
		for holder, held := range w.held {
			for _, h := range held {
				if h.from.Queue() == partition && holder != m {
					w.t.Fatalf("message %d was delivered while another member held %d of its partition", id, h.id)
				}
				if h.key == r.key {
					ahead++
				}
			}
		}
		if slices.Index(w.unsettled[r.key], id) != ahead {
			w.t.Fatalf("message %d came with %d held of %v", id, ahead, w.unsettled[r.key])
		}
		w.held[m] = append(w.held[m], holding{received: r, id: id})
	}
}

// checkShares works off the backlog, after which nothing keeps a partition from its owner.
func (w *superWorkload) checkShares() {
	if len(w.members) == 0 {
		w.join()
	}
	for w.observe(); len(w.held) > 0; {
		for m := range w.held {
			w.settleFirst(m, m.prefetch, shard.Accepted)
		}
	}
	for key, ids := range w.unsettled {
		if len(ids) > 0 {
			w.t.Fatalf("messages %v of %s are stuck", ids, key)
		}
	}
	shares := make([]int, len(w.members))
	for _, owner := range w.activeMembers(w.partitions) {
		shares[slices.IndexFunc(w.members, func(m *member) bool { return m.sub == owner })]++
	}
	if slices.Max(shares) > slices.Min(shares)+1 {
		w.t.Fatalf("the shares are %v", shares)
	}
}

// activeMembers returns the one that reads each partition.
func (c *client) activeMembers(partitions int) (owners []*Subscription) {
	for i := range partitions {
		for _, consumer := range c.engine(partitionName(i)).Consumers() {
			if !consumer.Standing {
				owners = append(owners, consumer.Sink.(*part).sub)
			}
		}
		if len(owners) != i+1 {
			c.t.Fatalf("partition %d has %d active members", i, len(owners)-i)
		}
	}
	return owners
}

func TestSuperStreamKeepsOrderAndEvenSharesAsMembersComeAndGo(t *testing.T) {
	eachSeed(t, 20, func(t *testing.T, seed uint64) {
		synctest.Test(t, func(t *testing.T) {
			w := &superWorkload{random: rand.New(rand.NewPCG(seed, 8)), partitions: 1 + int(seed%7), unsettled: map[string][]int{}, homes: map[string]shard.QueueID{}}
			disk := vfs.NewMem(vfs.Seed(seed))
			for life := range uint64(2) {
				w.client, w.members, w.held = mustOpenClient(t, disk, crampedOptions(seed+life)), nil, map[*member][]holding{}
				w.declareSuperStream(w.partitions)
				for range 200 {
					w.step()
				}
				if life == 1 {
					w.checkShares()
				}
				w.pause(settledWithinMillis * time.Millisecond)
				disk.PowerOff()
				_ = w.stop() // it fails for lack of power
				disk = disk.Reboot()
			}
		})
	})
}

func TestPartitionWithABacklogLeavesRoomForTheOthers(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *client) *client {
		c.declareSuperStream(2)
		for id := range 40 {
			c.mustPublish(superName, fmt.Sprint(id%2), id, nil)
		}
		c.settleDown()
		in := c.mustConsume(superName, 1, inGroup("g", "first"))
		served := map[string]int{}
		for range 10 {
			c.settleDown()
			r := in.drain()[0]
			served[r.key]++
			c.settle(shard.Accepted, r)
			in.Resume(&c.due)
		}
		if served["0"] < 3 || served["1"] < 3 {
			t.Errorf("the partitions were served %v times", served)
		}
		return c
	})
}

func TestNewMemberTakesOnlyItsShareAndADeletedPartitionEndsAll(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *client) *client {
		c.declareSuperStream(6)
		members := []*inbox{c.mustConsume(superName, 1, inGroup("g", "next")), c.mustConsume(superName, 1, inGroup("g", "next"))}
		before := c.activeMembers(6)
		members = append(members, c.mustConsume(superName, 1, inGroup("g", "next")))
		for i, owner := range c.activeMembers(6) {
			if owner != before[i] && owner != members[2].Subscription {
				t.Errorf("partition %d moved between the old members", i)
			}
		}
		if _, err := c.consume(superName, shard.ConsumerOptions{Prefetch: 1}, wire.Table{}.Append(settings.StreamOffset, word("first"))); err == nil {
			t.Error("a consumer without a group was let in")
		}
		_, err := c.DeleteQueue(partitionName(3), false, false)
		c.must(err)
		c.settleDown()
		for _, in := range members {
			if !errors.Is(in.reason(), shard.ErrDeleted) {
				t.Errorf("a member ended with %v", in.reason())
			}
		}
		if left := c.engine(partitionName(0)).Status().Consumers; left != 0 || len(c.broker.alliances.byKey) != 0 {
			t.Errorf("%d consumers and %d alliances are left", left, len(c.broker.alliances.byKey))
		}
		return c
	})
}
