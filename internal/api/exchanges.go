package api

import (
	"cmp"
	"slices"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/wire"
)

type exchange struct {
	Name       string         `json:"name"`
	VHost      string         `json:"vhost"`
	Type       string         `json:"type"`
	Durable    bool           `json:"durable"`
	AutoDelete bool           `json:"auto_delete"`
	Internal   bool           `json:"internal"`
	Arguments  amqpjson.Table `json:"arguments"`
	appliedPolicies
	Delayed *int           `json:"messages_delayed,omitempty" doc:"The messages that a delayed exchange holds."`
	Stats   *exchangeStats `json:"message_stats,omitempty" doc:"Absent until something is published."`
	Events  queueEvents    `json:"events,omitzero" doc:"Of an exchange that delays or deduplicates."`
}

type exchangeStats struct {
	In           int64   `json:"publish_in"`
	InRate       details `json:"publish_in_details"`
	Out          int64   `json:"publish_out" doc:"Copies sent on to queues."`
	OutRate      details `json:"publish_out_details"`
	Returned     int64   `json:"return_unroutable"`
	ReturnedRate details `json:"return_unroutable_details"`
	Dropped      int64   `json:"drop_unroutable"`
	DroppedRate  details `json:"drop_unroutable_details"`
}

func (c *call) exchangeItem(x *catalog.Exchange) exchange {
	item := exchange{
		Name: x.Name, VHost: x.VHost().Name(), Type: x.Kind, Durable: x.Durable, AutoDelete: x.AutoDelete, Internal: x.Internal,
		Arguments: amqpjson.Table(x.Arguments), appliedPolicies: namesOf(x.Policies()),
	}
	if x.Meter.Count(stats.Publish) > 0 {
		s, meter, past := new(exchangeStats), readings{x.Meter.Read()}, c.history.messages
		s.In, s.InRate = meter.figure(past, stats.Publish)
		s.Out, s.OutRate = meter.figure(past, stats.Route)
		s.Returned, s.ReturnedRate = meter.figure(past, stats.ReturnUnroutable)
		s.Dropped, s.DroppedRate = meter.figure(past, stats.DropUnroutable)
		item.Stats = s
	}
	if x.Holder() == nil {
		return item
	}
	if view, exists := c.broker.View(x.Holder()); exists {
		if item.Events = eventsOf(view); x.Kind == settings.DelayedExchange {
			status := view.Status()
			item.Delayed = new(status.Waiting + status.Letters)
		}
	}
	return item
}

func (c *call) listExchanges() (l listing[*catalog.Exchange, exchange], err error) {
	vhosts, err := c.vhosts()
	if err != nil {
		return l, err
	}
	for _, v := range vhosts {
		l.rows = slices.AppendSeq(l.rows, v.Exchanges())
	}
	l.order = func(a, b *catalog.Exchange) int {
		return cmp.Or(cmp.Compare(a.VHost().Name(), b.VHost().Name()), cmp.Compare(a.Name, b.Name))
	}
	l.name, l.item = func(x *catalog.Exchange) string { return x.Name }, c.exchangeItem
	return l, nil
}

// exchangeName reads a parameter of the path, where the default exchange has an alias.
func (c *call) exchangeName(parameter string) string {
	if name := c.path[parameter]; name != "amq.default" {
		return name
	}
	return ""
}

// exchange returns the one in the path.
func (c *call) exchange() (*catalog.Exchange, error) {
	v, err := c.vhost()
	if err != nil {
		return nil, err
	}
	x, err := v.Exchange([]byte(c.exchangeName("exchange")))
	if err != nil {
		return nil, errNotFound
	}
	return x, nil
}

func (c *call) showExchange() (exchange, error) {
	x, err := c.exchange()
	if err != nil {
		return exchange{}, err
	}
	return c.exchangeItem(x), nil
}

type exchangeDeclaration struct {
	Type       string         `json:"type" doc:"direct, unless given."`
	Durable    looseBool      `json:"durable"`
	AutoDelete looseBool      `json:"auto_delete"`
	Internal   looseBool      `json:"internal"`
	Arguments  amqpjson.Table `json:"arguments"`
}

func (c *call) putExchange(d exchangeDeclaration) (created bool, err error) {
	spec := catalog.ExchangeSpec{
		Name: c.exchangeName("exchange"), Kind: cmp.Or(d.Type, "direct"),
		Durable: bool(d.Durable), AutoDelete: bool(d.AutoDelete), Internal: bool(d.Internal), Arguments: wire.Table(d.Arguments),
	}
	if err := checkNewName(spec.Name); err != nil {
		return false, err
	}
	err = c.inSession(func(s *broker.Session) error {
		created = s.CheckExchange(spec.Name) != nil
		return s.DeclareExchange(spec)
	})
	return created, err
}

func (c *call) deleteExchange() error {
	x, err := c.exchange()
	if err != nil {
		return err
	}
	return c.inSession(func(s *broker.Session) error { return s.DeleteExchange(x.Name, c.asks(ifUnused)) })
}

type explainRequest struct {
	RoutingKey string              `json:"routing_key"`
	Headers    amqpjson.Table      `json:"headers" doc:"Short for properties.headers, which it replaces."`
	Properties amqpjson.Properties `json:"properties"`
}

type explanation struct {
	Routed    bool      `json:"routed"`
	Exchanges []string  `json:"exchanges" doc:"Those that the message would pass, alternate ones included."`
	Bindings  []binding `json:"bindings" doc:"Those that match."`
	Queues    []string  `json:"queues"`
}

func (c *call) explain(r explainRequest) (answer explanation, err error) {
	var properties wire.Properties
	if err = properties.Parse(r.Properties); err == nil && r.Headers != nil {
		err = properties.Parse(properties.AppendWithHeaders(nil, wire.Table(r.Headers)))
	}
	if err != nil {
		return answer, err
	}
	err = c.inSession(func(s *broker.Session) error {
		e, err := s.Explain(c.exchangeName("exchange"), []byte(r.RoutingKey), &properties)
		answer = explanation{
			Routed: len(e.Queues) > 0, Exchanges: append([]string{}, e.Exchanges...), Queues: append([]string{}, e.Queues...),
			Bindings: each(e.Bindings, func(b catalog.BindingSpec) binding { return bindingItem(bindingRow{s.VHost().Name(), b}) }),
		}
		return err
	})
	return answer, err
}
