package route

import "math/rand/v2"

// random routes to one binding, picked anew for each message.
type random[D comparable] struct{ all bindingSet[D] }

func (r *random[D]) KeyOnly() bool { return false }

func (r *random[D]) Bind(b *Binding[D]) error {
	r.all.add(b)
	return nil
}

func (r *random[D]) Unbind(b *Binding[D]) { r.all.remove(b) }

func (r *random[D]) Route(_ *Message, into []D) []D {
	if r.all.len() == 0 {
		return into
	}
	return append(into, r.all.destinations[rand.IntN(r.all.len())])
}

// localRandom is random without binding keys. A router does not know where a
// destination lives: a caller that wants local queues only binds only those.
type localRandom[D comparable] struct{ random[D] }

func (r *localRandom[D]) Bind(b *Binding[D]) error {
	if b.Key != "" {
		return refuse("Non empty binding '%s' key not permitted", b.Key)
	}
	return r.random.Bind(b)
}
