package perf

import (
	"bytes"
	"encoding/binary"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/wire"
)

// recorder is a socket that keeps what is written to it.
type recorder struct {
	net.Conn
	written bytes.Buffer
}

func (r *recorder) Write(b []byte) (int, error) { return r.written.Write(b) }

func eachFrame(t *testing.T, b []byte, visit func(*wire.Frame)) {
	t.Helper()
	var frame wire.Frame
	for len(b) > 0 {
		n, err := frame.Parse(b, 128<<10)
		if n == 0 {
			t.Fatalf("not a whole frame: %v", err)
		}
		visit(&frame)
		b = b[n:]
	}
}

func TestLateMessagesKeepTheTimeTheyWereDue(t *testing.T) {
	r := &run{
		Options: Options{Producers: 1, Rate: 10, BodyBytes: 100, ProducerMessages: 3},
		start:   time.Now().Add(-time.Minute), // as after a long stall
		meter:   newMeter(),
	}
	socket := &recorder{}
	if err := r.publish(t.Context(), client.NewConn(socket), newConfirmWindow(0), 0); err != nil {
		t.Fatal(err)
	}
	var stamps []time.Duration
	eachFrame(t, socket.written.Bytes(), func(frame *wire.Frame) {
		if frame.Type == wire.FrameBody {
			stamps = append(stamps, time.Duration(binary.BigEndian.Uint64(frame.Payload[runIDBytes:])))
		}
	})
	if want := []time.Duration{0, 100 * time.Millisecond, 200 * time.Millisecond}; !slices.Equal(stamps, want) {
		t.Errorf("stamps %v, want %v", stamps, want)
	}
}

func TestWindowSettlesEachMessageOnce(t *testing.T) {
	window := newConfirmWindow(5)
	window.add([]time.Duration{10, 20, 30, 40, 50})
	var settled stampRuns
	for _, step := range []struct {
		tag         uint64
		multiple    bool
		count, room int64
	}{{3, false, 1, 1}, {3, false, 0, 1}, {4, true, 3, 4}, {2, true, 0, 4}, {9, true, 0, 4}, {5, false, 1, 5}} {
		count := window.settle(step.tag, step.multiple, &settled)
		if room := window.awaitRoom(t.Context()); count != step.count || room != step.room {
			t.Fatalf("%+v: settled %d, leaving room for %d", step, count, room)
		}
	}
	if want := (stampRuns{{30, 1}, {10, 1}, {20, 1}, {40, 1}, {50, 1}}); !slices.Equal(settled, want) {
		t.Errorf("settled %v, want %v", settled, want)
	}
}

func appendDelivery(b []byte, tag uint64, body []byte) []byte {
	b = (&wire.BasicDeliver{ConsumerTag: "p", DeliveryTag: tag}).Append(b, client.Channel)
	b = wire.AppendContentHeader(b, client.Channel, uint64(len(body)), nil)
	return wire.AppendBody(b, client.Channel, body, wire.FrameOverhead+5) // cut through the stamp
}

func TestConsumerTimesOnlyItsOwnRunAndStopsAtItsCount(t *testing.T) {
	r := &run{Options: Options{MultiAckEvery: 2, ConsumerMessages: 3}, id: [4]byte{1, 2, 3, 4}, start: time.Now(), meter: newMeter()}
	own := append(r.id[:], make([]byte, 8)...)
	var input []byte
	for i, body := range [][]byte{own, []byte("from another run"), nil, own} {
		input = appendDelivery(input, uint64(i+1), body)
	}
	socket := &recorder{}
	c := &consumer{run: r, conn: client.NewConn(socket)}
	eachFrame(t, input, func(frame *wire.Frame) {
		if err := c.Handle(frame); err != nil {
			t.Fatal(err)
		}
	})
	if err := c.EndBatch(); err != nil {
		t.Fatal(err)
	}
	if total := r.meter.takeTotal(r.now()); total.Received != 3 || total.Delivery.Count != 1 {
		t.Errorf("received %d and timed %d, want 3 and 1", total.Received, total.Delivery.Count)
	}
	want := (&wire.BasicAck{DeliveryTag: 2, Multiple: true}).Append(nil, client.Channel)
	want = (&wire.BasicAck{DeliveryTag: 3}).Append(want, client.Channel)
	want = (&wire.ConnectionClose{ReplyCode: wire.ReplySuccess}).Append(want, 0)
	if got := socket.written.Bytes(); !bytes.Equal(got, want) {
		t.Errorf("wrote %x, want %x", got, want)
	}
}

func TestConsumingDoesNotAllocate(t *testing.T) {
	r := &run{meter: newMeter()}
	socket := &recorder{}
	c := &consumer{run: r, conn: client.NewConn(socket)}
	var frames []wire.Frame
	eachFrame(t, appendDelivery(nil, 1, make([]byte, BodyBytesMin)), func(frame *wire.Frame) { frames = append(frames, *frame) })
	allocations := testing.AllocsPerRun(100, func() {
		for i := range frames {
			if err := c.Handle(&frames[i]); err != nil {
				t.Fatal(err)
			}
		}
		if err := c.EndBatch(); err != nil {
			t.Fatal(err)
		}
		socket.written.Reset()
	})
	if allocations > 0 {
		t.Errorf("%v allocations for a delivery", allocations)
	}
}
