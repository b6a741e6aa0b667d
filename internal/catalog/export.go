package catalog

import (
	"cmp"
	"slices"
)

// Export returns the definitions of one moment, so that none refers to what is
// missing. They are those of one vhost, or all if the name is empty, in order of
// vhost and name. What belongs to a connection, or to every vhost, is left out.
func (c *Catalog) Export(vhost string) Definitions {
	d := c.gather(vhost)
	slices.SortFunc(d.Documents, func(a, b Document) int {
		x, y := a.identity(), b.identity()
		return cmp.Or(cmp.Compare(x.kind, y.kind), x.compare(y))
	})
	sortIn(d.Exchanges, func(a, b ExchangeSpec) int { return cmp.Compare(a.Name, b.Name) })
	sortIn(d.Queues, func(a, b QueueSpec) int { return cmp.Compare(a.Name, b.Name) })
	sortIn(d.Bindings, compareBindings)
	return d
}

func sortIn[S ExchangeSpec | QueueSpec | BindingSpec](all []In[S], compare func(a, b S) int) {
	slices.SortFunc(all, func(a, b In[S]) int { return cmp.Or(cmp.Compare(a.VHost, b.VHost), compare(a.Spec, b.Spec)) })
}

func (c *Catalog) gather(vhost string) (d Definitions) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ofKind := range c.documents.byKind {
		for id, document := range ofKind {
			if vhost == "" || id.vhost == vhost {
				d.Documents = append(d.Documents, document)
			}
		}
	}
	for name, v := range c.vhosts.All() {
		if vhost == "" || name == vhost {
			v.gatherLocked(&d)
		}
	}
	return d
}

func (v *VHost) gatherLocked(d *Definitions) {
	d.Queues = slices.Grow(d.Queues, v.QueueCount())
	for q := range v.Queues() {
		if q.Owner == 0 {
			d.Queues = append(d.Queues, In[QueueSpec]{v.name, q.QueueSpec})
		}
	}
	for x := range v.Exchanges() {
		if !x.builtIn {
			d.Exchanges = append(d.Exchanges, In[ExchangeSpec]{v.name, x.ExchangeSpec})
		}
		d.Bindings = slices.Grow(d.Bindings, len(x.outgoing))
		for _, b := range x.outgoing {
			if q := b.Destination.queue; q == nil || q.Owner == 0 {
				d.Bindings = append(d.Bindings, In[BindingSpec]{v.name, b.spec()})
			}
		}
	}
}
