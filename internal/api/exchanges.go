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

// exchangeActivity is what one node knows of an exchange.
type exchangeActivity struct {
	Meter  readings // empty until something is published
	Holds  bool     // it runs the holder, of which the rest is
	Held   int
	Events queueEvents
}

func (c *call) activityOf(x *catalog.Exchange) (a exchangeActivity) {
	if x.Meter.Count(stats.Publish) > 0 {
		a.Meter = readings{c.history.trim(x.Meter.Read())}
	}
	if x.Holder() == nil {
		return a
	}
	if view, exists := c.broker.View(x.Holder()); exists {
		status := view.Status()
		a.Holds, a.Held, a.Events = true, status.Waiting+status.Letters, eventsOf(view)
	}
	return a
}

type exchangeID struct{ VHost, Name string }

func idOf(x *catalog.Exchange) exchangeID { return exchangeID{x.VHost().Name(), x.Name} }

// exchangeInquiry leaves out those that a node has nothing to say about.
var exchangeInquiry = inquiry[[]exchangeID, map[exchangeID]exchangeActivity]{"exchanges", func(c *call, ids []exchangeID) (map[exchangeID]exchangeActivity, error) {
	active := map[exchangeID]exchangeActivity{}
	for _, id := range ids {
		if v := c.catalog.VHost(id.VHost); v == nil || !c.sees(v) {
			continue
		} else if x, missing := v.Exchange([]byte(id.Name)); missing == nil {
			if a := c.activityOf(x); a.Holds || a.Meter != nil {
				active[id] = a
			}
		}
	}
	return active, nil
}}

// exchangeItems asks the other nodes about some exchanges, and returns the way to make an item of each.
func (c *call) exchangeItems(exchanges ...*catalog.Exchange) func(*catalog.Exchange) exchange {
	if c.node == nil {
		return func(x *catalog.Exchange) exchange { return c.exchangeItem(x, c.activityOf(x)) }
	}
	others := exchangeInquiry.askOthers(c, each(exchanges, idOf))
	return func(x *catalog.Exchange) exchange {
		sum := c.activityOf(x)
		for _, other := range others {
			a := other.value[idOf(x)]
			if sum.Meter = append(sum.Meter, a.Meter...); a.Holds {
				sum.Holds, sum.Held, sum.Events = true, a.Held, a.Events
			}
		}
		return c.exchangeItem(x, sum)
	}
}

func (c *call) exchangeItem(x *catalog.Exchange, a exchangeActivity) exchange {
	item := exchange{
		Name: x.Name, VHost: x.VHost().Name(), Type: x.Kind, Durable: x.Durable, AutoDelete: x.AutoDelete, Internal: x.Internal,
		Arguments: amqpjson.Table(x.Arguments), appliedPolicies: namesOf(x.Policies()), Events: a.Events,
	}
	if len(a.Meter) > 0 {
		s, past := new(exchangeStats), c.history.messages
		s.In, s.InRate = a.Meter.figure(past, stats.Publish)
		s.Out, s.OutRate = a.Meter.figure(past, stats.Route)
		s.Returned, s.ReturnedRate = a.Meter.figure(past, stats.ReturnUnroutable)
		s.Dropped, s.DroppedRate = a.Meter.figure(past, stats.DropUnroutable)
		item.Stats = s
	}
	if a.Holds && x.Kind == settings.DelayedExchange {
		item.Delayed = new(a.Held)
	}
	return item
}

// exchangeKey knows the fields for which no other node need be asked.
func exchangeKey(field string) func(*catalog.Exchange) sortKey {
	switch field {
	case "name":
		return func(x *catalog.Exchange) sortKey { return sortKey{Text: x.Name} }
	case "vhost":
		return func(x *catalog.Exchange) sortKey { return sortKey{Text: x.VHost().Name()} }
	case "type":
		return func(x *catalog.Exchange) sortKey { return sortKey{Text: x.Kind} }
	}
	return nil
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
	var item func(*catalog.Exchange) exchange
	l.key, l.prepare = exchangeKey, func(rows []*catalog.Exchange) { item = c.exchangeItems(rows...) }
	l.name, l.item = func(x *catalog.Exchange) string { return x.Name }, func(x *catalog.Exchange) exchange { return item(x) }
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
	return c.exchangeItems(x)(x), nil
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
