package broker

import (
	"slices"

	"github.com/kancilmq/kancil/internal/wire"
)

// RestoreTo has the messages from here on go to one queue, with the exchange, the
// key and the properties that they had in another broker. That passes over
// routing and the check of user_id, so it is for administrators.
func (p *Publisher) RestoreTo(queue string) error {
	p.Flush()
	p.restoresTo = [][]byte{[]byte(queue)}
	return p.routeRestored()
}

// routeRestored checks the rights as they are now, and finds the queue.
func (p *Publisher) routeRestored() (err error) {
	s := p.session
	if !slices.Contains(s.broker.Tags(s.user), "administrator") {
		return wire.Errorf(wire.AccessRefused, "%s refused for user '%s', who is not an administrator", wire.RestoreArgument, s.user.name)
	}
	if p.exchange, err = s.findExchange(nil); err == nil {
		p.route.Find(p.exchange, p.restoresTo, new(wire.Properties))
	}
	return err
}

// checkRestored stands in for check, and leaves a route that serves as it is.
func (p *Publisher) checkRestored(m *Message) error {
	if p.now == 0 { // the first since a flush
		if err := p.routeRestored(); err != nil {
			return err
		}
	}
	p.keys, p.key = p.keys[:0], append(p.key[:0], m.RoutingKey...)
	return checkExpiration(&m.Properties)
}
