package streams

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

const kibibyte = 1 << 10

func kibibytes(count int) (bodies []string) {
	for range count {
		bodies = append(bodies, strings.Repeat("x", kibibyte))
	}
	return bodies
}

// readOffsets takes the offsets from first up to but without end, and nothing between.
func (s consumer) readOffsets(first, end int64) {
	s.t.Helper()
	for want := first; want < end; want++ {
		d := expect.Receive(s.t, s.deliveries)
		expect.Equal(s.t, "offset", offsetOf(s.t, d), want)
		must(s.t, d.Ack(false))
	}
}

func TestASizeLimitRemovesTheOldest(t *testing.T) {
	c := start(t)
	name := c.stream(amqp.Table{"x-max-length-bytes": 100 * kibibyte, "x-stream-max-segment-size-bytes": 10 * kibibyte})
	for range 50 {
		c.publish(name, kibibytes(10)...)
	}
	harness.Eventually(t, func() error {
		s := c.subscribe(name, 1, from(0))
		defer s.leave()
		if first := offsetOf(t, expect.Receive(t, s.deliveries)); first < 350 || first > 490 {
			return fmt.Errorf("the stream starts at %d, want about 400", first)
		}
		return nil
	})
	if !harness.External() { // RabbitMQ skips an offset at each new segment
		c.subscribe(name, 10, from(480)).readOffsets(480, 500)
	}
}

func TestASizeLimitKeepsTheLastMessage(t *testing.T) {
	c := startKancil(t)
	name := c.filled(3, amqp.Table{"x-max-length-bytes": 1})
	c.waitFirst(name, 2)
	c.subscribe(name, 5, fromFirst).only("2")
}

func TestAnIdleStreamAgesOutAndItsOffsetsGoOn(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client, restart func() *client) {
		began := time.Now()
		name := c.filled(3, amqp.Table{"x-max-age": "1s"})
		c.waitFirst(name, 3)
		expect.NotBefore(t, "retention", began, time.Second)
		c = restart()
		c.waitFirst(name, 3)
		s := c.subscribe(name, 1, fromFirst)
		c.publish(name, "new")
		expect.Equal(t, "offset", offsetOf(t, s.next("new")), 3)
	})
}

func TestAgeIsCountedAcrossARestart(t *testing.T) {
	eachStop(t, func(_ *testing.T, c *client, restart func() *client) {
		name := c.filled(3, amqp.Table{"x-max-age": "2s"})
		restart().waitFirst(name, 3)
	})
}

func TestAWeeksRetentionKeepsSeveralFilesOverRestarts(t *testing.T) {
	eachStop(t, func(_ *testing.T, c *client, restart func() *client) {
		name := c.stream(amqp.Table{"x-max-age": "7D", "x-stream-max-segment-size-bytes": 100 * kibibyte})
		const rounds, count = 3, 1000
		for range rounds { // each start begins a new file
			c.publish(name, kibibytes(count)...)
			c = restart()
		}
		time.Sleep(2 * expect.Short)
		c.subscribe(name, 100, fromFirst).readOffsets(0, rounds*count)
	})
}

func TestAPolicySetsRetentionAtOnce(t *testing.T) {
	c := startKancil(t)
	aged, sized, spared := c.filled(3), c.filled(3), c.filled(3)
	for name, definition := range map[string]string{aged: `{"max-age":"1s"}`, sized: `{"max-length-bytes":1}`, spared: `{"message-ttl":0,"max-length":1,"expires":1}`} {
		c.api(http.MethodPut, "policies/%2F/"+name, fmt.Sprintf(`{"pattern":%q,"apply-to":"queues","definition":%s}`, name, definition))
	}
	c.waitFirst(aged, 3)
	c.waitFirst(sized, 2)
	c.subscribe(spared, 5, fromFirst).next("0", "1", "2")
}

func TestWhoeverFallsBehindGoesOnAtTheOldestAndTheGapIsReported(t *testing.T) {
	c := startKancil(t)
	name := c.stream(amqp.Table{"x-max-length-bytes": 1})
	reader, member := c.subscribe(name, 1), c.subscribe(name, 1, group("slow"))
	c.publish(name, "0")
	held := []amqp.Delivery{reader.next("0"), member.next("0")}
	c.publish(name, numbers(1, 10)...)
	c.waitFirst(name, 9)
	for i, s := range []consumer{reader, member} {
		must(t, held[i].Ack(false))
		s.next("9")
	}
	expect.Equal(t, "missed by the reader", c.figures(name).Events.Missed, 9) // with the one that it held
	expect.Equal(t, "missed by the group", c.groups(name)[0].Events.Missed, 9)
	if !harness.Clustered() { // where the log is another node's
		c.waitLogged("retention removed messages")
		c.waitLogged("group=slow")
	}
}

func TestARequeuedMessageThatRetentionTookIsNotDeliveredAgain(t *testing.T) {
	c := startKancil(t)
	name := c.stream(amqp.Table{"x-max-length-bytes": 1})
	s := c.subscribe(name, 1, group("g"))
	c.publish(name, "0")
	held := s.next("0")
	c.publish(name, "1")
	c.waitFirst(name, 1)
	must(t, held.Nack(false, true))
	s.take("1")
	s.only()
	c.waitGroup(name, place{Offset: 2})
}
