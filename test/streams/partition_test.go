package streams

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

func partition(super string, n int) string { return fmt.Sprintf("%s-%d", super, n) }

// superStream declares RabbitMQ's layout, as client libraries do.
func (c *client) superStream(partitions int) string {
	c.t.Helper()
	name := harness.Name("super")
	must(c.t, c.ExchangeDeclare(name, "direct", true, false, false, false, amqp.Table{"x-super-stream": true}))
	for n := range partitions {
		must(c.t, c.declare(partition(name, n)))
		must(c.t, c.QueueBind(partition(name, n), strconv.Itoa(n), name, false, amqp.Table{"x-stream-partition-order": n}))
	}
	return name
}

// shares sends a message to each partition, and returns the partitions that each member read.
func (c *client) shares(t *testing.T, super string, partitions int, members ...consumer) (all [][]string) {
	t.Helper()
	for _, key := range numbers(0, partitions) {
		c.send(super, key, transient("probe")...)
	}
	for i, share := range takeAll(t, partitions, members...) {
		var keys []string
		for _, d := range share {
			keys = append(keys, d.RoutingKey)
		}
		all = append(all, slices.Sorted(slices.Values(keys)))
		members[i].inspect(partition(super, 0)) // answered after the acks
	}
	return all
}

func sizes(shares [][]string) (counts []int) {
	for _, share := range shares {
		counts = append(counts, len(share))
	}
	return slices.Sorted(slices.Values(counts))
}

func TestAKeyThatNamesAPartitionGoesThere(t *testing.T) {
	c := start(t)
	super := c.superStream(3)
	for _, key := range numbers(0, 3) {
		c.send(super, key, transient(key)...)
	}
	for n, key := range numbers(0, 3) {
		c.subscribe(partition(super, n), 5, fromFirst).only(key)
	}
}

func TestAnyOtherKeyKeepsItsPartitionAndItsOrder(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client, restart func() *client) {
		const partitions, keys = 3, 30
		super := c.superStream(partitions)
		round := func(body string) {
			for n := range keys {
				c.send(super, fmt.Sprint("customer-", n), transient(body)...)
			}
		}
		round("a")
		c = restart()
		must(t, c.QueueBind(c.stream(), "0", super, false, nil)) // a tap is not a partition
		round("b")
		var readers []consumer
		for n := range partitions {
			readers = append(readers, c.subscribe(partition(super, n), 10, fromFirst))
		}
		for _, share := range takeAll(t, 2*keys, readers...) {
			bodies := map[string]string{}
			for _, d := range share {
				bodies[d.RoutingKey] += string(d.Body)
			}
			expect.EqualSlices(t, "the bodies of each key", slices.Compact(slices.Collect(maps.Values(bodies))), []string{"ab"})
		}
	})
}

func TestAStreamThatTapsASuperStreamIsNotAPartition(t *testing.T) {
	c := startKancil(t)
	super := c.superStream(1)
	must(t, c.QueueBind(c.stream(), "0", super, false, nil))
	s := c.subscribe(super, 5, group("g"))
	c.send(super, "0", transient("once")...)
	s.only("once")
}

func TestASuperStreamsConsumerNeedsAGroupAndAPrefetch(t *testing.T) {
	c := startKancil(t)
	super := c.superStream(2)
	c.wantConsumeRefused(super, "x-stream-group")
	_, err := c.tryAs("c", super, 0, group("g"))
	expect.Refusal(t, err, amqp.PreconditionFailed, "prefetch count is not set")
}

func TestASuperStreamsConsumerNeedsToReadEveryPartition(t *testing.T) {
	c := startKancil(t).asNewUser()
	super := c.superStream(2)
	c.api(http.MethodPut, "permissions/%2F/"+c.user, `{"configure":".*","write":".*","read":"-0$"}`)
	_, err := c.tryAs("c", super, 1, group("g"))
	expect.Refusal(t, err, amqp.AccessRefused, partition(super, 1))
	expect.Equal(t, "groups that the refused consumer left", len(c.groups(partition(super, 0))), 0)
}

func TestPartitionsAreRebalancedAsMembersComeAndGo(t *testing.T) {
	c := startKancil(t)
	const partitions = 7
	super := c.superStream(partitions)
	var members []consumer
	var before [][]string
	for _, want := range [][]int{{7}, {3, 4}, {2, 2, 3}, {1, 2, 2, 2}} {
		members = append(members, c.subscribe(super, 10, group("g")))
		after := c.shares(t, super, partitions, members...)
		expect.EqualSlices(t, "shares", sizes(after), want)
		for i, old := range before {
			// The leaders of a cluster's partitions keep the shares even, but do not agree on the fewest moves.
			if !harness.Clustered() && slices.ContainsFunc(after[i], func(key string) bool { return !slices.Contains(old, key) }) {
				t.Fatalf("a partition moved between old members: %v became %v", before, after)
			}
		}
		before = after
	}
	for _, want := range [][]int{{2, 2, 3}, {3, 4}, {7}} {
		members[0].leave()
		members = members[1:]
		expect.EqualSlices(t, "shares", sizes(c.shares(t, super, partitions, members...)), want)
	}
}

func TestASpareMemberStandsByAndOtherGroupsReadAll(t *testing.T) {
	c := startKancil(t)
	super := c.superStream(1)
	active, spare, other := c.subscribe(super, 5, group("g")), c.subscribe(super, 5, group("g")), c.subscribe(super, 5, group("other"))
	c.send(super, "key", transient("m")...)
	active.next("m")
	other.next("m")
	spare.only()
	active.leave()
	expect.Equal(t, "redelivered", spare.next("m").Redelivered, true)
}

func TestAPartitionMovesOnlyOnceItsDeliveriesAreSettledOrReturned(t *testing.T) {
	c := startKancil(t)
	for _, outcome := range []struct {
		requeue bool
		want    []string
	}{{false, []string{"later"}}, {true, []string{"held", "later"}}} {
		super := c.superStream(2)
		both := func(body string) {
			c.send(super, "0", transient(body)...)
			c.send(super, "1", transient(body)...)
		}
		old := c.subscribe(super, 2, group("g"))
		both("held")
		held := old.next("held", "held")
		newcomer := c.subscribe(super, 5, group("g"))
		both("later")
		newcomer.only()
		must(t, held.Nack(true, outcome.requeue))
		moved := newcomer.only(outcome.want...)
		var kept []string
		for range outcome.want {
			d := expect.Receive(t, old.deliveries)
			expect.Equal(t, "they read different partitions", moved.RoutingKey != d.RoutingKey, true)
			kept = append(kept, string(d.Body))
		}
		if old.only(); harness.Clustered() { // where a message that waits at the member's node for room passes one that is requeued
			slices.Sort(kept)
		}
		expect.EqualSlices(t, "what the old member read", kept, outcome.want)
	}
}

func TestPrefetchIsForAllPartitionsTogetherAndNoneStarves(t *testing.T) {
	c := startKancil(t)
	super := c.superStream(3)
	for _, key := range numbers(0, 3) {
		c.send(super, key, transient(slices.Repeat([]string{"m"}, 100)...)...)
	}
	s := c.subscribe(super, 2, group("g"), fromFirst)
	must(t, s.only("m", "m").Ack(true))
	seen := map[string]bool{}
	for _, d := range takeAll(t, 60, s)[0] {
		seen[d.RoutingKey] = true
	}
	expect.Equal(t, "partitions read", len(seen), 3)
}

func TestEveryKeyStaysInOrderWhileMembersChurn(t *testing.T) {
	c := startKancil(t)
	const keys, perKey = 10, 200
	super := c.superStream(5)
	for n := range keys {
		c.send(super, fmt.Sprint("key-", n), transient(numbers(0, perKey)...)...)
	}
	var members []consumer
	next := map[string]int{}
	for round := range keys * perKey {
		if round%50 == 0 {
			if members = append(members, c.subscribe(super, 7, group("g"), fromFirst)); len(members) > 3 {
				members[0].leave()
				members = members[1:]
			}
		}
		for _, d := range slices.Concat(takeAll(t, 1, members...)...) {
			expect.Equal(t, "the next message of "+d.RoutingKey, string(d.Body), strconv.Itoa(next[d.RoutingKey]))
			next[d.RoutingKey]++
		}
	}
}

func TestAMemberThatTimesOutLosesAllItsPartitions(t *testing.T) {
	c := startKancil(t)
	super := c.superStream(4)
	stuck := c.subscribe(super, 1, group("g"), amqp.Table{"x-consumer-timeout": expect.Short.Milliseconds()})
	c.send(super, "0", transient("held")...)
	stuck.next("held")
	other := c.subscribe(super, 5, group("g"))
	other.take("held")
	expect.Equal(t, "cancelled", expect.Receive(t, stuck.cancelled), stuck.tag)
	expect.EqualSlices(t, "shares", sizes(c.shares(t, super, 4, other)), []int{4})
}

func TestDeletingAPartitionCancelsTheMembers(t *testing.T) {
	c := startKancil(t)
	super := c.superStream(3)
	members := []consumer{c.subscribe(super, 1, group("g")), c.subscribe(super, 1, group("g"))}
	_, err := c.QueueDelete(partition(super, 2), false, false, false)
	must(t, err)
	for _, s := range members {
		expect.Equal(t, "cancelled", expect.Receive(t, s.cancelled), s.tag)
	}
	expect.EqualSlices(t, "shares", sizes(c.shares(t, super, 2, c.subscribe(super, 1, group("g")))), []int{2})
}

func TestAGroupKeepsItsPlaceInEveryPartitionOverARestart(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client, restart func() *client) {
		super := c.superStream(3)
		c.shares(t, super, 3, c.subscribe(super, 1, group("g")))
		c.send(super, "1", transient("unacknowledged")...)
		restart().subscribe(super, 5, group("g"), fromFirst).only("unacknowledged")
	})
}
