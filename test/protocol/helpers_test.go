// Package protocol checks the broker from outside, as an AMQP client and an
// operator see it. Whatever a test does not mark with harness.KancilOnly or
// harness.StartProcess also holds for RabbitMQ 4.2:
//
//	KANCIL_TEST_URI=amqp://127.0.0.1:PORT go test ./test/protocol
package protocol

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/internal/wire"
	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/raw"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

func TestMain(m *testing.M) { harness.Main(m) }

// start makes the test parallel and gives it a broker.
func start(t *testing.T) *harness.Broker {
	t.Helper()
	t.Parallel()
	return harness.Start(t)
}

// startProcess is start for a test that configures, stops or measures the broker.
func startProcess(t *testing.T, config ...string) *harness.Broker {
	t.Helper()
	t.Parallel()
	return harness.StartProcess(t, config...)
}

// forEachQueueType runs a test with a client whose queues are classic, then quorum.
func forEachQueueType(t *testing.T, test func(t *testing.T, c *client)) {
	t.Helper()
	b := start(t)
	for _, queueType := range []string{"classic", "quorum"} {
		t.Run(queueType, func(t *testing.T) {
			c := connect(t, b)
			c.queueArgs = amqp.Table{"x-queue-type": queueType}
			test(t, c)
		})
	}
}

var (
	must          = expect.Must
	receiveBodies = expect.Bodies
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	expect.Equal(t, what, got, want)
}

func equalSlices[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	expect.EqualSlices(t, what, got, want)
}

// receive waits for the next value.
func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	return expect.Receive(t, from)
}

// noise returns bytes that no compression shrinks and no misplaced piece matches.
func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return b
}

// client is a channel of amqp091-go with shorthands that fail the test on error.
type client struct {
	*amqp.Channel
	t         *testing.T
	broker    *harness.Broker
	conn      *amqp.Connection
	closed    <-chan *amqp.Error
	queueArgs amqp.Table // given to the queues that queue declares
}

// connect opens a connection and a channel in confirm mode.
func connect(t *testing.T, b *harness.Broker) *client {
	t.Helper()
	conn, err := amqp.Dial(b.URI())
	must(t, err)
	t.Cleanup(func() {
		_ = conn.CloseDeadline(time.Now().Add(harness.Patience)) // many tests end with it closed
	})
	return (&client{t: t, broker: b, conn: conn}).channel()
}

// channel opens another channel of the same connection, in confirm mode.
func (c *client) channel() *client {
	c.t.Helper()
	other := c.plainChannel()
	must(c.t, other.Confirm(false))
	return other
}

func (c *client) plainChannel() *client {
	c.t.Helper()
	ch, err := c.conn.Channel()
	must(c.t, err)
	other := *c
	other.Channel, other.closed = ch, ch.NotifyClose(make(chan *amqp.Error, 1))
	return &other
}

// queue declares a new durable queue.
func (c *client) queue() string {
	c.t.Helper()
	q, err := c.QueueDeclare(harness.Name("q"), true, false, false, false, c.queueArgs)
	must(c.t, err)
	return q.Name
}

// exchange declares a new durable exchange.
func (c *client) exchange(kind string, args amqp.Table) string {
	c.t.Helper()
	name := harness.Name("x")
	must(c.t, c.ExchangeDeclare(name, kind, true, false, false, false, args))
	return name
}

// boundQueue declares a new durable queue with a binding for each key.
func (c *client) boundQueue(exchange string, keys ...string) string {
	c.t.Helper()
	q := c.queue()
	for _, key := range keys {
		must(c.t, c.QueueBind(q, key, exchange, false, nil))
	}
	return q
}

// send publishes a message and, in confirm mode, waits for its ack.
func (c *client) send(exchange, key string, message amqp.Publishing) {
	c.t.Helper()
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, message)
	must(c.t, err)
	if confirm != nil {
		c.awaitAck(confirm)
	}
}

func (c *client) awaitAck(confirm *amqp.DeferredConfirmation) {
	c.t.Helper()
	select {
	case <-confirm.Done():
	case <-time.After(harness.Patience):
		c.t.Fatalf("publish %d has no confirm after %v", confirm.DeliveryTag, harness.Patience)
	}
	if confirm.Acked() {
		return
	}
	select {
	case reason := <-c.closed:
		c.t.Fatalf("publish %d closed the channel: %v", confirm.DeliveryTag, reason)
	default:
		c.t.Fatalf("publish %d was nacked", confirm.DeliveryTag)
	}
}

// publish sends a persistent message for each body.
func (c *client) publish(exchange, key string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.send(exchange, key, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)})
	}
}

// returned publishes a mandatory message and reports whether it came back.
func (c *client) returned(exchange, key string) bool {
	c.t.Helper()
	ch := c.channel()
	returns := ch.NotifyReturn(make(chan amqp.Return, 1))
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, true, false, amqp.Publishing{Body: []byte("mandatory")})
	must(c.t, err)
	ch.awaitAck(confirm) // a return precedes its confirm
	came := len(returns) == 1
	must(c.t, ch.Close())
	return came
}

// consume starts a consumer that acknowledges, and whose tag is returned.
func (c *client) consume(queue string) (deliveries <-chan amqp.Delivery, tag string) {
	c.t.Helper()
	tag = harness.Name("consumer")
	deliveries, err := c.Consume(queue, tag, false, false, false, false, nil)
	must(c.t, err)
	return deliveries, tag
}

// get takes a message that must be there, and leaves it unacknowledged.
func (c *client) get(queue string) amqp.Delivery {
	c.t.Helper()
	d, ok, err := c.Get(queue, false)
	must(c.t, err)
	if !ok {
		c.t.Fatalf("queue %q is empty", queue)
	}
	return d
}

// drain removes the ready messages and returns their bodies. The body of a
// redelivered message has " again" added.
func (c *client) drain(queue string) []string {
	c.t.Helper()
	var bodies []string
	for {
		d, ok, err := c.Get(queue, true)
		must(c.t, err)
		if !ok {
			return bodies
		}
		body := string(d.Body)
		if d.Redelivered {
			body += " again"
		}
		bodies = append(bodies, body)
	}
}

// wantDrained drains the queue, which must hold exactly these bodies.
func (c *client) wantDrained(queue string, want ...string) {
	c.t.Helper()
	if len(want) > 0 {
		c.waitReady(queue, len(want))
	}
	equalSlices(c.t, "messages in "+queue, c.drain(queue), want)
}

func (c *client) inspect(queue string) amqp.Queue {
	c.t.Helper()
	q, err := c.QueueDeclarePassive(queue, false, false, false, false, nil)
	must(c.t, err)
	return q
}

func (c *client) waitReady(queue string, want int) {
	c.t.Helper()
	harness.Eventually(c.t, func() error {
		if got := c.inspect(queue).Messages; got != want {
			return fmt.Errorf("queue %q has %d ready messages, want %d", queue, got, want)
		}
		return nil
	})
}

func (c *client) hasQueue(name string) bool {
	c.t.Helper()
	probe := c.plainChannel()
	_, err := probe.QueueDeclarePassive(name, false, false, false, false, nil)
	return probe.found(err)
}

func (c *client) hasExchange(name string) bool {
	c.t.Helper()
	probe := c.plainChannel()
	return probe.found(probe.ExchangeDeclarePassive(name, "direct", false, false, false, false, nil))
}

// found judges the outcome of a passive declare, and leaves the channel closed.
func (c *client) found(err error) bool {
	c.t.Helper()
	if refusal, ok := errors.AsType[*amqp.Error](err); ok {
		if refusal.Code != amqp.NotFound && refusal.Code != amqp.ResourceLocked {
			c.t.Fatal(err)
		}
		return refusal.Code == amqp.ResourceLocked
	}
	must(c.t, err)
	must(c.t, c.Close())
	return true
}

// waitGone waits until has, which is hasQueue or hasExchange, no longer finds the name.
func (c *client) waitGone(has func(string) bool, name string) {
	c.t.Helper()
	harness.Eventually(c.t, func() error {
		if has(name) {
			return fmt.Errorf("%q still exists", name)
		}
		return nil
	})
}

// wantClosed waits for the broker to close the channel, or its connection.
func (c *client) wantClosed(code int, text string) {
	c.t.Helper()
	reason := receive(c.t, c.closed)
	equal(c.t, "reason for the close", fmt.Sprint(reason.Code, " ", reason.Reason), fmt.Sprint(code, " ", text))
}

// wantWorking checks that a message still makes a round trip.
func (c *client) wantWorking() {
	c.t.Helper()
	q := c.queue()
	c.publish("", q, "ping")
	c.wantDrained(q, "ping")
}

// connectRaw opens a connection and channel 1 for a test that writes its own frames.
func connectRaw(t *testing.T, b *harness.Broker) *raw.Conn {
	t.Helper()
	return connectRawAs(t, b, raw.Guest())
}

func connectRawAs(t *testing.T, b *harness.Broker, hello raw.Hello) *raw.Conn {
	t.Helper()
	c := raw.Dial(t, b.Addr)
	c.Handshake(hello)
	return c
}

// roundTrip checks that the broker sends nothing on channel 1 before it answers a request.
func roundTrip(t *testing.T, c *raw.Conn) {
	t.Helper()
	equal(t, "flow-ok", raw.Call[*wire.ChannelFlowOk](c, 1, &wire.ChannelFlow{Active: true}).Active, true)
}

func field(name string, value wire.Value) wire.Table { return wire.Table(nil).Append(name, value) }

func withHeaders(headers wire.Table) []byte {
	return new(wire.Properties).AppendWithHeaders(nil, headers)
}

func withText(property wire.Property, text string) []byte {
	return new(wire.Properties).AppendWithText(nil, property, text)
}
