package proxy

import (
	"maps"
	"time"

	"github.com/kancilmq/kancil/internal/flush"
)

// A host that is new, or has lost a link, does not yet have all consumers. What
// would be wrong without them waits until their nodes are back, or are down.
const (
	// graceForCalls is for those that could delete a queue, or take a consumer's place.
	graceForCalls = 3 * time.Second
	// graceForMessages is for those that would expire or overflow. A node that is up needs far less.
	graceForMessages = 200 * time.Millisecond
	gracePause       = 5 * time.Millisecond
)

// Expect says that a node may have consumers to attach again.
func (h *Host) Expect(node uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.expected[node] = time.Now()
	h.expecting.Store(true)
}

func (h *Host) arrived(node uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.expected, node)
}

// awaitConsumers waits for each expected node, up to some time after it was first missed.
func (g *guest) awaitConsumers(grace time.Duration, due *flush.List) {
	for g.expecting.Load() && !g.out.isClosed() {
		g.mu.Lock()
		maps.DeleteFunc(g.expected, func(_ uint64, since time.Time) bool { return time.Since(since) > graceForCalls })
		expected := maps.Clone(g.expected)
		g.expecting.Store(len(expected) > 0)
		g.mu.Unlock()
		maps.DeleteFunc(expected, func(node uint64, since time.Time) bool { return time.Since(since) > grace || !g.engine.Online(node) })
		if len(expected) == 0 {
			return
		}
		due.Run()
		time.Sleep(gracePause)
	}
}

// sure waits for the consumers, and reports whether the link has lasted.
func (g *guest) sure(due *flush.List) bool {
	g.awaitConsumers(graceForCalls, due)
	return !g.out.isClosed()
}
