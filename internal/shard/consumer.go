package shard

import (
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/store"
)

// A Sink is where a consumer's messages go. Its methods are called with the
// queue locked, so they must neither wait nor call back.
type Sink interface {
	// Room returns how many more bytes of messages the sink wants now. After
	// answering 0, it must call the consumer's Resume when that changes.
	Room() int

	// Deliver takes messages, which are valid only during the call.
	Deliver(from *Consumer, entries []store.Entry, due *flush.List)

	// Ended says that the queue has cancelled the consumer, and why.
	Ended(reason error, due *flush.List)
}

// ConsumerOptions describe a consumer.
type ConsumerOptions struct {
	Sink      Sink
	NoAck     bool // messages are settled as they are delivered
	Exclusive bool

	// Limits on unsettled messages, which do not apply with NoAck.
	Prefetch int     // for this consumer, or 0 for none
	Window   *Window // shared with others, or nil
}

// A Consumer is a subscription to a queue, and the holder of the messages that
// were delivered through it, which outlast its cancellation.
type Consumer struct {
	queue *Queue
	epoch uint32

	// The rest is guarded by the queue's lock.
	options   ConsumerOptions
	index     int // in queue.consumers, or detached
	unsettled int
	next      *Consumer // in queue.willing
	previous  *Consumer
	hand      *hand // while a round is being dealt
}

const detached = -1

func (q *Queue) newConsumerLocked(options ConsumerOptions) *Consumer {
	if options.NoAck {
		options.Prefetch, options.Window = 0, nil
	}
	return &Consumer{queue: q, epoch: q.epoch, options: options, index: detached}
}

// Consume attaches a consumer, which gets no message before its first Resume.
func (q *Queue) Consume(options ConsumerOptions) (*Consumer, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.deleted:
		return nil, ErrDeleted
	case len(q.consumers) > 0 && (options.Exclusive || q.consumers[0].options.Exclusive):
		return nil, ErrExclusiveUse
	}
	c := q.newConsumerLocked(options)
	c.index = len(q.consumers)
	q.consumers = append(q.consumers, c)
	return c, nil
}

// Get passes the first ready message to take, if there is one, with the number
// left after it and the consumer through which to settle it. take is called
// like a Sink's methods. Get may wait for the disk.
func (q *Queue) Get(noAck bool, take func(from *Consumer, entry *store.Entry, left int)) (found bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var entry store.Entry
	for !q.log.Head(&entry) {
		switch {
		case q.deleted:
			return false, ErrDeleted
		case q.log.Ready() == 0:
			return false, nil
		case q.log.Err() != nil:
			return false, q.log.Err()
		}
		if q.woken.Wait(); q.readErr != nil {
			return false, q.readErr
		}
	}
	q.log.Take(entry.Seq)
	take(q.newConsumerLocked(ConsumerOptions{NoAck: noAck}), &entry, q.log.Ready())
	if noAck {
		q.log.Remove(store.Ranges{}.Add(entry.Seq))
	}
	q.log.ReadAhead()
	return true, nil
}

// Resume says that the consumer's sink or window may have room again.
func (c *Consumer) Resume(due *flush.List) {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	c.rejoinLocked()
	q.dispatchLocked(due)
}

// rejoinLocked gives the consumer a turn again, if it can use one.
func (c *Consumer) rejoinLocked() {
	if c.index != detached && c.next == nil && c.hasCredit() {
		c.queue.willing.add(c)
	}
}

func (c *Consumer) hasCredit() bool {
	return c.options.Prefetch == 0 || c.unsettled < c.options.Prefetch
}

// SetPrefetch changes the consumer's own limit.
func (c *Consumer) SetPrefetch(prefetch int, due *flush.List) {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if !c.options.NoAck {
		c.options.Prefetch = prefetch
		q.willing.remove(c)
		c.rejoinLocked()
		q.dispatchLocked(due)
	}
}

// An Outcome is what becomes of a settled message.
type Outcome uint8

// The outcomes.
const (
	Accepted Outcome = iota
	Rejected
	Requeued
)

// A Settlement is messages that one consumer held, and what becomes of them.
type Settlement struct {
	From     *Consumer
	Outcome  Outcome
	Messages store.Ranges
}

// Settle applies settlements, each message of which is settled only once. It
// delivers again only afterwards, so requeued messages keep their order. The
// consumers of one queue should be next to each other.
func Settle(settlements []Settlement, due *flush.List) {
	for len(settlements) > 0 {
		q := settlements[0].From.queue
		q.mu.Lock()
		for ; len(settlements) > 0 && settlements[0].From.queue == q; settlements = settlements[1:] {
			q.settleLocked(&settlements[0])
		}
		q.dispatchLocked(due)
		q.mu.Unlock()
	}
}

// Queue returns the id of the consumer's queue.
func (c *Consumer) Queue() QueueID { return c.queue.id }

func (q *Queue) settleLocked(s *Settlement) {
	c, count := s.From, 0
	for _, r := range s.Messages {
		count += int(r.Count)
	}
	c.unsettled -= count
	c.options.Window.release(count)
	if c.epoch != q.epoch {
		return
	}
	if s.Outcome == Requeued {
		q.log.Return(s.Messages)
	} else {
		q.log.Remove(s.Messages)
	}
	c.rejoinLocked()
}

// Cancel stops deliveries, and requeues nothing. It reports whether that made
// the queue delete itself, which spare prevents.
func (c *Consumer) Cancel(spare bool) (deleted bool) {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.index == detached {
		return false
	}
	q.detachLocked(c)
	if spare || !q.options.AutoDelete || len(q.consumers) > 0 {
		return false
	}
	q.deleteLocked()
	return true
}

func (q *Queue) detachLocked(c *Consumer) {
	q.willing.remove(c)
	last := len(q.consumers) - 1
	q.consumers[c.index] = q.consumers[last]
	q.consumers[c.index].index = c.index
	q.consumers[last] = nil
	q.consumers = q.consumers[:last]
	c.index = detached
}

func (q *Queue) evictConsumersLocked(reason error, due *flush.List) {
	for len(q.consumers) > 0 {
		c := q.consumers[0]
		q.detachLocked(c)
		c.options.Sink.Ended(reason, due)
	}
}
