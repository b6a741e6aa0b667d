package broker

import (
	"bytes"
	"sync"

	"github.com/kancilmq/kancil/internal/flush"
)

// heldOverhead is roughly what a held message costs beyond its bytes.
const heldOverhead = 256

// A Transaction holds messages back until it is committed. As in RabbitMQ, a
// commit is not atomic across a crash.
type Transaction struct {
	publisher *Publisher
	messages  []Message
	bytes     int

	published uint64

	mu        sync.Mutex // guards the rest
	changed   sync.Cond
	confirmed uint64
	refused   bool
}

// NewTransaction starts a series of transactions.
func (s *Session) NewTransaction() *Transaction {
	t := &Transaction{publisher: s.NewPublisher()}
	t.changed.L = &t.mu
	t.publisher.ConfirmTo((*transactionConfirmer)(t))
	return t
}

// Add checks a message and keeps a copy.
func (t *Transaction) Add(m *Message) error {
	if _, err := t.publisher.check(m); err != nil {
		return err
	}
	s := t.publisher.session
	size := heldOverhead + len(m.Exchange) + len(m.RoutingKey) + len(m.Properties.Raw()) + len(m.Body)
	if limit := s.broker.options.TransactionBytes; s.transactionBytes+size > limit {
		return refuse("the open transactions of this connection exceed the limit of %d bytes; commit more often", limit)
	}
	held := *m
	held.Exchange, held.RoutingKey, held.Body = bytes.Clone(m.Exchange), bytes.Clone(m.RoutingKey), bytes.Clone(m.Body)
	if err := held.Properties.Parse(bytes.Clone(m.Properties.Raw())); err != nil {
		return err
	}
	if held.Large != nil {
		held.Large.Retain()
	}
	t.messages = append(t.messages, held)
	t.bytes += size
	s.transactionBytes += size
	return nil
}

// Commit publishes the messages, passes those that are mandatory and reach no
// queue to unrouted, and waits until the others are safe.
func (t *Transaction) Commit(unrouted func(*Message)) error {
	defer t.Rollback()
	p := t.publisher
	err := t.publishAll(unrouted)
	p.Flush()
	if err != nil {
		return err
	}
	p.session.due.Run()

	t.mu.Lock()
	defer t.mu.Unlock()
	for t.confirmed < t.published {
		t.changed.Wait()
	}
	if t.refused {
		return refuse("partial tx completion")
	}
	return nil
}

func (t *Transaction) publishAll(unrouted func(*Message)) error {
	for i := range t.messages {
		m := &t.messages[i]
		t.publisher.session.Admit()
		routed, err := t.publisher.Publish(m)
		if err != nil {
			return err
		}
		t.published++
		if !routed && m.Mandatory {
			unrouted(m)
		}
	}
	return nil
}

// Rollback drops the messages.
func (t *Transaction) Rollback() {
	for i := range t.messages {
		if large := t.messages[i].Large; large != nil {
			large.Release()
		}
	}
	t.publisher.session.transactionBytes -= t.bytes
	t.messages, t.bytes = nil, 0
}

type transactionConfirmer Transaction

func (t *transactionConfirmer) Confirm(_, last uint64, ok bool, _ *flush.List) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.confirmed, t.refused = last, t.refused || !ok
	t.changed.Broadcast()
}
