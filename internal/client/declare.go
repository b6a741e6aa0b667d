package client

import "github.com/kancilmq/kancil/internal/wire"

// InspectQueue is a passive declare.
func (c *Conn) InspectQueue(name string) (state wire.QueueDeclareOk, err error) {
	err = c.Call(&wire.QueueDeclare{Queue: name, Passive: true}, &state)
	return state, err
}

// EnsureQueue declares a queue, unless one of that name exists in whatever form.
func (c *Conn) EnsureQueue(declare wire.QueueDeclare) (wire.QueueDeclareOk, error) {
	state, err := c.InspectQueue(declare.Queue)
	if Refused(err, wire.NotFound) {
		err = c.Call(&declare, &state)
	}
	return state, err
}

// InspectExchange is a passive declare.
func (c *Conn) InspectExchange(name string) error {
	return c.Call(&wire.ExchangeDeclare{Exchange: name, Passive: true}, &wire.ExchangeDeclareOk{})
}

// EnsureExchange declares an exchange, unless one of that name exists in whatever form.
func (c *Conn) EnsureExchange(declare wire.ExchangeDeclare) error {
	err := c.InspectExchange(declare.Exchange)
	if Refused(err, wire.NotFound) {
		err = c.Call(&declare, &wire.ExchangeDeclareOk{})
	}
	return err
}
