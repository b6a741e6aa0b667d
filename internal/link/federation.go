package link

import (
	"cmp"
	"slices"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/transfer"
	"github.com/kancilmq/kancil/internal/wire"
)

// federated is what the links of exchanges and of queues share.
type federated struct{ *link }

// federationEnds takes a URI without a vhost to mean the link's own, as RabbitMQ does.
func federationEnds(l *link) (upstream, downstream *end) {
	uris := slices.Clone(l.federation.URIs)
	for i := range uris {
		if !uris[i].NamesVHost {
			uris[i].Vhost = l.vhost
		}
	}
	here, _ := client.ParseURI("amqp://") // it is valid
	here.Vhost = l.vhost
	return &end{link: l, uris: uris}, &end{link: l, uris: []client.URI{here}}
}

func (f federated) consumerTag() string {
	return cmp.Or(f.federation.ConsumerTag, fitName("federation-link-"+f.upstream))
}

// finish is never due, since an upstream has no end.
func (federated) finish() error { return nil }

// editor returns an Edit that passes a message's headers through relabel, and
// takes out a user_id that is not trusted.
func (f federated) editor(relabel func(*transfer.Message, wire.Table) wire.Table) func(*transfer.Message) error {
	var properties wire.Properties
	var anonymous, relabelled []byte
	return func(m *transfer.Message) error {
		err := properties.Parse(m.Properties)
		if properties.Has(wire.PropertyUserID) && !f.federation.TrustUserID {
			anonymous = properties.AppendWithout(anonymous[:0], wire.PropertyUserID)
			err = properties.Parse(anonymous)
		}
		relabelled = properties.AppendWithHeaders(relabelled[:0], relabel(m, properties.Headers()))
		m.Properties = relabelled
		return err
	}
}

// origin returns the start of the link's entry in x-received-from.
func (f federated) origin() wire.Table {
	return slices.Clip(wire.Table{}.Append("uri", wire.String(f.source.current().String())).Append(string(f.kind), wire.String(f.remote)))
}
