package perf

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"math"
	"time"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/wire"
)

const batchBytes = 64 << 10

func (r *run) selectConfirms(c *client.Conn) error {
	if r.ConfirmWindow == 0 {
		return nil
	}
	return c.Call(&wire.ConfirmSelect{}, &wire.ConfirmSelectOk{})
}

// batch is the frames of as many equal messages as one write takes. Only their
// stamps change.
type batch struct {
	frames       []byte
	messageBytes int
	stampOffset  int // within a message
}

func (r *run) newBatch(frameMax int) batch {
	var properties []byte
	if r.Persistent {
		properties = new(wire.Properties).AppendWithDeliveryMode(nil, 2)
	}
	publish := wire.BasicPublish{Exchange: []byte(r.Exchange), RoutingKey: []byte(r.RoutingKey), Mandatory: r.Mandatory}
	message := wire.AppendContentHeader(publish.Append(nil, client.Channel), client.Channel, uint64(r.BodyBytes), properties)
	const frameHeaderBytes = wire.FrameOverhead - 1
	stampOffset := len(message) + frameHeaderBytes + runIDBytes

	body := make([]byte, r.BodyBytes)
	_, _ = rand.Read(body) // never fails; random, so that no disk compresses it
	copy(body, r.id[:])
	message = wire.AppendBody(message, client.Channel, body, frameMax)
	return batch{bytes.Repeat(message, max(batchBytes/len(message), 1)), len(message), stampOffset}
}

func (b *batch) capacity() int64 { return int64(len(b.frames) / b.messageBytes) }

// stamped returns one message for each stamp, valid until the next call.
func (b *batch) stamped(stamps []time.Duration) []byte {
	for i, stamp := range stamps {
		binary.BigEndian.PutUint64(b.frames[i*b.messageBytes+b.stampOffset:], uint64(stamp))
	}
	return b.frames[:len(stamps)*b.messageBytes]
}

// schedule says when a paced producer's messages are due.
type schedule struct {
	period float64 // in nanoseconds
	phase  float64 // in periods; it keeps producers from sending in step
}

func (s schedule) due(message int64) time.Duration {
	return time.Duration((float64(message) + s.phase) * s.period)
}

// produce runs producer number index until its count is reached or ctx ends.
func (r *run) produce(ctx context.Context, c *client.Conn, index int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	window := newConfirmWindow(r.ConfirmWindow)
	served := make(chan error, 1)
	go func() {
		served <- c.Serve(&confirmReader{run: r, window: window})
		cancel()
	}()
	err := r.publish(ctx, c, window, index)
	if err == nil {
		window.awaitEmpty(ctx)
		c.BeginClose()
	} else {
		c.CloseSoon()
	}
	return cmp.Or(<-served, err) // the broker's reason says more than a failed write
}

func (r *run) publish(ctx context.Context, c *client.Conn, window *confirmWindow, index int) error {
	var pace schedule
	var timer *preciseTimer
	if r.Rate > 0 {
		pace = schedule{period: float64(time.Second) / r.Rate, phase: float64(index) / float64(r.Producers)}
		var err error
		if timer, err = newPreciseTimer(ctx); err != nil {
			return err
		}
		defer timer.close()
	}
	batch := r.newBatch(c.FrameMax())
	stamps := make([]time.Duration, 0, batch.capacity())
	limit := cmp.Or(r.ProducerMessages, math.MaxInt64)
	for sent := int64(0); sent < limit && ctx.Err() == nil; sent += int64(len(stamps)) {
		if timer != nil {
			if err := timer.sleep(pace.due(sent) - r.now()); err != nil {
				return err
			}
		}
		room := min(batch.capacity(), limit-sent, window.awaitRoom(ctx))
		now := r.now()
		stamps = stamps[:0]
		for i := range room {
			stamp := now
			if timer != nil {
				if stamp = pace.due(sent + i); stamp > now {
					break
				}
			}
			stamps = append(stamps, stamp)
		}
		window.add(stamps)
		r.meter.addSent(int64(len(stamps)))
		if err := c.Write(batch.stamped(stamps)); err != nil {
			return err
		}
	}
	return nil
}

// confirmReader is the reading side of a producer.
type confirmReader struct {
	run    *run
	window *confirmWindow
	tally  tally
}

func (p *confirmReader) Handle(frame *wire.Frame) error {
	if frame.Type != wire.FrameMethod {
		return nil
	}
	id, args, err := wire.SplitMethod(frame.Payload)
	if err != nil {
		return err
	}
	switch id {
	case wire.IDBasicAck:
		var ack wire.BasicAck
		if err = ack.Decode(args); err == nil {
			p.tally.Confirmed += p.window.settle(ack.DeliveryTag, ack.Multiple, &p.tally.confirms)
		}
	case wire.IDBasicNack:
		var nack wire.BasicNack
		if err = nack.Decode(args); err == nil {
			p.tally.Nacked += p.window.settle(nack.DeliveryTag, nack.Multiple, new(stampRuns))
		}
	case wire.IDBasicReturn:
		p.tally.Returned++
	default:
		err = client.Ending(id, args)
	}
	return err
}

func (p *confirmReader) EndBatch() error {
	p.run.meter.collect(&p.tally, p.run.now())
	p.window.wake()
	return nil
}
