package operating

import (
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	server "github.com/kancilmq/kancil/internal/amqp"
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/wire"
	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/raw"
)

// A cramped broker runs in the test's process, on a disk whose room the test sets.
// Its client has made the queues "in", which holds "1" to "3", and "out".
type cramped struct {
	*client
	t         *testing.T
	addr, dir string
	broker    *broker.Broker
	freeBytes atomic.Int64
	stop      func()
}

const diskFreeLimit = 1000

func startCramped(t *testing.T) *cramped {
	t.Parallel()
	harness.KancilOnly(t, "this test controls the broker's disk")
	b := &cramped{t: t, dir: t.TempDir()}
	b.start()
	b.declare("in", nil)
	b.declare("out", nil)
	b.send("in", "1", "2", "3")
	b.awaitReady("in", 3)
	return b
}

func (b *cramped) start() {
	logger := slog.New(slog.DiscardHandler)
	options := broker.OptionsFor(b.dir, 128<<20, logger)
	b.freeBytes.Store(diskFreeLimit)
	options.DiskFreeLimit, options.FreeBytes = diskFreeLimit, func(string) (int64, error) { return b.freeBytes.Load(), nil }
	opened, err := broker.Open(options)
	must(b.t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(b.t, err)
	s := server.NewServer(opened, server.Options{MaxMessageBytes: 64 << 20, ChannelMax: 2047, FrameMax: 128 << 10, HandshakeTimeout: harness.Patience,
		ConnectionsMax: 100, ParkedBytes: 16 << 20, Mechanisms: []string{"PLAIN"}, Logger: logger})
	s.Serve(listener)
	b.broker, b.addr = opened, listener.Addr().String()
	b.stop = sync.OnceFunc(func() {
		s.Close()
		must(b.t, opened.Close())
	})
	b.t.Cleanup(b.stop)
	b.client = connect(b.t, b.addr)
}

func (b *cramped) setAlarm(on bool) {
	if b.freeBytes.Store(diskFreeLimit); on {
		b.freeBytes.Add(-1)
	}
	harness.Eventually(b.t, func() error {
		if b.broker.Blocked() != on {
			return fmt.Errorf("the alarm has not become %v", on)
		}
		return nil
	})
}

// A worker consumes "in" on channel 1, one message at a time, and holds the first.
type worker struct {
	*raw.Conn
	t *testing.T
}

func (b *cramped) worker() worker {
	w, hello := worker{raw.Dial(b.t, b.addr), b.t}, raw.Guest()
	hello.Capabilities = append(hello.Capabilities, "connection.blocked")
	w.Handshake(hello)
	raw.Call[*wire.BasicQosOk](w.Conn, 1, &wire.BasicQos{PrefetchCount: 1})
	raw.Call[*wire.BasicConsumeOk](w.Conn, 1, &wire.BasicConsume{Queue: "in", ConsumerTag: "c"})
	w.expectDelivery("1")
	return w
}

func (w worker) expectDelivery(want string) {
	w.t.Helper()
	raw.Expect[*wire.BasicDeliver](w.Conn, 1)
	_, body := w.Content()
	equal(w.t, "delivery", string(body), want)
}

var persistent = new(wire.Properties).AppendWithDeliveryMode(nil, 2)

func (w worker) publish(body string) { w.Publish(1, "", "out", persistent, []byte(body)) }

func (w worker) publishAndBlock(body string) {
	w.t.Helper()
	w.publish(body)
	equal(w.t, "reason", raw.Expect[*wire.ConnectionBlocked](w.Conn, 0).Reason, "low on disk")
}

// awaitRead returns once the broker has read all that was sent, by way of a new channel.
func (w worker) awaitRead() {
	w.t.Helper()
	w.OpenChannel(9)
	raw.Call[*wire.ChannelCloseOk](w.Conn, 9, &wire.ChannelClose{})
}

func (w worker) expectUnblocked() {
	w.t.Helper()
	raw.Expect[*wire.ConnectionUnblocked](w.Conn, 0)
}

func TestLowDiskBlocksPublishersUntilItClears(t *testing.T) {
	b := startCramped(t)
	c := connect(t, b.addr)
	blockings, confirms := c.conn.NotifyBlocked(make(chan amqp.Blocking, 2)), c.NotifyPublish(make(chan amqp.Confirmation, 4))
	must(t, c.Confirm(false))
	for range 2 {
		b.setAlarm(true)
		c.send("out", "a", "b")
		equal(t, "blocked", receive(t, "notice", blockings).Active, true)
		equal(t, "messages during the alarm", b.ready("out"), 0)
		equal(t, "confirms during the alarm", len(confirms), 0)

		b.setAlarm(false)
		equal(t, "blocked", receive(t, "notice", blockings).Active, false)
		for range 2 {
			equal(t, "acked", receive(t, "confirm", confirms).Ack, true)
		}
		b.wantQueued("out", "a", "b")
	}
}

func TestAChannelThatPublishesGoesOnConsumingDuringAnAlarm(t *testing.T) {
	b := startCramped(t)
	w := b.worker()
	b.setAlarm(true)
	w.publishAndBlock("a")
	w.Send(1, &wire.BasicAck{DeliveryTag: 1})
	w.expectDelivery("2")
	w.publish("b")
	w.Send(1, &wire.BasicReject{DeliveryTag: 2})
	w.expectDelivery("3")
	w.OpenChannel(2)
	equal(t, "messages that another channel sees", raw.Call[*wire.QueueDeclareOk](w.Conn, 2, &wire.QueueDeclare{Queue: "out", Passive: true}).MessageCount, 0)

	b.setAlarm(false)
	w.expectUnblocked()
	w.publish("c")
	b.wantQueued("out", "a", "b", "c")
}

func TestATransactionWaitsWholeForAnAlarmToEnd(t *testing.T) {
	b := startCramped(t)
	w := b.worker()
	raw.Call[*wire.TxSelectOk](w.Conn, 1, &wire.TxSelect{})
	w.publish("before")
	w.awaitRead()
	b.setAlarm(true)
	w.publishAndBlock("during")
	w.Send(1, &wire.BasicAck{DeliveryTag: 1}, &wire.TxCommit{})
	w.publish("rolled back")
	w.Send(1, &wire.TxRollback{})
	w.awaitRead()
	equal(t, "published during the alarm", b.ready("out"), 0)
	equal(t, "undelivered during the alarm", b.ready("in"), 2)

	b.setAlarm(false)
	b.wantQueued("out", "before", "during")
	b.awaitReady("in", 1)
}

func TestBodiesLargerThanTheBufferWaitForAnAlarmToEnd(t *testing.T) {
	b := startCramped(t)
	c, large := connect(t, b.addr), strings.Repeat("0123456789", 2_000_000)
	blockings, sent := c.conn.NotifyBlocked(make(chan amqp.Blocking, 2)), make(chan error, 3)
	b.setAlarm(true)
	go func() {
		for _, body := range []string{"a", large, "b"} {
			sent <- c.Publish("", "out", false, false, amqp.Publishing{Body: []byte(body)})
		}
	}()
	receive(t, "notice", blockings)
	b.awaitBytesRead(4 << 20)
	b.wantQueued("in", "1", "2", "3")
	equal(t, "messages during the alarm", b.ready("out"), 0)

	b.setAlarm(false)
	for range cap(sent) {
		must(t, receive(t, "end of a publish", sent))
	}
	b.wantQueued("out", "a", large, "b")
}

func (b *cramped) awaitBytesRead(least int64) {
	harness.Eventually(b.t, func() error {
		if read := b.broker.Catalog().Meter.ReadSum().Values[stats.BytesIn]; read < least {
			return fmt.Errorf("the broker has read %d bytes, want %d", read, least)
		}
		return nil
	})
}

func TestAnAlarmMayBeginInsideAMessage(t *testing.T) {
	b := startCramped(t)
	w, half := b.worker(), strings.Repeat("x", 100_000)
	w.Write(wire.AppendContentHeader((&wire.BasicPublish{RoutingKey: []byte("out")}).Append(nil, 1), 1, uint64(2*len(half)), persistent))
	w.Write(raw.Frame(wire.FrameBody, 1, []byte(half)))
	w.awaitRead()
	b.setAlarm(true)
	w.Write(raw.Frame(wire.FrameBody, 1, []byte(half)))
	raw.Expect[*wire.ConnectionBlocked](w.Conn, 0)
	w.Send(1, &wire.BasicAck{DeliveryTag: 1})
	w.expectDelivery("2")
	b.setAlarm(false)
	b.wantQueued("out", half+half)
}

func TestClosesWaitBehindTheMessagesOfAnAlarm(t *testing.T) {
	b := startCramped(t)
	w := b.worker()
	b.setAlarm(true)
	w.publishAndBlock("a")
	w.Send(1, &wire.ChannelClose{}, &wire.ChannelOpen{})
	w.publish("b")
	w.Send(0, &wire.ConnectionClose{})
	w.awaitRead()

	b.setAlarm(false)
	w.expectUnblocked()
	raw.Expect[*wire.ChannelCloseOk](w.Conn, 1)
	raw.Expect[*wire.ChannelOpenOk](w.Conn, 1)
	raw.Expect[*wire.ConnectionCloseOk](w.Conn, 0)
	b.wantQueued("out", "a", "b")
	b.wantQueued("in", "1", "2", "3")
}

func TestAWrongAckDuringAnAlarmSparesTheMessagesBeforeIt(t *testing.T) {
	b := startCramped(t)
	w := b.worker()
	b.setAlarm(true)
	w.publishAndBlock("a")
	w.Send(1, &wire.BasicAck{DeliveryTag: 99})
	w.awaitRead()
	b.setAlarm(false)
	contains(t, w.Refusal(), "unknown delivery tag 99")
	b.wantQueued("out", "a")
}

func TestAConnectionErrorDuringAnAlarmSparesTheMessagesBeforeIt(t *testing.T) {
	b := startCramped(t)
	w := b.worker()
	b.setAlarm(true)
	w.publishAndBlock("a")
	w.Send(2, &wire.BasicQos{})
	b.awaitReady("in", 3)
	b.setAlarm(false)
	contains(t, w.Refusal(), "connection 504")
	b.wantQueued("out", "a")
}

func TestASocketDroppedDuringAnAlarmLosesNothing(t *testing.T) {
	b := startCramped(t)
	w := b.worker()
	b.setAlarm(true)
	w.publishAndBlock("a")
	// No ack may pass the other methods, so this one outlasts its delivery.
	w.Send(1, &wire.BasicQos{}, &wire.BasicAck{DeliveryTag: 1})
	w.publish("b")
	w.awaitRead()
	w.Drop()
	b.awaitReady("in", 3)
	equal(t, "messages during the alarm", b.ready("out"), 0)

	b.setAlarm(false)
	b.wantQueued("out", "a", "b")
	b.wantQueued("in", "1", "2", "3")
}

func TestNothingIsDeliveredToASocketDroppedDuringAnAlarm(t *testing.T) {
	b := startCramped(t)
	w := b.worker()
	b.setAlarm(true)
	w.publishAndBlock("a")
	w.Send(1, &wire.BasicGet{Queue: "in", NoAck: true}, &wire.BasicConsume{Queue: "in", ConsumerTag: "d", NoAck: true})
	w.publish("b")
	w.awaitRead()
	w.Drop()
	b.awaitReady("in", 3)

	b.setAlarm(false)
	b.wantQueued("out", "a", "b")
	b.wantQueued("in", "1", "2", "3")
}

func TestRequestsOutlastASocketDroppedDuringAnAlarm(t *testing.T) {
	b := startCramped(t)
	w := b.worker()
	raw.Call[*wire.BasicConsumeOk](w.Conn, 1, &wire.BasicConsume{Queue: broker.ReplyTo, NoAck: true})
	b.setAlarm(true)
	w.Publish(1, "", "out", new(wire.Properties).AppendWithText(nil, wire.PropertyReplyTo, broker.ReplyTo), []byte("request"))
	w.publishAndBlock("a")
	w.awaitRead()
	w.Drop()
	b.awaitReady("in", 3)
	b.setAlarm(false)
	b.wantQueued("out", "request", "a")
}

func TestAShutdownDuringAnAlarmLosesNothing(t *testing.T) {
	b := startCramped(t)
	w := b.worker()
	b.setAlarm(true)
	w.publishAndBlock("a")
	w.awaitRead()
	w.Drop()
	b.awaitReady("in", 3)

	c, large := connect(t, b.addr), strings.Repeat("x", 5<<20)
	c.declare("other", nil)
	must(t, c.Confirm(false))
	confirms := c.NotifyPublish(make(chan amqp.Confirmation, 3))
	sent := make(chan error, 2)
	go func() {
		for _, body := range []string{"b", large} {
			sent <- c.Publish("", "other", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)})
		}
	}()
	b.awaitBytesRead(4 << 20)
	b.stop()
	equal(t, "the first message is acked", receive(t, "confirm", confirms).Ack, true)
	must(t, receive(t, "end of a publish", sent))
	must(t, receive(t, "end of a publish", sent))

	b.start()
	b.wantQueued("out", "a")
	b.wantQueued("other", "b", large)
}

func TestTheConfiguredLimitRaisesTheAlarm(t *testing.T) {
	t.Parallel()
	b := harness.StartProcess(t, "disk_free_limit.absolute = 1000000GB")
	c := connect(t, b.Addr)
	blockings := c.conn.NotifyBlocked(make(chan amqp.Blocking, 2))
	c.declare("q", nil)
	c.send("q", "kept")
	equal(t, "blocked", receive(t, "notice", blockings).Active, true)
	awaitSeries(t, b, "/metrics", series{"rabbitmq_alarms_free_disk_space_watermark": 1, "kancil_connection_blocked": 1, "rabbitmq_queue_messages": 0})
	awaitLog(t, b, "publishers are blocked")
	b.Terminate()
	b.Restart()
	connect(t, b.Addr).wantQueued("q", "kept")
}

func TestASocketDroppedDuringAnAlarmFreesItsPlaceAndItsExclusiveQueue(t *testing.T) {
	b := startCramped(t)
	w := b.worker()
	raw.Call[*wire.QueueDeclareOk](w.Conn, 1, &wire.QueueDeclare{Queue: "own", Exclusive: true})
	b.setAlarm(true)
	w.publishAndBlock("a")
	w.Drop()
	harness.Eventually(t, func() error {
		if n := len(b.broker.Connections()); n != 1 || b.broker.Catalog().VHost("/").Find("own") != nil {
			return fmt.Errorf("%d connections count, or the queue is still there", n)
		}
		return nil
	})
	b.setAlarm(false)
	b.wantQueued("out", "a")
}
