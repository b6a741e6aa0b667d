package broker

import (
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// tripBytesMax bounds the letters that share one wait for the disk.
const tripBytesMax = 2 << 20

// A forwarder carries letters from the outboxes of queues to other queues: dead
// letters, and what holders let go. A source keeps a letter until it is safe.
type forwarder struct {
	broker  *Broker
	due     flush.List
	staging staging
	tally   tally
	sending *carried

	route      catalog.Route
	keys       [][]byte
	properties wire.Properties
	registrar  registrar
}

// A carried parcel is one that has been sent, and is not yet known to be safe.
type carried struct {
	*shard.Parcel
	from   *queue
	first  uint64 // the number of its first letter
	fates  []fate
	counts [EventKinds]int
}

// A fate is what came of sending a letter.
type fate struct {
	targets  []*catalog.Queue
	cycled   int
	only     []string // that it was for, if it is retried and others have it
	refusers []string
}

func newForwarder(b *Broker) *forwarder {
	f := &forwarder{broker: b}
	f.staging = staging{broker: b, due: &f.due, confirms: f.tally.confirms(), origin: shard.FromOutbox, referee: f}
	return f
}

func (f *forwarder) forward(queues []*queue) {
	for len(queues) > 0 {
		current := f.broker.Current() == nil // or else no route can be trusted, and all letters are kept
		var trip []*carried
		for size := 0; len(queues) > 0 && size < tripBytesMax; queues = queues[1:] {
			if c := collect(queues[0]); c != nil {
				f.admit() // not before, or making room could evict the letters each time they are read
				f.send(c)
				trip, size = append(trip, c), size+c.Bytes
			}
		}
		safe := f.tally.await(&f.staging) && current
		for _, c := range trip {
			c.finish(safe, &f.due)
		}
		f.due.Run()
	}
	f.registrar, f.properties, f.keys, f.sending = registrar{}, wire.Properties{}, nil, nil // they may be large
}

func collect(from *queue) *carried {
	if !from.engine.carry() {
		return nil
	}
	version := from.definition.VHost().Version()
	p := from.Collect(func(rule settings.DeadLetter) bool {
		return from.debt == nil || from.debt.stale(version, rule) || len(from.debt.owed) > 0
	})
	if p == nil {
		from.engine.carried()
		return nil
	}
	if p.Retried && from.debt == nil {
		from.debt = &debt{owed: map[string]bool{}}
	}
	switch {
	case p.First:
		from.debt.beginPass(version)
	case p.NoneKept:
		from.debt = nil
	}
	return &carried{Parcel: p, from: from, fates: make([]fate, len(p.Letters))}
}

func (f *forwarder) admit() {
	if f.broker.shard.Full() {
		f.due.Run()
		f.broker.shard.Admit()
	}
}

// insists reports whether the parcel's letters are kept if they are refused.
func (c *carried) insists() bool { return c.DeadLetter.AtLeastOnce || c.from.definition.Holds() != nil }

// barred returns the queues that the parcel's letters must not reach just now.
func (c *carried) barred() map[string]bool {
	switch d := c.from.debt; {
	case d == nil || !c.insists():
		return nil
	case c.Retried:
		return d.barred
	default:
		return d.owed
	}
}

// Bars implements referee.
func (f *forwarder) Bars(q *catalog.Queue) bool { return f.sending.barred()[q.Name] }

// Refused implements referee.
func (f *forwarder) Refused(number uint64, by *catalog.Queue) {
	c := f.sending
	fate := &c.fates[number-c.first]
	if fate.refusers = append(fate.refusers, by.Name); !c.insists() {
		return
	}
	if c.from.debt == nil {
		c.from.debt = &debt{owed: map[string]bool{}}
	}
	c.barred()[by.Name], c.from.debt.owed[by.Name] = true, true
}

func (f *forwarder) send(c *carried) {
	f.sending, c.first = c, f.staging.confirms.numbered+1
	source, rule := c.from.definition, &c.DeadLetter
	var exchange *catalog.Exchange
	if rule.On {
		exchange, _ = source.VHost().Exchange([]byte(rule.Exchange)) // it need not exist
	}
	name, exchangeName, key := []byte(source.Name), []byte(rule.Exchange), []byte(rule.Key)
	now := time.Now().UnixMilli()
	_, group := source.Group()
	var previous []*catalog.Queue
	for i := range c.Letters {
		f.staging.confirms.number()
		l, fate := &c.Letters[i], &c.fates[i]
		if c.Retried {
			fate.only, l.Properties = unwrap(l.Properties)
		}
		_ = f.properties.Parse(l.Properties) // they were checked on arrival
		e := envelope{Draft: l.Draft}
		var hasBCC bool
		f.keys, hasBCC, _ = appendCopyKeys(append(f.keys[:0], l.RoutingKey), f.properties.Headers())

		switch {
		case l.Reason == shard.Relayed:
			f.setProperties(&e, withDelaySpent(&f.properties, source.Holds()))
			f.route.Resume(source, f.keys, &f.properties)
		case exchange == nil:
			continue
		default:
			f.setProperties(&e, f.registrar.register(l, &f.properties, name, group, f.keys, rule.HasKey))
			if e.Exchange, e.Traits = exchangeName, store.DeadLettered|l.Traits&store.Redriven; rule.HasKey {
				e.RoutingKey, f.keys = key, append(f.keys[:0], key)
			}
			f.route.Find(exchange, f.keys, &f.properties)
		}
		e.seal(&f.properties, hasBCC)
		if targets := f.post(&e, fate, now); !slices.Equal(targets, previous) {
			previous = slices.Clone(targets)
		}
		fate.targets = previous
		f.due.Run() // so that the disk works on each batch while the next is made
	}
	f.staging.flush()
}

func (f *forwarder) setProperties(e *envelope, raw []byte) {
	e.Properties = raw
	_ = f.properties.Parse(raw) // the broker wrote them
}

// withDelaySpent negates x-delay, as the plug-in did to show that it had waited.
func withDelaySpent(p *wire.Properties, x *catalog.Exchange) []byte {
	if x.Kind != settings.DelayedExchange {
		return p.Raw()
	}
	return p.AppendWithHeaders(nil, p.Headers().Without(settings.DelayHeader).Append(settings.DelayHeader, wire.Int(-settings.Delay(p))))
}

// post stages a letter for the queues of the route that are to have it, and returns them.
func (f *forwarder) post(e *envelope, fate *fate, now int64) []*catalog.Queue {
	deaths := history(e.Traits, &f.properties)
	var returning []*catalog.Queue
	others := slices.DeleteFunc(f.route.Queues, func(q *catalog.Queue) bool {
		if fate.only != nil && !slices.Contains(fate.only, q.Name) {
			return true
		}
		died, consumed := diedIn(deaths, q.Name)
		if consumed {
			returning = append(returning, q)
		} else if died {
			fate.cycled++ // or it could go round for ever with nobody looking
		}
		return died
	})
	if e.Traits &^= store.Returning; e.Traits&store.Redriven != 0 {
		e.Traits ^= store.Redriven | store.Returning
	}
	if f.staging.add(e, others, now, true); returning != nil {
		e.Traits |= store.Returning
		f.staging.add(e, returning, now, true)
	}
	return append(others, returning...)
}

// finish tells the source what to let go of.
func (c *carried) finish(safe bool, due *flush.List) {
	var result shard.Result
	for i := range c.fates {
		fate := &c.fates[i]
		if reason := c.Letters[i].Reason; !c.Retried && reason != shard.Relayed {
			c.counts[DeadRejected+Event(reason-shard.Refused)]++
		}
		only, keep := fate.only, true
		if safe {
			only, keep = c.judge(fate)
		}
		switch {
		case keep && c.Retried && slices.Equal(only, fate.only):
			result.Stay = append(result.Stay, i)
			continue
		case keep:
			// Each queue gets a copy of its own, which can wait in its place while another goes.
			for n := range max(len(only), 1) {
				l := c.Letters[i]
				l.Properties = wrap(only[n:min(n+1, len(only))], l.Properties)
				result.Keep = append(result.Keep, l)
			}
			if !c.Retried {
				c.counts[LetterKept]++
			}
		}
		if c.Retried {
			c.from.debt.progressed = true
		}
	}
	if c.Retried {
		result.Pause = c.from.debt.afterParcel(c.Parcel)
	}
	if d := c.from.debt; d != nil && (!safe || !c.Retried && len(result.Keep) > 0 && d.stale(c.from.definition.VHost().Version(), c.DeadLetter)) {
		d.known = false
	}
	for event, n := range c.counts {
		if n > 0 {
			c.from.count(Event(event), n, nil)
		}
	}
	c.Finish(result, due)
	c.from.engine.carried()
}

// judge says whether to keep a letter, and for which queues unless for all.
func (c *carried) judge(f *fate) (only []string, keep bool) {
	var unreached []string
	for _, name := range f.only {
		if !slices.ContainsFunc(f.targets, func(q *catalog.Queue) bool { return q.Name == name }) {
			unreached = append(unreached, name)
		}
	}
	switch nowhere := len(f.targets) == 0; {
	case c.DeadLetter.AtLeastOnce && nowhere:
		return f.only, true
	case c.DeadLetter.AtLeastOnce:
		only = unreached
	case nowhere && f.cycled == 0 || len(unreached) > 0:
		c.counts[LetterUnroutable]++
	}
	if !c.Retried {
		c.counts[LetterCycled] += f.cycled
	}
	switch {
	case !c.insists():
		c.counts[LetterRefused] += min(len(f.refusers), 1)
		return nil, false
	case len(f.refusers) == 1 && len(f.targets) == 1 && f.only == nil:
		return nil, true
	}
	only = append(only, f.refusers...)
	slices.Sort(only)
	return only, len(only) > 0
}
