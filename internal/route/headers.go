package route

import (
	"bytes"
	"strings"

	"github.com/kancilmq/kancil/internal/wire"
)

// headers routes by comparing a message's headers with binding arguments.
//
// The bindings form a trie whose edges alternate between a header's name and
// its value; the wildcard value stands for a void argument, which only tests
// presence. An "all" binding is one path, through its arguments in the order
// of their names, and an "any" binding is a short path for each argument. A
// route follows only edges that the message satisfies, so values that many
// bindings share are tested once for all of them.
type headers[D comparable] struct{ root node[D] }

func (r *headers[D]) KeyOnly() bool { return false }

func (r *headers[D]) Bind(b *Binding[D]) error {
	ends, err := r.ensurePaths(b.Arguments)
	for _, n := range ends {
		n.bindings.add(b)
	}
	return err
}

func (r *headers[D]) Unbind(b *Binding[D]) {
	ends, err := r.ensurePaths(b.Arguments)
	if err != nil {
		return // Bind refused it too
	}
	for _, n := range ends {
		n.unbind(b)
	}
}

// ensurePaths returns the distinct nodes at which a binding's paths end.
func (r *headers[D]) ensurePaths(arguments wire.Table) ([]*node[D], error) {
	all, withX, err := matchMode(arguments)
	if err != nil {
		return nil, err
	}
	var ends []*node[D]
	isEnd := map[*node[D]]bool{}
	n := &r.root
	for name, value := range arguments.Canonical().All() {
		if string(name) == "x-match" || !withX && bytes.HasPrefix(name, []byte("x-")) {
			continue
		}
		next := n.ensureChild(name)
		if value.Kind == wire.KindVoid {
			next = next.ensureWildcard(&next.anyOne)
		} else {
			next = next.ensureChild(appendLabel(nil, value))
		}
		if all {
			n = next
		} else if !isEnd[next] {
			ends, isEnd[next] = append(ends, next), true
		}
	}
	if all {
		ends = append(ends, n)
	}
	return ends, nil
}

// matchMode reads the x-match argument.
func matchMode(arguments wire.Table) (all, withX bool, err error) {
	v, ok := arguments.Get("x-match")
	if !ok {
		return true, false, nil
	}
	if v.Kind != wire.KindString {
		return false, false, refuse("Invalid x-match field type %s (value %s); expected longstr", v.Kind, v)
	}
	mode, withX := strings.CutSuffix(v.String(), "-with-x")
	if mode != "all" && mode != "any" {
		return false, false, refuse("Invalid x-match field value %s; expected all, any, all-with-x, or any-with-x",
			erlangBinary(v.String()))
	}
	return mode == "all", withX, nil
}

func (r *headers[D]) Route(m *Message, into []D) []D {
	m.fields.load(m.properties().Headers())
	into = r.match(&r.root, &m.fields, into)
	m.fields.release()
	return into
}

// match appends the bindings at or below n that the message satisfies. It
// goes through the node's names or the message's, whichever are fewer.
func (r *headers[D]) match(n *node[D], fields *fieldIndex, into []D) []D {
	into = n.bindings.appendTo(into)
	if n.edgeCount <= len(fields.all) {
		for _, e := range n.edges {
			if e.child == nil {
				continue
			}
			if f := fields.find(e.child.label, e.hash); f != nil {
				into = r.matchValue(e.child, f, fields, into)
			}
		}
		return into
	}
	for i := range fields.all {
		f := &fields.all[i]
		if named := n.child(f.name, f.nameHash); named != nil {
			into = r.matchValue(named, f, fields, into)
		}
	}
	return into
}

// matchValue goes on from the node for the name of f.
func (r *headers[D]) matchValue(named *node[D], f *field, fields *fieldIndex, into []D) []D {
	if named.anyOne != nil {
		into = r.match(named.anyOne, fields, into)
	}
	if len(named.edges) > 0 {
		if child := named.child(fields.labelOf(f)); child != nil {
			into = r.match(child, fields, into)
		}
	}
	return into
}
