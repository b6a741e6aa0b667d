package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// A Policy gives settings to the queues and exchanges whose names it matches. Of
// the policies, and of the operator policies, only one applies to each.
type Policy struct {
	VHost      string     `json:"vhost"`
	Name       string     `json:"name"`
	Operator   bool       `json:"operator,omitempty"`
	Pattern    string     `json:"pattern"`
	ApplyTo    string     `json:"apply_to"`
	Priority   int64      `json:"priority"`
	Definition wire.Table `json:"definition"`
}

var policyTargets = []string{"all", "queues", "exchanges", "classic_queues", "quorum_queues", "streams"}

func (p Policy) String() string {
	if p.Operator {
		return fmt.Sprintf("operator policy '%s' in vhost '%s'", p.Name, p.VHost)
	}
	return fmt.Sprintf("policy '%s' in vhost '%s'", p.Name, p.VHost)
}

func (p Policy) identity() identity {
	return identity{kind: "policy", vhost: p.VHost, name: p.Name, part: fmt.Sprint(p.Operator)}
}

func (p Policy) check() error {
	if err := cmp.Or(checkName("vhost", p.VHost), checkName("policy", p.Name), p.Definition.Validate(), checkFederation(p.Definition)); err != nil {
		return err
	}
	switch _, err := settings.CheckPolicy(p.Definition); {
	case err != nil:
		return invalid("%v", err)
	case len(p.Definition) == 0:
		return invalid("no policy provided: the definition is empty")
	case !slices.Contains(policyTargets, p.ApplyTo):
		return invalid("apply-to '%s' unrecognised; should be one of: %s", p.ApplyTo, strings.Join(policyTargets, ", "))
	}
	return nil
}

type compiledPolicy struct {
	*Policy
	names pattern
}

func (p Policy) applyLocked(c *Catalog, present bool) error {
	names, err := compile(p.Pattern)
	if err != nil {
		return err
	}
	v := c.VHost(p.VHost)
	v.policies = slices.DeleteFunc(v.policies, func(old compiledPolicy) bool { return old.Name == p.Name && old.Operator == p.Operator })
	if present {
		i, _ := slices.BinarySearchFunc(v.policies, p, func(a compiledPolicy, b Policy) int {
			return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
		})
		v.policies = slices.Insert(v.policies, i, compiledPolicy{&p, names})
		if idle, _ := settings.CheckPolicy(p.Definition); len(idle) > 0 {
			c.noteLocked("%s has keys that are accepted but have no effect: %s", p, strings.Join(idle, ", "))
		}
	}
	c.stale[v] = struct{}{}
	return nil
}

// Policies are those that apply to a queue or an exchange. Either may be nil.
type Policies struct{ Ordinary, Operator *Policy }

func definitionOf(p *Policy) wire.Table {
	if p == nil {
		return nil
	}
	return p.Definition
}

// Definition returns what they come to together.
func (p Policies) Definition() wire.Table {
	return settings.Combine(definitionOf(p.Ordinary), definitionOf(p.Operator))
}

// Policies returns those that apply now.
func (e *endpoint) Policies() Policies {
	if p := e.policies.Load(); p != nil {
		return *p
	}
	return Policies{}
}

func (e *endpoint) effective(arguments wire.Table) wire.Table {
	p := e.Policies()
	return settings.Effective(arguments, definitionOf(p.Ordinary), definitionOf(p.Operator))
}

// IdlePolicyKeys returns the keys of the queue's policies that do nothing for it.
func (q *Queue) IdlePolicyKeys() []string {
	if q.Policies() == (Policies{}) {
		return nil
	}
	return settings.IdleOnQueue(q.Label(), q.effective(q.Arguments), q.Policies().Definition())
}

// checkSpeedLocked refuses a pattern that takes too long on the names that exist.
func (p Policy) checkSpeedLocked(v *VHost) error {
	names, err := compile(p.Pattern)
	for name := range v.queues.All() {
		if err == nil && names.backtracking != nil {
			_, err = names.backtracking.MatchString(name)
		}
	}
	if err != nil && names.backtracking != nil {
		return invalid("the pattern takes over %v to match a queue's name; simplify it, or do without look-arounds", matchTimeout)
	}
	return err
}

// choosePoliciesLocked reports whether the choice has changed.
func (e *endpoint) choosePoliciesLocked(name string, targets ...string) bool {
	var chosen Policies
	for _, p := range e.vhost.policies {
		slot := &chosen.Ordinary
		if p.Operator {
			slot = &chosen.Operator
		}
		if *slot == nil && (p.ApplyTo == "all" || slices.Contains(targets, p.ApplyTo)) && p.names.matches(name) {
			*slot = p.Policy
		}
	}
	if chosen == e.Policies() {
		return false
	}
	e.policies.Store(new(chosen))
	return true
}

func (q *Queue) followPoliciesLocked() (changed bool) {
	target := string(q.Label()) + "_queues"
	if q.Label() == settings.Stream {
		target = "streams"
	}
	return !q.Hidden() && q.choosePoliciesLocked(q.Name, "queues", target)
}

func (x *Exchange) followPoliciesLocked() (changed bool) {
	changed = x.Name != "" && x.choosePoliciesLocked(x.Name, "exchanges")
	var alternate *string
	if v, ok := x.effective(x.Arguments).Get(settings.AlternateExchange); ok {
		alternate = new(string(v.Data))
	}
	x.alternate.Store(alternate)
	return changed
}

// refreshLocked applies the policies that have changed.
func (c *Catalog) refreshLocked() {
	for v := range c.stale {
		for _, q := range v.queues.All() {
			if q.followPoliciesLocked() {
				c.effects.changed = append(c.effects.changed, q)
			}
		}
		for _, x := range v.exchanges.All() {
			if x.followPoliciesLocked() && x.holder != nil {
				c.effects.changed = append(c.effects.changed, x.holder)
			}
		}
		v.version.Add(1)
	}
	clear(c.stale)
}

// Paused reports whether the queue's deliveries are stopped.
func (q *Queue) Paused() bool { return q.paused.Load() }

// SetPaused stops or restarts the queue's deliveries, as durably as the queue.
func (q *Queue) SetPaused(paused bool) error {
	v, c := q.vhost, q.vhost.catalog
	if v.mirrored() {
		return v.tell(change{op: opPause, vhost: v.name, name: q.Name, id: q.id, paused: paused})
	}
	return c.update(func() (wal.Index, error) {
		switch {
		case v.queue(q.Name) != q:
			return c.appended, q.NotFound()
		case q.Paused() == paused:
			return c.appended, nil
		}
		return 0, c.makeLocked(change{op: opPause, vhost: v.name, name: q.Name, paused: paused}, q.Lasts())
	})
}

func (v *VHost) pauseLocked(ch change) error {
	q := v.queue(ch.name)
	if q == nil {
		return v.queueResource(ch.name).notFound()
	}
	q.paused.Store(ch.paused)
	v.catalog.effects.changed = append(v.catalog.effects.changed, q)
	return nil
}
