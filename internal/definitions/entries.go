package definitions

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/password"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wire"
)

func (p *parser) add(d catalog.Document) { p.found.Documents = append(p.found.Documents, d) }

// place returns the vhost that an entry goes into.
func (p *parser) place(stated string) (string, error) {
	if name := cmp.Or(p.into, stated); name != "" {
		return name, nil
	}
	return "", errors.New("it names no vhost; add one, or import the file into a vhost")
}

func (p *parser) user(u user) error {
	hash, err := password.Parse(u.HashingAlgorithm, u.PasswordHash)
	if u.Password != "" {
		if u.PasswordHash != "" {
			return errors.New("it has both a password and a password_hash; keep one")
		}
		hash, err = p.hash([]byte(u.Password))
	}
	if err != nil {
		return err
	}
	p.add(catalog.User{Name: u.Name, PasswordHash: hash.Encoded, HashingAlgorithm: hash.Algorithm, Tags: u.Tags})
	return p.limits(catalog.Limit{User: u.Name}, u.Limits)
}

func (p *parser) limits(of catalog.Limit, limits amqpjson.Table) error {
	for name, v := range wire.Table(limits).All() {
		var ok bool
		of.Name = string(name)
		if of.Value, ok = v.Int(); !ok {
			return fmt.Errorf("the limit %q must be an integer", name)
		}
		p.add(of)
	}
	return nil
}

func (p *parser) vhost(v vhost) error {
	spec := catalog.VHostSpec{Name: v.Name, Description: cmp.Or(v.Metadata.Description, v.Description), Tags: v.Metadata.Tags}
	spec.Protected = v.Protected || v.Metadata.Protected
	if len(spec.Tags) == 0 {
		spec.Tags = v.Tags
	}
	for _, label := range []settings.Label{v.DefaultQueueType, v.Metadata.DefaultQueueType} {
		if label != "" && label != "undefined" { // as RabbitMQ 3.13 writes for none
			spec.DefaultQueueType = label
		}
	}
	p.add(spec)
	return p.limits(catalog.Limit{VHost: v.Name}, v.Limits)
}

func (p *parser) permission(d catalog.Permission) error {
	p.add(d)
	return nil
}

func (p *parser) topicPermission(d catalog.TopicPermission) error {
	p.add(d)
	return nil
}

func (p *parser) globalParameter(e parameter) error {
	p.add(catalog.Parameter{Name: e.Name, Value: e.Value})
	return nil
}

func (p *parser) parameter(e parameter) error {
	in, err := p.place(e.VHost)
	switch {
	case err != nil:
		return err
	case e.Value == nil:
		return errors.New("it has no value")
	case e.Component == vhostLimits:
		var limits amqpjson.Table
		if err := decode(e.Value, &limits); err != nil {
			return err
		}
		return p.limits(catalog.Limit{VHost: in}, limits)
	case e.Component == operatorPolicy:
		var r rule
		if err := decode(e.Value, &r); err != nil {
			return err
		}
		return p.rule(catalog.Policy{VHost: in, Name: e.Name, Operator: true}, r)
	}
	p.add(catalog.Parameter{VHost: in, Component: e.Component, Name: e.Name, Value: e.Value, MadeBy: e.MadeBy})
	return nil
}

func (p *parser) policy(e policy) error {
	in, err := p.place(e.VHost)
	if err != nil {
		return err
	}
	return p.rule(catalog.Policy{VHost: in, Name: e.Name}, e.rule)
}

func (p *parser) rule(d catalog.Policy, r rule) error {
	if r.Pattern == nil { // the empty one would match every name
		return errors.New("it has no pattern")
	}
	d.Pattern, d.ApplyTo, d.Priority, d.Definition = *r.Pattern, cmp.Or(r.ApplyTo, "all"), r.Priority, wire.Table(r.Definition)
	p.add(d)
	return nil
}

// lasting takes silence for durable, the choice that loses nothing.
func lasting(durable *bool) bool { return durable == nil || *durable }

// typed returns a queue's arguments with a type, unless they have one.
func typed(arguments wire.Table, label settings.Label) wire.Table {
	if _, stated := arguments.Get(settings.QueueType); stated {
		return arguments
	}
	return slices.Clip(arguments).Append(settings.QueueType, wire.String(string(label)))
}

func (p *parser) queue(q queue) error {
	in, err := p.place(q.VHost)
	spec := catalog.QueueSpec{Name: string(q.Name), Durable: lasting(q.Durable), AutoDelete: q.AutoDelete, Arguments: wire.Table(q.Arguments)}
	switch q.Type { // RabbitMQ 3 has it beside the arguments, and the vhost's default may differ
	case settings.Classic, settings.Quorum, settings.Stream:
		spec.Arguments = typed(spec.Arguments, q.Type)
	}
	p.found.Queues = append(p.found.Queues, catalog.In[catalog.QueueSpec]{VHost: in, Spec: spec})
	return err
}

func (p *parser) exchange(x exchange) error {
	in, err := p.place(x.VHost)
	p.found.Exchanges = append(p.found.Exchanges, catalog.In[catalog.ExchangeSpec]{VHost: in, Spec: catalog.ExchangeSpec{
		Name: string(x.Name), Kind: x.Type, Durable: lasting(x.Durable), AutoDelete: x.AutoDelete, Internal: x.Internal, Arguments: wire.Table(x.Arguments),
	}})
	return err
}

func (p *parser) binding(b binding) error {
	if b.DestinationType != toQueue && b.DestinationType != toExchange {
		return fmt.Errorf(`"destination_type" must be %s or %s`, toQueue, toExchange)
	}
	in, err := p.place(b.VHost)
	p.found.Bindings = append(p.found.Bindings, catalog.In[catalog.BindingSpec]{VHost: in, Spec: catalog.BindingSpec{
		Source: string(b.Source), Destination: string(b.Destination), ToExchange: b.DestinationType == toExchange,
		Key: string(b.RoutingKey), Arguments: wire.Table(b.Arguments),
	}})
	return err
}
