package shard

// A ring is consumers in the order of their turns, linked through themselves.
type ring struct{ first *Consumer }

func (r *ring) empty() bool { return r.first == nil }

// add gives a consumer the last turn.
func (r *ring) add(c *Consumer) {
	if r.first == nil {
		r.first, c.next, c.previous = c, c, c
		return
	}
	c.next, c.previous = r.first, r.first.previous
	c.next.previous, c.previous.next = c, c
}

// rotate ends the first consumer's turn.
func (r *ring) rotate() {
	if next := r.first.next; next != r.first {
		r.first = next
	}
}

// remove takes a consumer out, if it is in.
func (r *ring) remove(c *Consumer) {
	switch {
	case c.next == nil:
		return
	case c.next == c:
		r.first = nil
	case r.first == c:
		r.first = c.next
	}
	c.next.previous, c.previous.next = c.previous, c.next
	c.next, c.previous = nil, nil
}
