package management

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

// A client is an AMQP connection with one channel, in confirm mode.
type client struct {
	*amqp.Channel
	t          testing.TB
	connection *amqp.Connection
	closed     chan *amqp.Error // of the channel, so of the connection too
}

func (s site) dial() (*amqp.Connection, error) {
	uri := url.URL{Scheme: "amqp", User: url.UserPassword(s.user, s.password), Host: s.broker.Addr}
	connection, err := amqp.DialConfig(uri.String(), amqp.Config{Vhost: s.vhost, Properties: amqp.Table{"connection_name": "tester"}})
	if err == nil {
		s.t.Cleanup(func() { _ = connection.Close() }) // many tests have it closed
	}
	return connection, err
}

// connect logs in to the test's vhost as the site's user.
func (s site) connect() *client {
	s.t.Helper()
	connection, err := s.dial()
	must(s.t, err)
	return (&client{t: s.t, connection: connection}).channel()
}

// channel opens another channel of the same connection.
func (c *client) channel() *client {
	c.t.Helper()
	channel, err := c.connection.Channel()
	must(c.t, err)
	must(c.t, channel.Confirm(false))
	return &client{channel, c.t, c.connection, channel.NotifyClose(make(chan *amqp.Error, 1))}
}

// name is the API's name for the connection.
func (c *client) name() string {
	return fmt.Sprintf("%s -> %s", c.connection.LocalAddr(), c.connection.RemoteAddr())
}

// try publishes, and reports whether the message was confirmed.
func (c *client) try(exchange, key string, m amqp.Publishing) bool {
	c.t.Helper()
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, m)
	must(c.t, err)
	select {
	case <-confirm.Done():
	case <-time.After(harness.Patience):
		c.t.Fatal("no confirm came")
	}
	return confirm.Acked()
}

func (c *client) publish(exchange, key string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		if !c.try(exchange, key, amqp.Publishing{Body: []byte(body)}) {
			c.t.Fatalf("the message %q with key %q was not confirmed", body, key)
		}
	}
}

// wantPublishRefused checks that a message closes the channel for lack of a permission.
func (c *client) wantPublishRefused(exchange, key string) {
	c.t.Helper()
	equal(c.t, "confirmed", c.try(exchange, key, amqp.Publishing{}), false)
	c.wantClosed(amqp.AccessRefused, "refused for user")
}

func (c *client) consume(queue string) <-chan amqp.Delivery {
	c.t.Helper()
	deliveries, err := c.Consume(queue, "the-tag", false, false, false, false, nil)
	must(c.t, err)
	return deliveries
}

func (c *client) wantClosed(code int, text string) {
	c.t.Helper()
	wantRefusal(c.t, receive(c.t, c.closed), code, text)
}

func wantRefusal(t testing.TB, err error, code int, text string) {
	t.Helper()
	if refusal, ok := errors.AsType[*amqp.Error](err); !ok || refusal == nil || refusal.Code != code || !strings.Contains(refusal.Reason, text) {
		t.Fatalf("got %v, want code %d with %q", err, code, text)
	}
}

func receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(harness.Patience):
		t.Fatalf("nothing came in %v", harness.Patience)
	}
	return value
}
