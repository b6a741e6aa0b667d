package broker

import (
	"encoding/binary"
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

	refusers map[uint64][]shard.QueueID // by the number of a letter

	route      catalog.Route
	keys       [][]byte
	properties wire.Properties
	registrar  registrar
}

// A carried parcel is one that has been sent, and is not yet known to be safe.
type carried struct {
	*shard.Parcel
	from    *queue
	first   uint64             // the number of its first letter
	targets [][]*catalog.Queue // of each letter; nil if it has no route
	only    []wire.Value       // of each letter, if the parcel is retried
}

func newForwarder(b *Broker) *forwarder {
	f := &forwarder{broker: b, refusers: map[uint64][]shard.QueueID{}}
	f.staging = staging{broker: b, due: &f.due, confirms: f.tally.confirms()}
	f.staging.refused = func(number uint64, by shard.QueueID) { f.refusers[number] = append(f.refusers[number], by) }
	return f
}

func (f *forwarder) forward(queues []*queue) {
	for len(queues) > 0 {
		var trip []carried
		for size := 0; len(queues) > 0 && size < tripBytesMax; queues = queues[1:] {
			if p := queues[0].Collect(); p != nil {
				f.admit() // not before, or making room could evict the letters each time they are read
				trip, size = append(trip, f.send(queues[0], p)), size+p.Bytes
			}
		}
		safe := f.tally.await(&f.staging)
		for _, c := range trip {
			c.Finish(f.undelivered(c, safe), &f.due)
		}
		clear(f.refusers)
		f.due.Run()
	}
	f.registrar, f.properties, f.keys = registrar{}, wire.Properties{}, nil // they may be large
}

func (f *forwarder) admit() {
	if f.broker.shard.Full() {
		f.due.Run()
		f.broker.shard.Admit()
	}
}

func (f *forwarder) send(from *queue, p *shard.Parcel) carried {
	c := carried{p, from, f.staging.confirms.numbered + 1, make([][]*catalog.Queue, len(p.Letters)), nil}
	var exchange *catalog.Exchange
	if p.DeadLetter.On {
		exchange, _ = from.definition.VHost().Exchange([]byte(p.DeadLetter.Exchange)) // it need not exist
	}
	name, exchangeName, key := []byte(from.definition.Name), []byte(p.DeadLetter.Exchange), []byte(p.DeadLetter.Key)
	now := time.Now().UnixMilli()
	previous := []*catalog.Queue{}
	for i := range p.Letters {
		f.staging.confirms.number()
		l := &p.Letters[i]
		var only wire.Value
		if p.Retried {
			only, l.Properties = unwrap(l.Properties)
			c.only = append(c.only, only)
		}
		_ = f.properties.Parse(l.Properties) // they were checked on arrival
		e := envelope{Draft: l.Draft}
		var hasBCC bool
		f.keys, hasBCC, _ = appendCopyKeys(append(f.keys[:0], l.RoutingKey), f.properties.Headers())

		switch {
		case l.Reason == shard.Relayed:
			f.setProperties(&e, withDelaySpent(&f.properties, from.definition.Holds()))
			f.route.Resume(from.definition, f.keys, &f.properties)
		case exchange == nil:
			continue
		default:
			f.setProperties(&e, f.registrar.register(l, &f.properties, name, f.keys, p.DeadLetter.HasKey))
			if e.Exchange, e.Traits = exchangeName, store.DeadLettered; p.DeadLetter.HasKey {
				e.RoutingKey, f.keys = key, append(f.keys[:0], key)
			}
			f.route.Find(exchange, f.keys, &f.properties)
		}
		if len(f.route.Queues) == 0 && only.Kind != wire.KindArray {
			continue
		}
		e.seal(&f.properties, hasBCC)
		if targets := f.post(from, &e, only, now); !slices.Equal(targets, previous) {
			previous = append([]*catalog.Queue{}, targets...)
		}
		c.targets[i] = previous
		f.due.Run() // so that the disk works on each batch while the next is made
	}
	return c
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
func (f *forwarder) post(from *queue, e *envelope, only wire.Value, now int64) []*catalog.Queue {
	deaths := history(e.Traits, &f.properties)
	var returning []*catalog.Queue
	others := slices.DeleteFunc(f.route.Queues, func(q *catalog.Queue) bool {
		if only.Kind == wire.KindArray && !names(only, q) {
			return true
		}
		died, rejected := diedIn(deaths, q.Name)
		if rejected {
			returning = append(returning, q)
		} else if died {
			from.count(LetterCycled, 1, nil) // or it could go round for ever with nobody looking
		}
		return died
	})
	e.Traits &^= store.Returning
	if f.staging.add(e, others, now, true); returning != nil {
		e.Traits |= store.Returning
		f.staging.add(e, returning, now, true)
	}
	return append(others, returning...)
}

func names(list wire.Value, q *catalog.Queue) bool {
	for name := range list.Items() {
		if string(name.Data) == q.Name {
			return true
		}
	}
	return false
}

// undelivered returns the letters of a parcel that are to be tried again.
func (f *forwarder) undelivered(c carried, safe bool) (keep []shard.Letter) {
	var counts [eventKinds]int
	for i, targets := range c.targets {
		refusers := f.refusers[c.first+uint64(i)]
		insisting := c.DeadLetter.AtLeastOnce
		event := LetterUnroutable
		switch {
		case !safe:
			insisting = true
		case len(refusers) > 0:
			event, insisting = LetterRefused, insisting || c.Letters[i].Reason == shard.Relayed
		case targets != nil:
			continue
		}
		if !insisting {
			counts[event]++
			continue
		}
		var only []byte
		if c.Retried {
			only = c.only[i].Data
		} else {
			counts[LetterKept]++
		}
		if safe && len(refusers) < len(targets) {
			only = nil
			for _, q := range targets {
				if slices.Contains(refusers, shard.QueueID(q.ID())) {
					only = wire.String(q.Name).AppendTo(only)
				}
			}
		}
		l := c.Letters[i]
		l.Properties = wrap(only, l.Properties)
		keep = append(keep, l)
	}
	for event, n := range counts {
		if n > 0 {
			c.from.count(Event(event), n, nil)
		}
	}
	return keep
}

// A kept letter's properties follow the names of the only queues that still lack
// it, as the items of a field array. With no names it is for every queue.
//
//	| length of the names (4) | names | properties |
func wrap(only, properties []byte) []byte {
	if len(only) > historyBytesMax {
		only = nil
	}
	return slices.Concat(binary.LittleEndian.AppendUint32(nil, uint32(len(only))), only, properties)
}

func unwrap(wrapped []byte) (only wire.Value, properties []byte) {
	end := 4 + binary.LittleEndian.Uint32(wrapped)
	if end > 4 {
		only = wire.Value{Kind: wire.KindArray, Data: wrapped[4:end]}
	}
	return only, wrapped[end:]
}
