package broker

import (
	"bytes"
	"slices"

	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

const (
	deathHeader = "x-death"
	firstDeath  = "x-first-death-"
	lastDeath   = "x-last-death-"

	// historyBytesMax drops the oldest deaths, so that properties stay storable.
	historyBytesMax = store.PropertiesBytesMax / 4
)

var deathReasons = map[shard.Reason]string{
	shard.Refused: "rejected", shard.Expired: "expired", shard.Overflowed: "maxlen", shard.Poisoned: "delivery_limit",
}

// history returns the deaths of a message, latest first, if the broker wrote them.
func history(traits store.Traits, p *wire.Properties) (deaths wire.Value) {
	if traits&store.DeadLettered != 0 {
		deaths, _ = p.Headers().Get(deathHeader)
	}
	return deaths
}

func fieldOf(death wire.Value, name string) []byte {
	v, _ := wire.Table(death.Data).Get(name)
	return v.Data
}

// diedIn reports whether a message has died in a queue, and if so whether a
// consumer has had a hand in any death since it last came there.
func diedIn(deaths wire.Value, queue string) (died, consumed bool) {
	for death := range deaths.Items() {
		reason := fieldOf(death, "reason")
		consumed = consumed || string(reason) == deathReasons[shard.Refused] || string(reason) == deathReasons[shard.Poisoned]
		if string(fieldOf(death, "queue")) == queue {
			return true, consumed
		}
	}
	return false, false
}

// A registrar writes deaths into properties, as RabbitMQ does. What it returns
// lasts until its next call.
type registrar struct {
	death, headers wire.Table
	items          []wire.Value
	keys, deaths   []byte
	properties     [2][]byte
}

func text(data []byte) wire.Value { return wire.Value{Kind: wire.KindString, Data: data} }

// register returns a letter's properties with its death added and its expiration
// removed. keys are those that it was routed by.
func (r *registrar) register(l *shard.Letter, p *wire.Properties, queue []byte, group string, keys [][]byte, dropCC bool) []byte {
	reason := wire.String(deathReasons[l.Reason])
	past := history(l.Traits, p)
	r.items = append(r.items[:0], wire.Value{})
	r.death = r.death[:0]
	size := 0
	for death := range past.Items() {
		if !bytes.Equal(fieldOf(death, "queue"), queue) || string(fieldOf(death, "group")) != group || !bytes.Equal(fieldOf(death, "reason"), reason.Data) {
			if size += len(death.Data); size <= historyBytesMax {
				r.items = append(r.items, death)
			}
			continue
		}
		for name, v := range wire.Table(death.Data).All() {
			if count, ok := v.Int(); ok {
				v = wire.Int(count + 1)
			}
			r.death = r.death.Append(string(name), v)
		}
	}
	if len(r.death) == 0 {
		r.keys = r.keys[:0]
		for _, key := range keys {
			r.keys = text(key).AppendTo(r.keys)
		}
		r.death = r.death.Append("count", wire.Int(1)).Append("reason", reason).Append("queue", text(queue)).
			Append("time", wire.Timestamp(l.At/1000)).Append("exchange", text(l.Exchange)).
			Append("routing-keys", wire.Value{Kind: wire.KindArray, Data: r.keys})
		if expiration, ok := p.Expiration(); ok {
			r.death = r.death.Append("original-expiration", text(expiration))
		}
		if group != "" {
			r.death = r.death.Append("group", wire.String(group))
		}
	}
	r.items[0], r.deaths = wire.Nested(r.death), r.deaths[:0]
	for _, item := range r.items {
		r.deaths = item.AppendTo(r.deaths)
	}

	first := past.Kind != wire.KindArray
	h := r.headers[:0]
	for name, v := range p.Headers().All() {
		replaced := string(name) == deathHeader || isDeathField(name, lastDeath) || first && isDeathField(name, firstDeath)
		if !replaced && (!dropCC || string(name) != "CC") {
			h = h.Append(string(name), v)
		}
	}
	h = h.Append(deathHeader, wire.Value{Kind: wire.KindArray, Data: r.deaths})
	if first {
		h = h.Append(firstDeath+"exchange", text(l.Exchange)).Append(firstDeath+"queue", text(queue)).Append(firstDeath+"reason", reason)
	}
	r.headers = h.Append(lastDeath+"exchange", text(l.Exchange)).Append(lastDeath+"queue", text(queue)).Append(lastDeath+"reason", reason)

	if p.Has(wire.PropertyExpiration) {
		r.properties[1] = p.AppendWithout(r.properties[1][:0], wire.PropertyExpiration)
		_ = p.Parse(r.properties[1]) // they were checked on arrival
	}
	r.properties[0] = p.AppendWithHeaders(r.properties[0][:0], r.headers)
	return r.properties[0]
}

func isDeathField(name []byte, prefix string) bool {
	field, ok := bytes.CutPrefix(name, []byte(prefix))
	return ok && slices.Contains([]string{"exchange", "queue", "reason"}, string(field))
}
