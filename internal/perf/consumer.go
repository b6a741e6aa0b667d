package perf

import (
	"encoding/binary"
	"time"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/wire"
)

func (r *run) subscribe(c *client.Conn) error {
	if r.Prefetch > 0 {
		if err := c.Call(&wire.BasicQos{PrefetchCount: r.Prefetch}, &wire.BasicQosOk{}); err != nil {
			return err
		}
	}
	// A tag of one byte decodes without an allocation.
	return c.Call(&wire.BasicConsume{Queue: r.Queue, ConsumerTag: "p", NoAck: r.AutoAck}, &wire.BasicConsumeOk{})
}

// consume runs a consumer until its count is reached or its connection closes.
func (r *run) consume(c *client.Conn) error {
	return c.Serve(&consumer{run: r, conn: c})
}

// consumer counts and acknowledges deliveries, without keeping their bodies.
type consumer struct {
	run  *run
	conn *client.Conn

	// The delivery being read.
	deliver   wire.BasicDeliver
	bodyLeft  uint64
	head      [BodyBytesMin]byte
	headBytes int

	received int64
	unacked  int
	acks     []byte // frames, written at the end of the batch
	tally    tally
}

func (c *consumer) hasEnough() bool {
	return c.run.ConsumerMessages > 0 && c.received == c.run.ConsumerMessages
}

func (c *consumer) Handle(frame *wire.Frame) (err error) {
	switch frame.Type {
	case wire.FrameMethod:
		id, args, err := wire.SplitMethod(frame.Payload)
		if err != nil {
			return err
		}
		if id == wire.IDBasicDeliver {
			return c.deliver.Decode(args)
		}
		return client.Ending(id, args)
	case wire.FrameHeader:
		if _, c.bodyLeft, _, err = wire.ParseContentHeader(frame.Payload); err != nil {
			return err
		}
		c.headBytes = 0
	case wire.FrameBody:
		c.headBytes += copy(c.head[c.headBytes:], frame.Payload)
		c.bodyLeft -= uint64(len(frame.Payload))
	case wire.FrameHeartbeat:
		return nil
	}
	if c.bodyLeft == 0 && !c.hasEnough() {
		c.accept()
	}
	return nil
}

// accept takes the delivery whose last frame has just been read.
func (c *consumer) accept() {
	c.received++
	c.tally.Received++
	if c.headBytes == len(c.head) && [runIDBytes]byte(c.head[:]) == c.run.id {
		c.tally.deliveries.add(time.Duration(binary.BigEndian.Uint64(c.head[runIDBytes:])))
	}
	if c.run.AutoAck {
		return
	}
	if c.unacked++; c.unacked >= c.run.MultiAckEvery || c.hasEnough() {
		ack := wire.BasicAck{DeliveryTag: c.deliver.DeliveryTag, Multiple: c.unacked > 1}
		c.acks, c.unacked = ack.Append(c.acks, client.Channel), 0
	}
}

func (c *consumer) EndBatch() error {
	now := c.run.now()
	err := c.conn.Write(c.acks)
	c.acks = c.acks[:0]
	c.run.meter.collect(&c.tally, now)
	if c.hasEnough() {
		c.conn.BeginClose()
	}
	return err
}
