package route

import (
	"encoding/binary"
	"math"
	"math/big"

	"github.com/cespare/xxhash/v2"

	"github.com/kancilmq/kancil/internal/wire"
)

// consistentHash routes to one binding by weighted rendezvous hashing. For
// each key, every binding draws a waiting time from an exponential
// distribution whose rate is its weight, and the shortest wins. A draw depends
// only on the key and the destination's name, so shares are exactly in
// proportion to the weights, and a new binding only takes keys for itself.
// A destination that is bound twice has the larger of its weights.
//
// The price is a few multiplications for every binding in each route. A ring
// avoids those, but needs memory for weight and divides keys unevenly; jump
// hashing depends on the order of binding.
type consistentHash[D comparable] struct {
	source     hashSource
	header     string // for hashHeader
	all        bindingSet[D]
	contenders []contender // parallel to all
}

type contender struct {
	seed     uint64
	meanWait float64 // 1 / weight
}

type hashSource uint8

const (
	hashKey hashSource = iota
	hashHeader
	hashCorrelationID
	hashMessageID
	hashTimestamp
)

var hashProperties = map[string]hashSource{
	"correlation_id": hashCorrelationID,
	"message_id":     hashMessageID,
	"timestamp":      hashTimestamp,
}

func newConsistentHash[D comparable](arguments wire.Table) (Router[D], error) {
	header, byHeader := arguments.Get("hash-header")
	property, byProperty := arguments.Get("hash-property")
	r := new(consistentHash[D])
	switch {
	case byHeader && byProperty:
		return nil, refuse("hash-header and hash-property are mutually exclusive")
	case byHeader:
		name, ok := header.Bytes()
		if !ok {
			return nil, refuse("Invalid hash-header field type %s (value %s); expected longstr", header.Kind, header)
		}
		r.source, r.header = hashHeader, string(name)
	case byProperty:
		source, ok := hashProperties[property.String()]
		if !ok {
			return nil, refuse("Unsupported property: %s", property)
		}
		r.source = source
	}
	return r, nil
}

func (r *consistentHash[D]) KeyOnly() bool { return r.source == hashKey }

func (r *consistentHash[D]) Bind(b *Binding[D]) error {
	integer, ok := new(big.Int).SetString(b.Key, 10)
	if !ok {
		return refuse("The binding key must be an integer: %s", erlangBinary(b.Key))
	}
	if integer.Sign() <= 0 {
		return refuse("The binding key must be greater than 0")
	}
	const weightMax = 1e255 // beyond any short string, and still finite
	weight, _ := integer.Float64()
	if r.all.add(b) {
		r.contenders = append(r.contenders, contender{xxhash.Sum64String(b.Name), 1 / min(weight, weightMax)})
	}
	return nil
}

func (r *consistentHash[D]) Unbind(b *Binding[D]) {
	if i := r.all.remove(b); i >= 0 {
		r.contenders = removeAt(r.contenders, i)
	}
}

func (r *consistentHash[D]) Route(m *Message, into []D) []D {
	if len(r.contenders) == 0 {
		return into
	}
	return append(into, r.all.destinations[winner(r.contenders, xxhash.Sum64(r.subject(m)))])
}

// subject returns the bytes to hash. Messages that lack them all go one way.
func (r *consistentHash[D]) subject(m *Message) []byte {
	var subject []byte
	switch r.source {
	case hashKey:
		subject = m.Key
	case hashCorrelationID:
		subject, _ = m.properties().CorrelationID()
	case hashMessageID:
		subject, _ = m.properties().MessageID()
	case hashTimestamp:
		if seconds, ok := m.properties().Timestamp(); ok {
			m.fields.labels = binary.BigEndian.AppendUint64(m.fields.labels[:0], uint64(seconds))
			subject = m.fields.labels
		}
	case hashHeader:
		if v, ok := m.properties().Headers().Get(r.header); ok {
			m.fields.labels = appendLabel(m.fields.labels[:0], v)
			subject = m.fields.labels
		}
	}
	return subject
}

// winner returns the index of the contender with the shortest wait for a hash.
func winner(contenders []contender, hash uint64) int {
	best, shortest := 0, math.Inf(1)
	// Multiplied, so that a key equal to a destination's name is nothing special.
	hash *= 0x9E3779B97F4A7C15
	for i, c := range contenders {
		x := (c.seed ^ hash) * 0xBF58476D1CE4E5B9
		x = (x ^ x>>32) * 0x94D049BB133111EB
		uniform := float64(int64(x>>11)) / (1 << 53)
		// -log(1-u) is at least u, which rules out most contenders without a logarithm.
		if uniform*c.meanWait >= shortest {
			continue
		}
		if wait := -math.Log(1-uniform) * c.meanWait; wait < shortest {
			best, shortest = i, wait
		}
	}
	return best
}
