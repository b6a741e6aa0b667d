package route

import "github.com/kancilmq/kancil/internal/wire"

// FederationUpstream is the kind of exchange that a federation link declares
// upstream: a fanout that holds back what must not cross the link.
const FederationUpstream = "x-federation-upstream"

// ReceivedFrom is the header with a table for each link that a message has crossed.
const ReceivedFrom = "x-received-from"

// A Site is a vhost of a cluster.
type Site struct{ Cluster, VHost string }

// In reports whether an array of tables, as federation's headers are, names the site.
func (s Site) In(trail wire.Value) bool {
	for item := range trail.Items() {
		hop, _ := item.Table()
		cluster, named := hop.Get("cluster-name")
		vhost, _ := hop.Get("vhost")
		if named && string(cluster.Data) == s.Cluster && string(vhost.Data) == s.VHost {
			return true
		}
	}
	return false
}

// A Border is the way over a link to a site.
type Border struct {
	To      Site
	MaxHops int64
}

const maxHops, downstreamName, downstreamVHost = "x-max-hops", "x-downstream-name", "x-downstream-vhost"

// Arguments returns those of the exchange that guards the border.
func (b Border) Arguments() wire.Table {
	return wire.Table{}.Append(maxHops, wire.Int(b.MaxHops)).
		Append(downstreamName, wire.String(b.To.Cluster)).Append(downstreamVHost, wire.String(b.To.VHost))
}

// Admits reports whether a message has hops left, and has not been there yet.
func (b Border) Admits(headers wire.Table) bool {
	trail, _ := headers.Get(ReceivedFrom)
	var hops int64
	for range trail.Items() {
		hops++
	}
	return hops == 0 || hops < b.MaxHops && !b.To.In(trail)
}

type federationUpstream[D comparable] struct {
	fanout[D]
	border Border
}

func newFederationUpstream[D comparable](arguments wire.Table) (Router[D], error) {
	limit, _ := arguments.Get(maxHops)
	hops, ok := limit.Int()
	if !ok {
		return nil, refuse("Argument %s missing, or not an integer", maxHops)
	}
	cluster, _ := arguments.Get(downstreamName)
	vhost, _ := arguments.Get(downstreamVHost)
	return &federationUpstream[D]{border: Border{Site{string(cluster.Data), string(vhost.Data)}, hops}}, nil
}

func (r *federationUpstream[D]) KeyOnly() bool { return false }

func (r *federationUpstream[D]) Route(m *Message, into []D) []D {
	if !r.border.Admits(m.properties().Headers()) {
		return into
	}
	return r.fanout.Route(m, into)
}
