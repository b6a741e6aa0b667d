package protocol

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestDirectExchangeMatchesTheWholeKey(t *testing.T) {
	c := connect(t, start(t))
	x := c.exchange("direct", nil)
	red, both, literal := c.boundQueue(x, "red"), c.boundQueue(x, "red", "blue"), c.boundQueue(x, "#")
	for _, key := range []string{"red", "blue", "Red", "red.dark", "#"} {
		c.publish(x, key, key)
	}
	c.wantDrained(red, "red")
	c.wantDrained(both, "red", "blue")
	c.wantDrained(literal, "#")
}

func TestFanoutExchangeIgnoresKeys(t *testing.T) {
	c := connect(t, start(t))
	x := c.exchange("fanout", nil)
	queues := []string{c.boundQueue(x, ""), c.boundQueue(x, "a", "b")}
	c.publish(x, "c", "for all")
	for _, q := range queues {
		c.wantDrained(q, "for all")
	}
}

func TestPublisherSeesBindingsChangeAtOnce(t *testing.T) {
	b := start(t)
	publisher, admin := connect(t, b), connect(t, b)
	x, q := admin.exchange("topic", nil), admin.queue()
	publisher.publish(x, "key", "before")
	must(t, admin.QueueBind(q, "*", x, false, nil))
	publisher.publish(x, "key", "while bound")
	must(t, admin.QueueUnbind(q, "*", x, nil))
	publisher.publish(x, "key", "after")
	admin.wantDrained(q, "while bound")
	must(t, admin.ExchangeDelete(x, false, false))
	must(t, publisher.Publish(x, "key", false, false, amqp.Publishing{}))
	publisher.wantClosed(404, "NOT_FOUND - no exchange '"+x+"' in vhost '/'")
}

func TestTopicExchangeMatchesWords(t *testing.T) {
	c := connect(t, start(t))
	keys := []string{"", ".", "a", "a.", "a.b", "a.b.c", "a.a.a.a.b.c", "c.a", "c.a.d", "a*", "ab"}
	x := c.exchange("topic", nil)
	matches := map[string][]string{
		"":        {""},
		"#":       keys,
		"#.#":     keys,
		"*":       {"a", "a*", "ab"},
		"*.*":     {".", "a.", "a.b", "c.a"},
		"a.*":     {"a.", "a.b"},
		"a.#":     {"a", "a.", "a.b", "a.b.c", "a.a.a.a.b.c"},
		"#.a.b.c": {"a.b.c", "a.a.a.a.b.c"},
		"#.a.#.d": {"c.a.d"},
		"c.*":     {"c.a"},
		"a*":      {"a*"},
	}
	queues := map[string]string{}
	for pattern := range matches {
		queues[pattern] = c.boundQueue(x, pattern)
	}
	for _, key := range keys {
		c.publish(x, key, key)
	}
	for pattern, want := range matches {
		equalSlices(t, "keys that match "+strconv.Quote(pattern), c.drain(queues[pattern]), want)
	}
}

func TestManyWildcardsDoNotStallRouting(t *testing.T) {
	harness.KancilOnly(t, "RabbitMQ takes exponential time")
	c := connect(t, start(t))
	x := c.exchange("topic", nil)
	q := c.boundQueue(x, strings.Repeat("#.a.", 40)+"z")
	c.publish(x, strings.Repeat("a.", 120)+"y", "near miss")
	c.publish(x, strings.Repeat("a.", 120)+"z", "match")
	c.wantDrained(q, "match")
}

func TestHeadersExchangeMatchesValues(t *testing.T) {
	b := start(t)
	type table = amqp.Table
	for name, test := range map[string]struct {
		binding         table
		matching, other []table
	}{
		"all by default":    {table{"a": "1", "b": "2"}, []table{{"a": "1", "b": "2", "c": "3"}}, []table{{"a": "1"}, nil}},
		"any":               {table{"x-match": "any", "a": "1", "b": "2"}, []table{{"a": "1"}, {"a": "0", "b": "2"}}, []table{{"a": "2"}, nil}},
		"all of none":       {table{"x-match": "all"}, []table{nil, {"a": "1"}}, nil},
		"any of none":       {table{"x-match": "any"}, nil, []table{nil, {"a": "1"}}},
		"all skips x- keys": {table{"x-match": "all", "x-a": "1"}, []table{{"x-a": "2"}}, nil},
		"any skips x- keys": {table{"x-match": "any", "x-a": "1"}, nil, []table{{"x-a": "1"}}},
		"all-with-x":        {table{"x-match": "all-with-x", "x-a": "1", "b": "2"}, []table{{"x-a": "1", "b": "2"}}, []table{{"b": "2"}}},
		"any-with-x":        {table{"x-match": "any-with-x", "x-a": "1", "b": "2"}, []table{{"x-a": "1"}}, []table{{"x-a": "2"}}},
		"void is presence":  {table{"a": nil}, []table{{"a": "anything"}, {"a": nil}}, []table{{"b": "1"}}},
		"types": {
			table{"a": int32(1)},
			[]table{{"a": int8(1)}, {"a": int16(1)}, {"a": int64(1)}},
			[]table{{"a": 1.0}, {"a": "1"}, {"a": true}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t, b)
			x, q := c.exchange("headers", nil), c.queue()
			must(t, c.QueueBind(q, "ignored", x, false, test.binding))
			var want []string
			for i, headers := range slices.Concat(test.matching, test.other) {
				body := fmt.Sprintf("%d: %v", i, headers)
				c.send(x, "", amqp.Publishing{Headers: headers, Body: []byte(body)})
				if i < len(test.matching) {
					want = append(want, body)
				}
			}
			equalSlices(t, "matches", c.drain(q), want)
		})
	}
}

func TestExchangeGraphDeliversOncePerQueue(t *testing.T) {
	c := connect(t, start(t))
	entry, left, hidden := c.exchange("fanout", nil), c.exchange("topic", nil), harness.Name("x")
	must(t, c.ExchangeDeclare(hidden, "direct", true, false, true, false, nil))
	must(t, c.ExchangeBind(left, "", entry, false, nil))
	must(t, c.ExchangeBind(hidden, "", entry, false, nil))
	must(t, c.ExchangeBind(entry, "#", left, false, nil))
	must(t, c.ExchangeBind(left, "#", left, false, nil))
	everywhere, behindHidden := c.boundQueue(left, "#", "*", "key"), c.boundQueue(hidden, "key")
	must(t, c.QueueBind(everywhere, "key", hidden, false, nil))

	c.publish(entry, "key", "once")
	for _, q := range []string{everywhere, behindHidden} {
		d := c.get(q)
		equal(t, "exchange", d.Exchange, entry)
		equal(t, "further copies", d.MessageCount, 0)
	}
	must(t, c.ExchangeUnbind(hidden, "", entry, false, nil))
	c.publish(entry, "key", "unbound")
	c.wantDrained(everywhere, "unbound")
	c.wantDrained(behindHidden)
}

func alternate(name string) amqp.Table { return amqp.Table{"alternate-exchange": name} }

func TestAlternateExchangeTakesWhatNoBindingMatched(t *testing.T) {
	c := connect(t, start(t))
	last := harness.Name("x")
	must(t, c.ExchangeDeclare(last, "fanout", true, false, true, false, nil))
	x := c.exchange("direct", alternate(c.exchange("direct", alternate(last))))
	bound, leftovers := c.boundQueue(x, "bound"), c.boundQueue(last, "")
	must(t, c.ExchangeBind(c.exchange("fanout", nil), "dead end", x, false, nil))

	equal(t, "matched message returned", c.returned(x, "bound"), false)
	equal(t, "dead-end message returned", c.returned(x, "dead end"), true)
	equal(t, "unmatched message returned", c.returned(x, "unmatched"), false)
	c.wantDrained(bound, "mandatory")
	d := c.get(leftovers)
	equal(t, "exchange and key", [2]string{d.Exchange, d.RoutingKey}, [2]string{x, "unmatched"})
	equal(t, "further leftovers", d.MessageCount, 0)
}

func TestAlternateExchangeMayBeMissingOrCircular(t *testing.T) {
	c := connect(t, start(t))
	late := harness.Name("x")
	x := c.exchange("direct", alternate(late))
	equal(t, "returned while it is missing", c.returned(x, "key"), true)
	must(t, c.ExchangeDeclare(late, "direct", true, false, false, false, alternate(x)))
	equal(t, "returned from a cycle", c.returned(x, "key"), true)
	c.boundQueue(late, "key")
	equal(t, "returned once it routes", c.returned(x, "key"), false)
}

func TestCCAndBCCAddRoutingKeys(t *testing.T) {
	c := connect(t, start(t))
	for _, x := range []string{"", c.exchange("direct", nil), c.exchange("topic", nil)} {
		to, cc, bcc := c.queue(), c.queue(), c.queue()
		if x != "" {
			for _, q := range []string{to, cc, bcc} {
				must(t, c.QueueBind(q, q, x, false, nil))
			}
		}
		copies := []any{cc, int32(7), to}
		c.send(x, to, amqp.Publishing{Headers: amqp.Table{"CC": copies, "BCC": []any{bcc, cc}, "other": "kept"}})
		for _, q := range []string{to, cc, bcc} {
			d := c.get(q)
			equal(t, "routing key", d.RoutingKey, to)
			equal(t, "headers", fmt.Sprint(d.Headers), fmt.Sprint(amqp.Table{"CC": copies, "other": "kept"}))
			equal(t, "further copies", d.MessageCount, 0)
		}
	}
}

const spreadCount = 200

// byKey makes messages that differ in their routing keys.
func byKey(id string) (string, amqp.Publishing) { return id, amqp.Publishing{} }

// spread publishes numbered messages, checks that each reached exactly one of
// the queues, and returns the queue of each number.
func (c *client) spread(exchange string, queues []string, build func(id string) (string, amqp.Publishing)) []string {
	c.t.Helper()
	for i := range spreadCount {
		key, message := build(strconv.Itoa(i))
		message.Body = []byte(strconv.Itoa(i))
		c.send(exchange, key, message)
	}
	homes := make([]string, spreadCount)
	for _, q := range queues {
		for _, body := range c.drain(q) {
			i, err := strconv.Atoi(body)
			must(c.t, err)
			equal(c.t, "earlier queue of message "+body, homes[i], "")
			homes[i] = q
		}
	}
	equal(c.t, "first message that was lost", slices.Index(homes, ""), -1)
	return homes
}

func share(homes []string, queue string) (count int) {
	for _, home := range homes {
		if home == queue {
			count++
		}
	}
	return count
}

func TestHashExchangesSendEachKeyToOneQueue(t *testing.T) {
	b := start(t)
	for name, test := range map[string]struct {
		kind  string
		args  amqp.Table
		build func(id string) (string, amqp.Publishing)
	}{
		"modulus":     {"x-modulus-hash", nil, byKey},
		"routing key": {"x-consistent-hash", nil, byKey},
		"header": {"x-consistent-hash", amqp.Table{"hash-header": "tenant"}, func(id string) (string, amqp.Publishing) {
			return harness.Name("ignored"), amqp.Publishing{Headers: amqp.Table{"tenant": id}}
		}},
		"message_id": {"x-consistent-hash", amqp.Table{"hash-property": "message_id"}, func(id string) (string, amqp.Publishing) {
			return harness.Name("ignored"), amqp.Publishing{MessageId: id}
		}},
		"correlation_id": {"x-consistent-hash", amqp.Table{"hash-property": "correlation_id"}, func(id string) (string, amqp.Publishing) {
			return harness.Name("ignored"), amqp.Publishing{CorrelationId: id}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t, b)
			x := c.exchange(test.kind, test.args)
			queues := []string{c.boundQueue(x, "20"), c.boundQueue(x, "20"), c.boundQueue(x, "20")}
			homes := c.spread(x, queues, test.build)
			for _, q := range queues {
				equal(t, "every queue has a share", share(homes, q) > 0, true)
			}
			equalSlices(t, "queues the second time", c.spread(x, queues, test.build), homes)
		})
	}
}

func TestConsistentHashFollowsWeights(t *testing.T) {
	c := connect(t, start(t))
	x := c.exchange("x-consistent-hash", nil)
	light, heavy := c.boundQueue(x, "5"), c.boundQueue(x, "95")
	if got := share(c.spread(x, []string{light, heavy}, byKey), heavy); got < spreadCount*3/4 {
		t.Errorf("the queue with 95%% of the weight got %d of %d messages", got, spreadCount)
	}
}

func TestConsistentHashMovesKeysOnlyToANewQueue(t *testing.T) {
	c := connect(t, start(t))
	x := c.exchange("x-consistent-hash", nil)
	queues := []string{c.boundQueue(x, "10"), c.boundQueue(x, "10")}
	before := c.spread(x, queues, byKey)
	newcomer := c.boundQueue(x, "10")
	for key, home := range c.spread(x, append(queues, newcomer), byKey) {
		if home != before[key] && home != newcomer {
			t.Fatalf("key %d moved between the old queues", key)
		}
	}
}

func TestRandomExchangesPickOneQueue(t *testing.T) {
	c := connect(t, start(t))
	for _, kind := range []string{"x-random", "x-local-random"} {
		x := c.exchange(kind, nil)
		equal(t, kind+" with no queue returns", c.returned(x, "same"), true)
		queues := []string{c.boundQueue(x, ""), c.boundQueue(x, "")}
		homes := c.spread(x, queues, func(string) (string, amqp.Publishing) { return "same", amqp.Publishing{} })
		for _, q := range queues {
			equal(t, "every queue of "+kind+" has a share", share(homes, q) > 0, true)
		}
	}
}
