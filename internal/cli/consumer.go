package cli

import (
	"context"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	consumerTag = "kancil-consume"
	// lingerTime gathers a batch for one write and one ack. The library hands
	// over deliveries singly, and does not tell whether more are waiting.
	lingerTime = time.Millisecond
	// pollInterval is how often a quiet consumer checks whether it should stop.
	pollInterval = 20 * time.Millisecond
	// ackDelayMax bounds how long --count holds acknowledgements back.
	ackDelayMax = time.Second
)

// consumer moves messages from a queue to an output.
//
// Invariant: acked <= flushed <= written. The channel is new, so these counts
// are also delivery tags.
type consumer struct {
	consumeOptions
	client     *client
	output     *output
	deliveries <-chan amqp.Delivery

	written, flushed, acked uint64
	lastFlush               time.Time
}

func consumeAll(ctx context.Context, client *client, options consumeOptions, out *output) error {
	c := &consumer{consumeOptions: options, client: client, output: out, lastFlush: time.Now()}
	if c.count > 0 {
		c.prefetch = uint16(min(c.count, uint64(c.prefetch)))
	}
	if err := client.channel.Qos(int(c.prefetch), 0, false); err != nil {
		return client.closeReason(err)
	}
	var err error
	c.deliveries, err = client.channel.Consume(c.queue, consumerTag, false, false, false, false, c.streamArguments)
	if isNotFound(err) {
		return fmt.Errorf("%w; --declare creates the queue", explain(err))
	} else if err != nil {
		return client.closeReason(err)
	}
	if err = c.receive(ctx); err == nil {
		err = c.finish()
	}
	if err != nil {
		err = client.closeReason(err)
	}
	// The broker has acted on every ack once it answers the close.
	if closeErr := client.channel.Close(); err == nil {
		err = explain(closeErr)
	}
	return err
}

// receive returns nil when it is time to stop.
func (c *consumer) receive(ctx context.Context) error {
	var linger, poll <-chan time.Time
	if c.count > 0 || c.idle > 0 || c.untilEmpty {
		poll = time.Tick(pollInterval)
	}
	for !c.hasEnough() {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case d, open := <-c.deliveries:
			if !open {
				return c.cancelledByBroker()
			}
			if err = c.write(&d); err == nil && c.written-c.flushed > uint64(c.prefetch/2) {
				linger, err = nil, c.flushAndAck()
			} else if linger == nil {
				linger = time.After(lingerTime)
			}
		case <-linger:
			linger, err = nil, c.flushAndAck()
		case <-poll:
			var stop bool
			if stop, err = c.whileQuiet(); stop {
				return nil
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *consumer) hasEnough() bool {
	return c.count > 0 && c.written >= c.count
}

// whileQuiet acts on a pause in the deliveries.
func (c *consumer) whileQuiet() (stop bool, err error) {
	quiet := time.Since(c.lastFlush)
	if c.flushed < c.written || quiet < pollInterval {
		return false, nil
	}
	if c.idle > 0 && quiet >= c.idle {
		return true, nil
	}
	if quiet >= ackDelayMax {
		if err := c.ack(c.flushed); err != nil {
			return false, err
		}
	}
	if !c.untilEmpty {
		return false, nil
	}
	queue, err := c.client.channel.QueueDeclarePassive(c.queue, false, false, false, false, nil)
	return err == nil && queue.Messages == 0, err
}

// finish stops the deliveries, and settles those that were on their way.
func (c *consumer) finish() error {
	if err := c.client.channel.Cancel(consumerTag, false); err != nil {
		return err
	}
	for d := range c.deliveries {
		if c.hasEnough() {
			continue // closing the channel returns it to the queue
		}
		if err := c.write(&d); err != nil {
			return err
		}
	}
	if err := c.flush(); err != nil {
		return err
	}
	return c.ack(c.flushed)
}

func (c *consumer) cancelledByBroker() error {
	if err := c.flush(); err != nil {
		return err
	}
	if err := c.ack(c.flushed); err != nil {
		return err
	}
	return fmt.Errorf("the broker cancelled the consumer; queue %q was probably deleted", c.queue)
}

func (c *consumer) write(d *amqp.Delivery) error {
	if err := c.output.write(d); err != nil {
		return outputError(err)
	}
	c.written++
	return nil
}

func (c *consumer) flush() error {
	if err := c.output.flush(); err != nil {
		return outputError(err)
	}
	c.flushed, c.lastFlush = c.written, time.Now()
	return nil
}

func outputError(err error) error {
	return fmt.Errorf("%w; the messages that were not written stay in the queue", err)
}

func (c *consumer) flushAndAck() error {
	if err := c.flush(); err != nil {
		return err
	}
	if c.count == 0 {
		return c.ack(c.flushed)
	}
	// The broker sends up to prefetch messages beyond the last ack. Holding the
	// last acks back keeps it within --count, so that the messages left in the
	// queue are not marked as redelivered.
	return c.ack(min(c.flushed, c.count-uint64(c.prefetch)))
}

func (c *consumer) ack(upTo uint64) error {
	if upTo <= c.acked {
		return nil
	}
	c.acked = upTo
	return c.client.channel.Ack(upTo, true)
}
