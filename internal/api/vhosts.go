package api

import (
	"net/http"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/stats"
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
	InheritsType bool              `json:"inherits_queue_type" doc:"default_queue_type is the broker's, since the vhost states none."`
	Protected    bool              `json:"protected_from_deletion"`
	Tracing      bool              `json:"tracing" doc:"Always false."`
	ClusterState map[string]string `json:"cluster_state" doc:"The state on each node."`
	lengths
	traffic
	Stats messageStats `json:"message_stats"`
}

var vhostInquiry = inquiry[[]string, map[string]stats.Reading]{"vhosts", func(c *call, names []string) (map[string]stats.Reading, error) {
	meters := map[string]stats.Reading{}
	for _, name := range names {
		if v := c.catalog.VHost(name); v != nil && c.sees(v) {
			meters[name] = c.history.trim(v.Meter.ReadSum())
		}
	}
	return meters, nil
}}

// vhostItems asks the other nodes about some vhosts, and returns the way to make an item of each.
func (c *call) vhostItems(vhosts ...*catalog.VHost) func(*catalog.VHost) vhost {
	others, states := vhostInquiry.askOthers(c, each(vhosts, (*catalog.VHost).Name)), map[string]string{}
	for _, m := range c.members() {
		if states[m.Name] = "nodedown"; m.Running {
			states[m.Name] = "running"
		}
	}
	return func(v *catalog.VHost) vhost {
		spec, meter := v.Spec(), readings{v.Meter.ReadSum()}
		for _, other := range others {
			if reading, has := other.value[v.Name()]; has {
				meter = append(meter, reading)
			}
		}
		metadata := vhostMetadata{spec.Description, spec.Tags, v.DefaultQueueType()}
		return vhost{
			Name: v.Name(), vhostMetadata: metadata, Metadata: metadata, Protected: spec.Protected, ClusterState: states,
			InheritsType: spec.DefaultQueueType == "",
			lengths:      meter.lengths(c.history), traffic: meter.traffic(c.history), Stats: meter.messageStats(c.history),
		}
	}
}

func (c *call) listVHosts() (l listing[*catalog.VHost, vhost], err error) {
	var item func(*catalog.VHost) vhost
	l.prepare = func(rows []*catalog.VHost) { item = c.vhostItems(rows...) }
	l.name, l.item = (*catalog.VHost).Name, func(v *catalog.VHost) vhost { return item(v) }
	l.rows, err = c.vhosts()
	return l, err
}

func (c *call) showVHost() (vhost, error) {
	v, err := c.vhost()
	if err != nil {
		return vhost{}, err
	}
	return c.vhostItems(v)(v), nil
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
