package lifecycle

import (
	"errors"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

const replyTo = "amq.rabbitmq.reply-to"

func request(body string) amqp.Publishing {
	return amqp.Publishing{ReplyTo: replyTo, CorrelationId: body, Body: []byte(body)}
}

func (c *client) awaitReplies() <-chan amqp.Delivery {
	c.t.Helper()
	replies, err := c.Consume(replyTo, "replies", true, false, false, false, nil)
	must(c.t, err)
	return replies
}

func TestADirectReplyReachesTheChannelThatAsked(t *testing.T) {
	eachLabel(t, func(t *testing.T, server *client) {
		q := server.queue()
		requests := server.subscribe(q, 0)
		a := connect(t, server.broker, server.label)
		b := a.channel()
		toA, toB := a.awaitReplies(), b.awaitReplies()
		a.send("", q, request("a"))
		b.send("", q, request("b"))
		fromA, fromB := requests.next("a"), requests.next("b")
		if !strings.HasPrefix(fromA.ReplyTo, replyTo+".") || fromA.ReplyTo == fromB.ReplyTo {
			t.Fatalf("the reply addresses are %q and %q", fromA.ReplyTo, fromB.ReplyTo)
		}

		server.send("", fromB.ReplyTo, amqp.Publishing{CorrelationId: fromB.CorrelationId, Body: []byte("for b")})
		server.publish("", fromA.ReplyTo, "for a", "more for a")
		receiveBodies(t, toA, "for a", "more for a")
		d := receiveBodies(t, toB, "for b")
		equalSlices(t, "tag, exchange, key and correlation",
			[]string{d.ConsumerTag, d.Exchange, d.RoutingKey, d.CorrelationId}, []string{"replies", "", fromB.ReplyTo, "b"})
	})
}

func TestAReplyAddressTellsWhetherTheRequesterIsAlive(t *testing.T) {
	eachLabel(t, func(t *testing.T, server *client) {
		q := server.queue()
		for _, leave := range []func(*client) error{
			func(c *client) error { return c.Cancel("replies", false) },
			func(c *client) error { return c.Close() },
			func(c *client) error { return c.conn.Close() },
		} {
			requester := connect(t, server.broker, server.label)
			requester.awaitReplies()
			requester.send("", q, request("m"))
			address := server.get(q, "m").ReplyTo
			equal(t, "the address exists", server.exists(address), true)
			equal(t, "a mandatory reply came back", server.returned("", address, persistent("reply")), false)

			must(t, leave(requester))
			harness.Eventually(t, func() error {
				if server.exists(address) {
					return errors.New("the address outlives its consumer")
				}
				return nil
			})
			server.publish("", address, "late") // acked and dropped
		}
	})
}

func TestDirectReplyToNeedsOneNoAckConsumerFirst(t *testing.T) {
	t.Parallel()
	c := connect(t, harness.Start(t), "classic")
	q := c.queue()

	_, err := c.channel().Consume(replyTo, "", false, false, false, false, nil)
	wantRefusal(t, err, amqp.PreconditionFailed, "reply consumer cannot acknowledge")

	twice := c.channel()
	twice.awaitReplies()
	_, err = twice.Consume(replyTo, "again", true, false, false, false, nil)
	wantRefusal(t, err, amqp.PreconditionFailed, "reply consumer already set")

	c.awaitReplies() // serves its own channel only
	c.channel().wantPublishRefused("", q, request("m"), "fast reply consumer does not exist")
	c.wantDrained(q)
}

func TestAChannelMayAwaitRepliesAgainAfterACancel(t *testing.T) {
	t.Parallel()
	c := connect(t, harness.Start(t), "classic")
	q := c.queue()
	for _, body := range []string{"first", "second"} {
		replies := c.awaitReplies()
		c.send("", q, request(body))
		c.publish("", c.get(q, body).ReplyTo, body)
		receiveBodies(t, replies, body)
		must(t, c.Cancel("replies", false))
	}
}

func TestDeclaringTheBareReplyNameSucceeds(t *testing.T) {
	t.Parallel()
	c := connect(t, harness.Start(t), "classic")
	q, err := c.QueueDeclare(replyTo, false, false, false, false, nil)
	must(t, err)
	equal(t, "declare-ok", q, amqp.Queue{Name: replyTo, Consumers: 1})
	equal(t, "passive declare-ok", c.inspect(replyTo), q)
}
