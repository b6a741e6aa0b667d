package catalog

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/kancilmq/kancil/internal/route"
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
	catalog   *Catalog
	name      string
	exchanges *xsync.Map[string, *Exchange]
	queues    *xsync.Map[string, *Queue]
	version   atomic.Uint64
}

func (c *Catalog) addVHostLocked(name string) error {
	v := &VHost{
		catalog:   c,
		name:      name,
		exchanges: xsync.NewMap[string, *Exchange](),
		queues:    xsync.NewMap[string, *Queue](),
	}
	for _, spec := range builtInExchanges {
		spec.Durable = true
		if err := v.addExchangeLocked(spec.addition(v, 0)); err != nil {
			return err
		}
		v.exchange(spec.Name).builtIn = true
	}
	c.vhosts.Store(name, v)
	return nil
}

// Name returns the vhost's name.
func (v *VHost) Name() string { return v.name }

// Version changes whenever a route may have. A route is good for as long as the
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
