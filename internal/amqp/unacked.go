package amqp

import (
	"cmp"
	"slices"

	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
)

// A delivery names a message that the client has yet to settle.
type delivery struct {
	tag  uint64
	seq  store.Seq
	from *shard.Consumer // nil once it is settled
}

// unacked is a channel's deliveries in the order of their tags. Settled ones
// stay as gaps until they are the majority.
type unacked struct {
	deliveries []delivery
	first      int // all before it are gaps
	gaps       int
}

func (u *unacked) add(d delivery) { u.deliveries = append(u.deliveries, d) }

func (u *unacked) len() int { return len(u.deliveries) - u.gaps }

func compareTag(d delivery, tag uint64) int { return cmp.Compare(d.tag, tag) }

// span returns the deliveries that a settlement means, gaps among them. It
// fails unless its tag is outstanding, or is 0 with multiple, which means all.
func (u *unacked) span(tag uint64, multiple bool) (span []delivery, ok bool) {
	rest := u.deliveries[u.first:]
	if tag == 0 || len(rest) == 0 {
		return rest, tag == 0 && multiple
	}
	i := int(min(tag-rest[0].tag, uint64(len(rest)-1))) // right unless tags were skipped
	if rest[i].tag != tag {
		if i, ok = slices.BinarySearchFunc(rest, tag, compareTag); !ok {
			return nil, false
		}
	}
	if multiple {
		return rest[:i+1], rest[i].from != nil
	}
	return rest[i : i+1], rest[i].from != nil
}

// take passes the deliveries of a span to settle, and forgets them.
func (u *unacked) take(span []delivery, settle func(delivery)) {
	for i := range span {
		if span[i].from != nil {
			settle(span[i])
			span[i].from = nil
			u.gaps++
		}
	}
	for u.first < len(u.deliveries) && u.deliveries[u.first].from == nil {
		u.first++
	}
	if u.gaps*2 > len(u.deliveries) {
		u.compact()
	}
}

func (u *unacked) compact() {
	u.deliveries = slices.DeleteFunc(u.deliveries, func(d delivery) bool { return d.from == nil })
	u.first, u.gaps = 0, 0
	const keep = 4096
	if cap(u.deliveries) > 4*len(u.deliveries)+keep {
		u.deliveries = slices.Clone(u.deliveries)
	}
}

// restore makes taken deliveries outstanding again.
func (u *unacked) restore(taken []delivery) {
	u.compact()
	u.deliveries = append(u.deliveries, taken...)
	slices.SortFunc(u.deliveries, func(a, b delivery) int { return compareTag(a, b.tag) })
}
