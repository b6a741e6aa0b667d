package route

import "hash/maphash"

// labelSeed is random, so that no client can choose labels that collide.
var labelSeed = maphash.MakeSeed()

// hashLabel never returns 0, which callers use for "not yet computed".
func hashLabel(label []byte) uint64 { return maphash.Bytes(labelSeed, label) | 1<<63 }

// node is a node of the tries behind the topic and headers exchanges.
// Apart from the root, every node leads to at least one binding.
type node[D comparable] struct {
	// edges finds the labelled children, by linear probing; its length is 0 or
	// a power of two, and it is at most half full. Unlike a map it takes the
	// hash from its caller, who looks up the same label in many nodes.
	edges    []edge[D]
	label    string
	anyOne   *node[D]      // the child for any one label
	anyMany  *node[D]      // topic only: the child for any number of labels
	bindings bindingSet[D] // those whose path ends here

	edgeCount int
	parent    *node[D]
	id        uint64 // topic only: set on an anyMany child that lies below another
}

type edge[D comparable] struct {
	hash  uint64
	child *node[D] // nil in a free slot
}

// child returns the child with the given label and its hash, or nil.
func (n *node[D]) child(label []byte, hash uint64) *node[D] {
	if len(n.edges) == 0 {
		return nil
	}
	for i := hash; ; i++ {
		e := n.edges[i&uint64(len(n.edges)-1)]
		if e.child == nil || e.hash == hash && e.child.label == string(label) {
			return e.child
		}
	}
}

// ensureChild returns the child with the given label, which it may have to add.
func (n *node[D]) ensureChild(label []byte) *node[D] {
	hash := hashLabel(label)
	child := n.child(label, hash)
	if child == nil {
		child = &node[D]{label: string(label), parent: n}
		if n.edgeCount++; 2*n.edgeCount > len(n.edges) {
			n.resize(max(2, 2*len(n.edges)))
		}
		n.place(edge[D]{hash, child})
	}
	return child
}

// ensureWildcard does the same for n.anyOne or n.anyMany.
func (n *node[D]) ensureWildcard(child **node[D]) *node[D] {
	if *child == nil {
		*child = &node[D]{parent: n}
	}
	return *child
}

func (n *node[D]) place(e edge[D]) {
	mask := uint64(len(n.edges) - 1)
	i := e.hash & mask
	for n.edges[i].child != nil {
		i = (i + 1) & mask
	}
	n.edges[i] = e
}

func (n *node[D]) resize(slots int) {
	old := n.edges
	n.edges = make([]edge[D], slots)
	for _, e := range old {
		if e.child != nil {
			n.place(e)
		}
	}
}

// unbind removes b from n, and then the nodes that lead to no binding.
func (n *node[D]) unbind(b *Binding[D]) {
	n.bindings.remove(b)
	for n.parent != nil && n.isLeaf() && n.bindings.len() == 0 {
		switch n {
		case n.parent.anyOne:
			n.parent.anyOne = nil
		case n.parent.anyMany:
			n.parent.anyMany = nil
		default:
			n.parent.removeEdge(n)
		}
		n = n.parent
	}
}

func (n *node[D]) isLeaf() bool { return len(n.edges) == 0 && n.anyOne == nil && n.anyMany == nil }

func (n *node[D]) removeEdge(child *node[D]) {
	if n.edgeCount--; n.edgeCount == 0 {
		n.edges = nil
		return
	}
	mask := uint64(len(n.edges) - 1)
	i := hashLabel([]byte(child.label)) & mask
	for n.edges[i].child != child {
		i = (i + 1) & mask
	}
	n.edges[i] = edge[D]{}
	// The hole would hide the edges that had probed past it.
	for i = (i + 1) & mask; n.edges[i].child != nil; i = (i + 1) & mask {
		e := n.edges[i]
		n.edges[i] = edge[D]{}
		n.place(e)
	}
	if 8*n.edgeCount <= len(n.edges) {
		n.resize(len(n.edges) / 2)
	}
}
