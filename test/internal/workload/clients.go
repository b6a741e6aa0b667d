package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

// clients are the publisher and the consumer of one node.
type clients struct {
	load      *Load
	name, uri string

	// Guarded by Load.mu. The times are those at which a message was published.
	disturbed   bool
	trouble     error
	confirmed   time.Time            // every target has confirmed a later one
	received    map[string]time.Time // by target, on the present connection
	longestWait time.Duration
	nextOffset  int64
}

func (c *clients) progressLocked(since time.Time) error {
	if c.confirmed.Before(since) {
		return fmt.Errorf("the publisher on %s has no new confirms (last error: %w)", c.name, c.trouble)
	}
	for _, target := range c.load.targets() {
		if target != backlog && c.received[target].Before(since) {
			return fmt.Errorf("the consumer of %s on %s has no new deliveries (last error: %w)", target, c.name, c.trouble)
		}
	}
	return nil
}

func hangUp(connection *amqp.Connection) {
	_ = connection.CloseDeadline(time.Now().Add(time.Second)) // its node may be frozen or gone
}

// keepUp does some work on one connection after another, until the load stops.
func (c *clients) keepUp(role string, work func(*amqp.Channel, session) error) {
	const redialPause = 100 * time.Millisecond
	for l := c.load; l.ctx.Err() == nil; time.Sleep(redialPause) {
		connected, err := c.connect(work)
		if l.ctx.Err() != nil {
			return
		}
		l.locked(func() {
			if c.trouble = err; connected {
				l.history.Disconnections++
			}
			if !c.disturbed {
				l.history.violate(disconnected, fmt.Sprintf("the %s on %s at %s: %v", role, c.name, time.Now().Format(time.StampMilli), err))
			}
		})
	}
}

func (c *clients) connect(work func(*amqp.Channel, session) error) (connected bool, err error) {
	l := c.load
	connection, err := amqp.DialConfig(c.uri, amqp.Config{Heartbeat: harness.Patience})
	if err != nil {
		return false, err
	}
	defer hangUp(connection)
	defer context.AfterFunc(l.ctx, func() { hangUp(connection) })()
	ch, err := connection.Channel()
	if err != nil {
		return true, err
	}
	var id session
	l.locked(func() { l.sessions++; id = l.sessions })
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	err = work(ch, id)
	select {
	case reason := <-closed:
		if reason != nil {
			err = reason
		}
	default:
	}
	return true, err
}

// publish sends to each target in turn.
func (c *clients) publish(ch *amqp.Channel, publisher session) error {
	const period = 5 * time.Millisecond
	l, o, targets := c.load, c.load.options, c.load.targets()
	// Unlike a deferred confirmation, this has no nacks that the library made up.
	confirms := ch.NotifyPublish(make(chan amqp.Confirmation, o.Window))
	if err := ch.Confirm(false); err != nil {
		return err
	}
	window, ended := make(chan struct{}, o.Window), make(chan struct{})
	go func() {
		defer close(ended)
		for confirm := range confirms {
			c.takeConfirm(messageID{publisher, uint32(confirm.DeliveryTag - 1)}, confirm.Ack, len(targets))
			<-window
		}
	}()
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	var err error
	for sent, due := 0, 0.0; err == nil; {
		if due < 1 {
			<-ticker.C
			due += float64(o.Rate) * period.Seconds()
			continue
		}
		select {
		case window <- struct{}{}:
			var id messageID
			target := targets[sent%len(targets)]
			l.locked(func() { id = l.history.publish(publisher, target) })
			err = ch.Publish("", target, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: encode(id, o.BodyBytes)})
			sent, due = sent+1, due-1
		case <-ended:
			err = amqp.ErrClosed
		}
	}
	<-ended
	l.locked(func() {
		if c.confirmed = (time.Time{}); l.ctx.Err() != nil && !c.disturbed {
			l.history.survive(publisher)
		}
	})
	return err
}

// takeConfirm relies on the library to pass confirms on in order.
func (c *clients) takeConfirm(id messageID, ack bool, targets int) {
	c.load.mu.Lock()
	defer c.load.mu.Unlock()
	h := c.load.history
	h.confirm(id, ack)
	c.longestWait = max(c.longestWait, time.Since(h.sentAt(id)))
	if ack && int(id.sequence) >= targets {
		c.confirmed = h.sentAt(messageID{id.publisher, id.sequence - uint32(targets)})
	}
}

func offsetOf(d amqp.Delivery) int64 {
	if offset, found := d.Headers["x-stream-offset"].(int64); found {
		return offset
	}
	return -1
}

// consume reads every queue and the stream, of which it reads the latest part again.
func (c *clients) consume(ch *amqp.Channel, consumer session) error {
	const prefetchCount, offsetsReread = 50, 200
	l := c.load
	var readers sync.WaitGroup
	defer l.locked(func() { clear(c.received) })
	defer readers.Wait()
	defer ch.Close()
	if err := ch.Qos(prefetchCount, 0, false); err != nil {
		return err
	}
	ends := make(chan error, len(l.queues)+1)
	for _, target := range slices.Concat(l.queues, []string{stream}) {
		var arguments amqp.Table
		if target == stream {
			l.locked(func() {
				c.nextOffset = max(0, c.nextOffset-offsetsReread)
				arguments = amqp.Table{"x-stream-offset": c.nextOffset}
			})
		}
		deliveries, err := ch.Consume(target, "", false, false, false, false, arguments)
		if err != nil {
			return err
		}
		readers.Go(func() {
			for d := range deliveries {
				c.takeDelivery(d, consumer, target)
				_ = d.Ack(false) // a failure ends the deliveries too
			}
			ends <- errors.New("the deliveries of " + target + " have ended")
		})
	}
	return <-ends
}

func (c *clients) takeDelivery(d amqp.Delivery, consumer session, target string) {
	id := decode(d.Body)
	c.load.mu.Lock()
	defer c.load.mu.Unlock()
	h := c.load.history
	if target == stream {
		h.read(id, stream, offsetOf(d), c.nextOffset)
		c.nextOffset = offsetOf(d) + 1
	} else {
		h.deliver(id, consumer, target, d.Redelivered)
	}
	if at := h.sentAt(id); at.After(c.received[target]) {
		c.received[target] = at
	}
}
