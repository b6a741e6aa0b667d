package simulation

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"

	"github.com/kancilmq/kancil/internal/store"
)

// confirmWithin is the promise to the clients of the nodes that have not failed.
const confirmWithin = 2 * time.Second

// readAlone stands for the stream in the deliveries to those who are in no group.
const readAlone = "read alone"

// A history is what the clients have seen, and the checker of the promises.
type history struct {
	// strict is set while at most one node is disturbed.
	strict atomic.Bool

	mu       sync.Mutex
	messages []*message
	byPlace  map[place]*message
	bindings []string
	gone     []string // queues
	found    []string
	slowest  time.Duration
}

type message struct {
	id       int
	by       *client
	ends     []string
	sentAt   time.Time
	answered bool
	safe     bool

	places       map[string]store.Seq
	unflagged    map[string]int
	acknowledged map[string]bool
}

// A place is a message's number in a queue, which in a stream clients see as its offset.
type place struct {
	queue string
	seq   store.Seq
}

func newHistory() *history { return &history{byPlace: map[place]*message{}} }

func (h *history) violate(format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.violateLocked(format, args...)
}

func (h *history) violateLocked(format string, args ...any) {
	h.found = append(h.found, time.Now().Format("04:05.000 ")+fmt.Sprintf(format, args...))
}

// disturb notes something that only the clients of a failed node may see.
func (h *history) disturb(p *process, format string, args ...any) {
	if h.strict.Load() && !p.disturbed.Load() {
		h.violate("on "+p.machine.name+", which is sound, "+format, args...)
	}
}

func (h *history) publish(by *client, ends []string) *message {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := &message{id: len(h.messages), by: by, ends: ends, sentAt: time.Now(),
		places: map[string]store.Seq{}, unflagged: map[string]int{}, acknowledged: map[string]bool{}}
	h.messages = append(h.messages, m)
	return m
}

func (h *history) answer(m *message, safe bool) {
	p, took := m.by.process, time.Since(m.sentAt)
	if !safe && !slices.Contains(m.ends, limited) {
		h.disturb(p, "message %d is nacked", m.id)
	}
	if took > confirmWithin {
		h.disturb(p, "message %d is answered after %v", m.id, took)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if m.answered, m.safe = true, safe && !p.dead.Load(); !p.disturbed.Load() {
		h.slowest = max(h.slowest, took)
	}
}

func (h *history) unanswered() (count int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range h.messages {
		if !m.answered && !m.by.process.dead.Load() {
			count++
		}
	}
	return count
}

// exact reports whether a queue gets each message once, and keeps it in one place.
// Moves between queues are at least once, and a retry is a move.
func exact(queue string) bool { return queue != dead && queue != later && queue != retrying }

func (h *history) deliver(d *delivery) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m, queue := h.messages[d.id], d.queue
	if queue == readAlone {
		queue = stream
	} else if !d.Redelivered && queue != dead && queue != later {
		if m.unflagged[queue]++; m.unflagged[queue] > 1 {
			h.violateLocked("message %d comes from %s again, and is not flagged", m.id, queue)
		}
	}
	if !exact(queue) {
		return
	}
	if seq, seen := m.places[queue]; seen && seq != d.Seq {
		h.violateLocked("message %d is in %s twice, at %d and %d", m.id, queue, seq, d.Seq)
	}
	if other := h.byPlace[place{queue, d.Seq}]; other != nil && other != m {
		h.violateLocked("messages %d and %d have both been delivered as number %d of %s", other.id, m.id, d.Seq, queue)
	}
	m.places[queue], h.byPlace[place{queue, d.Seq}] = d.Seq, m
}

func (h *history) acknowledge(d delivery) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.messages[d.id].acknowledged[d.queue] = true
}

func (h *history) bound(key string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.bindings = append(h.bindings, key)
}

func (h *history) deleted(queue string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.gone = append(h.gone, queue)
}

func (h *history) checkDefinitions(node string, v *catalog.VHost) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, name := range h.gone {
		if v.Find(name) != nil {
			h.violateLocked("%s was deleted, and %s has it", name, node)
		}
	}
	bound := map[string]bool{}
	for _, b := range v.Find(keyed).Incoming() {
		bound[b.Key] = true
	}
	for _, key := range h.bindings {
		if !bound[key] {
			h.violateLocked("binding %s was confirmed, and %s lacks it", key, node)
		}
	}
}

// checkNothingLost is for when the queues are empty. Only an ack may have taken a
// confirmed message, and each client's are in the order that it sent them.
func (h *history) checkNothingLost() {
	h.mu.Lock()
	defer h.mu.Unlock()
	type flow struct {
		by    *client
		queue string
	}
	latest, confirmed := map[flow]*message{}, 0
	for _, m := range h.messages {
		for _, queue := range m.ends {
			if m.safe && !m.acknowledged[queue] {
				h.violateLocked("message %d for %s was confirmed and lost", m.id, queue)
			}
		}
		for queue, seq := range m.places {
			if before := latest[flow{m.by, queue}]; before != nil && before.places[queue] > seq {
				h.violateLocked("message %d has overtaken %d in %s", m.id, before.id, queue)
			}
			latest[flow{m.by, queue}] = m
		}
		if m.safe {
			confirmed++
		}
	}
	if confirmed == 0 {
		h.violateLocked("no message was confirmed, so nothing has been checked")
	}
}

func (h *history) violations() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.found
}

func (h *history) summary() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return fmt.Sprintf("%d messages, %d bindings; the slowest answer on a sound node took %v", len(h.messages), len(h.bindings), h.slowest)
}
