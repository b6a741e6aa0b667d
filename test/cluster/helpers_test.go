// Package cluster tests clusters of real processes through a client library, the
// HTTP API and `kancil ctl`. Partitions need namespaces, and are left to test/faults.
package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var must = expect.Must

const (
	oneShard  = "cluster.shards = 1"
	twoShards = "cluster.shards = 2"
)

func start(t testing.TB, config ...string) *harness.Cluster {
	t.Helper()
	c := harness.PrepareCluster(t, 3, config...)
	c.PinAMQP()
	c.Start()
	return c
}

func connect(t testing.TB, node *harness.Broker) *amqp.Connection {
	t.Helper()
	connection, err := amqp.Dial(node.URI())
	must(t, err)
	t.Cleanup(func() { _ = connection.Close() }) // its node may be gone
	return connection
}

// channel returns one in confirm mode, on a connection of its own.
func channel(t testing.TB, node *harness.Broker) *amqp.Channel {
	t.Helper()
	ch, err := connect(t, node).Channel()
	must(t, err)
	must(t, ch.Confirm(false))
	return ch
}

func declare(t testing.TB, ch *amqp.Channel, queues ...string) {
	t.Helper()
	for _, queue := range queues {
		_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
		must(t, err)
	}
}

// send publishes persistent messages, and waits for their confirms.
func send(t testing.TB, ch *amqp.Channel, exchange, key string, messages ...amqp.Publishing) {
	t.Helper()
	var confirms []*amqp.DeferredConfirmation
	for _, m := range messages {
		m.DeliveryMode = amqp.Persistent
		confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
		must(t, err)
		confirms = append(confirms, confirm)
	}
	for _, confirm := range confirms {
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		acked, err := confirm.WaitContext(ctx)
		cancel()
		must(t, err)
		expect.Equal(t, "confirmed", acked, true)
	}
}

func publish(t testing.TB, ch *amqp.Channel, queue string, bodies ...string) {
	t.Helper()
	var messages []amqp.Publishing
	for _, body := range bodies {
		messages = append(messages, amqp.Publishing{Body: []byte(body)})
	}
	send(t, ch, "", queue, messages...)
}

func subscribe(t testing.TB, ch *amqp.Channel, queue string, arguments amqp.Table) <-chan amqp.Delivery {
	t.Helper()
	deliveries, err := ch.Consume(queue, "", false, false, false, false, arguments)
	must(t, err)
	return deliveries
}

// consume is subscribe without the flagged repeats of a body, since a shard may
// change its leader at any time.
func consume(t testing.TB, ch *amqp.Channel, queue string, arguments amqp.Table) <-chan amqp.Delivery {
	t.Helper()
	all, fresh := subscribe(t, ch, queue, arguments), make(chan amqp.Delivery)
	go func() {
		defer close(fresh)
		seen := map[string]bool{}
		for d := range all {
			if d.Redelivered && seen[string(d.Body)] {
				continue
			}
			seen[string(d.Body)] = true
			select {
			case fresh <- d:
			case <-t.Context().Done():
			}
		}
	}()
	return fresh
}

// upTo returns the deliveries by body, until each of some bodies has come.
func upTo(t testing.TB, from <-chan amqp.Delivery, bodies ...string) map[string]amqp.Delivery {
	t.Helper()
	got := map[string]amqp.Delivery{}
	for _, body := range bodies {
		for got[body].Body == nil {
			d := expect.Receive(t, from)
			got[string(d.Body)] = d
		}
	}
	return got
}

func numbers(count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, strconv.Itoa(i))
	}
	return bodies
}

// stocked has a queue for each of two shards.
var stocked = []string{"stock-0", "stock-1"}

// stock leaves messages for wantStock to find.
func stock(t testing.TB, node *harness.Broker) {
	t.Helper()
	ch := channel(t, node)
	declare(t, ch, stocked...)
	for _, queue := range stocked {
		publish(t, ch, queue, numbers(500)...)
	}
}

// wantStock also wants the queues to take one more message.
func wantStock(t testing.TB, node *harness.Broker) {
	t.Helper()
	ch := channel(t, node)
	for _, queue := range stocked {
		publish(t, ch, queue, "last")
		expect.Bodies(t, consume(t, ch, queue, nil), append(numbers(500), "last")...)
	}
}

func get[T any](t testing.TB, node *harness.Broker, path string) (value T) {
	t.Helper()
	answer, err := node.Request(http.MethodGet, path, "")
	must(t, err)
	must(t, json.Unmarshal(answer, &value))
	return value
}

func put(t testing.TB, node *harness.Broker, path, body string) {
	t.Helper()
	_, err := node.Request(http.MethodPut, path, body)
	must(t, err)
}

func tryCtl(t testing.TB, node *harness.Broker, args ...string) error {
	t.Helper()
	if output, code := harness.Command(t, append([]string{"ctl", "--data-dir", node.DataDir}, args...)...).Wait(); code != 0 {
		return fmt.Errorf("%v on %s has exit code %d: %s", args, node.Name, code, output)
	}
	return nil
}

func ctl(t testing.TB, node *harness.Broker, args ...string) {
	t.Helper()
	must(t, tryCtl(t, node, args...))
}

func mentions(err error, part string) error {
	if err == nil || !strings.Contains(err.Error(), part) {
		return fmt.Errorf("got %q, want an error that mentions %q", fmt.Sprint(err), part)
	}
	return nil
}

// awaitUnready waits until a node's readiness check fails for some reason.
func awaitUnready(t testing.TB, node *harness.Broker, reason string) {
	t.Helper()
	harness.Eventually(t, func() error { return mentions(node.Ready(), reason) })
}

func awaitLog(t testing.TB, node *harness.Broker, part string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if !strings.Contains(node.Log(), part) {
			return fmt.Errorf("%s has not logged %q", node.Name, part)
		}
		return nil
	})
}

// loseDisk kills a node and empties its data directory.
func loseDisk(t testing.TB, node *harness.Broker) {
	t.Helper()
	node.Kill()
	must(t, os.RemoveAll(node.DataDir))
}
