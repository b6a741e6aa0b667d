package broker

import (
	"bytes"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wire"
)

// spareKeysMax bounds what a message with many CC keys leaves behind.
const spareKeysMax = 64

// A Publisher routes messages and hands them to their queues in batches. The
// messages of one publisher reach each queue in order.
type Publisher struct {
	session *Session
	staging staging
	replies *catalog.Queue // for direct replies, or nil
	now     int64          // Unix milliseconds, read once between flushes

	// The last route, which serves while the version lasts.
	version  uint64
	exchange *catalog.Exchange
	key      []byte
	route    catalog.Route
	keys     [][]byte
}

// NewPublisher returns a publisher whose messages are not confirmed.
func (s *Session) NewPublisher() *Publisher {
	return &Publisher{session: s, staging: staging{broker: s.broker, due: s.due}}
}

// ConfirmTo has the messages from here on numbered from 1, and their outcomes
// reported to a confirmer.
func (p *Publisher) ConfirmTo(confirmer Confirmer) {
	p.Flush()
	p.staging.confirms = &confirms{confirmer: confirmer}
}

// Publish copies a message for its queues, which get it by the next Flush. It
// leaves the message's properties as a consumer would see them.
func (p *Publisher) Publish(m *Message) (routed bool, err error) {
	var e envelope
	rerouted, err := p.prepare(m, &e)
	if err != nil {
		return false, err
	}
	if backlog := p.session.backlog; backlog != nil {
		backlog.Precede(p.route.Queues)
	}
	if p.now == 0 {
		p.now = time.Now().UnixMilli()
	}
	if p.staging.confirms != nil {
		p.staging.confirms.number()
	}
	p.staging.add(&e, p.route.Queues, p.now, rerouted)
	return len(p.route.Queues) > 0, nil
}

// prepare checks a message and puts it in an envelope. Its queues are then those
// of the publisher's route, which is the previous one unless rerouted.
func (p *Publisher) prepare(m *Message, e *envelope) (rerouted bool, err error) {
	hasBCC, err := p.check(m)
	if err != nil {
		return false, err
	}
	if rerouted = !p.route.KeyOnly || len(p.keys) > 1 || !bytes.Equal(p.key, m.RoutingKey); rerouted {
		p.route.Find(p.exchange, p.keys, &m.Properties)
		p.key = append(p.key[:0], m.RoutingKey...)
		if p.route.Delay > settings.MillisMax {
			return false, refuse("invalid header '%s': more than %d ms", settings.DelayHeader, int64(settings.MillisMax))
		}
	}
	e.Exchange, e.RoutingKey, e.Properties, e.Body, e.Large = m.Exchange, m.RoutingKey, m.Properties.Raw(), m.Body, m.Large
	e.Persistent = m.Properties.Persistent()
	if e.seal(&m.Properties, hasBCC); hasBCC {
		err = m.Properties.Parse(e.Properties)
	}
	return rerouted, err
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
	if m.Properties.Has(wire.PropertyReplyTo) {
		if err := p.addressReplies(&m.Properties); err != nil {
			return false, err
		}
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
	if clear(p.keys); cap(p.keys) > spareKeysMax { // they point into the caller's buffer
		p.keys = nil
	}
}
