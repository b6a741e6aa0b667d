package streams

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

type place struct{ Offset, Lag, Pending int }

type groupFigures struct {
	place
	streamFigures
}

func (c *client) groups(stream string) (all []groupFigures) {
	c.t.Helper()
	must(c.t, json.Unmarshal(c.api(http.MethodGet, queuePath(stream, "groups"), ""), &all))
	return all
}

// waitGroup waits for the figures of a stream's only group.
func (c *client) waitGroup(stream string, want place) {
	c.t.Helper()
	harness.Eventually(c.t, func() error {
		if got := c.groups(stream); len(got) != 1 || got[0].place != want {
			return fmt.Errorf("the groups are %+v, want one with %+v", got, want)
		}
		return nil
	})
}

func TestEachMessageGoesToOneMemberOfEveryGroup(t *testing.T) {
	c := startKancil(t)
	const count = 1000
	name := c.stream()
	a, b, other := c.subscribe(name, 10, group("g")), c.subscribe(name, 10, group("g")), c.subscribe(name, 10, group("other"))
	c.publish(name, numbers(0, count)...)
	shares := takeAll(t, count, a, b)
	var got []string
	for _, share := range shares {
		expect.Equal(t, "the member had a share", len(share) > 0, true)
		for _, d := range share {
			got = append(got, string(d.Body))
		}
	}
	expect.EqualSlices(t, "the group's messages", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(numbers(0, count))))
	a.only()
	b.only()
	other.take(numbers(0, count)...)
	c.subscribe(name, 1, fromFirst).next("0")
}

// takeAll acknowledges so many deliveries to any of some consumers, and returns each one's.
func takeAll(t *testing.T, count int, members ...consumer) [][]amqp.Delivery {
	t.Helper()
	shares := make([][]amqp.Delivery, len(members))
	for deadline := time.Now().Add(harness.Patience); count > 0; {
		before := count
		for i := 0; i < len(members) && count > 0; i++ {
			select {
			case d := <-members[i].deliveries:
				must(t, d.Ack(false))
				shares[i], count = append(shares[i], d), count-1
			default:
			}
		}
		if time.Now().After(deadline) {
			t.Fatalf("%d deliveries did not come", count)
		} else if count == before {
			time.Sleep(time.Millisecond)
		}
	}
	return shares
}

func TestAnOffsetPlacesOnlyANewGroup(t *testing.T) {
	c := startKancil(t)
	name := c.filled(5)
	s := c.subscribe(name, 1, group("g"), from(2))
	s.take("2")
	s.leave()
	c.subscribe(name, 5, group("g"), fromFirst).only("3", "4")
}

func TestANewGroupStartsAtTheEndAndWaitsThereForItsMembers(t *testing.T) {
	eachStop(t, func(_ *testing.T, c *client, restart func() *client) {
		name := c.filled(3)
		c.subscribe(name, 1, group("g"))
		c = restart()
		c.publish(name, "3")
		c.subscribe(name, 5, group("g"), fromFirst).only("3")
	})
}

func TestAfterARestartAGroupGetsExactlyWhatWasUnacknowledged(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client, restart func() *client) {
		name := c.filled(10)
		s := c.subscribe(name, 8, group("g"), fromFirst)
		var held []amqp.Delivery
		for _, body := range numbers(0, 8) {
			held = append(held, s.next(body))
		}
		for _, n := range []int{6, 0, 3, 4} {
			must(t, held[n].Ack(false))
		}
		must(t, held[2].Reject(false))
		c.waitGroup(name, place{Offset: 1, Pending: 5})
		time.Sleep(time.Second) // all that an ack is promised to take, with nothing else to prompt a sync
		c = restart()
		s = c.subscribe(name, 10, group("g"), fromFirst)
		s.take("1", "5", "7", "8", "9")
		s.only()
	})
}

func TestWhatAMemberGivesBackGoesToAnother(t *testing.T) {
	c := startKancil(t)
	for name, giveBack := range map[string]func(consumer, amqp.Delivery) error{
		"nack":   func(_ consumer, d amqp.Delivery) error { return d.Nack(false, true) },
		"reject": func(_ consumer, d amqp.Delivery) error { return d.Reject(true) },
		"leave":  func(s consumer, _ amqp.Delivery) error { return s.Close() },
	} {
		t.Log(name)
		stream := c.filled(1)
		first := c.subscribe(stream, 1, group("g"), fromFirst)
		held := first.next("0")
		second := c.subscribe(stream, 1, group("g"))
		must(t, first.Cancel(first.tag, false))
		second.only() // a cancel requeues nothing
		must(t, giveBack(first, held))
		again := second.next("0")
		expect.Equal(t, "redelivered", again.Redelivered, true)
		expect.Equal(t, "offset", offsetOf(t, again), 0)
	}
}

func TestARequeuedMessageGoesAheadOfNewOnes(t *testing.T) {
	c := startKancil(t)
	s := c.subscribe(c.filled(2), 1, group("g"), fromFirst)
	must(t, s.next("0").Nack(false, true))
	s.take("0", "1")
}

func TestAMemberThatTimesOutLosesWhatItHolds(t *testing.T) {
	c := startKancil(t)
	timeout := amqp.Table{"x-consumer-timeout": expect.Short.Milliseconds()}
	for _, where := range []struct{ stream, member amqp.Table }{{nil, timeout}, {timeout, nil}} {
		name, began := c.filled(1, where.stream), time.Now()
		stuck := c.subscribe(name, 1, group("g"), fromFirst, where.member)
		held := stuck.next("0")
		other := c.subscribe(name, 1, group("g"), amqp.Table{"x-consumer-timeout": 0})
		other.next("0")
		expect.NotBefore(t, "the timeout", began, expect.Short)
		expect.Equal(t, "cancelled", expect.Receive(t, stuck.cancelled), stuck.tag)
		must(t, held.Ack(false))
		stuck.leave()
		c.waitGroup(name, place{Pending: 1})
	}
}

func TestARetryWaitsWhileOthersFlow(t *testing.T) {
	c := startKancil(t)
	name := c.filled(2)
	s := c.subscribe(name, 1, group("g"), fromFirst, amqp.Table{"x-delayed-retry-min": expect.Short.Milliseconds()})
	held, nacked := s.next("0"), time.Now()
	must(t, held.Nack(false, true))
	s.take("1")
	again := s.next("0")
	expect.NotBefore(t, "the retry", nacked, expect.Short)
	count, _ := again.Headers["x-delivery-count"].(int64)
	expect.Equal(t, "x-delivery-count", count, 1)
	expect.Equal(t, "offset", offsetOf(t, again), 0)
	expect.Equal(t, "headers for a reader", len(c.subscribe(name, 1, fromFirst).next("0").Headers), 1)
}

func TestARetryAndItsRulesOutlastARestart(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client, restart func() *client) {
		const wait = 2 * time.Second
		name, rules := c.filled(2), merged(group("g"), fromFirst, amqp.Table{"x-delayed-retry-min": wait.Milliseconds()})
		s := c.subscribe(name, 1, rules)
		held, nacked := s.next("0"), time.Now()
		must(t, held.Nack(false, true))
		s.take("1")
		s.leave()
		c.publish(c.stream(), "shares a sync with the settlements")
		restart().subscribe(name, 5, rules).only("0")
		expect.NotBefore(t, "the retry", nacked, wait)
	})
}

func deadLettersTo(queue string) amqp.Table {
	return amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
}

func TestAGroupDeadLettersACopy(t *testing.T) {
	c := startKancil(t)
	name, dead := c.filled(3), c.queue()
	s := c.subscribe(name, 1, group("g"), fromFirst, deadLettersTo(dead), amqp.Table{"x-delivery-limit": 1})
	must(t, s.next("0").Reject(false))
	for range 2 {
		must(t, s.next("1").Nack(false, true))
	}
	s.take("2")
	letters := c.subscribe(dead, 5)
	for n, reason := range []string{"rejected", "delivery_limit"} {
		d := letters.next(fmt.Sprint(n))
		expect.Equal(t, "its death", fmt.Sprint(d.Headers["x-first-death-reason"], " in ", d.Headers["x-first-death-queue"]), reason+" in "+name)
		expect.Equal(t, "offset", offsetOf(t, d), int64(n))
	}
	c.waitGroup(name, place{Offset: 3})
	c.subscribe(name, 5, group("other"), fromFirst).next("0", "1", "2")
}

func TestAGroupsDeadLettersNeedTheRightToPublishThem(t *testing.T) {
	c := startKancil(t).asNewUser()
	name := c.stream()
	c.api(http.MethodPut, "permissions/%2F/"+c.user, `{"configure":".*","write":"^$","read":".*"}`)
	_, err := c.tryAs("c", name, 1, group("g"), deadLettersTo("elsewhere"))
	expect.Refusal(t, err, amqp.AccessRefused, "amq.default")
}

func TestTheLatestMemberSetsTheRules(t *testing.T) {
	c := startKancil(t)
	name, dead := c.filled(2), c.queue()
	s := c.subscribe(name, 1, group("g"), fromFirst)
	held := s.next("0")
	c.subscribe(name, 1, group("g"), deadLettersTo(dead)).next("1")
	must(t, held.Reject(false))
	c.subscribe(dead, 1).next("0")
}

func TestARefusedMemberLeavesTheRulesAlone(t *testing.T) {
	c := startKancil(t)
	name := c.stream()
	s := c.subscribe(name, 5, group("g"))
	intruder := c.another()
	must(t, intruder.Qos(1, 0, false))
	_, err := intruder.Consume(name, "", false, true, false, false, merged(group("g"), filter("other")))
	expect.Refusal(t, err, amqp.AccessRefused, "exclusive use")
	c.publish(name, "m")
	s.next("m")
}

func TestASingleActiveMemberReadsInOrderAndTheNextGoesOnAtItsPosition(t *testing.T) {
	c := startKancil(t)
	name := c.stream()
	first, second := c.subscribe(name, 2, group("g"), singleActive), c.subscribe(name, 10, group("g"), singleActive)
	c.publish(name, numbers(0, 6)...)
	first.take("0", "1")
	first.only("2", "3")
	second.only()
	first.leave()
	second.only("2", "3", "4", "5")
}

func TestACancelledSingleActiveMemberHandsOverOnceItHasSettled(t *testing.T) {
	c := startKancil(t)
	name := c.filled(3)
	first := c.subscribe(name, 1, group("g"), fromFirst, singleActive)
	held := first.next("0")
	second := c.subscribe(name, 5, group("g"), singleActive)
	must(t, first.Cancel(first.tag, false))
	second.only()
	must(t, held.Ack(false))
	second.next("1", "2")
}

func TestAutomaticOffsetTrackingIsAGroupNamedByTheTag(t *testing.T) {
	c := startKancil(t)
	name := c.filled(3)
	track := func(tag string, tracking amqp.Table) consumer {
		s, err := c.tryAs(tag, name, 1, fromFirst, tracking)
		must(t, err)
		return s
	}
	const argument = "x-stream-automatic-offset-tracking"
	s := track("mine", amqp.Table{argument: true})
	s.take("0")
	s.leave()
	s = track("mine", amqp.Table{argument: "true"})
	s.take("1")
	s.leave()
	track("mine", amqp.Table{argument: false}).next("0")
	track("theirs", amqp.Table{argument: true}).next("0")
	c.subscribe(name, 1, group("mine")).next("2")
}

func TestASeekKeepsTheMembersAndVoidsWhatTheyHold(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client, restart func() *client) {
		name := c.filled(5)
		s := c.subscribe(name, 1, group("g"), from(3))
		held := s.next("3")
		c.api(http.MethodPut, queuePath(name, "groups", "g"), `{"offset":2}`)
		s.next("2")
		must(t, held.Ack(false))
		s.only()
		restart().subscribe(name, 5, group("g")).only("2", "3", "4")
	})
}

func TestDeletingAGroupCancelsItsMembersAndForgetsItsPlace(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client, restart func() *client) {
		name := c.filled(2)
		s := c.subscribe(name, 1, group("g"), from(1))
		s.next("1")
		c.api(http.MethodDelete, queuePath(name, "groups", "g"), "")
		expect.Equal(t, "cancelled", expect.Receive(t, s.cancelled), s.tag)
		restart().subscribe(name, 5, group("g"), fromFirst).next("0", "1")
	})
}

func TestGroupsGoWithTheirStream(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client, restart func() *client) {
		name := c.filled(2)
		s := c.subscribe(name, 1, group("g"))
		_, err := c.QueueDelete(name, false, false, false)
		must(t, err)
		expect.Equal(t, "cancelled", expect.Receive(t, s.cancelled), s.tag)
		must(t, c.declare(name))
		c.publish(name, "new")
		c = restart()
		expect.Equal(t, "groups", len(c.groups(name)), 0)
		c.subscribe(name, 1, group("g"), fromFirst).next("new")
	})
}

func TestAMemberWithNoRulesTakesTheGroupsAndOneWithAnotherFilterIsRefused(t *testing.T) {
	c := startKancil(t)
	name, dead := c.filled(1), c.queue()
	s := c.subscribe(name, 1, group("g"), fromFirst, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead})
	d := s.next("0")
	c.subscribe(name, 1, group("g"))
	c.wantConsumeRefused(name, "another filter", group("g"), amqp.Table{"x-stream-filter": "eu"})
	c.wantConsumeRefused(name, "another filter", group("g"), amqp.Table{"x-single-active-consumer": true})
	must(t, d.Reject(false))
	c.subscribe(dead, 1).next("0")
}

func TestARedriveReturnsADeadLetterToItsGroupAlone(t *testing.T) {
	c := startKancil(t)
	name, dead := c.filled(1), c.queue()
	billing := c.subscribe(name, 1, group("billing"), fromFirst, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead})
	must(t, billing.next("0").Reject(false))
	harness.Eventually(t, func() error {
		if c.inspect(dead).Messages == 0 {
			return errors.New("no dead letter yet")
		}
		return nil
	})
	c.api("POST", queuePath(dead, "redrive"), "{}")
	expect.Equal(t, "offset", offsetOf(t, billing.next("0")), 0)
	c.subscribe(name, 5, group("shipping"), fromFirst).only("0")
}

func TestNothingPassesARetryInASingleActiveGroup(t *testing.T) {
	c := startKancil(t)
	name := c.filled(4)
	rules := merged(group("g"), fromFirst, amqp.Table{"x-single-active-consumer": true, "x-delayed-retry-min": 100})
	first := c.subscribe(name, 2, rules)
	first.next("0", "1")
	second := c.subscribe(name, 10, rules)
	first.leave()
	second.next("0", "1", "2", "3")
}
