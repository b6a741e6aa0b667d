package protocol

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

const smallBudget = "vm_memory_high_watermark.absolute = 64MB"

func TestDataDirectoryIsLocked(t *testing.T) {
	b := startProcess(t)
	output, exitCode := b.RunTwin()
	if exitCode == 0 || !strings.Contains(output, "locked") || !strings.Contains(output, b.DataDir) {
		t.Errorf("a second broker exited with %d and printed %q; want a failure that names the locked directory", exitCode, output)
	}
	connect(t, b).wantWorking()
}

func TestRedeclaringWritesNothing(t *testing.T) {
	b := startProcess(t)
	c := connect(t, b)
	declare := func() {
		must(t, c.ExchangeDeclare("orders", "topic", true, false, false, false, alternate("other")))
		_, err := c.QueueDeclare("orders", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
		must(t, err)
		must(t, c.QueueBind("orders", "#", "orders", false, amqp.Table{"note": "kept"}))
		must(t, c.ExchangeBind("orders", "#", "amq.topic", false, nil))
	}
	declare()
	// Housekeeping after the first declarations may still write, but a broker
	// that writes for each redeclare never has a quiet round.
	harness.Eventually(t, func() error {
		before := b.Files()
		for range 100 {
			declare()
		}
		for path, now := range b.Files() {
			if then, ok := before[path]; !ok || now.Size() != then.Size() || !now.ModTime().Equal(then.ModTime()) {
				return fmt.Errorf("redeclaring changed %s", path)
			}
		}
		return nil
	})
}

func TestLargeBodyIsStreamedAndStoredOnce(t *testing.T) {
	const size, copies = 96 * mib, 4
	b := startProcess(t, smallBudget)
	c := connect(t, b)
	x := c.exchange("fanout", nil)
	var queues []string
	for range copies {
		queues = append(queues, c.boundQueue(x, ""))
	}
	body, before := noise(size), b.DiskBytes()
	c.send(x, "", amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
	if grown := b.DiskBytes() - before; grown >= 2*size {
		t.Errorf("a body of %d MiB in %d queues took %d MiB of disk", size/mib, copies, grown/mib)
	}
	for _, q := range queues[1:] {
		_, err := c.QueueDelete(q, false, false, false)
		must(t, err)
	}
	equal(t, "last copy intact", bytes.Equal(c.get(queues[0]).Body, body), true)
	wantPeakMemoryBelow(t, b, size)
}

func TestDeepBacklogCostsDiskAndGivesItBack(t *testing.T) {
	const count, size = 80_000, 4 * kib
	const backlog = count * size
	t.Parallel()
	for name, deliveryMode := range map[string]uint8{"transient": amqp.Transient, "persistent": amqp.Persistent} {
		t.Run(name, func(t *testing.T) {
			b := startProcess(t, smallBudget)
			c := connect(t, b)
			q, err := c.QueueDeclare("deep", deliveryMode == amqp.Persistent, false, false, false, nil)
			must(t, err)
			// One message that nobody takes must not pin the rest.
			stuck := c.queue()
			c.publish("", stuck, "stuck")

			c.publishNumbered("", q.Name, deliveryMode, count, size)
			c.consumeNumbered(q.Name, count, size)
			wantPeakMemoryBelow(t, b, 128*mib)
			harness.Eventually(t, func() error {
				if used := b.DiskBytes(); used > backlog/2 {
					return fmt.Errorf("%d MiB are still on disk after a backlog of %d MiB was consumed", used/mib, backlog/mib)
				}
				return nil
			})
			c.wantDrained(stuck, "stuck")
		})
	}
}
