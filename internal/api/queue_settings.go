package api

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wire"
)

// A statement is a value for a setting, and who gave it.
type statement struct {
	Value  json.RawMessage `json:"value" doc:"null for a default that is off."`
	Source string          `json:"source" enum:"operator_policy,argument,policy,default"`
	Policy string          `json:"policy,omitempty"`
}

type queueSetting struct {
	Name string `json:"name" doc:"As an argument."`
	statement
	Overridden []statement `json:"overridden,omitempty" doc:"The values that lost to this one."`
	Idle       bool        `json:"idle,omitempty" doc:"It is accepted, and does nothing on this queue."`
}

// A layer is one of the places in which a setting can be stated.
type layer struct {
	source, policy string
	table          wire.Table
}

// layers are in the order in which they win, limits apart.
type layers [3]layer

func layersOf(arguments wire.Table, p catalog.Policies) (all layers) {
	all[1] = layer{source: "argument", table: arguments}
	if p.Operator != nil {
		all[0] = layer{"operator_policy", p.Operator.Name, p.Operator.Definition}
	}
	if p.Ordinary != nil {
		all[2] = layer{"policy", p.Ordinary.Name, p.Ordinary.Definition}
	}
	return all
}

func (l *layer) get(argument string) (wire.Value, bool) {
	if l.policy != "" {
		argument = strings.TrimPrefix(argument, "x-")
	}
	return l.table.Get(argument)
}

// find returns a setting that is not a limit. It costs much less than resolving them all.
func (all *layers) find(argument string) (wire.Value, bool) {
	for i := range all {
		if v, stated := all[i].get(argument); stated {
			return v, true
		}
	}
	return wire.Value{}, false
}

func jsonOf(v wire.Value) json.RawMessage {
	object, _ := amqpjson.Table(wire.Table{}.Append("", v)).MarshalJSON() // cannot fail
	return object[len(`{"":`) : len(object)-len(`}`)]
}

// defaultsOf returns the settings that are worth showing even when nobody has stated them.
func defaultsOf(rules settings.Queue) wire.Table {
	var t wire.Table
	if rules.Label == settings.Stream {
		return t.Append("x-max-age", wire.Void()).Append("x-max-length-bytes", wire.Void())
	}
	for _, name := range []string{"x-message-ttl", "x-expires", "x-max-length", "x-max-length-bytes", settings.DeadLetterExchange, "x-delayed-retry-min"} {
		t = t.Append(name, wire.Void())
	}
	limit := wire.Void()
	if rules.DeliveryLimit != settings.None {
		limit = wire.Int(rules.DeliveryLimit)
	}
	return t.Append("x-overflow", wire.String(string(rules.Overflow))).Append("x-delivery-limit", limit)
}

func (c *call) showQueueSettings() (all []queueSetting, err error) {
	q, err := c.queue()
	if err != nil {
		return nil, err
	}
	stated := layersOf(q.Arguments, q.Policies())
	effective := settings.Effective(stated[1].table, stated[2].table, stated[0].table)
	idle, idleKeys := settings.IdleQueueArguments(effective), q.IdlePolicyKeys()
	for name, winner := range effective.All() {
		s, won := queueSetting{Name: string(name)}, jsonOf(winner)
		s.Idle = slices.Contains(idle, s.Name) || slices.Contains(idleKeys, strings.TrimPrefix(s.Name, "x-"))
		for _, l := range stated {
			if v, has := l.get(s.Name); has {
				if said := (statement{jsonOf(v), l.source, l.policy}); s.Source == "" && bytes.Equal(said.Value, won) {
					s.statement = said
				} else {
					s.Overridden = append(s.Overridden, said)
				}
			}
		}
		all = append(all, s)
	}
	for name, v := range defaultsOf(q.Settings()).All() {
		if _, has := effective.Get(string(name)); !has {
			all = append(all, queueSetting{Name: string(name), statement: statement{Value: jsonOf(v), Source: "default"}})
		}
	}
	return all, nil
}
