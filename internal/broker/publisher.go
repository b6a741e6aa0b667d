package broker

import (
	"bytes"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// A Publisher routes messages and hands them to their queues in batches. The
// messages of one publisher reach each queue in order.
type Publisher struct {
	session *Session
	staging staging
	now     int64 // Unix milliseconds, read once between flushes

	// The last route, which serves while the version lasts.
	version  uint64
	exchange *catalog.Exchange
	key      []byte
	route    catalog.Route
	keys     [][]byte
}

// NewPublisher returns a publisher whose messages are not confirmed.
func (s *Session) NewPublisher() *Publisher {
	p := &Publisher{session: s}
	p.staging.session = s
	return p
}

// ConfirmTo has the messages from here on numbered from 1, and their outcomes
// reported to a confirmer.
func (p *Publisher) ConfirmTo(confirmer Confirmer) {
	p.Flush()
	p.staging.confirms = &confirms{confirmer: confirmer}
}

// Publish copies a message for its queues, which get it by the next Flush.
func (p *Publisher) Publish(m *Message) (routed bool, err error) {
	hasBCC, err := p.check(m)
	if err != nil {
		return false, err
	}
	rerouted := !p.route.KeyOnly || len(p.keys) > 1 || !bytes.Equal(p.key, m.RoutingKey)
	if rerouted {
		p.route.Find(p.exchange, p.keys, &m.Properties)
		p.key = append(p.key[:0], m.RoutingKey...)
	}
	if p.now == 0 {
		p.now = time.Now().UnixMilli()
	}
	draft := store.Draft{
		Exchange:        m.Exchange,
		RoutingKey:      m.RoutingKey,
		Properties:      m.Properties.Raw(),
		Body:            m.Body,
		Large:           m.Large,
		Persistent:      m.Properties.Persistent(),
		PublishedMillis: p.now,
	}
	if hasBCC {
		draft.Properties = m.Properties.AppendWithHeaders(nil, m.Properties.Headers().Without("BCC"))
	}
	p.staging.add(&draft, p.route.Queues, rerouted)
	return len(p.route.Queues) > 0, nil
}

// check decides whether a message may be published, and leaves its exchange
// and its keys in the publisher.
func (p *Publisher) check(m *Message) (hasBCC bool, err error) {
	s := p.session
	if version := s.vhost.Version(); p.exchange == nil || version != p.version || p.exchange.Name != string(m.Exchange) {
		p.version, p.route.KeyOnly = version, false
		if p.exchange, err = s.vhost.Exchange(m.Exchange); err != nil {
			return false, err
		}
	}
	if p.exchange.Internal {
		return false, wire.Errorf(wire.AccessRefused, "cannot publish to internal %s", p.exchange)
	}
	if err := s.checkProperties(&m.Properties); err != nil {
		return false, err
	}
	p.keys = append(p.keys[:0], m.RoutingKey)
	if m.Properties.Has(wire.PropertyHeaders) {
		p.keys, hasBCC, err = appendCopyKeys(p.keys, m.Properties.Headers())
	}
	return hasBCC, err
}

// Flush hands over all that has been published.
func (p *Publisher) Flush() {
	p.staging.flush()
	p.now = 0
	clear(p.keys) // they point into the caller's buffer
}
