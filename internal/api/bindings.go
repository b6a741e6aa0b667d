package api

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"strings"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/wire"
)

type binding struct {
	Source          string         `json:"source"`
	VHost           string         `json:"vhost"`
	Destination     string         `json:"destination"`
	DestinationType string         `json:"destination_type" enum:"queue,exchange"`
	RoutingKey      string         `json:"routing_key"`
	Arguments       amqpjson.Table `json:"arguments"`
	PropertiesKey   string         `json:"properties_key" doc:"Tells apart the bindings between two ends. Escape it like any name in a path."`
}

type bindingRow struct {
	vhost string
	catalog.BindingSpec
}

type bindingListing = listing[bindingRow, binding]

func bindingItem(r bindingRow) binding {
	item := binding{r.Source, r.vhost, r.Destination, "queue", r.Key, amqpjson.Table(r.Arguments), propertiesKey(r.BindingSpec)}
	if r.ToExchange {
		item.DestinationType = "exchange"
	}
	return item
}

// propertiesKey has RabbitMQ's form: the escaped key, then "~" and a digest if
// there are arguments. Only the digest differs, RabbitMQ's being Erlang's own.
func propertiesKey(b catalog.BindingSpec) string {
	key := strings.ReplaceAll(url.QueryEscape(b.Key), "~", "%7E")
	if len(b.Arguments) == 0 {
		return cmp.Or(key, "~")
	}
	digest := sha256.Sum256(b.Arguments.Canonical())
	return key + "~" + base64.RawURLEncoding.EncodeToString(digest[:9])
}

func bindingsOf(v *catalog.VHost, specs []catalog.BindingSpec) bindingListing {
	return bindingListing{
		rows: each(specs, func(b catalog.BindingSpec) bindingRow { return bindingRow{v.Name(), b} }),
		name: func(r bindingRow) string { return r.Destination },
		item: bindingItem,
	}
}

func compareBindings(a, b bindingRow) int {
	return cmp.Or(cmp.Compare(a.vhost, b.vhost), cmp.Compare(a.Source, b.Source), cmp.Compare(a.Destination, b.Destination),
		cmp.Compare(a.Key, b.Key), bytes.Compare(a.Arguments, b.Arguments))
}

// implied returns the binding from the default exchange that every queue has.
func implied(q *catalog.Queue) catalog.BindingSpec {
	return catalog.BindingSpec{Destination: q.Name, Key: q.Name}
}

func outgoing(x *catalog.Exchange) (specs []catalog.BindingSpec) {
	if x.Name != "" {
		return x.Outgoing()
	}
	for q := range x.VHost().Queues() {
		specs = append(specs, implied(q))
	}
	return specs
}

func (c *call) listBindings() (bindingListing, error) {
	l := bindingsOf(nil, nil)
	vhosts, err := c.vhosts()
	if err != nil {
		return l, err
	}
	for _, v := range vhosts {
		for x := range v.Exchanges() {
			l.rows = append(l.rows, bindingsOf(v, outgoing(x)).rows...)
		}
	}
	l.order = compareBindings
	return l, nil
}

// Like RabbitMQ's, the lists for an exchange or a queue that is missing are empty.

func (c *call) listBindingsFrom() (l bindingListing, err error) {
	v, err := c.vhost()
	if x, missing := c.exchange(); missing == nil {
		l = bindingsOf(v, outgoing(x))
		l.order = compareBindings
	}
	return l, err
}

func (c *call) listBindingsToExchange() (l bindingListing, err error) {
	return c.bindingsTo(catalog.BindingSpec{Destination: c.exchangeName("exchange"), ToExchange: true})
}

func (c *call) listBindingsToQueue() (bindingListing, error) { return c.bindingsTo(c.bindingEnds()) }

func (c *call) bindingsTo(end catalog.BindingSpec) (l bindingListing, err error) {
	v, err := c.vhost()
	if err != nil {
		return l, err
	}
	if end.ToExchange {
		if x, missing := v.Exchange([]byte(end.Destination)); missing == nil {
			l = bindingsOf(v, x.Incoming())
		}
	} else if q := v.Find(end.Destination); q != nil {
		l = bindingsOf(v, append([]catalog.BindingSpec{implied(q)}, q.Incoming()...))
	}
	return l, nil
}

// bindingEnds returns the source and the destination in the path.
func (c *call) bindingEnds() catalog.BindingSpec {
	if queue, ok := c.path["queue"]; ok {
		return catalog.BindingSpec{Source: c.exchangeName("exchange"), Destination: queue}
	}
	return catalog.BindingSpec{Source: c.exchangeName("exchange"), Destination: c.exchangeName("destination"), ToExchange: true}
}

func (c *call) listBindingsBetween() (bindingListing, error) {
	ends := c.bindingEnds()
	l, err := c.bindingsTo(ends)
	l.rows = keep(l.rows, func(r bindingRow) bool { return r.Source == ends.Source })
	return l, err
}

// binding returns the one in the path.
func (c *call) binding() (bindingRow, error) {
	l, err := c.listBindingsBetween()
	if err != nil {
		return bindingRow{}, err
	}
	wanted := c.path["properties_key"]
	// Scripts often put a plain routing key in the path, escaped only once.
	for _, key := range []string{wanted, propertiesKey(catalog.BindingSpec{Key: wanted})} {
		for _, r := range l.rows {
			if propertiesKey(r.BindingSpec) == key {
				return r, nil
			}
		}
	}
	return bindingRow{}, errNotFound
}

func (c *call) showBinding() (binding, error) {
	r, err := c.binding()
	return bindingItem(r), err
}

func (c *call) deleteBinding() error {
	r, err := c.binding()
	if err != nil {
		return err
	}
	return c.inSession(func(s *broker.Session) error { return s.Unbind(r.BindingSpec) })
}

type bindingDeclaration struct {
	RoutingKey string         `json:"routing_key"`
	Arguments  amqpjson.Table `json:"arguments"`
}

func (c *call) postBinding(d bindingDeclaration) error {
	spec := c.bindingEnds()
	spec.Key, spec.Arguments = d.RoutingKey, wire.Table(d.Arguments)
	if err := c.inSession(func(s *broker.Session) error { return s.Bind(spec) }); err != nil {
		return err
	}
	escape := func(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }
	c.response.Header().Set("Location", escape(spec.Destination)+"/"+escape(propertiesKey(spec)))
	return nil
}
