package protocol

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/internal/wire"
	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/raw"
)

func everyProperty() amqp.Publishing {
	return amqp.Publishing{
		Headers:     amqp.Table{"nested": amqp.Table{"list": []any{int16(-2), "two", nil}}},
		ContentType: "text/plain", ContentEncoding: "identity", DeliveryMode: amqp.Persistent, Priority: 200,
		CorrelationId: "correlation", ReplyTo: "replies", Expiration: "86400000", MessageId: "id",
		Timestamp: time.Unix(1_700_000_000, 0), Type: "type", UserId: "guest", AppId: "app", Body: []byte("body"),
	}
}

func wantEveryProperty(t *testing.T, d amqp.Delivery) {
	t.Helper()
	got := amqp.Publishing{
		Headers:     d.Headers,
		ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
		CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId,
		Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}
	if want := everyProperty(); !reflect.DeepEqual(got, want) {
		t.Errorf("message:\n got %+v\nwant %+v", got, want)
	}
}

func TestEveryPropertyArrives(t *testing.T) {
	forEachQueueType(t, func(t *testing.T, c *client) {
		q := c.queue()
		c.send("", q, everyProperty())
		wantEveryProperty(t, c.get(q))
	})
}

// echo returns the encoded properties that a consumer sees.
func echo(c *raw.Conn, properties []byte) []byte {
	q := raw.Call[*wire.QueueDeclareOk](c, 1, &wire.QueueDeclare{Exclusive: true}).Queue
	raw.Call[*wire.BasicConsumeOk](c, 1, &wire.BasicConsume{Queue: q, NoAck: true})
	c.Publish(1, "", q, properties, nil)
	raw.Expect[*wire.BasicDeliver](c, 1)
	got, _ := c.Content()
	return got
}

func TestEveryFieldTypeArrivesUnchanged(t *testing.T) {
	var headers wire.Table
	for kind, data := range map[wire.Kind]string{
		wire.KindBool: "\x00", wire.KindInt8: "\x80", wire.KindUint8: "\xff", wire.KindInt16: "\x80\x01",
		wire.KindUint16: "\xff\xfe", wire.KindInt32: "\x80\x00\x00\x01", wire.KindUint32: "\xff\xff\xff\xfe",
		wire.KindInt64: "\x80\x00\x00\x00\x00\x00\x00\x01", wire.KindFloat32: "\x3f\xc0\x00\x00",
		wire.KindFloat64: "\x3f\xf8\x00\x00\x00\x00\x00\x00", wire.KindDecimal: "\x02\x00\x00\x30\x39",
		wire.KindString: "not UTF-8: \xff\x00", wire.KindBytes: "\x00\x01\x02", wire.KindArray: "Vt\x01",
		wire.KindTimestamp: "\x7f\xff\xff\xff\xff\xff\xff\xff", wire.KindTable: "\x01at\x01", wire.KindVoid: "",
	} {
		headers = headers.Append(string(rune(kind)), wire.Value{Kind: kind, Data: []byte(data)})
	}
	headers = headers.Append("x-death", wire.Array(
		wire.Nested(field("count", wire.Value{Kind: wire.KindInt8, Data: []byte{1}})),
		wire.Nested(textField("count", "many"))))

	var got wire.Properties
	must(t, got.Parse(echo(connectRaw(t, start(t)), withHeaders(headers))))
	equalSlices(t, "headers", got.Headers().Canonical(), headers.Canonical())
}

func TestOddPropertiesArriveUnchanged(t *testing.T) {
	c := connectRaw(t, start(t))
	for name, properties := range map[string][]byte{
		"none":                  {0, 0},
		"empty content type":    withText(wire.PropertyContentType, ""),
		"message id not UTF-8":  withText(wire.PropertyMessageID, "\xff\xfe"),
		"cluster id":            withText(wire.PropertyClusterID, "retired"),
		"empty headers":         withHeaders(wire.Table{}),
		"timestamp beyond time": new(wire.Properties).AppendWithTimestamp(nil, math.MaxInt64),
	} {
		equalSlices(t, name, echo(c, properties), properties)
	}
}

func TestBodiesOfEverySizeArriveInOrder(t *testing.T) {
	const framePayload = 131072 - wire.FrameOverhead
	sizes := []int{0, 1, framePayload - 1, framePayload, framePayload + 1, 2 * framePayload, 0, mib, 5*mib + 3, 2}
	body := noise(slices.Max(sizes))
	c := connect(t, start(t))
	q := c.queue()
	for _, mode := range []uint8{amqp.Transient, amqp.Persistent} {
		for _, size := range sizes {
			must(t, c.Publish("", q, false, false, amqp.Publishing{DeliveryMode: mode, Body: body[:size]}))
		}
	}
	deliveries, _ := c.consume(q)
	for _, size := range slices.Concat(sizes, sizes) {
		if got := receive(t, deliveries).Body; !bytes.Equal(got, body[:size]) {
			t.Fatalf("a body of %d bytes arrived as %d different ones", size, len(got))
		}
	}
}

func wantBodyLimit(t *testing.T, b *harness.Broker, limit int) {
	t.Helper()
	c := connect(t, b)
	q, body := c.queue(), noise(limit+1)
	c.send("", q, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body[:limit]})
	equal(t, "largest body intact", bytes.Equal(c.get(q).Body, body[:limit]), true)

	sender := connectRaw(t, b)
	sender.Publish(1, "", q, nil, body)
	equal(t, "refusal", sender.Refusal(), fmt.Sprintf(
		"channel 406 60/40 PRECONDITION_FAILED - message size %d is larger than configured max size %d", limit+1, limit))
	sender.Send(1, &wire.ChannelCloseOk{})
	sender.OpenChannel(1)
	c.wantDrained(q)
}

func TestLargestBodyIs128MiB(t *testing.T) {
	limit := 128 * mib
	if harness.External() {
		limit = 16 * mib // RabbitMQ's default
	}
	wantBodyLimit(t, start(t), limit)
}

func TestLargestBodyFollowsTheConfiguration(t *testing.T) {
	wantBodyLimit(t, startProcess(t, "max_message_size = 1000"), 1000)
}
