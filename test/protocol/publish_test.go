package protocol

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/internal/wire"
	"github.com/kancilmq/kancil/test/internal/raw"
)

// publishNumbered publishes bodies that start with their numbers, without
// waiting between them, and then waits for every confirm.
func (c *client) publishNumbered(exchange, key string, deliveryMode uint8, count, size int) {
	c.t.Helper()
	body := noise(size)
	confirms := make([]*amqp.DeferredConfirmation, count)
	for i := range confirms {
		binary.BigEndian.PutUint64(body, uint64(i))
		var err error
		confirms[i], err = c.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{DeliveryMode: deliveryMode, Body: body})
		must(c.t, err)
	}
	for _, confirm := range confirms {
		c.awaitAck(confirm)
	}
}

// consumeNumbered checks and acknowledges what publishNumbered sent, which must
// be all that the queue holds. It returns the first delivery.
func (c *client) consumeNumbered(queue string, count, size int) (first amqp.Delivery) {
	c.t.Helper()
	consumer := c.plainChannel()
	must(c.t, consumer.Qos(500, 0, false))
	deliveries, _ := consumer.consume(queue)
	want := noise(size)
	for i := range count {
		d := receive(c.t, deliveries)
		binary.BigEndian.PutUint64(want, uint64(i))
		if !bytes.Equal(d.Body, want) {
			c.t.Fatalf("message %d of %d has %d bytes and starts with %.16x", i, count, len(d.Body), d.Body)
		}
		if i == 0 {
			first = d
		}
		if i%100 == 99 || i == count-1 {
			must(c.t, d.Ack(true))
		}
	}
	must(c.t, consumer.Close())
	c.wantDrained(queue)
	return first
}

func TestConfirmsCountFromTheFirstSelect(t *testing.T) {
	b := start(t)
	q := connect(t, b).queue()
	c := connectRaw(t, b)
	c.Publish(1, "", q, nil, []byte("not counted"))
	for tag := uint64(1); tag <= 3; tag++ {
		raw.Call[*wire.ConfirmSelectOk](c, 1, &wire.ConfirmSelect{})
		c.Publish(1, "", q, nil, nil)
		equal(t, "confirmed tag", raw.Expect[*wire.BasicAck](c, 1).DeliveryTag, tag)
	}
}

func TestEveryPublishIsConfirmedOnce(t *testing.T) {
	const count = 900
	b := start(t)
	c := connectRaw(t, b)
	keys := []string{connect(t, b).queue(), connect(t, b).queue(), "unroutable"}
	raw.Call[*wire.ConfirmSelectOk](c, 1, &wire.ConfirmSelect{})
	pending := map[uint64]bool{}
	for i := range count {
		c.Publish(1, "", keys[i%3], new(wire.Properties).AppendWithDeliveryMode(nil, uint8(1+i%2)), nil)
		pending[uint64(i+1)] = true
	}
	for len(pending) > 0 {
		ack := raw.Expect[*wire.BasicAck](c, 1)
		equal(t, fmt.Sprint("tag ", ack.DeliveryTag, " was pending"), pending[ack.DeliveryTag], true)
		for tag := range pending {
			if tag == ack.DeliveryTag || ack.Multiple && tag < ack.DeliveryTag {
				delete(pending, tag)
			}
		}
	}
	roundTrip(t, c)
}

func TestUnroutableMandatoryMessageReturnsBeforeItsConfirm(t *testing.T) {
	c := connectRaw(t, start(t))
	raw.Call[*wire.ConfirmSelectOk](c, 1, &wire.ConfirmSelect{})
	properties := withText(wire.PropertyMessageID, "id")
	for _, body := range [][]byte{nil, []byte("small"), noise(3 * mib)} {
		c.Send(1, &wire.BasicPublish{Exchange: []byte("amq.direct"), RoutingKey: []byte("nobody"), Mandatory: true})
		c.Write(wire.AppendBody(wire.AppendContentHeader(nil, 1, uint64(len(body)), properties), 1, body, 131072))
		r := raw.Expect[*wire.BasicReturn](c, 1)
		equal(t, "return", fmt.Sprintf("%d %s %s %s", r.ReplyCode, r.ReplyText, r.Exchange, r.RoutingKey), "312 NO_ROUTE amq.direct nobody")
		gotProperties, gotBody := c.Content()
		equalSlices(t, "properties", gotProperties, properties)
		equal(t, "body intact", bytes.Equal(gotBody, body), true)
		raw.Expect[*wire.BasicAck](c, 1)
	}
	c.Publish(1, "amq.direct", "nobody", nil, []byte("not mandatory"))
	equal(t, "confirmed tag", raw.Expect[*wire.BasicAck](c, 1).DeliveryTag, 4)
}

func TestMessagesBeforeARefusedOneAreKept(t *testing.T) {
	b := start(t)
	c, sender := connect(t, b), connectRaw(t, b)
	q := c.queue()
	var frames []byte
	for _, user := range []string{"guest", "other", "guest"} {
		frames = (&wire.BasicPublish{RoutingKey: []byte(q)}).Append(frames, 1)
		frames = wire.AppendContentHeader(frames, 1, 0, withText(wire.PropertyUserID, user))
	}
	sender.Write(frames)
	equal(t, "reply code", raw.Expect[*wire.ChannelClose](sender, 1).ReplyCode, wire.PreconditionFailed)
	sender.Send(1, &wire.ChannelCloseOk{})
	sender.OpenChannel(1)
	c.wantDrained(q, "")
}

func TestEachPublishersOrderHoldsAmongOthers(t *testing.T) {
	const publishers, count = 4, 1000
	forEachQueueType(t, func(t *testing.T, c *client) {
		q := c.queue()
		deliveries, _ := c.consume(q)
		done := make(chan error, publishers)
		for id := range publishers {
			publisher := connect(t, c.broker)
			go func() {
				var err error
				for i := 0; i < count && err == nil; i++ {
					err = publisher.Publish("", q, false, false, amqp.Publishing{
						DeliveryMode: uint8(1 + i%2), AppId: fmt.Sprint(id), MessageId: fmt.Sprint(i),
					})
				}
				done <- err
			}()
		}
		next := map[string]int{}
		for range publishers * count {
			d := receive(t, deliveries)
			equal(t, "message of publisher "+d.AppId, d.MessageId, fmt.Sprint(next[d.AppId]))
			next[d.AppId]++
			must(t, d.Ack(false))
		}
		for range publishers {
			must(t, receive(t, done))
		}
	})
}

func TestEmptyBodyFramesAddNothing(t *testing.T) {
	c := connect(t, start(t))
	q, r := c.queue(), connectRaw(t, c.broker)
	for _, parts := range [][]string{{"", "pay 100"}, {"pay", "", " 100"}} {
		frames := (&wire.BasicPublish{RoutingKey: []byte(q)}).Append(nil, 1)
		frames = wire.AppendContentHeader(frames, 1, uint64(len("pay 100")), nil)
		for _, part := range parts {
			frames = append(frames, raw.Frame(wire.FrameBody, 1, []byte(part))...)
		}
		r.Write(frames)
		roundTrip(t, r)
		c.wantDrained(q, "pay 100")
	}
}

func TestReturnedMessageHasNoBCC(t *testing.T) {
	c := connect(t, start(t))
	for _, ch := range []*client{c, c.transaction()} {
		returns := ch.NotifyReturn(make(chan amqp.Return, 1))
		must(t, ch.Publish("", "nobody", true, false, amqp.Publishing{Headers: amqp.Table{"BCC": []any{"secret"}, "other": "kept"}}))
		if ch != c {
			must(t, ch.TxCommit())
		}
		equal(t, "returned headers", fmt.Sprint(receive(t, returns).Headers), "map[other:kept]")
	}
}
