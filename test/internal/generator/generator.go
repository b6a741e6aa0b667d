// Package generator is the load of the benchmarks: publishers and consumers that
// cost less than the broker does.
package generator

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/kancilmq/kancil/internal/wire"
	"github.com/kancilmq/kancil/test/internal/raw"
)

// The shape of the durable workload, which every benchmark uses.
const (
	confirmWindow = 1000
	prefetchCount = 1000
	settleEvery   = 100
)

const (
	linkChannel = 1
	batchBytes  = 64 << 10
	// Lifetime ends a benchmark that hangs.
	Lifetime = 10 * time.Minute
)

// A Dialer opens sockets to a broker, as harness.Broker does.
type Dialer interface{ Dial() (net.Conn, error) }

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// link is a connection with one channel that allocates nothing for a message,
// since a client library would cost more than the broker does. It belongs to one
// goroutine at a time.
type link struct {
	socket   net.Conn
	frameMax int
	buffer   []byte
	unread   []byte // a part of buffer
	frame    wire.Frame
}

func dialLink(b *testing.B, broker Dialer) *link {
	b.Helper()
	socket, err := broker.Dial()
	must(b, err)
	b.Cleanup(func() { _ = socket.Close() }) // nothing is left to send
	must(b, socket.SetDeadline(time.Now().Add(Lifetime)))
	hello := raw.Guest()
	l := &link{socket: socket, frameMax: int(hello.Tune.FrameMax), buffer: make([]byte, 2*hello.Tune.FrameMax)}
	login := wire.ConnectionStartOk{Mechanism: hello.Mechanism, Response: hello.Response, Locale: "en_US"}
	must(b, l.call([]byte(wire.ProtocolHeader), wire.IDConnectionStart))
	must(b, l.call(login.Append(nil, 0), wire.IDConnectionTune))
	must(b, l.call((&wire.ConnectionOpen{VirtualHost: hello.VirtualHost}).Append(hello.Tune.Append(nil, 0), 0), wire.IDConnectionOpenOk))
	must(b, l.call((&wire.ChannelOpen{}).Append(nil, linkChannel), wire.IDChannelOpenOk))
	return l
}

func (l *link) write(frames []byte) error {
	if len(frames) == 0 {
		return nil
	}
	_, err := l.socket.Write(frames)
	return err
}

// buffered parses the next frame if it has arrived whole.
func (l *link) buffered() (bool, error) {
	n, err := l.frame.Parse(l.unread, l.frameMax)
	l.unread = l.unread[n:]
	return n > 0, err
}

// fill waits for more input, and ends the life of the current frame.
func (l *link) fill() error {
	kept := copy(l.buffer, l.unread)
	n, err := l.socket.Read(l.buffer[kept:])
	l.unread = l.buffer[:kept+n]
	return err
}

// method waits for the next frame, which must be the wanted method, and returns its arguments.
func (l *link) method(want wire.MethodID) ([]byte, error) {
	for {
		ok, err := l.buffered()
		if ok {
			return l.arguments(want)
		}
		if err == nil {
			err = l.fill()
		}
		if err != nil {
			return nil, fmt.Errorf("waiting for %v: %w", want, err)
		}
	}
}

func (l *link) arguments(want wire.MethodID) ([]byte, error) {
	id, args, err := wire.SplitMethod(l.frame.Payload)
	if err == nil && id != want {
		err = fmt.Errorf("got %v %q, want %v", id, args, want)
	}
	return args, err
}

func (l *link) call(request []byte, reply wire.MethodID) error {
	if err := l.write(request); err != nil {
		return err
	}
	_, err := l.method(reply)
	return err
}

// Load is a run of persistent messages that are encoded once.
type Load struct {
	Exchange, Key string
	Count         int
	BodyBytes     int // at least 1, and within a frame
	Properties    []byte
	// Vary, if set, edits message n in place just before it is written.
	Vary func(n int, now time.Time, properties, body []byte)
}

// PersistentProperties returns properties with only a delivery mode.
func PersistentProperties() *wire.Properties {
	var p wire.Properties
	if err := p.Parse(new(wire.Properties).AppendWithDeliveryMode(nil, 2)); err != nil {
		panic(err)
	}
	return &p
}

// QueueLoad returns messages for one queue.
func QueueLoad(queue string, count, bodyBytes int) Load {
	return Load{Key: queue, Count: count, BodyBytes: bodyBytes, Properties: PersistentProperties().Raw()}
}

// Publisher returns a function that publishes the load and waits for every confirm.
func Publisher(b *testing.B, broker Dialer, load Load) func() error {
	b.Helper()
	l := dialLink(b, broker)
	must(b, l.call((&wire.ConfirmSelect{}).Append(nil, linkChannel), wire.IDConfirmSelectOk))

	body := make([]byte, load.BodyBytes)
	_, _ = rand.Read(body) // never fails
	message := (&wire.BasicPublish{Exchange: []byte(load.Exchange), RoutingKey: []byte(load.Key)}).Append(nil, linkChannel)
	message = wire.AppendContentHeader(message, linkChannel, uint64(len(body)), load.Properties)
	propertiesEnd := len(message) - 1
	message = wire.AppendBody(message, linkChannel, body, l.frameMax)
	size, bodyEnd := len(message), len(message)-1
	capacity := min(max(batchBytes/size, 1), confirmWindow/4)
	batch := bytes.Repeat(message, capacity)

	return func() error {
		confirms := confirmed{early: map[uint64]bool{}}
		for sent := 0; confirms.upTo < uint64(load.Count); {
			room := min(capacity, load.Count-sent, confirmWindow-sent+int(confirms.upTo))
			if room == 0 {
				if err := confirms.readFrom(l); err != nil {
					return err
				}
				continue
			}
			if load.Vary != nil {
				now := time.Now()
				for i := range room {
					m := batch[i*size:]
					load.Vary(sent+i, now, m[propertiesEnd-len(load.Properties):propertiesEnd], m[bodyEnd-len(body):bodyEnd])
				}
			}
			if err := l.write(batch[:room*size]); err != nil {
				return err
			}
			sent += room
		}
		return nil
	}
}

// confirmed tracks acks, which may come out of order.
type confirmed struct {
	upTo  uint64
	early map[uint64]bool
}

// readFrom waits for an ack, and takes those that came with it.
func (c *confirmed) readFrom(l *link) error {
	for more := true; more; more = len(l.unread) > 0 {
		args, err := l.method(wire.IDBasicAck)
		if err != nil {
			return err
		}
		var ack wire.BasicAck
		if err := ack.Decode(args); err != nil {
			return err
		}
		if ack.Multiple || ack.DeliveryTag == c.upTo+1 {
			c.upTo = max(c.upTo, ack.DeliveryTag)
		} else {
			c.early[ack.DeliveryTag] = true
		}
		for c.early[c.upTo+1] {
			c.upTo++
			delete(c.early, c.upTo)
		}
	}
	return nil
}

// Intake is a consumer's work.
type Intake struct {
	Queue     string
	Count     int
	Reject    bool
	Arguments wire.Table // of the consumer
	// Observe, if set, sees each body and when it was read from the socket.
	Observe func(now time.Time, body []byte)
}

// Receiver returns a function that subscribes, and settles Count deliveries.
func Receiver(b *testing.B, broker Dialer, intake Intake) func() error {
	b.Helper()
	l := dialLink(b, broker)
	must(b, l.call((&wire.BasicQos{PrefetchCount: prefetchCount}).Append(nil, linkChannel), wire.IDBasicQosOk))
	return func() error {
		err := l.call((&wire.BasicConsume{Queue: intake.Queue, ConsumerTag: "c", Arguments: intake.Arguments}).Append(nil, linkChannel), wire.IDBasicConsumeOk)
		var settlements []byte
		now := time.Now()
		for received := 0; err == nil && received < intake.Count; {
			var ok bool
			switch ok, err = l.buffered(); {
			case err != nil:
			case !ok:
				if err = l.write(settlements); err == nil {
					err = l.fill()
				}
				settlements, now = settlements[:0], time.Now()
			case l.frame.Type == wire.FrameMethod:
				_, err = l.arguments(wire.IDBasicDeliver)
			case l.frame.Type == wire.FrameBody:
				if intake.Observe != nil {
					intake.Observe(now, l.frame.Payload)
				}
				if received++; received%settleEvery == 0 || received == intake.Count {
					settlements = intake.appendSettlement(settlements, uint64(received))
				}
			}
		}
		if err != nil {
			return err
		}
		return l.write((&wire.BasicCancel{ConsumerTag: "c", NoWait: true}).Append(settlements, linkChannel))
	}
}

func (i *Intake) appendSettlement(frames []byte, deliveryTag uint64) []byte {
	if i.Reject {
		return (&wire.BasicNack{DeliveryTag: deliveryTag, Multiple: true}).Append(frames, linkChannel)
	}
	return (&wire.BasicAck{DeliveryTag: deliveryTag, Multiple: true}).Append(frames, linkChannel)
}

// Timed runs the parts at once and returns how long the slowest took. After a
// failure the others end when the benchmark closes their sockets.
func Timed(b *testing.B, parts ...func() error) time.Duration {
	b.Helper()
	began := time.Now()
	results := make(chan error, len(parts))
	for _, part := range parts {
		go func() { results <- part() }()
	}
	for range parts {
		must(b, <-results)
	}
	return time.Since(began)
}
