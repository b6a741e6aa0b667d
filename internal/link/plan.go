package link

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/linkspec"
	"github.com/kancilmq/kancil/internal/settings"
)

// A Kind is what a link is for.
type Kind string

// The kinds.
const (
	Shovel   Kind = "shovel"
	Exchange Kind = "exchange"
	Queue    Kind = "queue"
)

// An identity tells links apart.
type identity struct {
	kind        Kind
	vhost, name string // of the shovel, or of what is federated
	upstream    string
	remote      string // the name of the exchange or the queue there
}

func digest(parts ...string) string {
	return fmt.Sprintf("%016x", xxhash.Sum64String(fmt.Sprintf("%q", parts)))
}

func (id identity) digest() string {
	return digest(string(id.kind), id.vhost, id.name, id.upstream, id.remote)
}

// A revision is all that a link is started anew for when it changes.
type revision struct {
	parameter, set string // their values
	madeBy         string
	cluster        string // this one's name, if the link has a queue of its own at its source
	refusal        string // why it cannot run
	exchange       *catalog.Exchange
	queue          *catalog.Queue
}

// A plan is a link that the definitions ask for. It never changes.
type plan struct {
	identity
	revision
	declares   string // changes when the link's own queue upstream is to be another
	shovel     *linkspec.Shovel
	federation *linkspec.Upstream
}

// planAll relies on the catalog's having checked the parameters.
func planAll(c *catalog.Catalog, cluster string) map[identity]*plan {
	plans, federating := map[identity]*plan{}, map[string]*upstreams{}
	for _, p := range catalog.All[catalog.Parameter](c) {
		switch p.Component {
		case linkspec.ShovelComponent:
			s, _ := linkspec.ParseShovel(p.Value)
			id := identity{kind: Shovel, vhost: p.VHost, name: p.Name}
			plans[id] = &plan{identity: id, shovel: &s, declares: digest(text(s.Source.Exchange), text(s.Source.Key)),
				revision: revision{parameter: string(p.Value), madeBy: p.MadeBy, refusal: s.Unsupported}}
		case linkspec.UpstreamComponent:
			if federating[p.VHost] == nil {
				federating[p.VHost] = &upstreams{catalog: c, vhost: p.VHost, chosen: map[catalog.Policies][]plan{}}
			}
			federating[p.VHost].all = append(federating[p.VHost].all, p)
		}
	}
	for name, u := range federating {
		if v := c.VHost(name); v != nil {
			u.planVHost(v, plans)
		}
	}
	for _, p := range plans {
		if p.kind == Exchange || p.kind == Shovel && p.shovel.Source.Exchange != nil {
			p.cluster = cluster
		}
	}
	return plans
}

// A gap is what a policy asks for and its vhost lacks.
type gap struct{ vhost, policy, missing string }

func findGaps(c *catalog.Catalog) map[gap]bool {
	gaps, byVHost := map[gap]bool{}, map[string][]catalog.Parameter{}
	for _, p := range catalog.All[catalog.Parameter](c) {
		if p.Component == linkspec.UpstreamComponent {
			byVHost[p.VHost] = append(byVHost[p.VHost], p)
		}
	}
	for _, policy := range catalog.All[catalog.Policy](c) {
		lacks := func(format, name string) { gaps[gap{policy.VHost, policy.Name, fmt.Sprintf(format, name)}] = true }
		u, f := upstreams{catalog: c, vhost: policy.VHost, all: byVHost[policy.VHost]}, settings.ForFederation(policy.Definition)
		members, _ := u.members(f)
		for _, member := range members {
			if u.index(member.Upstream) < 0 {
				lacks("upstream '%s'", member.Upstream)
			}
		}
		switch {
		case len(members) > 0:
		case f.Set != "":
			lacks("an upstream in the set '%s'", f.Set)
		case f.Pattern != "":
			lacks("an upstream that matches '%s'", f.Pattern)
		}
	}
	return gaps
}

func text(s *string) string { return *cmp.Or(s, new(string)) }

// upstreams are those of one vhost.
type upstreams struct {
	catalog *catalog.Catalog
	vhost   string
	all     []catalog.Parameter
	chosen  map[catalog.Policies][]plan // each still without what it federates
}

func (u *upstreams) planVHost(v *catalog.VHost, plans map[identity]*plan) {
	for x := range v.Exchanges() {
		if x.Internal {
			continue
		}
		for _, p := range u.chosenBy(x.Policies()) {
			p.kind, p.name, p.remote, p.exchange = Exchange, x.Name, cmp.Or(p.federation.Exchange, x.Name), x
			plans[p.identity] = &p
		}
	}
	for q := range v.Queues() {
		for _, p := range u.chosenBy(q.Policies()) {
			if _, internal := q.Arguments.Get(settings.InternalPurpose); internal || q.Owner != 0 {
				break
			}
			p.kind, p.name, p.remote, p.queue = Queue, q.Name, cmp.Or(p.federation.Queue, q.Name), q
			if q.Label() == settings.Stream {
				p.refusal = "a stream cannot be federated; federate an exchange that is bound to it"
			}
			plans[p.identity] = &p
		}
	}
}

func (u *upstreams) chosenBy(policies catalog.Policies) []plan {
	chosen, known := u.chosen[policies]
	if known {
		return chosen
	}
	members, set := u.members(settings.ForFederation(policies.Definition()))
	for _, member := range members {
		i := u.index(member.Upstream)
		if i < 0 {
			continue
		}
		parameter := u.all[i]
		upstream, _ := linkspec.ParseUpstream(parameter.Value)
		p := plan{identity: identity{vhost: u.vhost, upstream: parameter.Name}, federation: new(member.Over(upstream)),
			revision: revision{parameter: string(parameter.Value), set: string(set.Value), madeBy: parameter.MadeBy}}
		isLocal := slices.ContainsFunc(upstream.URIs, func(uri client.URI) bool { return uri.Local })
		if member.Renames && isLocal && set.MadeBy != parameter.MadeBy && !u.isAdministrator(set.MadeBy) {
			p.refusal = fmt.Sprintf("user '%s' may not point another user's local upstream at an exchange or a queue", set.MadeBy)
		}
		chosen = append(chosen, p)
	}
	u.chosen[policies] = chosen
	return chosen
}

func (u *upstreams) index(name string) int {
	return slices.IndexFunc(u.all, func(p catalog.Parameter) bool { return p.Name == name })
}

func (u *upstreams) isAdministrator(name string) bool {
	user, _ := catalog.Get(u.catalog, catalog.User{Name: name})
	return name == "" || slices.Contains(user.Tags, "administrator")
}

// members returns the upstreams that a policy names, and their set if that is a parameter.
func (u *upstreams) members(f settings.Federation) (members []linkspec.Member, set catalog.Parameter) {
	switch {
	case f.Upstream != "":
		members = append(members, linkspec.Member{Upstream: f.Upstream})
	case f.Set == "all" || f.Pattern != "":
		matches, _ := catalog.Matcher(f.Pattern) // the empty one matches all
		for _, p := range u.all {
			if matches(p.Name) {
				members = append(members, linkspec.Member{Upstream: p.Name})
			}
		}
	case f.Set != "":
		set, _ = catalog.Get(u.catalog, catalog.Parameter{VHost: u.vhost, Component: linkspec.SetComponent, Name: f.Set})
		members, _ = linkspec.ParseSet(set.Value) // a missing set has none
	}
	return members, set
}
