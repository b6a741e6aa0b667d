// Package streams checks streams from outside: replay, retention, groups and
// partitions. Whatever a test does not skip also holds for RabbitMQ 4.2:
//
//	KANCIL_TEST_URI=amqp://127.0.0.1:PORT go test ./test/streams
package streams

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for timers, so many can share a core.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	harness.Main(m)
}

var must = expect.Must

// start makes the test parallel, and connects to a broker that may be RabbitMQ.
func start(t *testing.T) *client {
	t.Helper()
	t.Parallel()
	return connect(t, harness.Start(t))
}

// startKancil is start for a promise that RabbitMQ does not make.
func startKancil(t *testing.T) *client {
	t.Helper()
	harness.KancilOnly(t, "RabbitMQ 4.2 does not promise this")
	return start(t)
}

// eachStop runs a test with both ways to end the broker. Its restart returns a new client.
func eachStop(t *testing.T, test func(t *testing.T, c *client, restart func() *client)) {
	t.Helper()
	t.Parallel()
	for name, stop := range map[string]func(*harness.Broker){"kill": (*harness.Broker).Kill, "SIGTERM": (*harness.Broker).Terminate} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := harness.StartProcess(t)
			test(t, connect(t, b), func() *client {
				stop(b)
				b.Restart()
				return connect(t, b)
			})
		})
	}
}

func merged(tables ...amqp.Table) amqp.Table {
	all := amqp.Table{}
	for _, table := range tables {
		maps.Copy(all, table)
	}
	return all
}

func from[T any](offset T) amqp.Table { return amqp.Table{"x-stream-offset": offset} }
func group(name string) amqp.Table    { return amqp.Table{"x-stream-group": name} }

var (
	fromFirst    = from("first")
	singleActive = amqp.Table{"x-single-active-consumer": true}
)

// numbers returns the bodies first, first+1 and so on, up to but without end.
func numbers(first, end int) (bodies []string) {
	for n := first; n < end; n++ {
		bodies = append(bodies, strconv.Itoa(n))
	}
	return bodies
}

func offsetOf(t testing.TB, d amqp.Delivery) int64 {
	t.Helper()
	offset, ok := d.Headers["x-stream-offset"].(int64)
	if !ok {
		t.Fatalf("the headers %#v have no x-stream-offset of 64 bits", d.Headers)
	}
	return offset
}

// client is a channel in confirm mode on a connection of its own, with shorthands
// that fail the test on error.
type client struct {
	*amqp.Channel
	t      testing.TB
	broker *harness.Broker
	user   string // whose password is the same
}

func connect(t testing.TB, b *harness.Broker) *client {
	t.Helper()
	return connectAs(t, b, "guest")
}

func connectAs(t testing.TB, b *harness.Broker, user string) *client {
	t.Helper()
	conn, err := amqp.Dial("amqp://" + user + ":" + user + "@" + b.Addr + "/")
	must(t, err)
	t.Cleanup(func() {
		_ = conn.CloseDeadline(time.Now().Add(harness.Patience)) // many tests end with it closed
	})
	ch, err := conn.Channel()
	must(t, err)
	must(t, ch.Confirm(false))
	return &client{ch, t, b, user}
}

func (c *client) another() *client {
	c.t.Helper()
	return connectAs(c.t, c.broker, c.user)
}

// asNewUser is for a test that changes permissions, since others may share the broker.
func (c *client) asNewUser() *client {
	c.t.Helper()
	user := harness.Name("u")
	c.api(http.MethodPut, "users/"+user, `{"password":"`+user+`","tags":""}`)
	c.api(http.MethodPut, "permissions/%2F/"+user, `{"configure":".*","write":".*","read":".*"}`)
	return connectAs(c.t, c.broker, user)
}

func (c *client) declare(name string, args ...amqp.Table) error {
	_, err := c.QueueDeclare(name, true, false, false, false, merged(amqp.Table{"x-queue-type": "stream"}, merged(args...)))
	return err
}

// stream declares a new stream.
func (c *client) stream(args ...amqp.Table) string {
	c.t.Helper()
	name := harness.Name("s")
	must(c.t, c.declare(name, args...))
	return name
}

// filled declares a stream whose messages have their offsets as bodies.
func (c *client) filled(count int, args ...amqp.Table) string {
	c.t.Helper()
	name := c.stream(args...)
	c.publish(name, numbers(0, count)...)
	return name
}

func (c *client) queue(args ...amqp.Table) string {
	c.t.Helper()
	return c.stream(merged(args...), amqp.Table{"x-queue-type": "classic"})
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
	for _, confirm := range confirms {
		select {
		case <-confirm.Done():
			expect.Equal(c.t, "acked", confirm.Acked(), true)
		case <-time.After(harness.Patience):
			c.t.Fatalf("publish %d has no confirm after %v", confirm.DeliveryTag, harness.Patience)
		}
	}
}

// transient returns messages that only a stream's own promise makes durable.
func transient(bodies ...string) (messages []amqp.Publishing) {
	for _, body := range bodies {
		messages = append(messages, amqp.Publishing{Body: []byte(body)})
	}
	return messages
}

func (c *client) publish(stream string, bodies ...string) {
	c.t.Helper()
	c.send("", stream, transient(bodies...)...)
}

func (c *client) inspect(queue string) amqp.Queue {
	c.t.Helper()
	q, err := c.QueueDeclarePassive(queue, false, false, false, false, nil)
	must(c.t, err)
	return q
}

// consumer is a subscription that acknowledges, on a connection of its own.
type consumer struct {
	*client
	tag        string
	deliveries <-chan amqp.Delivery
	cancelled  <-chan string
}

func (c *client) tryAs(tag, stream string, prefetch int, args ...amqp.Table) (s consumer, err error) {
	c.t.Helper()
	s = consumer{client: c.another(), tag: tag}
	s.cancelled = s.NotifyCancel(make(chan string, 1))
	must(c.t, s.Qos(prefetch, 0, false))
	s.deliveries, err = s.Consume(stream, tag, false, false, false, false, merged(args...))
	return s, err
}

func (c *client) subscribe(stream string, prefetch int, args ...amqp.Table) consumer {
	c.t.Helper()
	s, err := c.tryAs(harness.Name("consumer"), stream, prefetch, args...)
	must(c.t, err)
	return s
}

// wantConsumeRefused expects a 406.
func (c *client) wantConsumeRefused(stream, part string, args ...amqp.Table) {
	c.t.Helper()
	_, err := c.tryAs("refused", stream, 1, args...)
	expect.Refusal(c.t, err, amqp.PreconditionFailed, part)
}

// next checks the next deliveries and returns the last of them.
func (s consumer) next(bodies ...string) amqp.Delivery {
	s.t.Helper()
	return expect.Bodies(s.t, s.deliveries, bodies...)
}

// take is next with an ack for each.
func (s consumer) take(bodies ...string) {
	s.t.Helper()
	for _, body := range bodies {
		must(s.t, s.next(body).Ack(false))
	}
}

// only is next for all that the consumer is to get.
func (s consumer) only(bodies ...string) amqp.Delivery {
	s.t.Helper()
	last := s.next(bodies...)
	expect.Silence(s.t, s.deliveries)
	return last
}

// leave returns once the broker has acted on the consumer's settlements, and taken back the rest.
func (s consumer) leave() {
	s.t.Helper()
	must(s.t, s.Close())
}

// api makes a request of the management API, which must succeed.
func (c *client) api(method, path, body string) []byte {
	c.t.Helper()
	url := "http://guest:guest@" + c.broker.HTTPAddr + "/api/" + path
	request, err := http.NewRequestWithContext(c.t.Context(), method, url, strings.NewReader(body))
	must(c.t, err)
	response, err := http.DefaultClient.Do(request)
	must(c.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(c.t, err)
	if response.StatusCode >= http.StatusMultipleChoices {
		c.t.Fatalf("%s %s: %s %s", method, path, response.Status, answer)
	}
	return answer
}

func queuePath(parts ...string) string { return "queues/%2F/" + strings.Join(parts, "/") }

// streamFigures are those of the management API.
type streamFigures struct {
	First  int64 `json:"first_offset"`
	Next   int64 `json:"next_offset"`
	Events struct {
		Missed int64 `json:"retention_gaps"`
	} `json:"events"`
}

func (c *client) figures(stream string) (f streamFigures) {
	c.t.Helper()
	must(c.t, json.Unmarshal(c.api(http.MethodGet, queuePath(stream), ""), &f))
	return f
}

// waitFirst waits until retention has moved the stream's start to an offset, or beyond.
func (c *client) waitFirst(stream string, least int64) (first int64) {
	c.t.Helper()
	harness.Eventually(c.t, func() error {
		if first = c.figures(stream).First; first < least {
			return fmt.Errorf("the stream starts at %d, want at least %d", first, least)
		}
		return nil
	})
	return first
}

func (c *client) waitLogged(part string) {
	c.t.Helper()
	harness.Eventually(c.t, func() error {
		if log := c.broker.Log(); !strings.Contains(log, part) {
			return fmt.Errorf("%q is not in the log:\n%s", part, log)
		}
		return nil
	})
}
