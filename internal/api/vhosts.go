package api

import (
	"net/http"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wire"
)

type vhostMetadata struct {
	Description      string         `json:"description"`
	Tags             amqpjson.Tags  `json:"tags"`
	DefaultQueueType settings.Label `json:"default_queue_type"`
}

type vhost struct {
	Name string `json:"name"`
	vhostMetadata
	Metadata     vhostMetadata     `json:"metadata"`
	Protected    bool              `json:"protected_from_deletion"`
	Tracing      bool              `json:"tracing" doc:"Always false."`
	ClusterState map[string]string `json:"cluster_state" doc:"The state on each node."`
	lengths
	traffic
	Stats messageStats `json:"message_stats"`
}

func (c *call) vhostItem(v *catalog.VHost) vhost {
	spec, meter := v.Spec(), readings{v.Meter.ReadSum()}
	metadata := vhostMetadata{spec.Description, spec.Tags, v.DefaultQueueType()}
	return vhost{
		Name: v.Name(), vhostMetadata: metadata, Metadata: metadata, Protected: spec.Protected,
		ClusterState: map[string]string{c.options.Node: "running"},
		lengths:      meter.lengths(c.history), traffic: meter.traffic(c.history), Stats: meter.messageStats(c.history),
	}
}

func (c *call) listVHosts() (listing[*catalog.VHost, vhost], error) {
	vhosts, err := c.vhosts()
	return listing[*catalog.VHost, vhost]{rows: vhosts, name: (*catalog.VHost).Name, item: c.vhostItem}, err
}

func (c *call) showVHost() (vhost, error) {
	v, err := c.vhost()
	if err != nil {
		return vhost{}, err
	}
	return c.vhostItem(v), nil
}

type vhostSettings struct {
	vhostMetadata
	Tracing looseBool `json:"tracing" doc:"Only false is accepted."`
}

func (c *call) putVHost(s vhostSettings) (created bool, err error) {
	if s.Tracing {
		return false, badRequest("Kancil has no message tracing; leave tracing false")
	}
	if s.DefaultQueueType == "undefined" { // how RabbitMQ 3.13 shows that there is none
		s.DefaultQueueType = ""
	}
	spec := catalog.VHostSpec{Name: c.path["vhost"], Description: s.Description, Tags: s.Tags, DefaultQueueType: s.DefaultQueueType}
	old, _ := catalog.Get(c.catalog, spec)
	spec.Protected = old.Protected
	if created, err = c.catalog.Put(spec); err == nil && created && c.user.Name() != "" {
		_, err = c.catalog.Put(catalog.Permission{User: c.user.Name(), VHost: spec.Name, Configure: ".*", Write: ".*", Read: ".*"})
	}
	return created, err
}

func (c *call) deleteVHost() error {
	err := c.remove(catalog.VHostSpec{Name: c.path["vhost"]})
	if hasCode(err, wire.PreconditionFailed) {
		return &failure{http.StatusPreconditionFailed, "precondition_failed", failureOf(err).Reason}
	}
	return err
}

func setProtected(protected bool) func(*call) error {
	return func(c *call) error {
		spec, err := document(c, catalog.VHostSpec{Name: c.path["vhost"]})
		if spec.Protected = protected; err == nil {
			_, err = c.catalog.Put(spec)
		}
		return err
	}
}
