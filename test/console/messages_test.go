//go:build clients

package console

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
)

const (
	markup  = `<img src=x onerror=alert(1)>`
	awkward = markup + ` a/b 100% %2F #1?x=y+z 注文 طلب`
)

func TestAwkwardNamesWorkAndStayText(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site, b *browser) {
		b.press("Vhosts")
		b.press("New vhost")
		b.submit("Save", "Name", awkward)
		b.lists("h1", awkward)

		b.press("Its queues")
		b.press("New queue")
		b.submit("Declare", "Name", awkward, "Vhost", awkward, "Message TTL", "1.5", "Unit of Message TTL", "h")
		b.lists("h1", awkward)
		queue := path("queues", awkward, awkward)
		s.has(queue, `"x-message-ttl":5400000`)

		b.press("Exchanges")
		b.press("New exchange")
		b.submit("Declare", "Name", awkward, "Vhost", awkward)
		b.press("Bindings")
		b.press("New binding")
		b.submit("Bind", "Name", awkward, "Routing key", awkward)
		b.press("Publish")
		b.fill("Routing key", "astray")
		b.press("Publish")
		b.sees("The message reached no queue")
		b.submit("Publish", "Routing key", awkward, "Body", markup, "Headers", "note = "+markup)
		b.press("Unbind")
		b.submit("Unbind")
		b.sees("There are no bindings.")

		b.press("Queues")
		b.fill("Search by name", "100% %2F #")
		b.press(awkward)
		b.press("Messages")
		b.lists("pre", markup)
		b.sees("note " + markup)
		b.lists("main img")
		s.has(queue, `"messages_ready":1`)

		b.press("Purge")
		b.sees("loses 1 message for good")
		b.submit("Purge")
		b.sees("There are no messages.")
		b.press("Delete")
		b.submit("Delete")
		b.sees("There are no queues.")
		s.lacks(queue)
	})
}

func TestFromAFindingToARedrive(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site, b *browser) {
		s.openShop()
		s.has("attention", `"prefetch"`)
		b.visit("attention")
		b.sees("Queue invoices is growing, and has no consumer", "Queue orders is limited by its consumers' prefetch",
			"Exchange shop gets messages that it cannot route", "Group audit lags by 3 messages")
		b.press("Queue payments.dead is piling up dead letters")
		b.lists("pre", `{
  "order": 0,
  "customer": 12345678901234567890,
  "amount": {
    "value": 19.90,
    "currency": "EUR"
  },
  "tags": []
}`)
		b.sees("rejected in payments, once", "message_id payment-0", "trace 9007199254740993")
		b.press("Hex")
		b.sees("000000 7b 22 6f 72 64")
		s.has("queues/%2F/payments.dead/messages", `"redelivered":false`, `"message_count":3`)

		b.press("Redrive")
		b.submit("Redrive", "Those that", "were rejected", "Messages a second", "2")
		b.sees("The last redrive finished: 3 of 3 messages moved", "There are no messages.")
		s.has("queues/%2F/payments", `"messages_ready":3`)
	})
}

func TestAQueueIsPausedAndAWaitingMessageShowsWhenItIsDue(t *testing.T) {
	everywhere(t, func(t *testing.T, s site, b *browser) {
		s.do("PUT queues/%2F/jobs", `{"durable":true,"arguments":{"x-delayed-retry-min":7230000}}`)
		b.visit("queues/%2F/jobs?tab=messages")
		b.press("Pause")
		b.lists(".title .badge", "paused")
		c := s.connect("worker")
		deliveries := c.consume("jobs", 1)
		c.send("", "jobs", amqp.Publishing{Body: []byte{0, 0xff, 'A'}})
		expect.Silence(t, deliveries)
		b.press("Resume")
		expect.Must(t, expect.Receive(t, deliveries).Reject(true))
		s.has("queues/%2F/jobs", `"messages_delayed":1`)
		b.press("Reload")
		b.sees("due in 2 h", "(binary)", "000000 00 ff 41")
	})
}

func TestAGroupIsMoved(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site, b *browser) {
		s.openShop()
		b.press("Streams")
		b.lists("tbody td:first-child", "events")
		b.press("events")
		b.press("Groups")
		b.lists("td.number", "0", "3", "0", "0")
		b.pressIn("audit", "Seek")
		b.submit("Seek", "Position", "2")
		b.lists("td.number", "2", "1", "0", "0")
		b.pressIn("audit", "2")
		b.lists(".preview", `{"order":2}`)
	})
}

func TestATracedRouteLightsUp(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site, b *browser) {
		s.openShop()
		b.visit("topology")
		b.lists(".arrow.dead_letter text", "dead")
		b.sees("3 · in")
		const lit = ".box.lit title"
		b.fill("From exchange", "shop", "Routing key", "parcel.shipped")
		b.lists(lit, "exchange fallback", "queue unsorted", "exchange notify", "exchange shop")
		b.lists(".arrow.lit text", "", "unrouted", "*.shipped")
		b.fill("Headers", "by = email")
		b.lists(lit, "exchange notify", "queue emails", "exchange shop")
		b.fill("Routing key", "refund.asked")
		b.sees("This message would reach no queue.")
		b.fill("From exchange", "(default)", "Routing key", "orders")
		b.lists(lit, "queue orders", "exchange (default)")
		s.has("queues/%2F/emails", `"messages":0`)
	})
}

func TestRemovingSaysWhichMessagesGoAndWhere(t *testing.T) {
	t.Parallel()
	s := startNode(t)
	s.openShop()
	b := s.console()
	b.visit("queues/%2F/orders?tab=messages")
	b.press("Remove from the head")
	b.sees("has no dead-letter exchange, so they are lost for good", "passes over the 1 unacknowledged message")
	b.submit("Remove")
	b.lists(".preview", `{"order":0}`, `{"order":2}`)

	b.press("Pause")
	b.lists(".title .badge", "paused")
	b.press("Remove from the head")
	b.press("Remove")
	b.sees("Nothing was removed: the queue is paused.")
	b.submit("Cancel")

	b.visit("queues/%2F/payments?tab=messages")
	b.press("Remove from the head")
	b.sees("go to the dead-letter exchange (default)")
}

func TestUnbindingWarnsOfAnAutoDeleteExchange(t *testing.T) {
	t.Parallel()
	s := startNode(t)
	s.declareQueues(0, 1)
	s.do("PUT exchanges/%2F/brief", `{"type":"direct","auto_delete":true}`)
	s.do("POST bindings/%2F/e/brief/q/q.0", `{"routing_key":"k"}`)
	b := s.console()
	b.visit("queues/%2F/q.0?tab=bindings")
	b.press("Unbind")
	b.sees("if this is its last binding, it is deleted too")
}
