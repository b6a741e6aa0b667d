package broker

import (
	"bytes"
	"iter"
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/proxy"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
)

const (
	// heldOverhead is roughly what a held message costs beyond its bytes.
	heldOverhead = 256
	// sessionShare is what a session's transactions may hold however much others do.
	sessionShare = 256 << 10
)

// A Transaction holds messages back until it is committed. As in RabbitMQ, they
// are routed as they arrive, and a commit is not atomic across a crash.
type Transaction struct {
	publisher *Publisher
	tally     tally
	messages  []heldMessage
	bytes     int
	grant     *catalog.Grant // that its first message was checked against
}

type heldMessage struct {
	envelope
	queues    []*catalog.Queue
	mandatory bool
}

// NewTransaction starts a series of transactions, for a publisher that has no
// confirmer and from then on is not used otherwise.
func (p *Publisher) NewTransaction() *Transaction {
	p.Flush()
	t := &Transaction{publisher: p}
	p.staging.confirms = t.tally.confirms()
	return t
}

// Add checks and routes a message, and keeps a copy.
func (t *Transaction) Add(m *Message) error {
	p := t.publisher
	if len(t.messages) == 0 {
		t.grant = p.session.user.Grant(p.session.vhost)
	}
	held := heldMessage{mandatory: m.Mandatory}
	if _, err := p.prepare(m, &held.envelope); err != nil {
		return err
	}
	size := heldOverhead + held.Size() + len(held.withBCC)
	if n := len(t.messages); n > 0 && slices.Equal(t.messages[n-1].queues, p.route.Queues) {
		held.queues = t.messages[n-1].queues
	} else {
		held.queues = slices.Clone(p.route.Queues)
		size += 8 * len(held.queues)
	}
	s := p.session
	limit := int64(s.broker.options.TransactionBytes)
	if s.broker.transactionBytes.Load()+int64(size) > limit && s.transactionBytes+size > sessionShare {
		return refuse("open transactions exceed the broker's limit of %d bytes; commit more often", limit)
	}
	for _, field := range []*[]byte{&held.Exchange, &held.RoutingKey, &held.Properties, &held.Body, &held.withBCC} {
		*field = bytes.Clone(*field)
	}
	if held.Large != nil {
		held.Large.Retain()
	}
	t.messages = append(t.messages, held)
	t.account(size)
	return nil
}

func (t *Transaction) account(size int) {
	s := t.publisher.session
	t.bytes += size
	s.transactionBytes += size
	s.broker.transactionBytes.Add(int64(size))
}

// Commit publishes the messages, passes those that are mandatory and reach no
// queue to unrouted, and waits until the others are safe. removes yields the
// deliveries that the caller will then remove.
func (t *Transaction) Commit(unrouted func(*Message), removes iter.Seq2[shard.QueueID, store.Seq]) error {
	defer t.Rollback()
	if err := t.checkAllowed(); err != nil {
		return err
	}
	s := &t.publisher.staging
	if removes != nil {
		s.replaced = &removals{all: removes}
		defer func() { s.replaced = nil }()
	}
	now := time.Now().UnixMilli()
	for i := range t.messages {
		m := &t.messages[i]
		t.publisher.session.Admit()
		s.confirms.number()
		s.add(&m.envelope, m.queues, now, true)
		if len(m.queues) == 0 && m.mandatory {
			returned := Message{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Body: m.Body, Large: m.Large}
			_ = returned.Properties.Parse(m.Properties) // they were checked on arrival
			unrouted(&returned)
		}
	}
	if !t.tally.await(s) {
		return ErrPartial
	}
	return nil
}

// checkAllowed fails if the user has lost the right to publish any of the messages.
func (t *Transaction) checkAllowed() error {
	s := t.publisher.session
	for i := 0; i < len(t.messages) && t.grant != s.user.Grant(s.vhost); i++ {
		m := &t.messages[i]
		err := s.AllowExchange(catalog.Write, string(m.Exchange))
		if x, missing := s.vhost.Exchange(m.Exchange); err == nil && missing == nil {
			err = s.allowKey(catalog.Write, x, m.RoutingKey)
		}
		if err != nil {
			return err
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
	t.account(-t.bytes)
	t.messages = nil
}

// ErrPartial means that some of a transaction may have taken effect, and some not.
var ErrPartial = refuse("partial tx completion")

// removals are the messages that a transaction takes out of their queues.
type removals struct {
	all iter.Seq2[shard.QueueID, store.Seq]
	set map[proxy.Message]bool // only a duplicate asks
}

func (r *removals) has(queue shard.QueueID, seq store.Seq) bool {
	if r.set == nil {
		r.set = map[proxy.Message]bool{}
		for queue, seq := range r.all {
			r.set[proxy.Message{Queue: queue, Seq: seq}] = true
		}
	}
	return r.set[proxy.Message{Queue: queue, Seq: seq}]
}

func (r *removals) appendOf(to []proxy.Message, wanted shard.QueueID) []proxy.Message {
	for queue, seq := range r.all {
		if queue == wanted {
			to = append(to, proxy.Message{Queue: queue, Seq: seq})
		}
	}
	return to
}
