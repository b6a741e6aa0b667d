package protocol

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/internal/wire"
	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/raw"
)

func TestOpenTransactionsShareOneLimit(t *testing.T) {
	b := startProcess(t, smallBudget) // a quarter of which is for transactions
	q, body := connect(t, b).queue(), noise(100*kib)
	begin := func(messages int) *raw.Conn {
		c := connectRaw(t, b)
		raw.Call[*wire.TxSelectOk](c, 1, &wire.TxSelect{})
		for range messages {
			c.Publish(1, "", q, nil, body)
		}
		return c
	}
	first := begin(100)
	roundTrip(t, first)
	equal(t, "refusal", begin(100).Refusal(),
		"channel 406 60/40 PRECONDITION_FAILED - open transactions exceed the broker's limit of 16000000 bytes; commit more often")

	raw.Call[*wire.TxCommitOk](first, 1, &wire.TxCommit{})
	raw.Call[*wire.TxCommitOk](begin(150), 1, &wire.TxCommit{}) // so both have given back their share
	equal(t, "ready messages", connect(t, b).inspect(q).Messages, 250)
}

func TestManyConsumersOfAConnectionThatDoesNotReadShareItsBuffer(t *testing.T) {
	harness.KancilOnly(t, "RabbitMQ buffers for each consumer")
	const consumers, messages = 200, 400
	c := connect(t, start(t))
	q, other, body := c.queue(), c.queue(), noise(100*kib)
	var last amqp.Delivery
	for range messages {
		c.send("", q, amqp.Publishing{Body: body})
		last = c.get(q)
	}
	deaf := connectRaw(t, c.broker)
	for i := range consumers {
		raw.Call[*wire.BasicConsumeOk](deaf, 1, &wire.BasicConsume{Queue: q, ConsumerTag: fmt.Sprint(i), NoAck: true})
	}
	must(t, last.Nack(true, true))
	// The kernel's buffers take some too.
	if taken := messages - c.inspect(q).Messages; taken > 3*consumers/4 {
		t.Errorf("%d messages went to a connection that reads none", taken)
	}
	for range messages {
		deaf.Publish(1, "", other, nil, body)
	}
	c.waitReady(other, messages)
}

func TestThousandsOfRepeatedCCKeysCostLittle(t *testing.T) {
	const queues, repeats = 500, 20_000
	b := startProcess(t, smallBudget)
	c := connect(t, b)
	var names []string
	for range queues {
		q, err := c.QueueDeclare("", false, false, true, false, nil)
		must(t, err)
		must(t, c.QueueBind(q.Name, "k", "amq.direct", false, nil))
		names = append(names, q.Name)
	}
	before, _ := b.PeakMemoryBytes()
	c.send("amq.direct", "k", amqp.Publishing{Headers: amqp.Table{"CC": slices.Repeat([]any{"k"}, repeats)}})
	for _, name := range names {
		equal(t, "copies in "+name, c.inspect(name).Messages, 1)
	}
	if after, known := b.PeakMemoryBytes(); known && after-before > 40*mib {
		t.Errorf("one message took %d MiB", (after-before)/mib)
	}
}
