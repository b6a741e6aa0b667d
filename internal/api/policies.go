package api

import (
	"cmp"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/wire"
)

type policyRule struct {
	Pattern    string         `json:"pattern" required:"true" doc:"A regular expression for names."`
	ApplyTo    string         `json:"apply-to" doc:"all (unless given), queues, classic_queues, quorum_queues, streams or exchanges."`
	Definition amqpjson.Table `json:"definition" required:"true"`
	Priority   looseInt       `json:"priority" doc:"Of the policies that match, only the highest applies."`
}

type policy struct {
	VHost string `json:"vhost"`
	Name  string `json:"name"`
	policyRule
}

func policyItem(p catalog.Policy) policy {
	return policy{p.VHost, p.Name, policyRule{p.Pattern, p.ApplyTo, amqpjson.Table(p.Definition), looseInt(p.Priority)}}
}

// A policyKind has the handlers for either policies or operator policies.
type policyKind struct{ operator bool }

var ordinaryPolicies, operatorPolicies = policyKind{false}, policyKind{true}

func (k policyKind) list(c *call) (listing[policy, policy], error) {
	all, err := documentsIn(c, func(p catalog.Policy) string { return p.VHost })
	all = keep(all, func(p catalog.Policy) bool { return p.Operator == k.operator })
	return itemsOf(each(all, policyItem), func(p policy) string { return p.Name }), err
}

func (k policyKind) document(c *call, r policyRule) catalog.Policy {
	return catalog.Policy{
		VHost: c.path["vhost"], Name: c.path["name"], Operator: k.operator,
		Pattern: r.Pattern, ApplyTo: cmp.Or(r.ApplyTo, "all"), Priority: int64(r.Priority), Definition: wire.Table(r.Definition),
	}
}

func (k policyKind) show(c *call) (policy, error) {
	p, err := document(c, k.document(c, policyRule{}))
	return policyItem(p), err
}

func (k policyKind) put(c *call, r policyRule) (created bool, err error) {
	return c.catalog.Put(k.document(c, r))
}

func (k policyKind) remove(c *call) error { return c.remove(k.document(c, policyRule{})) }
