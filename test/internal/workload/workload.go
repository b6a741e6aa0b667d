// Package workload keeps a cluster busy through a real client library while a test
// does it harm, and judges the broker's promises by what the clients saw.
//
// Each node has a publisher with confirms and a consumer with acks, which reconnect
// to that same node. They use some queues, a stream, and a backlog that is read only
// at the end: a message that is consumed at once can no longer be seen to be lost.
package workload

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

const (
	stream  = "load-stream"
	backlog = "load-backlog"
)

// Options shape the load. The zero value is a light one.
type Options struct {
	// Queues are beside the stream and the backlog. Those declared in a row are on different shards.
	Queues    int
	BodyBytes int
	// Rate is each publisher's messages a second, and Window how many may be unconfirmed.
	Rate, Window int
}

// A Load is the clients of some nodes.
type Load struct {
	t       testing.TB
	options Options
	queues  []string
	nodes   []*harness.Broker
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu       sync.Mutex // guards the rest, and the marked fields of clients
	history  *history
	sessions session
	clients  map[*harness.Broker]*clients
}

// Start declares the queues, and returns once every node's clients are at work.
// A node that is to be restarted must keep its AMQP address.
func Start(t testing.TB, nodes []*harness.Broker, o Options) *Load {
	t.Helper()
	o = Options{Queues: cmp.Or(o.Queues, 3), BodyBytes: cmp.Or(o.BodyBytes, 100), Rate: cmp.Or(o.Rate, 200), Window: cmp.Or(o.Window, 500)}
	l := &Load{t: t, options: o, nodes: slices.Clone(nodes), history: newHistory(), clients: map[*harness.Broker]*clients{}}
	for i := range o.Queues {
		l.queues = append(l.queues, fmt.Sprint("load-", i))
	}
	ch := l.channel(nodes[0])
	for _, name := range l.targets() {
		var arguments amqp.Table
		if name == stream {
			arguments = amqp.Table{"x-queue-type": "stream"}
		}
		_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
		expect.Must(t, err)
	}
	l.ctx, l.stop = context.WithCancel(context.Background())
	t.Cleanup(func() {
		l.stop()
		l.workers.Wait()
		l.report()
	})
	for _, n := range nodes {
		l.clients[n] = &clients{load: l, name: n.Name, uri: n.URI(), received: map[string]time.Time{}}
	}
	for _, c := range l.clients {
		l.workers.Go(func() { c.keepUp("publisher", c.publish) })
		l.workers.Go(func() { c.keepUp("consumer", c.consume) })
	}
	l.AwaitProgress(nodes...)
	return l
}

func (l *Load) targets() []string { return slices.Concat(l.queues, []string{stream, backlog}) }

func (l *Load) channel(n *harness.Broker) *amqp.Channel {
	l.t.Helper()
	connection, err := amqp.Dial(n.URI())
	expect.Must(l.t, err)
	l.t.Cleanup(func() { hangUp(connection) })
	ch, err := connection.Channel()
	expect.Must(l.t, err)
	return ch
}

func (l *Load) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

// Disturb allows the clients of some nodes to lose their connections, until Calm.
func (l *Load) Disturb(nodes ...*harness.Broker) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range nodes {
		l.clients[n].disturbed = true
	}
}

// Calm waits until all clients are at work, and from then on they must stay connected.
// It returns the longest wait for a confirm on an undisturbed node since the last call.
func (l *Load) Calm() (longestWait time.Duration) {
	l.t.Helper()
	l.AwaitProgress(l.nodes...)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.clients {
		if !c.disturbed {
			longestWait = max(longestWait, c.longestWait)
		}
		c.disturbed, c.longestWait = false, 0
	}
	return longestWait
}

// AwaitProgress waits until, on each of some nodes, a message that was published
// after the call has been confirmed for every target and delivered to every consumer.
func (l *Load) AwaitProgress(nodes ...*harness.Broker) {
	l.t.Helper()
	since := time.Now()
	harness.Eventually(l.t, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, n := range nodes {
			if err := l.clients[n].progressLocked(since); err != nil {
				return err
			}
		}
		return nil
	})
}

// Counts returns the totals so far.
func (l *Load) Counts() Counts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.history.Counts
}

// Sound reports whether every promise has been kept so far.
func (l *Load) Sound() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.history.violations) == 0
}

// Finish stops the clients, reads all that is left through a node, and fails the
// test if a promise was broken.
func (l *Load) Finish(through *harness.Broker) Counts {
	l.t.Helper()
	l.AwaitProgress(l.nodes...)
	l.stop()
	l.workers.Wait()
	l.sessions++
	// The stream is read anew, and what only its earlier readers saw is lost.
	var next int64
	l.drain(through, stream, amqp.Table{"x-stream-offset": "first"}, func(d amqp.Delivery) {
		l.history.read(decode(d.Body), stream, offsetOf(d), next)
		next = offsetOf(d) + 1
	})
	if seen := int64(len(l.history.stream)); next < seen {
		l.history.violate(unstable, fmt.Sprintf("it had %d messages, and now has %d", seen, next))
	}
	l.drain(through, backlog, nil, func(d amqp.Delivery) { l.history.withdraw(decode(d.Body), l.sessions, backlog, d.Redelivered) })
	for _, queue := range l.queues {
		l.drain(through, queue, nil, func(d amqp.Delivery) { l.history.deliver(decode(d.Body), l.sessions, queue, d.Redelivered) })
	}
	l.history.close()
	l.report()
	return l.history.Counts
}

// drain reads up to a message that it publishes itself. It then waits for those that
// are confirmed and missing, which a lost connection may have yet to give back.
func (l *Load) drain(n *harness.Broker, target string, arguments amqp.Table, take func(amqp.Delivery)) {
	l.t.Helper()
	const last = "last"
	ch := l.channel(n)
	expect.Must(l.t, ch.Qos(l.options.Window, 0, false))
	expect.Must(l.t, ch.Publish("", target, false, false, amqp.Publishing{Type: last}))
	deliveries, err := ch.Consume(target, "", false, false, false, false, arguments)
	expect.Must(l.t, err)
	for ended := false; !ended || l.history.awaits(target); {
		select {
		case d, open := <-deliveries:
			if !open {
				l.t.Fatalf("the last consumer of %s has been cut off", target)
			}
			if d.Type == last {
				ended = true
			} else {
				take(d)
			}
			expect.Must(l.t, d.Ack(false))
		case <-time.After(harness.Patience):
			l.t.Errorf("%s has delivered nothing more for %v", target, harness.Patience)
			return
		}
	}
}

// report fails the test for each violation, once. No client may be running.
func (l *Load) report() {
	l.t.Helper()
	const examplesMax = 8
	for _, p := range slices.Sorted(maps.Keys(l.history.violations)) {
		cases := l.history.violations[p]
		l.t.Errorf("%s, %d times:\n%s", p, len(cases), strings.Join(cases[:min(len(cases), examplesMax)], "\n"))
	}
	clear(l.history.violations)
}
