package shard

import "slices"

// turns is the consumers that may have room: a ring for each priority, linked
// through the consumers themselves.
type turns struct {
	rings []*Consumer // the first of each, highest priority first
}

func (t *turns) empty() bool { return len(t.rings) == 0 }

// first returns the consumer whose turn it is, which must exist.
func (t *turns) first() *Consumer { return t.rings[0] }

// rotate ends the first consumer's turn.
func (t *turns) rotate() {
	if c := t.rings[0]; c.next != c {
		t.rings[0] = c.next
	}
}

func (t *turns) ringOf(c *Consumer) (i int, found bool) {
	for i < len(t.rings) && t.rings[i].options.Priority > c.options.Priority {
		i++
	}
	return i, i < len(t.rings) && t.rings[i].options.Priority == c.options.Priority
}

// add gives a consumer the last turn of its priority.
func (t *turns) add(c *Consumer) {
	i, found := t.ringOf(c)
	if !found {
		t.rings, c.next, c.previous = slices.Insert(t.rings, i, c), c, c
		return
	}
	c.next, c.previous = t.rings[i], t.rings[i].previous
	c.next.previous, c.previous.next = c, c
}

// remove takes a consumer out, if it is in.
func (t *turns) remove(c *Consumer) {
	if c.next == nil {
		return
	}
	switch i, _ := t.ringOf(c); {
	case c.next == c:
		t.rings = slices.Delete(t.rings, i, i+1)
	case t.rings[i] == c:
		t.rings[i] = c.next
	}
	c.next.previous, c.previous.next = c.previous, c.next
	c.next, c.previous = nil, nil
}
