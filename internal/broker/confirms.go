package broker

import (
	"slices"
	"sync"

	"github.com/kancilmq/kancil/internal/flush"
)

// A Confirmer learns the outcomes of a publisher's messages, in order. It may
// be called from any goroutine, and must neither wait nor publish.
type Confirmer interface {
	// Confirm says whether the messages numbered first to last are safe.
	Confirm(first, last uint64, ok bool, due *flush.List)
}

// confirms follows a publisher's messages until they are safe.
type confirms struct {
	confirmer Confirmer

	// The publisher's own.
	numbered uint64
	open     *receipt // for the messages since the last flush

	mu        sync.Mutex // guards the rest, and the receipts
	oldest    *receipt
	newest    *receipt
	confirmed uint64
}

// A receipt stands for the messages between two flushes.
type receipt struct {
	confirms *confirms
	next     *receipt
	last     uint64 // 0 while it is open
	waits    int
	failed   bool
	refused  []uint64 // by a queue, though others may have them
}

// number counts one more message.
func (c *confirms) number() {
	c.numbered++
	if c.open == nil {
		c.open = &receipt{confirms: c}
	}
}

// expect returns a waiter that must be told the outcome of one batch.
func (c *confirms) expect() *receipt {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open.waits++
	return c.open
}

// refuse marks one of the receipt's messages for a nack.
func (r *receipt) refuse(number uint64) {
	r.confirms.mu.Lock()
	defer r.confirms.mu.Unlock()
	r.refused = append(r.refused, number)
}

// seal says that every message so far has been handed to its queues.
func (c *confirms) seal(due *flush.List) {
	r := c.open
	if r == nil {
		return
	}
	c.open = nil
	c.mu.Lock()
	defer c.mu.Unlock()
	r.last = c.numbered
	if c.oldest == nil {
		c.oldest = r
	} else {
		c.newest.next = r
	}
	c.newest = r
	c.reportLocked(due)
}

// Done implements store.Waiter.
func (r *receipt) Done(err error, due *flush.List) {
	c := r.confirms
	c.mu.Lock()
	defer c.mu.Unlock()
	r.waits--
	r.failed = r.failed || err != nil
	c.reportLocked(due)
}

func (c *confirms) reportLocked(due *flush.List) {
	for r := c.oldest; r != nil && r.waits == 0; r = r.next {
		slices.Sort(r.refused)
		for i, number := range r.refused {
			if i == 0 || r.refused[i-1]+1 < number {
				c.confirmLocked(number-1, !r.failed, due)
			}
			if i == len(r.refused)-1 || r.refused[i+1] > number+1 {
				c.confirmLocked(number, false, due)
			}
		}
		c.confirmLocked(r.last, !r.failed, due)
		c.oldest = r.next
	}
}

func (c *confirms) confirmLocked(last uint64, ok bool, due *flush.List) {
	if last > c.confirmed {
		c.confirmer.Confirm(c.confirmed+1, last, ok, due)
		c.confirmed = last
	}
}
