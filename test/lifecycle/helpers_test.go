// Package lifecycle checks from outside what happens to a message between its
// publish and its acknowledgement: expiry, limits, dead letters, priorities,
// delays, retries and deduplication. Whatever a test does not skip also holds
// for RabbitMQ 4.2:
//
//	KANCIL_TEST_URI=amqp://127.0.0.1:PORT go test ./test/lifecycle
//
// A test may assert that nothing happens before its time, but never that it
// happens soon after: a busy machine would fail it. The benchmarks measure that.
package lifecycle

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"reflect"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

const (
	short = expect.Short
	// long is a time that no test sees the end of.
	long = time.Hour

	millisMax = int64(315_360_000_000)
)

var labels = []string{"classic", "quorum"}

func TestMain(m *testing.M) {
	// The tests mostly wait for timers, so many can share a core. The command
	// line is parsed later and still decides.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	harness.Main(m)
}

// eachLabel runs a test with a client whose queues are classic, and with one
// whose queues are quorum.
func eachLabel(t *testing.T, test func(t *testing.T, c *client)) {
	t.Helper()
	t.Parallel()
	b := harness.Start(t)
	for _, label := range labels {
		t.Run(label, func(t *testing.T) {
			t.Parallel()
			test(t, connect(t, b, label))
		})
	}
}

// eachKancilLabel is eachLabel for a promise that RabbitMQ does not make.
func eachKancilLabel(t *testing.T, test func(t *testing.T, c *client)) {
	t.Helper()
	harness.KancilOnly(t, "RabbitMQ 4.2 does not promise this")
	eachLabel(t, test)
}

// eachStop runs a test on both labels with both ways to end the broker, each
// on a broker of its own. The test calls restart.
func eachStop(t *testing.T, test func(t *testing.T, c *client)) {
	t.Helper()
	harness.KancilOnly(t, "this test controls the broker's process")
	t.Parallel()
	stops := map[string]func(*harness.Broker){"kill": (*harness.Broker).Kill, "SIGTERM": (*harness.Broker).Terminate}
	for _, label := range labels {
		for name, stop := range stops {
			t.Run(label+"/"+name, func(t *testing.T) {
				t.Parallel()
				c := connect(t, harness.StartProcess(t), label)
				c.stop = stop
				test(t, c)
			})
		}
	}
}

var (
	must          = expect.Must
	notBefore     = expect.NotBefore
	receiveBodies = expect.Bodies
	wantSilence   = expect.Silence
	wantRefusal   = expect.Refusal
)

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	expect.Equal(t, what, got, want)
}

func equalSlices[T comparable](t testing.TB, what string, got, want []T) {
	t.Helper()
	expect.EqualSlices(t, what, got, want)
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	return expect.Receive(t, from)
}

// equalTables compares the types of the values too.
func equalTables(t testing.TB, what string, got, want amqp.Table) {
	t.Helper()
	if len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// wantHeaders checks the named headers and ignores the others. Nil means absent.
func wantHeaders(t testing.TB, d amqp.Delivery, want amqp.Table) {
	t.Helper()
	got := amqp.Table{}
	for name := range want {
		got[name] = d.Headers[name]
	}
	equalTables(t, fmt.Sprintf("headers of %q", d.Body), got, want)
}

func merged(tables ...amqp.Table) amqp.Table {
	all := amqp.Table{}
	for _, table := range tables {
		maps.Copy(all, table)
	}
	return all
}

func ms(d time.Duration) int64 { return d.Milliseconds() }

// numbered returns count bodies that sort in the order in which they are returned.
func numbered(count int) []string {
	bodies := make([]string, count)
	for i := range bodies {
		bodies[i] = fmt.Sprintf("%05d", i)
	}
	return bodies
}

func persistent(body string) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}
}

func withHeaders(body string, headers amqp.Table) amqp.Publishing {
	message := persistent(body)
	message.Headers = headers
	return message
}

func expiring(body string, after time.Duration) amqp.Publishing {
	message := persistent(body)
	message.Expiration = fmt.Sprint(ms(after))
	return message
}

func withPriority(body string, priority uint8) amqp.Publishing {
	message := persistent(body)
	message.Priority = priority
	return message
}

// deadLettersTo returns the arguments that send dead letters straight to a queue.
func deadLettersTo(queue string) amqp.Table {
	return amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
}

// client is a channel in confirm mode, with shorthands that fail the test on error.
type client struct {
	*amqp.Channel
	t      testing.TB
	broker *harness.Broker
	conn   *amqp.Connection
	closed <-chan *amqp.Error
	label  string                // of the queues that it declares
	stop   func(*harness.Broker) // set by eachStop
}

func connect(t testing.TB, b *harness.Broker, label string) *client {
	t.Helper()
	conn, err := amqp.Dial(b.URI())
	must(t, err)
	t.Cleanup(func() {
		_ = conn.CloseDeadline(time.Now().Add(harness.Patience)) // many tests end with it closed
	})
	return (&client{t: t, broker: b, conn: conn, label: label}).channel()
}

// channel opens another channel of the same connection.
func (c *client) channel() *client {
	c.t.Helper()
	other := c.plainChannel()
	must(c.t, other.Confirm(false))
	return other
}

// plainChannel opens a channel that is not in confirm mode.
func (c *client) plainChannel() *client {
	c.t.Helper()
	ch, err := c.conn.Channel()
	must(c.t, err)
	other := *c
	other.Channel, other.closed = ch, ch.NotifyClose(make(chan *amqp.Error, 1))
	return &other
}

// rabbitMQOnlyOn skips the other label when the broker is RabbitMQ.
func (c *client) rabbitMQOnlyOn(label string) {
	c.t.Helper()
	if c.label != label {
		harness.KancilOnly(c.t, "RabbitMQ does this only on "+label+" queues")
	}
}

// restart stops the broker, starts it and connects again.
func (c *client) restart() {
	c.t.Helper()
	c.restartAfter(0)
}

func (c *client) restartAfter(downtime time.Duration) {
	c.t.Helper()
	stop := c.stop
	stop(c.broker)
	time.Sleep(downtime)
	c.broker.Restart()
	*c = *connect(c.t, c.broker, c.label)
	c.stop = stop
}

// flush returns once the channel's earlier settlements are on disk. They have
// no confirm of their own, but share a log with a publish that has.
func (c *client) flush() {
	c.t.Helper()
	c.publish("", c.sink(), "flush")
}

func (c *client) declare(name string, args ...amqp.Table) error {
	_, err := c.QueueDeclare(name, true, false, false, false, merged(amqp.Table{"x-queue-type": c.label}, merged(args...)))
	return err
}

// queue declares a new durable queue with the client's label.
func (c *client) queue(args ...amqp.Table) string {
	c.t.Helper()
	name := harness.Name("q")
	must(c.t, c.declare(name, args...))
	return name
}

// sink declares a plain classic queue, which adds nothing to what it receives.
func (c *client) sink() string {
	c.t.Helper()
	return c.queue(amqp.Table{"x-queue-type": "classic"})
}

// queueAndSink declares a queue, and a sink for its dead letters.
func (c *client) queueAndSink(args ...amqp.Table) (queue, dead string) {
	c.t.Helper()
	dead = c.sink()
	return c.queue(deadLettersTo(dead), merged(args...)), dead
}

// exchange declares a new durable exchange.
func (c *client) exchange(kind string, args ...amqp.Table) string {
	c.t.Helper()
	name := harness.Name("x")
	must(c.t, c.ExchangeDeclare(name, kind, true, false, false, false, merged(args...)))
	return name
}

// bind returns the queue, after binding it with each key.
func (c *client) bind(queue, exchange string, keys ...string) string {
	c.t.Helper()
	for _, key := range keys {
		must(c.t, c.QueueBind(queue, key, exchange, false, nil))
	}
	return queue
}

func (c *client) acked(confirm *amqp.DeferredConfirmation) bool {
	c.t.Helper()
	select {
	case <-confirm.Done():
	case <-time.After(harness.Patience):
		c.t.Fatalf("publish %d has no confirm after %v", confirm.DeliveryTag, harness.Patience)
	}
	if !confirm.Acked() && c.IsClosed() {
		c.t.Fatalf("publish %d closed the channel: %v", confirm.DeliveryTag, receive(c.t, c.closed))
	}
	return confirm.Acked()
}

// send publishes the messages back to back, and waits for the ack of each.
func (c *client) send(exchange, key string, messages ...amqp.Publishing) {
	c.t.Helper()
	var confirms []*amqp.DeferredConfirmation
	for _, message := range messages {
		confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, message)
		must(c.t, err)
		confirms = append(confirms, confirm)
	}
	for i, confirm := range confirms {
		if !c.acked(confirm) {
			c.t.Fatalf("the publish of %q was nacked", messages[i].Body)
		}
	}
}

// publish sends a persistent message for each body.
func (c *client) publish(exchange, key string, bodies ...string) {
	c.t.Helper()
	var messages []amqp.Publishing
	for _, body := range bodies {
		messages = append(messages, persistent(body))
	}
	c.send(exchange, key, messages...)
}

func (c *client) wantNacked(exchange, key string, message amqp.Publishing) {
	c.t.Helper()
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, message)
	must(c.t, err)
	if c.acked(confirm) {
		c.t.Fatalf("the publish of %q was acked, want a nack", message.Body)
	}
}

// returned publishes a mandatory message and reports whether it came back.
func (c *client) returned(exchange, key string, message amqp.Publishing) bool {
	c.t.Helper()
	ch := c.channel()
	returns := ch.NotifyReturn(make(chan amqp.Return, 1))
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, true, false, message)
	must(c.t, err)
	equal(c.t, "acked", ch.acked(confirm), true) // a return precedes its confirm
	came := len(returns) == 1
	must(c.t, ch.Close())
	return came
}

// consumer is a subscription that acknowledges, on a channel of its own.
type consumer struct {
	*client
	tag        string
	deliveries <-chan amqp.Delivery
	cancelled  <-chan string
}

// subscribe starts a consumer. A prefetch of 0 is no limit.
func (c *client) subscribe(queue string, prefetch int, args ...amqp.Table) consumer {
	c.t.Helper()
	s := consumer{client: c.channel(), tag: harness.Name("consumer")}
	s.cancelled = s.NotifyCancel(make(chan string, 1))
	must(c.t, s.Qos(prefetch, 0, false))
	var err error
	s.deliveries, err = s.Consume(queue, s.tag, false, false, false, false, merged(args...))
	must(c.t, err)
	return s
}

// next checks the next deliveries and returns the last of them.
func (s consumer) next(bodies ...string) amqp.Delivery {
	s.t.Helper()
	return receiveBodies(s.t, s.deliveries, bodies...)
}

// get waits for a message with this body at the head, and leaves it unacknowledged.
func (c *client) get(queue, body string) (d amqp.Delivery) {
	c.t.Helper()
	harness.Eventually(c.t, func() error {
		var ok bool
		var err error
		d, ok, err = c.Get(queue, false)
		must(c.t, err)
		if !ok {
			return fmt.Errorf("queue %q is empty, want %q", queue, body)
		}
		return nil
	})
	equal(c.t, "body at the head of "+queue, string(d.Body), body)
	return d
}

// drain removes the ready messages and returns their bodies.
func (c *client) drain(queue string) []string {
	c.t.Helper()
	var bodies []string
	for {
		d, ok, err := c.Get(queue, true)
		must(c.t, err)
		if !ok {
			return bodies
		}
		bodies = append(bodies, string(d.Body))
	}
}

// wantDrained drains the queue, which must come to hold exactly these bodies.
func (c *client) wantDrained(queue string, want ...string) {
	c.t.Helper()
	if len(want) > 0 {
		c.waitReady(queue, len(want))
	}
	equalSlices(c.t, "messages in "+queue, c.drain(queue), want)
}

// wantStaysEmpty gives the broker a short while to make a mistake.
func (c *client) wantStaysEmpty(queues ...string) {
	c.t.Helper()
	time.Sleep(short)
	for _, queue := range queues {
		c.wantDrained(queue)
	}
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

// exists makes a passive declare, which renews the queue's x-expires.
func (c *client) exists(queue string) bool {
	c.t.Helper()
	probe := c.plainChannel()
	_, err := probe.QueueDeclarePassive(queue, false, false, false, false, nil)
	if refusal, ok := errors.AsType[*amqp.Error](err); ok && refusal.Code == amqp.NotFound {
		return false
	}
	must(c.t, err)
	must(c.t, probe.Close())
	return true
}

// waitGone probes by publishing, which does not renew the queue's x-expires.
func (c *client) waitGone(queue string) {
	c.t.Helper()
	harness.Eventually(c.t, func() error {
		probe := c.channel()
		returns := probe.NotifyReturn(make(chan amqp.Return, 1))
		confirm, err := probe.PublishWithDeferredConfirm("", queue, true, false, persistent("probe"))
		must(c.t, err)
		select { // a queue that goes meanwhile may nack, or never answer
		case <-confirm.Done():
		case <-time.After(5 * short):
		}
		defer probe.Close()
		if len(returns) == 0 {
			return fmt.Errorf("queue %q still exists", queue)
		}
		return nil
	})
}

// wantPublishRefused publishes on the client's channel, which must close with a 406.
func (c *client) wantPublishRefused(exchange, key string, message amqp.Publishing, part string) {
	c.t.Helper()
	if err := c.Publish(exchange, key, false, false, message); !errors.Is(err, amqp.ErrClosed) {
		must(c.t, err)
	}
	wantRefusal(c.t, receive(c.t, c.closed), amqp.PreconditionFailed, part)
}
