package catalog

import (
	"cmp"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/kancilmq/kancil/internal/route"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/wire"
)

// reservedPrefix starts the names that only the broker may give.
const reservedPrefix = "amq."

var builtInExchanges = []ExchangeSpec{
	{Name: "", Kind: route.Direct},
	{Name: "amq.direct", Kind: route.Direct},
	{Name: "amq.fanout", Kind: route.Fanout},
	{Name: "amq.topic", Kind: route.Topic},
	{Name: "amq.headers", Kind: route.Headers},
	{Name: "amq.match", Kind: route.Headers},
	{Name: "amq.rabbitmq.trace", Kind: route.Topic, Internal: true},
}

// A VHost is a namespace of exchanges and queues.
type VHost struct {
	catalog    *Catalog
	name       string
	exchanges  *xsync.Map[string, *Exchange]
	queues     *xsync.Map[string, *Queue]
	grants     *xsync.Map[string, *Grant]
	version    atomic.Uint64
	queueCount atomic.Int64
	policies   []compiledPolicy // best first

	// Meter sums the meters of the exchanges, queues and connections.
	Meter stats.Meter
}

// A VHostSpec is what an operator says of a vhost.
type VHostSpec struct {
	Name             string         `json:"name"`
	Description      string         `json:"description,omitempty"`
	Tags             []string       `json:"tags,omitempty"`
	DefaultQueueType settings.Label `json:"default_queue_type,omitempty"`
	Protected        bool           `json:"protected,omitempty"` // from deletion
}

func (s VHostSpec) String() string     { return fmt.Sprintf("vhost '%s'", s.Name) }
func (s VHostSpec) identity() identity { return identity{kind: "vhost", name: s.Name} }

func (s VHostSpec) check() error {
	switch s.DefaultQueueType {
	case "", settings.Classic, settings.Quorum, settings.Stream:
		return checkName("vhost", s.Name)
	}
	return invalid("unsupported default queue type '%s'", s.DefaultQueueType)
}

func (s VHostSpec) applyLocked(c *Catalog, present bool) error {
	switch v := c.VHost(s.Name); {
	case v == nil && present:
		return c.addVHostLocked(s.Name)
	case v != nil && !present:
		v.dropLocked()
	}
	return nil
}

// dropLocked leaves the vhost empty, for the sessions that still have it.
func (v *VHost) dropLocked() {
	c := v.catalog
	c.removeDependentsLocked(func(id identity) bool { return id.vhost == v.name })
	for name, q := range v.queues.All() {
		if _ = v.dropQueueLocked(name); c.leader == nil { // it exists, and a mirror has reported it
			c.effects.orphaned = append(c.effects.orphaned, q)
		}
	}
	for name := range v.exchanges.All() {
		_ = v.dropExchangeLocked(name)
	}
	c.vhosts.Delete(v.name)
	v.version.Add(1)
	c.effects.accessChanged = true
}

// Deleted reports whether the vhost has gone, though its name may be in use again.
func (v *VHost) Deleted() bool { return v.catalog.VHost(v.name) != v }

func (v *VHost) checkExists() error {
	if v.Deleted() {
		return noVHost(v.name)
	}
	return nil
}

func noVHost(name string) error { return wire.Errorf(wire.NotFound, "no vhost '%s'", name) }

// mirrored reports whether changes are for the leader to make.
func (v *VHost) mirrored() bool { return v.catalog.leader != nil }

// ask is the catalog's, unless the vhost has gone and its name may be another's.
func (v *VHost) ask(ch change) (done bool, err error) {
	if err := v.checkExists(); err != nil {
		return false, err
	}
	return v.catalog.ask(ch)
}

func (v *VHost) tell(ch change) error {
	_, err := v.ask(ch)
	return err
}

// Spec returns what the vhost was last put as.
func (v *VHost) Spec() VHostSpec {
	spec, _ := Get(v.catalog, VHostSpec{Name: v.name})
	spec.Name = v.name
	return spec
}

// DefaultQueueType returns the label of durable queues that state none.
func (v *VHost) DefaultQueueType() settings.Label {
	return cmp.Or(v.Spec().DefaultQueueType, v.catalog.options.DefaultQueueType, settings.Classic)
}

func (c *Catalog) addVHostLocked(name string) error {
	v := &VHost{
		catalog:   c,
		name:      name,
		exchanges: xsync.NewMap[string, *Exchange](),
		queues:    xsync.NewMap[string, *Queue](),
		grants:    xsync.NewMap[string, *Grant](),
	}
	v.Meter.Init(c.options.Sampler, &c.Meter, nil)
	for _, spec := range builtInExchanges {
		spec.Durable = true
		if err := v.addExchangeLocked(spec.addition(name, 0, 0)); err != nil {
			return err
		}
		v.exchange(spec.Name).builtIn = true
	}
	c.vhosts.Store(name, v)
	return nil
}

// Name returns the vhost's name.
func (v *VHost) Name() string { return v.name }

// Version changes whenever a route or a grant may have. A route is good for as long as the
// version read before finding it lasts.
func (v *VHost) Version() uint64 { return v.version.Load() }

// A resource names an exchange or a queue as RabbitMQ's error texts do.
type resource struct{ kind, name, vhost string }

func (r resource) String() string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", r.kind, r.name, r.vhost)
}

func (v *VHost) exchangeResource(name string) resource { return resource{"exchange", name, v.name} }
func (v *VHost) queueResource(name string) resource    { return resource{"queue", name, v.name} }

func (r resource) notFound() error { return wire.Errorf(wire.NotFound, "no %s", r) }

func (r resource) checkUnreserved() error {
	if strings.HasPrefix(r.name, reservedPrefix) {
		return wire.Errorf(wire.AccessRefused, "%s name '%s' contains reserved prefix 'amq.*'", r.kind, r.name)
	}
	return nil
}
