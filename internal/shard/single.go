package shard

// On a queue with a single active consumer, that is the earliest of the highest
// priority. When a better one arrives, the active one gets nothing more, and
// hands over once it has settled what it holds, so that order is kept. In a group
// of a stream that holds for one that has been cancelled too.

func (q *Queue) singleActiveLocked() bool { return q.life != nil && q.life.rules.SingleActive }

// mayReceiveLocked reports whether the consumer is not standing by.
func (c *Consumer) mayReceiveLocked() bool {
	q := c.queue
	return !q.singleActiveLocked() || q.life.active == c && q.life.successor == nil
}

func outranks(a, b *Consumer) bool {
	return b == nil || a.options.Priority > b.options.Priority || a.options.Priority == b.options.Priority && a.arrival < b.arrival
}

// electLocked follows a change among the consumers.
func (q *Queue) electLocked() {
	if !q.singleActiveLocked() {
		return
	}
	life := q.life
	var best *Consumer
	for _, c := range q.consumers {
		if outranks(c, best) {
			best = c
		}
	}
	life.successor = nil
	if active := life.active; active != nil && (active.index != detached || life.cursor != nil) && active != best {
		q.willing.remove(active)
		if active.unsettled > 0 {
			life.successor = best
			return
		}
	}
	if life.active = best; best != nil {
		best.rejoinLocked()
	}
}
