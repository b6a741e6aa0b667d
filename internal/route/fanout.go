package route

// fanout routes to every binding.
type fanout[D comparable] struct{ all bindingSet[D] }

func (r *fanout[D]) KeyOnly() bool { return true }

func (r *fanout[D]) Bind(b *Binding[D]) error {
	r.all.add(b)
	return nil
}

func (r *fanout[D]) Unbind(b *Binding[D]) { r.all.remove(b) }

func (r *fanout[D]) Route(_ *Message, into []D) []D { return r.all.appendTo(into) }
