package route

// direct routes to the bindings whose key equals the message's.
type direct[D comparable] map[string]*bindingSet[D]

func (r direct[D]) KeyOnly() bool { return true }

func (r direct[D]) Bind(b *Binding[D]) error {
	set := r[b.Key]
	if set == nil {
		set = new(bindingSet[D])
		r[b.Key] = set
	}
	set.add(b)
	return nil
}

func (r direct[D]) Unbind(b *Binding[D]) {
	if set := r[b.Key]; set != nil && set.remove(b) >= 0 && set.len() == 0 {
		delete(r, b.Key)
	}
}

func (r direct[D]) Route(m *Message, into []D) []D {
	if set := r[string(m.Key)]; set != nil {
		return set.appendTo(into)
	}
	return into
}
