package route

import (
	"math/rand/v2"

	"github.com/cespare/xxhash/v2"
)

// modulusHash routes to binding number hash(key) mod N, counting in the order
// of the destinations' names. Keys and weights of bindings play no part.
type modulusHash[D comparable] struct{ root *rankNode[D] }

func (r *modulusHash[D]) KeyOnly() bool { return true }

func (r *modulusHash[D]) Bind(b *Binding[D]) error {
	r.root = r.root.add(b)
	return nil
}

func (r *modulusHash[D]) Unbind(b *Binding[D]) { r.root = r.root.remove(b) }

func (r *modulusHash[D]) Route(m *Message, into []D) []D {
	if r.root == nil {
		return into
	}
	return append(into, r.root.at(int(xxhash.Sum64(m.Key)%uint64(r.root.total))))
}

// rankNode is a node of a treap that counts its bindings, so that finding one
// by rank, adding and removing all take logarithmic time. Methods that change
// a subtree return its new root; nil is the empty tree.
type rankNode[D comparable] struct {
	left, right *rankNode[D]
	total       int // bindings in this subtree
	bindings    bindingSet[D]
	name        string
	priority    uint64 // no lower than those below; affects the shape only
}

func (n *rankNode[D]) count() int {
	if n == nil {
		return 0
	}
	return n.total
}

func (n *rankNode[D]) recount() *rankNode[D] {
	n.total = n.left.count() + n.bindings.len() + n.right.count()
	return n
}

func (n *rankNode[D]) at(rank int) D {
	for {
		switch own := rank - n.left.count(); {
		case own < 0:
			n = n.left
		case own < n.bindings.len():
			return n.bindings.destinations[own]
		default:
			n, rank = n.right, own-n.bindings.len()
		}
	}
}

func (n *rankNode[D]) add(b *Binding[D]) *rankNode[D] {
	if n == nil {
		n = &rankNode[D]{name: b.Name, priority: rand.Uint64()}
	}
	switch {
	case b.Name < n.name:
		n.left = n.left.add(b)
		if top := n.left; top.priority > n.priority {
			n.left = top.right
			top.right, n = n.recount(), top
		}
	case b.Name > n.name:
		n.right = n.right.add(b)
		if top := n.right; top.priority > n.priority {
			n.right = top.left
			top.left, n = n.recount(), top
		}
	default:
		n.bindings.add(b)
	}
	return n.recount()
}

func (n *rankNode[D]) remove(b *Binding[D]) *rankNode[D] {
	switch {
	case n == nil:
		return nil
	case b.Name < n.name:
		n.left = n.left.remove(b)
	case b.Name > n.name:
		n.right = n.right.remove(b)
	default:
		if n.bindings.remove(b); n.bindings.len() == 0 {
			return n.left.join(n.right)
		}
	}
	return n.recount()
}

// join merges n with a tree whose names all come later.
func (n *rankNode[D]) join(later *rankNode[D]) *rankNode[D] {
	switch {
	case n == nil:
		return later
	case later == nil:
		return n
	case n.priority > later.priority:
		n.right = n.right.join(later)
		return n.recount()
	default:
		later.left = n.join(later.left)
		return later.recount()
	}
}
