package streams

import (
	"bytes"
	"crypto/rand"
	"net/http"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
)

func TestEveryReaderGetsEveryMessageWithItsOffset(t *testing.T) {
	c := start(t)
	const count = 3000
	name := c.filled(count)
	for range 2 {
		s := c.subscribe(name, 100, fromFirst)
		for n, body := range numbers(0, count) {
			d := s.next(body)
			expect.Equal(t, "offset", offsetOf(t, d), int64(n))
			must(t, d.Ack(false))
		}
		s.leave()
	}
}

func TestADeliveryKeepsItsExchangeKeyAndProperties(t *testing.T) {
	c := start(t)
	name := c.filled(1)
	must(t, c.QueueBind(name, name+".#", "amq.topic", false, nil))
	c.send("amq.topic", name+".eu", amqp.Publishing{Body: []byte("m"), MessageId: "id", ContentType: "text/plain", Headers: amqp.Table{"h": "v"}})
	d := c.subscribe(name, 1, from(1)).next("m")
	header, _ := d.Headers["h"].(string)
	expect.EqualSlices(t, "the delivery", []string{d.Exchange, d.RoutingKey, d.MessageId, d.ContentType, header},
		[]string{"amq.topic", name + ".eu", "id", "text/plain", "v"})
	expect.Equal(t, "redelivered", d.Redelivered, false)
}

func TestARepublishedMessageGetsItsNewOffset(t *testing.T) {
	c := start(t)
	name := c.stream()
	c.send("", name, amqp.Publishing{Body: []byte("m"), Headers: from(int64(77))})
	expect.Equal(t, "offset", offsetOf(t, c.subscribe(name, 1, fromFirst).next("m")), 0)
}

func TestAReaderStartsAtTheEndUnlessTold(t *testing.T) {
	c := start(t)
	name := c.filled(3)
	readers := []consumer{c.subscribe(name, 5), c.subscribe(name, 5, from("next"))}
	c.publish(name, "new")
	for _, s := range readers {
		expect.Equal(t, "offset", offsetOf(t, s.next("new")), 3)
	}
}

func TestAnOffsetIsAnIntegerOfAnyWidth(t *testing.T) {
	c := start(t)
	name := c.filled(10)
	for _, args := range []amqp.Table{from(int8(7)), from(uint8(7)), from(int16(7)), from(int32(7)), from(int64(7))} {
		c.subscribe(name, 5, args).next("7", "8", "9")
	}
}

func TestLastStartsAtTheLastPublish(t *testing.T) {
	c := start(t)
	name := c.filled(5)
	c.publish(name, "alone") // a chunk of its own in RabbitMQ
	c.subscribe(name, 5, from("last")).next("alone")
}

func TestLastIsOneMessage(t *testing.T) {
	c := startKancil(t)
	c.subscribe(c.filled(500), 5, from("last")).only("499")
}

func TestEveryPositionInAnEmptyStreamIsItsStart(t *testing.T) {
	c := start(t)
	name := c.stream()
	var readers []consumer
	for _, args := range []amqp.Table{fromFirst, from("last"), from(0), from("1h"), from(time.Unix(1, 0))} {
		readers = append(readers, c.subscribe(name, 1, args))
	}
	c.publish(name, "m")
	for _, s := range readers {
		s.next("m")
	}
}

func TestAPositionPastTheEndIsNext(t *testing.T) {
	c := startKancil(t)
	name := c.filled(3)
	readers := []consumer{c.subscribe(name, 1, from(1000)), c.subscribe(name, 1, from(time.Now().Add(time.Hour)))}
	c.publish(name, "new")
	for _, s := range readers {
		s.next("new")
	}
}

func TestATimestampStartsAtWhatWasPublishedSince(t *testing.T) {
	c := start(t)
	name := c.filled(3)
	boundary := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(boundary) + 5*time.Millisecond)
	c.send("", name, amqp.Publishing{Body: []byte("since"), Timestamp: time.Unix(1, 0)}) // the broker's clock counts
	c.subscribe(name, 5, from(boundary)).next("since")
	c.subscribe(name, 5, from(boundary.Add(-time.Hour))).next("0", "1", "2", "since")
}

func TestAnAgeCountsBackFromNow(t *testing.T) {
	c := start(t)
	name := c.filled(2)
	c.subscribe(name, 5, from("1h")).next("0", "1")
	time.Sleep(2 * time.Second) // RabbitMQ rounds to seconds
	s := c.subscribe(name, 5, from("1s"))
	c.publish(name, "young")
	s.next("young")
}

func TestASettlementOnlyGivesAReaderCredit(t *testing.T) {
	c := start(t)
	s := c.subscribe(c.filled(5), 1, fromFirst)
	must(t, s.only("0").Ack(false))
	must(t, s.next("1").Nack(false, true))
	must(t, s.next("2").Reject(true))
	must(t, s.next("3").Reject(false))
	must(t, s.next("4").Ack(false))
	s.only()
}

func TestALargeMessageIsReplayedWhole(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client, restart func() *client) {
		name, body := c.stream(), make([]byte, 3<<20)
		_, _ = rand.Read(body) // never fails
		c.publish(name, "before", string(body), "after")
		read := func(args ...amqp.Table) {
			s := c.subscribe(name, 1, fromFirst, merged(args...))
			s.take("before")
			d := expect.Receive(t, s.deliveries)
			expect.Equal(t, "the body is intact", bytes.Equal(d.Body, body), true)
			expect.Equal(t, "offset", offsetOf(t, d), 1)
			must(t, d.Ack(false))
			s.take("after")
		}
		read()
		read(group("g"))
		c = restart()
		read()
	})
}

func TestConfirmedMessagesKeepTheirOffsetsOverARestart(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client, restart func() *client) {
		name := c.filled(100)
		c = restart()
		c.publish(name, "100")
		expect.Equal(t, "offset", offsetOf(t, c.subscribe(name, 200, fromFirst).next(numbers(0, 101)...)), 100)
	})
}

func TestAStreamTakesDeadLetters(t *testing.T) {
	c := start(t)
	name := c.stream()
	c.publish(c.queue(amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": name}), "late")
	expect.Equal(t, "offset", offsetOf(t, c.subscribe(name, 1, fromFirst).next("late")), 0)
}

func TestAMessagesOwnExpirationAndPriorityDoNothing(t *testing.T) {
	c := start(t)
	name := c.stream()
	c.send("", name, amqp.Publishing{Body: []byte("brief"), Expiration: "1"}, amqp.Publishing{Body: []byte("urgent"), Priority: 9})
	time.Sleep(expect.Short)
	c.subscribe(name, 5, fromFirst).next("brief", "urgent")
}

func TestADuplicateTakesNoOffset(t *testing.T) {
	eachStop(t, func(t *testing.T, c *client, restart func() *client) {
		name := c.stream(amqp.Table{"x-message-deduplication": true, "x-deduplicate-by": "message_id"})
		send := func(ids ...string) {
			for _, id := range ids {
				c.send("", name, amqp.Publishing{MessageId: id, Body: []byte(id)})
			}
		}
		send("a", "a", "b")
		c.subscribe(name, 5, group("g"), fromFirst).take("a", "b") // reading frees no key
		send("a")
		c = restart()
		send("b", "c")
		expect.Equal(t, "offset", offsetOf(t, c.subscribe(name, 5, fromFirst).only("a", "b", "c")), 2)
	})
}

func TestAPausedStreamDeliversToNobody(t *testing.T) {
	c := startKancil(t)
	name := c.filled(1)
	c.api(http.MethodPut, queuePath(name, "pause"), "")
	reader, member := c.subscribe(name, 1, fromFirst), c.subscribe(name, 1, group("g"), fromFirst)
	reader.only()
	member.only()
	c.api(http.MethodPut, queuePath(name, "resume"), "")
	reader.next("0")
	member.next("0")
}

func TestLosingTheRightToReadCancelsReadersAndMembers(t *testing.T) {
	c := startKancil(t).asNewUser()
	name, super := c.stream(), c.superStream(2)
	all := []consumer{c.subscribe(name, 1), c.subscribe(name, 1, group("g")), c.subscribe(super, 1, group("g"))}
	c.api(http.MethodPut, "permissions/%2F/"+c.user, `{"configure":".*","write":".*","read":"^$"}`)
	for _, s := range all {
		expect.Equal(t, "cancelled", expect.Receive(t, s.cancelled), s.tag)
	}
}

// tagged returns a message whose body is its filter value and a number. An empty value is none.
func tagged(value string, n int) amqp.Publishing {
	m := amqp.Publishing{Body: []byte(value + strconv.Itoa(n))}
	if value != "" {
		m.Headers = amqp.Table{"x-stream-filter-value": value}
	}
	return m
}

func filter[T any](values T) amqp.Table { return amqp.Table{"x-stream-filter": values} }

func TestAFilterChoosesByValue(t *testing.T) {
	c := start(t)
	name := c.stream()
	for n, value := range []string{"eu", "us", "", "asia", "eu"} {
		c.send("", name, tagged(value, n)) // one at a time, since RabbitMQ filters chunks
	}
	c.subscribe(name, 5, fromFirst, filter("eu")).next("eu0", "eu4")
	c.subscribe(name, 5, fromFirst, filter([]any{"us", "asia"})).only("us1", "asia3")
	c.subscribe(name, 5, fromFirst, filter("eu"), amqp.Table{"x-stream-match-unfiltered": true}).next("eu0", "2", "eu4")
}

func TestAFilterIsExactAndSkippingTakesNoCredit(t *testing.T) {
	c := startKancil(t)
	name := c.stream()
	var messages []amqp.Publishing
	for n := range 20_000 {
		messages = append(messages, tagged("common", n))
	}
	messages[7], messages[19_990] = tagged("rare", 7), tagged("rare", 19_990)
	c.send("", name, messages...)
	for _, args := range []amqp.Table{nil, group("g")} {
		s := c.subscribe(name, 1, fromFirst, filter("rare"), args)
		s.take("rare7", "rare19990")
		s.only()
	}
}
