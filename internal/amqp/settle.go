package amqp

import (
	"cmp"
	"slices"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/wire"
)

// refusal returns the outcome of a nack or a reject.
func refusal(requeue bool, requeued shard.Outcome) shard.Outcome {
	if requeue {
		return requeued
	}
	return shard.Rejected
}

// handleSettlement handles a method if it is an ack, a nack or a reject.
func (ch *channel) handleSettlement(id wire.MethodID, args []byte) (settlement bool, err error) {
	switch id {
	case wire.IDBasicAck:
		var m wire.BasicAck
		if err = m.Decode(args); err == nil {
			err = ch.settleTag(m.DeliveryTag, m.Multiple, shard.Accepted)
		}
	case wire.IDBasicNack:
		var m wire.BasicNack
		if err = m.Decode(args); err == nil {
			err = ch.settleTag(m.DeliveryTag, m.Multiple, refusal(m.Requeue, shard.Returned))
		}
	case wire.IDBasicReject:
		var m wire.BasicReject
		if err = m.Decode(args); err == nil {
			err = ch.settleTag(m.DeliveryTag, false, refusal(m.Requeue, shard.Failed))
		}
	default:
		return false, nil
	}
	return true, err
}

func (ch *channel) settleTag(tag uint64, multiple bool, outcome shard.Outcome) error {
	ch.out.mu.Lock()
	span, ok := ch.unacked.span(tag, multiple)
	switch {
	case !ok:
	case ch.transaction != nil:
		ch.unacked.take(span, func(d delivery) { ch.transaction.hold(d, outcome) })
	default:
		ch.unacked.take(span, func(d delivery) { ch.addSettlement(d, outcome) })
	}
	ch.out.mu.Unlock()
	// A departed client's deliveries have gone back. Its messages still count, unless
	// they are one transaction with the settlement.
	if !ok && (!ch.departed || ch.transaction != nil) {
		return wire.Errorf(wire.PreconditionFailed, "unknown delivery tag %d", tag)
	}
	return nil
}

func (ch *channel) requeueAll(outcome shard.Outcome) {
	ch.out.mu.Lock()
	defer ch.out.mu.Unlock()
	all, _ := ch.unacked.span(0, true)
	ch.unacked.take(all, func(d delivery) { ch.addSettlement(d, outcome) })
}

func (ch *channel) recover(requeue, noWait bool) error {
	if !requeue {
		return wire.Errorf(wire.NotImplemented, "requeue=false")
	}
	ch.requeueAll(shard.Returned)
	ch.reply(&wire.BasicRecoverOk{}, noWait)
	return nil
}

// addSettlement adds to the batch of the read.
func (ch *channel) addSettlement(d delivery, outcome shard.Outcome) {
	n := len(ch.settlements)
	if n == 0 || ch.settlements[n-1].From != d.from || ch.settlements[n-1].Outcome != outcome {
		ch.touch()
		ch.windowChanged = true
		ch.session.SetBacklog((*backlog)(ch.connection))
		ch.settlements = slices.Grow(ch.settlements, 1)[:n+1] // with the ranges that it had, to reuse
		s := &ch.settlements[n]
		s.From, s.Outcome, s.Messages = d.from, outcome, s.Messages[:0]
		n++
	}
	s := &ch.settlements[n-1]
	if s.Messages = s.Messages.Add(d.seq); outcome == shard.Accepted {
		ch.acks++
	}
}

// backlog is a connection as its session sees it while there are settlements.
type backlog connection

func (c *backlog) Precede(queues []*catalog.Queue) {
	const searchMax = 16
	concerned := len(c.settlements) > searchMax
	for i := 0; i < len(c.settlements) && !concerned; i++ {
		_, concerned = slices.BinarySearchFunc(queues, catalog.QueueID(c.settlements[i].From.Queue()),
			func(q *catalog.Queue, id catalog.QueueID) int { return cmp.Compare(q.ID(), id) })
	}
	if concerned {
		for _, ch := range c.touched {
			if ch.publishing != nil {
				ch.publishing.publisher.Flush()
			}
		}
		(*connection)(c).settle()
	}
}

// settle hands the batch's settlements to their queues.
func (c *connection) settle() {
	if len(c.settlements) == 0 {
		return
	}
	c.session.SetBacklog(nil)
	if len(c.settlements) > 1 {
		slices.SortStableFunc(c.settlements, func(a, b shard.Settlement) int { return cmp.Compare(a.From.Queue(), b.From.Queue()) })
	}
	shard.Settle(c.settlements, &c.due)

	const keep = 1024 // ranges, in all
	ranges := 0
	for i := range c.settlements {
		c.settlements[i].From = nil
		ranges += cap(c.settlements[i].Messages)
	}
	if c.settlements = c.settlements[:0]; ranges > keep {
		c.settlements = nil
	}
}
