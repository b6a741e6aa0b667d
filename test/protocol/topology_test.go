package protocol

import (
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/internal/wire"
	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/raw"
)

func TestEquivalentRedeclareKeepsTheQueue(t *testing.T) {
	b := start(t)
	for name, args := range map[string][2]amqp.Table{
		"no arguments":      {nil, nil},
		"default type":      {nil, {"x-queue-type": "classic"}},
		"type left out":     {{"x-queue-type": "classic"}, nil},
		"quorum":            {{"x-queue-type": "quorum"}, {"x-queue-type": "quorum"}},
		"unknown arguments": {{"x-mine": "a"}, {"x-mine": "b", "other": true}},
		"integer width":     {{"x-max-length": int8(100)}, {"x-max-length": int64(100)}},
		"false boolean":     {{"x-single-active-consumer": false}, {"x-single-active-consumer": false}},
		"lazy":              {{"x-queue-mode": "lazy"}, {"x-queue-mode": "lazy"}},
		"version":           {{"x-queue-version": int32(2)}, {"x-queue-version": int32(2)}},
		"locator":           {{"x-queue-master-locator": "client-local"}, {"x-queue-master-locator": "client-local"}},
		"mirroring":         {{"x-ha-policy": "all"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t, b)
			c.queueArgs = args[0]
			q := c.queue()
			c.publish("", q, "kept")
			_, err := c.QueueDeclare(q, true, false, false, false, args[1])
			must(t, err)
			c.wantDrained(q, "kept")
		})
	}
}

func TestEquivalentRedeclareKeepsTheBindings(t *testing.T) {
	c := connect(t, start(t))
	x := c.exchange("direct", amqp.Table{"x-mine": "a"})
	q := c.boundQueue(x, "key")
	must(t, c.ExchangeDeclare(x, "direct", true, false, false, false, amqp.Table{"x-mine": "b"}))
	c.publish(x, "key", "routed")
	c.wantDrained(q, "routed")
}

func TestBuiltInExchangesExist(t *testing.T) {
	c := connect(t, start(t))
	for name, kind := range map[string]string{
		"amq.direct": "direct", "amq.fanout": "fanout", "amq.topic": "topic", "amq.headers": "headers", "amq.match": "headers",
	} {
		must(t, c.ExchangeDeclare(name, kind, true, false, false, false, nil))
	}
	equal(t, "amq.rabbitmq.trace exists", c.hasExchange("amq.rabbitmq.trace"), true)
}

func TestPassiveDeclareLooksOnlyAtTheName(t *testing.T) {
	c := connect(t, start(t))
	must(t, c.ExchangeDeclarePassive(c.exchange("direct", nil), "nonesuch", false, true, true, false, nil))
	q := c.queue()
	got, err := c.QueueDeclarePassive(q, false, true, true, false, amqp.Table{"x-message-ttl": "wrong"})
	must(t, err)
	equal(t, "queue", got, amqp.Queue{Name: q})
}

func TestCountsAreOfReadyMessages(t *testing.T) {
	c := connect(t, start(t))
	q := c.queue()
	c.publish("", q, "held", "b", "c")
	must(t, c.Qos(1, 0, false))
	deliveries, tag := c.consume(q)
	held := receive(t, deliveries)
	equal(t, "queue", c.inspect(q), amqp.Queue{Name: q, Messages: 2, Consumers: 1})
	must(t, c.Cancel(tag, false))

	purged, err := c.QueuePurge(q, false)
	must(t, err)
	equal(t, "purged", purged, 2)
	must(t, held.Reject(true))
	c.wantDrained(q, "held again")

	c.publish("", q, "held", "b")
	c.get(q)
	deleted, err := c.QueueDelete(q, false, false, false)
	must(t, err)
	equal(t, "deleted", deleted, 1)
}

func TestRemovingWhatIsMissingSucceeds(t *testing.T) {
	c := connect(t, start(t))
	missing := harness.Name("missing")
	deleted, err := c.QueueDelete(missing, true, true, false)
	must(t, err)
	equal(t, "deleted messages", deleted, 0)
	must(t, c.ExchangeDelete(missing, true, false))
	must(t, c.QueueUnbind(missing, "key", missing, nil))
	must(t, c.QueueUnbind(c.queue(), "key", "amq.direct", nil))
	must(t, c.ExchangeUnbind(missing, "key", missing, false, nil))
	must(t, c.Cancel(missing, false))
}

func TestDeleteIfEmptySparesAQueueWithMessages(t *testing.T) {
	forEachQueueType(t, func(t *testing.T, c *client) {
		if c.queueArgs["x-queue-type"] == "quorum" {
			harness.KancilOnly(t, "RabbitMQ has no conditional delete for quorum queues")
		}
		q := c.queue()
		c.publish("", q, "kept")
		refused := c.channel()
		_, err := refused.QueueDelete(q, false, true, false)
		equal(t, "delete failed", err != nil, true)
		refused.wantClosed(406, "PRECONDITION_FAILED - queue '"+q+"' in vhost '/' not empty")
		c.wantDrained(q, "kept")
		_, err = c.QueueDelete(q, true, true, false)
		must(t, err)
		equal(t, "queue exists", c.hasQueue(q), false)
	})
}

func TestGeneratedNamesLookLikeRabbitMQs(t *testing.T) {
	c := connectRaw(t, start(t))
	q := raw.Call[*wire.QueueDeclareOk](c, 1, &wire.QueueDeclare{Exclusive: true}).Queue
	tag := raw.Call[*wire.BasicConsumeOk](c, 1, &wire.BasicConsume{Queue: q}).ConsumerTag
	if !regexp.MustCompile(`^amq\.gen-[\w-]{22} amq\.ctag-[\w-]{22}$`).MatchString(q + " " + tag) {
		t.Errorf("generated %q and %q", q, tag)
	}
	equal(t, "consumers", raw.Call[*wire.QueueDeclareOk](c, 1, &wire.QueueDeclare{Queue: q, Passive: true}).ConsumerCount, 1)
	c.Send(1, &wire.QueueDeclare{Queue: q, Exclusive: true})
	equal(t, "redeclare", c.Refusal(), "channel 403 50/10 ACCESS_REFUSED - queue name '"+q+"' contains reserved prefix 'amq.*'")
}

// oddNames would break a broker that made file names or patterns of them.
func oddNames() []string {
	return []string{
		harness.Name("a/b c\\d"), harness.Name("kancil 🦌"), harness.Name("#.*%s"), harness.Name(strings.Repeat("é", 122)),
	}
}

func TestNamesAreAnyUTF8(t *testing.T) {
	c := connect(t, start(t))
	for _, name := range oddNames() {
		_, err := c.QueueDeclare(name, true, false, false, false, nil)
		must(t, err)
		must(t, c.ExchangeDeclare(name, "direct", true, false, false, false, nil))
		must(t, c.QueueBind(name, name, name, false, nil))
		c.publish(name, name, "routed")
		d := c.get(name)
		equal(t, "exchange and key", [2]string{d.Exchange, d.RoutingKey}, [2]string{name, name})
	}
}

func TestLineBreaksAreStrippedFromNames(t *testing.T) {
	c := connect(t, start(t))
	name := harness.Name("name")
	q, err := c.QueueDeclare("\r"+name+"\n", true, false, false, false, nil)
	must(t, err)
	equal(t, "queue", q.Name, name)
	must(t, c.ExchangeDeclare(name+"\r\n", "direct", false, false, false, false, nil))
	equal(t, "exchange exists", c.hasExchange(name), true)
}

func TestEmptyNameIsTheLastDeclaredQueue(t *testing.T) {
	c := connect(t, start(t))
	x := c.exchange("direct", nil)
	c.queue()
	q := c.queue()
	must(t, c.QueueBind("", "", x, false, nil))
	must(t, c.QueueBind("", "key", x, false, nil))
	c.publish(x, q, "by name")
	c.publish(x, "", "by empty key")
	c.publish(x, "key", "by key")
	equalSlices(t, "messages", c.drain(""), []string{"by name", "by key"})
	_, err := c.QueueDelete("", false, false, false)
	must(t, err)
	equal(t, "queue exists", c.hasQueue(q), false)
}

func TestExclusiveQueueLivesAsLongAsItsConnection(t *testing.T) {
	b := start(t)
	owner, other := connect(t, b), connect(t, b)
	declaring := owner.channel()
	q, err := declaring.QueueDeclare(harness.Name("q"), true, false, true, false, nil)
	must(t, err)
	must(t, declaring.Close())
	other.publish("", q.Name, "from outside")
	owner.wantDrained(q.Name, "from outside")
	must(t, owner.conn.Close())
	other.waitGone(other.hasQueue, q.Name)
}

func TestTransientQueueIsSharedAndOutlivesItsConnection(t *testing.T) {
	b := start(t)
	first := connect(t, b)
	q, err := first.QueueDeclare(harness.Name("q"), false, false, false, false, nil)
	must(t, err)
	first.publish("", q.Name, "shared")
	must(t, first.conn.Close())
	connect(t, b).wantDrained(q.Name, "shared")
}

func TestAutoDeleteQueueGoesWithItsLastConsumer(t *testing.T) {
	c := connect(t, start(t))
	for _, leave := range []func(last *client, tag string) error{
		func(last *client, tag string) error { return last.Cancel(tag, false) },
		func(last *client, _ string) error { return last.Close() },
		func(last *client, _ string) error { return last.conn.Close() },
	} {
		q, err := c.QueueDeclare(harness.Name("q"), true, true, false, false, nil)
		must(t, err)
		c.publish("", q.Name, "got")
		c.wantDrained(q.Name, "got")
		last := connect(t, c.broker)
		_, firstTag := c.consume(q.Name)
		_, lastTag := last.consume(q.Name)
		must(t, c.Cancel(firstTag, false))
		equal(t, "consumers", c.inspect(q.Name).Consumers, 1)
		must(t, leave(last, lastTag))
		c.waitGone(c.hasQueue, q.Name)
	}
}

func TestAutoDeleteExchangeGoesWithItsLastBindingAndCascades(t *testing.T) {
	c := connect(t, start(t))
	upstream, downstream := harness.Name("x"), harness.Name("x")
	must(t, c.ExchangeDeclare(upstream, "direct", true, true, false, false, nil))
	must(t, c.ExchangeDeclare(downstream, "direct", true, true, false, false, nil))
	must(t, c.ExchangeBind(downstream, "", upstream, false, nil))
	q := c.boundQueue(downstream, "a", "b")
	must(t, c.QueueUnbind(q, "a", downstream, nil))
	equal(t, "exchange with one binding left exists", c.hasExchange(downstream), true)
	_, err := c.QueueDelete(q, false, false, false)
	must(t, err)
	c.waitGone(c.hasExchange, downstream)
	c.waitGone(c.hasExchange, upstream)
}

func TestBindingIsIdentifiedByKeyAndArguments(t *testing.T) {
	b := start(t)
	c, binder := connect(t, b), connectRaw(t, b)
	x := c.exchange("direct", nil)
	q := c.boundQueue(x, "key", "key")
	ab, ba := intField("a", 1).Append("b", wire.Int(2)), intField("b", 2).Append("a", wire.Int(1))
	raw.Call[*wire.QueueBindOk](binder, 1, &wire.QueueBind{Queue: q, Exchange: x, RoutingKey: "key", Arguments: ab})

	must(t, c.QueueUnbind(q, "key", x, nil))
	equal(t, "returned while the binding with arguments is left", c.returned(x, "key"), false)
	raw.Call[*wire.QueueUnbindOk](binder, 1, &wire.QueueUnbind{Queue: q, Exchange: x, RoutingKey: "key", Arguments: ba})
	equal(t, "returned once both are gone", c.returned(x, "key"), true)
}

func TestBindingDiesWithEitherEnd(t *testing.T) {
	c := connect(t, start(t))
	x := c.exchange("fanout", nil)
	q := c.boundQueue(x, "")
	c.publish(x, "", "old")
	_, err := c.QueueDelete(q, false, false, false)
	must(t, err)
	_, err = c.QueueDeclare(q, true, false, false, false, nil)
	must(t, err)
	c.publish(x, "", "after the queue was replaced")
	c.wantDrained(q)

	must(t, c.QueueBind(q, "", x, false, nil))
	c.publish(x, "", "bound")
	must(t, c.ExchangeDelete(x, false, false))
	must(t, c.ExchangeDeclare(x, "fanout", true, false, false, false, nil))
	c.publish(x, "", "after the exchange was replaced")
	c.wantDrained(q, "bound")
}
