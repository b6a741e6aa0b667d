package route

import "slices"

// scanMax is the size up to which a scan finds an element faster than a map.
const scanMax = 8

// bindingSet adds and removes in constant time, and keeps the destinations
// side by side so that a route copies them in one go.
type bindingSet[D comparable] struct {
	destinations []D
	bindings     []*Binding[D]       // parallel to destinations
	positions    map[*Binding[D]]int // nil while the set is small
}

func (s *bindingSet[D]) len() int { return len(s.destinations) }

func (s *bindingSet[D]) appendTo(into []D) []D {
	switch len(s.destinations) {
	case 0:
		return into
	case 1: // the usual case, which needs no call to copy
		return append(into, s.destinations[0])
	}
	return append(into, s.destinations...)
}

// position returns the index of b, or -1.
func (s *bindingSet[D]) position(b *Binding[D]) int {
	if s.positions == nil {
		return slices.Index(s.bindings, b)
	}
	if i, ok := s.positions[b]; ok {
		return i
	}
	return -1
}

// add puts b last, and reports whether it was new.
func (s *bindingSet[D]) add(b *Binding[D]) bool {
	if s.position(b) >= 0 {
		return false
	}
	s.destinations, s.bindings = append(s.destinations, b.Destination), append(s.bindings, b)
	if s.positions == nil {
		s.reindex()
	} else {
		s.positions[b] = s.len() - 1
	}
	return true
}

// remove moves the last binding into the place of b, and returns that place, or -1.
func (s *bindingSet[D]) remove(b *Binding[D]) int {
	i := s.position(b)
	if i < 0 {
		return -1
	}
	if s.positions != nil {
		s.positions[s.bindings[s.len()-1]] = i
		delete(s.positions, b)
	}
	capacity := cap(s.bindings)
	s.destinations, s.bindings = removeAt(s.destinations, i), removeAt(s.bindings, i)
	if cap(s.bindings) < capacity {
		s.reindex() // a map never shrinks by itself
	}
	return i
}

func (s *bindingSet[D]) reindex() {
	s.positions = nil
	if s.len() <= scanMax {
		return
	}
	s.positions = make(map[*Binding[D]]int, s.len())
	for i, b := range s.bindings {
		s.positions[b] = i
	}
}

// removeAt overwrites s[i] with the last element and drops that. It gives
// back the memory of a slice that has become mostly unused.
func removeAt[T any](s []T, i int) []T {
	last := len(s) - 1
	s[i] = s[last]
	clear(s[last:])
	if last <= cap(s)/4 {
		return append([]T(nil), s[:last]...)
	}
	return s[:last]
}
