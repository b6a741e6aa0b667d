package catalog

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// In is a definition with the name of its vhost.
type In[S ExchangeSpec | QueueSpec | BindingSpec] struct {
	VHost string
	Spec  S
}

// Definitions are a set of them to import, in any order.
type Definitions struct {
	Documents []Document
	Exchanges []In[ExchangeSpec]
	Queues    []In[QueueSpec]
	Bindings  []In[BindingSpec]
}

// Import adds definitions, and replaces the documents among them. Queues and
// exchanges that exist stay as they are. If any is wrong, nothing changes, and
// the error names it.
func (c *Catalog) Import(d Definitions) error {
	if c.leader != nil {
		request, err := d.request(c.leader.Run())
		if err != nil {
			return err
		}
		return c.tell(request...)
	}
	return c.update(func() (wal.Index, error) {
		rehearsal := newCatalog(nil, c.options)
		rehearsal.replicated = c.replicated
		for _, ch := range c.describeLocked(d.vhosts()) {
			if err := rehearsal.applyLocked(ch); err != nil {
				return 0, err
			}
		}
		if err := rehearsal.importLocked(d); err != nil {
			return 0, err
		}
		return c.appended, c.importLocked(d)
	})
}

// vhosts returns those that the definitions put anything in. It is never nil.
func (d *Definitions) vhosts() map[string]bool {
	names := map[string]bool{}
	for _, document := range d.Documents {
		if p, is := document.(Policy); is { // which is tried on the names there
			names[p.VHost] = true
		}
	}
	addVHosts(names, d.Exchanges)
	addVHosts(names, d.Queues)
	addVHosts(names, d.Bindings)
	return names
}

func addVHosts[S ExchangeSpec | QueueSpec | BindingSpec](names map[string]bool, all []In[S]) {
	for _, in := range all {
		names[in.VHost] = true
	}
}

// Add appends other definitions.
func (d *Definitions) Add(other Definitions) {
	d.Documents, d.Exchanges = append(d.Documents, other.Documents...), append(d.Exchanges, other.Exchanges...)
	d.Queues, d.Bindings = append(d.Queues, other.Queues...), append(d.Bindings, other.Bindings...)
}

// Has reports whether one of the definitions is called as an EntryError calls it.
func (d *Definitions) Has(entry string) bool {
	return has(d.Documents, entry) || has(d.Exchanges, entry) || has(d.Queues, entry) || has(d.Bindings, entry)
}

func has[E fmt.Stringer](all []E, entry string) bool {
	return slices.ContainsFunc(all, func(e E) bool { return e.String() == entry })
}

// An EntryError says which of some definitions is wrong. To clients it is a
// PreconditionFailed.
type EntryError struct{ Entry, Reason string }

// Blame returns the error for an entry.
func Blame(entry string, err error) error {
	if reply, ok := errors.AsType[*wire.Error](err); ok {
		return &EntryError{entry, reply.Detail}
	}
	return &EntryError{entry, err.Error()}
}

func (e *EntryError) Error() string { return e.Entry + ": " + e.Reason }
func (e *EntryError) Unwrap() error { return invalid("%s", e.Error()) }

func (c *Catalog) importLocked(d Definitions) error {
	for _, kind := range documentKinds {
		for _, document := range d.Documents {
			if document.identity().kind != kind.name {
				continue
			}
			if spec, is := document.(VHostSpec); is { // only an operator's own word lifts that
				old, _ := Get(c, spec)
				spec.Protected = spec.Protected || old.Protected
				document = spec
			}
			if err := c.putLocked(document); err != nil {
				return Blame(document.String(), err)
			}
		}
	}
	if err := importEach(c, d.Exchanges, (*VHost).importExchangeLocked); err != nil {
		return err
	}
	// A limit may have been lowered under the queues that were exported with it.
	bringsLimit := map[string]bool{}
	for _, document := range d.Documents {
		if l, ok := document.(Limit); ok && l.Name == MaxQueues {
			bringsLimit[l.VHost] = true
		}
	}
	err := importEach(c, d.Queues, func(v *VHost, spec QueueSpec) error { return v.importQueueLocked(spec, !bringsLimit[v.name]) })
	if err != nil {
		return err
	}
	return importEach(c, d.Bindings, func(v *VHost, spec BindingSpec) error {
		if spec.Source == "" && !spec.ToExchange && spec.Key == spec.Destination {
			return nil // some exports list what every queue has
		}
		_, err := v.makeBindingLocked(spec, 0)
		return err
	})
}

func importEach[S ExchangeSpec | QueueSpec | BindingSpec](c *Catalog, all []In[S], add func(*VHost, S) error) error {
	for _, in := range all {
		err := error(wire.Errorf(wire.NotFound, "no such vhost"))
		if v := c.VHost(in.VHost); v != nil {
			err = add(v, in.Spec)
		}
		if err != nil {
			return Blame(in.String(), err)
		}
	}
	return nil
}

func (in In[S]) String() string {
	switch spec := any(in.Spec).(type) {
	case ExchangeSpec:
		return resource{"exchange", spec.Name, in.VHost}.String()
	case QueueSpec:
		return resource{"queue", spec.Name, in.VHost}.String()
	case BindingSpec:
		return fmt.Sprintf("binding of '%s' to '%s' with key '%s' in vhost '%s'", spec.Source, spec.Destination, spec.Key, in.VHost)
	}
	panic("catalog: unknown kind of spec")
}

func (v *VHost) importExchangeLocked(spec ExchangeSpec) error {
	spec.Name = CleanName(spec.Name)
	if x := v.exchange(spec.Name); x != nil {
		v.catalog.noteKeptLocked(x.checkEquivalent(&spec))
		return nil
	}
	if slices.Contains([]string{"amq.rabbitmq.log", "amq.rabbitmq.event"}, spec.Name) {
		v.catalog.noteLocked("exchange '%s' is imported, but Kancil publishes nothing to it", spec.Name)
		return v.makeExchangeLocked(spec)
	}
	if err := v.exchangeResource(spec.Name).checkUnreserved(); err != nil {
		return err
	}
	return v.makeExchangeLocked(spec)
}

// importQueueLocked takes server-named queues too, since exports have them.
func (v *VHost) importQueueLocked(spec QueueSpec, limited bool) error {
	spec.Name, spec.Owner = CleanName(spec.Name), 0
	if q := v.queue(spec.Name); q != nil {
		v.catalog.noteKeptLocked(q.CheckEquivalent(&spec))
		return nil
	}
	if err := v.queueResource(spec.Name).checkUnreserved(); err != nil && !isGenerated(spec.Name) {
		return err
	}
	return v.makeQueueLocked(spec, limited)
}

func (c *Catalog) noteKeptLocked(difference error) {
	if difference != nil {
		c.noteLocked("an imported definition has no effect, because what it names exists: %v", difference)
	}
}
