package route

import (
	"cmp"
	"slices"

	"github.com/twmb/murmur3"

	"github.com/kancilmq/kancil/internal/wire"
)

// partitionSeed is that of RabbitMQ's stream clients, so a key keeps its partition.
const partitionSeed = 104729

// IsSuperStream reports whether an exchange divides one stream into partitions.
func IsSuperStream(kind string, arguments wire.Table) bool {
	v, _ := arguments.Get("x-super-stream")
	is, _ := v.Bool()
	return is && kind == Direct
}

const orderArgument = "x-stream-partition-order"

// IsPartition reports whether a binding from a super stream leads to one of its
// partitions. Any other only copies the messages with its key, and moves no key.
func IsPartition(arguments wire.Table) bool {
	_, is := arguments.Get(orderArgument)
	return is
}

// partitioned is direct, except that a key that no partition has is hashed.
type partitioned[D comparable] struct {
	direct[D] // the partitions
	ordered   []*Binding[D]
	taps      direct[D] // the other bindings
}

func partitionOrder[D comparable](a, b *Binding[D]) int {
	order := func(b *Binding[D]) int64 {
		v, _ := b.Arguments.Get(orderArgument)
		n, _ := v.Int()
		return n
	}
	return cmp.Or(cmp.Compare(order(a), order(b)), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Key, b.Key))
}

func (r *partitioned[D]) Bind(b *Binding[D]) error {
	if !IsPartition(b.Arguments) {
		return r.taps.Bind(b)
	}
	i, _ := slices.BinarySearchFunc(r.ordered, b, partitionOrder)
	r.ordered = slices.Insert(r.ordered, i, b)
	return r.direct.Bind(b)
}

func (r *partitioned[D]) Unbind(b *Binding[D]) {
	r.ordered = slices.DeleteFunc(r.ordered, func(other *Binding[D]) bool { return other == b })
	r.direct.Unbind(b)
	r.taps.Unbind(b)
}

func (r *partitioned[D]) Route(m *Message, into []D) []D {
	into = r.taps.Route(m, into)
	if named := r.direct.Route(m, into); len(named) > len(into) || len(r.ordered) == 0 {
		return named
	}
	return append(into, r.ordered[murmur3.SeedSum32(partitionSeed, m.Key)%uint32(len(r.ordered))].Destination)
}
