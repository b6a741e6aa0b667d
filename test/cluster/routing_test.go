package cluster

import (
	"fmt"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestABindOnOneNodeRoutesAPublishThroughAnotherAtOnce(t *testing.T) {
	t.Parallel()
	c := start(t, twoShards)
	var channels []*amqp.Channel
	for _, node := range c.Nodes {
		channels = append(channels, channel(t, node))
	}
	declare(t, channels[0], "bound")
	keys := numbers(200)
	for i, key := range keys {
		binder, publisher := channels[i%3], channels[(i+1+i/3%2)%3]
		must(t, binder.QueueBind("bound", key, "amq.direct", false, nil))
		send(t, publisher, "amq.direct", key, amqp.Publishing{Body: []byte(key)})
		must(t, binder.QueueUnbind("bound", key, "amq.direct", nil))
		send(t, publisher, "amq.direct", key, amqp.Publishing{Body: []byte("unbound")})
	}
	expect.Bodies(t, consume(t, channels[0], "bound", nil), keys...)
}

func TestQueuesOfOneNodeAreReachedFromAllAndGoWithIt(t *testing.T) {
	t.Parallel()
	c := start(t, twoShards)
	owner, sender, reader := channel(t, c.Nodes[0]), channel(t, c.Nodes[1]), channel(t, c.Nodes[2])
	_, err := owner.QueueDeclare("exclusive", false, false, true, false, nil)
	must(t, err)
	_, err = owner.QueueDeclare("transient", false, false, false, false, nil)
	must(t, err)
	publish(t, sender, "exclusive", "for the owner")
	publish(t, sender, "transient", "for anyone")
	expect.Bodies(t, consume(t, owner, "exclusive", nil), "for the owner")
	cancelled := reader.NotifyCancel(make(chan string, 1))
	expect.Bodies(t, consume(t, reader, "transient", nil), "for anyone")
	_, err = channel(t, c.Nodes[2]).Consume("exclusive", "", false, false, false, false, nil)
	expect.Refusal(t, err, amqp.ResourceLocked, "exclusive")

	c.Nodes[0].Kill()
	expect.Receive(t, cancelled)
	harness.Eventually(t, func() error {
		if left := get[[]struct{ Name string }](t, c.Nodes[1], "/queues"); len(left) > 0 {
			return fmt.Errorf("the queues %v are left", left)
		}
		return nil
	})
	for _, name := range []string{"exclusive", "transient"} {
		q, err := sender.QueueDeclare(name, false, false, false, false, nil)
		must(t, err)
		expect.Equal(t, "a queue of the same name", q, amqp.Queue{Name: name})
		publish(t, sender, name, "anew")
		expect.Bodies(t, consume(t, reader, name, nil), "anew")
	}
}

func TestADirectReplyCrossesNodes(t *testing.T) {
	t.Parallel()
	const replyTo = "amq.rabbitmq.reply-to"
	c := start(t, twoShards)
	server := channel(t, c.Nodes[0])
	declare(t, server, "requests")
	requests := consume(t, server, "requests", nil)
	var replies []<-chan amqp.Delivery
	for i, node := range c.Nodes {
		client := channel(t, node)
		from, err := client.Consume(replyTo, "", true, false, false, false, nil)
		must(t, err)
		replies = append(replies, from)
		send(t, client, "", "requests", amqp.Publishing{ReplyTo: replyTo, Body: []byte(strconv.Itoa(i))})
	}
	for range c.Nodes {
		request := expect.Receive(t, requests)
		publish(t, server, request.ReplyTo, "to "+string(request.Body))
	}
	for i, from := range replies {
		expect.Bodies(t, from, "to "+strconv.Itoa(i))
	}
}
