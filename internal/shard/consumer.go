package shard

import (
	"cmp"
	"slices"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/stats"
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
	// Relayed says that the sink is on another node. With NoAck, it settles each
	// message once its client has it, so that none is lost on the way.
	Relayed bool
	settings.Consumer
	DefaultTimeout int64 // unless the consumer or the queue has one; 0 for none

	// Limits on unsettled messages, which do not apply with NoAck.
	Prefetch int     // for this consumer, or 0 for none
	Window   *Window // shared with others, or nil
}

// A Consumer is a subscription to a queue, and the holder of the messages that
// were delivered through it, which outlast its cancellation.
type Consumer struct {
	queue *Queue
	far   *far // in place of queue

	// The rest is guarded by the queue's lock.
	epoch     uint32 // the queue's, unless what it holds has been taken back
	arrival   uint64
	started   bool // Resume has been called
	options   ConsumerOptions
	index     int // in queue.consumers, or detached
	unsettled int
	next      *Consumer // in queue.willing
	previous  *Consumer
	hand      *hand // while a round is being dealt

	renewal   *Consumer // that took its place when its group was moved
	timedOut  bool      // and has not been cancelled since
	timeout   int64
	deadlines map[store.Seq]int64 // of what it holds; nil without a timeout
	void      map[store.Seq]int64 // what a timeout has taken back
	timeoutAt int64               // none of them is earlier
}

const detached = -1

func (q *Queue) newConsumerLocked(options ConsumerOptions) *Consumer {
	if options.NoAck {
		options.Prefetch, options.Window = 0, nil
	}
	q.arrivals++
	c := &Consumer{queue: q, epoch: q.epoch, arrival: q.arrivals, options: options, index: detached}
	c.retimeLocked()
	return c
}

// Consume attaches a consumer, which gets no message before its first Resume.
func (q *Queue) Consume(options ConsumerOptions) (*Consumer, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.consumeLocked(options)
}

func (q *Queue) consumeLocked(options ConsumerOptions) (*Consumer, error) {
	switch {
	case q.deleted:
		return nil, ErrDeleted
	case options.Exclusive && q.singleActiveLocked(),
		len(q.consumers) > 0 && (options.Exclusive || q.consumers[0].options.Exclusive):
		return nil, ErrExclusiveUse
	}
	c := q.newConsumerLocked(options)
	c.index = len(q.consumers)
	q.consumers = append(q.consumers, c)
	if q.singleActiveLocked() && (outranks(c, cmp.Or(q.life.successor, q.life.active)) || q.life.active.index == detached) {
		q.electLocked()
	}
	return c, nil
}

// Get passes the first ready message to take, if there is one, with the number
// left after it and the consumer through which to settle it. take is called
// like a Sink's methods. Get may wait for the disk.
func (q *Queue) Get(options ConsumerOptions, take func(from *Consumer, entry *store.Entry, left int), due *flush.List) (found bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.useLocked()
	var entry [1]store.Entry
	for {
		q.awaitDeparturesLocked(due)
		if q.deleted {
			return false, ErrDeleted
		}
		if q.pausedLocked() {
			return false, nil
		}
		l := q.headLocked(&entry[0], q.cutoffLocked())
		if l != nil {
			l.Take(&entry[0])
			c := q.newConsumerLocked(options)
			take(c, &entry[0], q.readyLocked())
			if c.watchLocked(entry[:]); options.NoAck && !options.Relayed {
				l.Remove(store.Ranges{}.Add(entry[0].Seq))
			}
			l.ReadAhead()
			CountDeliveries(q.options.Meter, stats.Get, options.NoAck, entry[:])
		}
		if q.life != nil {
			q.commitLocked()
			q.proceedLocked(due)
		}
		if l != nil {
			return true, nil
		}
		if q.readyLocked() == 0 {
			q.options.Meter.Add(stats.GetEmpty, 1)
			return false, nil
		}
		if err := q.waitLocked(due); err != nil {
			return false, err
		}
	}
}

func (q *Queue) cutoffLocked() int64 {
	if q.life == nil {
		return 0
	}
	return q.now()
}

// Queue returns the id of the consumer's queue.
func (c *Consumer) Queue() QueueID {
	if c.far != nil {
		return c.far.queue
	}
	return c.queue.id
}

// Resume says that the consumer's sink or window may have room again.
func (c *Consumer) Resume(due *flush.List) {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	c = c.currentLocked()
	c.started = true
	c.rejoinLocked()
	q.proceedLocked(due)
}

// rejoinLocked gives the consumer a turn again, if it can use one.
func (c *Consumer) rejoinLocked() {
	if c.next == nil && c.index != detached && c.started && c.hasCredit() && c.mayReceiveLocked() {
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
	if c = c.currentLocked(); !c.options.NoAck {
		c.options.Prefetch = prefetch
		q.willing.remove(c)
		c.rejoinLocked()
		q.proceedLocked(due)
	}
}

// SetPriority changes the consumer's priority.
func (c *Consumer) SetPriority(priority int64, due *flush.List) {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	c = c.currentLocked()
	q.willing.remove(c)
	c.options.Priority = priority
	q.electLocked()
	c.rejoinLocked()
	q.proceedLocked(due)
}

// Cancel stops deliveries, and requeues nothing. It reports whether that made
// the queue delete itself, which spare prevents.
func (c *Consumer) Cancel(spare bool, due *flush.List) (deleted bool) {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	return c.currentLocked().cancelLocked(spare, due)
}

// Evict cancels the consumer that has a sink, if there is one, and tells the sink
// why. It reports whether that made the queue delete itself.
func (q *Queue) Evict(sink Sink, reason error, due *flush.List) (deleted bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, member := range q.familyLocked() {
		if i := slices.IndexFunc(member.consumers, func(c *Consumer) bool { return c.options.Sink == sink }); i >= 0 {
			deleted = member.consumers[i].cancelLocked(false, due)
			sink.Ended(reason, due)
		}
	}
	return deleted
}

func (c *Consumer) cancelLocked(spare bool, due *flush.List) (deleted bool) {
	q := c.queue
	if q.options.AutoDelete {
		q.awaitDeparturesLocked(due)
	}
	switch {
	case c.index != detached:
		q.detachLocked(c)
	case !c.timedOut || q.deleted:
		return false
	}
	c.timedOut = false
	if spare || !q.options.AutoDelete || len(q.consumers) > 0 {
		q.proceedLocked(due)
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
	q.useLocked()
	if q.singleActiveLocked() && (c == q.life.active || c == q.life.successor) {
		q.electLocked()
	}
	if cursor := q.cursorLocked(); cursor != nil && cursor.reader {
		q.deleteLocked()
	}
}

func (q *Queue) evictConsumersLocked(reason error, due *flush.List) {
	for len(q.consumers) > 0 {
		c := q.consumers[len(q.consumers)-1]
		q.detachLocked(c)
		c.options.Sink.Ended(reason, due)
	}
}
