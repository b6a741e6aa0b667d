package route

import (
	"bytes"
	"slices"
	"strings"

	"github.com/kancilmq/kancil/internal/wire"
)

// topic routes by patterns of dot-separated words, in which * stands for one
// word and # for any number. The patterns form a trie with a word on each edge.
//
// A route visits a node at most once for each word of the key. Only a # can
// bring the search back to a node, and a # entered at one word also covers all
// later ones. Its first entry is at its earliest word, so a second is skipped.
type topic[D comparable] struct {
	root   node[D]
	lastID uint64
}

func (r *topic[D]) KeyOnly() bool { return true }

func (r *topic[D]) Bind(b *Binding[D]) error {
	// This also bounds the depth of the trie, and so of the recursion in match.
	if len(b.Key) > wire.ShortStringMax {
		return refuse("binding key of %d bytes is longer than the limit of %d", len(b.Key), wire.ShortStringMax)
	}
	r.ensurePath(b.Key).bindings.add(b)
	return nil
}

func (r *topic[D]) Unbind(b *Binding[D]) { r.ensurePath(b.Key).unbind(b) }

// ensurePath returns the node at which the pattern ends.
func (r *topic[D]) ensurePath(pattern string) *node[D] {
	n := &r.root
	if pattern == "" {
		return n
	}
	previous, belowMany := "", false
	for text := range strings.SplitSeq(pattern, ".") {
		switch {
		case text == "*":
			n = n.ensureWildcard(&n.anyOne)
		case text != "#":
			n = n.ensureChild([]byte(text))
		case previous != "#": // #.# is the same as #
			n = n.ensureWildcard(&n.anyMany)
			if belowMany && n.id == 0 {
				r.lastID++
				n.id = r.lastID
			}
			belowMany = true
		}
		previous = text
	}
	return n
}

// word is one word of a message's key.
type word struct {
	start, end int
	hash       uint64 // 0 until a node needs it
}

// splitKey fills m.words. The empty key has none; otherwise empty words count.
func (m *Message) splitKey() {
	m.words = m.words[:0]
	if len(m.Key) == 0 {
		return
	}
	for start := 0; start <= len(m.Key); {
		length := bytes.IndexByte(m.Key[start:], '.')
		if length < 0 {
			length = len(m.Key) - start
		}
		m.words = append(m.words, word{start: start, end: start + length})
		start += length + 1
	}
}

func (r *topic[D]) Route(m *Message, into []D) []D {
	m.splitKey()
	m.entered.reset()
	return r.match(&r.root, m, 0, into)
}

// match appends the bindings at or below n that match the words from the given one on.
func (r *topic[D]) match(n *node[D], m *Message, from int, into []D) []D {
	for ; n != nil; from++ {
		if n.anyMany != nil {
			into = r.matchMany(n.anyMany, m, from, into)
		}
		if from == len(m.words) {
			return n.bindings.appendTo(into)
		}
		next := n.anyOne
		if len(n.edges) > 0 {
			w := &m.words[from]
			text := m.Key[w.start:w.end]
			if w.hash == 0 {
				w.hash = hashLabel(text)
			}
			if child := n.child(text, w.hash); child != nil {
				if next != nil {
					into = r.match(next, m, from+1, into)
				}
				next = child
			}
		}
		n = next
	}
	return into
}

// matchMany is match for the node after a #, which may first swallow some words.
func (r *topic[D]) matchMany(n *node[D], m *Message, from int, into []D) []D {
	if n.id != 0 && !m.entered.add(n.id) {
		return into
	}
	if n.isLeaf() {
		return n.bindings.appendTo(into)
	}
	for ; from <= len(m.words); from++ {
		into = r.match(n, m, from, into)
	}
	return into
}

// idSet holds the nodes that one route has entered.
type idSet struct {
	few   [scanMax]uint64
	count int // of few
	rest  map[uint64]struct{}
}

func (s *idSet) reset() {
	if s.count == len(s.few) {
		clear(s.rest)
	}
	s.count = 0
}

// add reports whether id was new.
func (s *idSet) add(id uint64) bool {
	if slices.Contains(s.few[:s.count], id) {
		return false
	}
	if s.count < len(s.few) {
		s.few[s.count] = id
		s.count++
		return true
	}
	if s.rest == nil {
		s.rest = map[uint64]struct{}{}
	}
	before := len(s.rest)
	s.rest[id] = struct{}{}
	return len(s.rest) > before
}
