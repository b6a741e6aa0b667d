package broker

import (
	"bytes"
	"cmp"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/stats"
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

	meter  *stats.Meter                  // of its channel, or nil
	counts [stats.DropUnroutable + 1]int // for the exchange, since they were last added to it

	// The last route, which serves while the version lasts.
	version    uint64
	exchange   *catalog.Exchange
	limitsKeys bool // by a topic permission
	key        []byte
	route      catalog.Route
	keys       [][]byte

	restoresTo [][]byte // nil, or the name of the one queue that its messages go to
}

// NewPublisher returns a publisher whose messages are not confirmed. They count
// in a meter too, unless that is nil.
func (s *Session) NewPublisher(meter *stats.Meter) *Publisher {
	return &Publisher{session: s, meter: meter, staging: staging{broker: s.broker, due: s.due, proxies: &s.used}}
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
		for i := 0; p.limitsKeys && i < len(p.keys); i++ {
			if err := p.session.allowKey(catalog.Write, p.exchange, p.keys[i]); err != nil {
				return false, err
			}
		}
		p.route.Find(p.exchange, p.keys, &m.Properties)
		p.key = append(p.key[:0], m.RoutingKey...)
		if p.route.Delay > settings.MillisMax {
			return false, refuse("invalid header '%s': more than %d ms", settings.DelayHeader, int64(settings.MillisMax))
		}
	}
	switch p.counts[stats.Publish]++; {
	case len(p.route.Queues) > 0:
		p.counts[stats.Route] += len(p.route.Queues)
	case m.Mandatory:
		p.counts[stats.ReturnUnroutable]++
	default:
		p.counts[stats.DropUnroutable]++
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
	if p.restoresTo != nil {
		return false, p.checkRestored(m)
	}
	s := p.session
	if version := s.vhost.Version(); p.exchange == nil || version != p.version || p.exchange.Name != string(m.Exchange) {
		p.addCounts()
		p.version, p.route.KeyOnly = version, false
		if p.exchange, err = s.findExchange(m.Exchange); err != nil {
			return false, err
		}
		p.limitsKeys = s.user.Grant(s.vhost).LimitsKeys(p.exchange)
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

// findExchange finds an exchange that the session may publish to.
func (s *Session) findExchange(name []byte) (*catalog.Exchange, error) {
	x, missing := s.vhost.Exchange(name)
	if missing != nil {
		return nil, cmp.Or(s.AllowExchange(catalog.Write, string(name)), missing)
	}
	if err := s.AllowExchange(catalog.Write, x.Name); err != nil {
		return nil, err
	}
	return x, nil
}

func (p *Publisher) addCounts() {
	if p.counts[stats.Publish] == 0 {
		return
	}
	if p.meter != nil && p.staging.confirms != nil {
		p.counts[stats.PublishConfirming] = p.counts[stats.Publish]
	}
	for figure, n := range p.counts {
		p.exchange.Meter.Add(stats.Figure(figure), n)
		p.meter.Add(stats.Figure(figure), n)
	}
	clear(p.counts[:])
}

// Flush hands over all that has been published.
func (p *Publisher) Flush() {
	p.addCounts()
	p.staging.flush()
	p.now = 0
	if clear(p.keys); cap(p.keys) > spareKeysMax { // they point into the caller's buffer
		p.keys = nil
	}
}
