package broker

import (
	"sync"

	"github.com/kancilmq/kancil/internal/flush"
)

// A tally is the confirmer of a publisher that waits for its messages.
type tally struct {
	mu        sync.Mutex
	changed   sync.Cond
	confirmed uint64
	failed    bool
	abandoned bool
}

func (t *tally) confirms() *confirms {
	t.changed.L = &t.mu
	return &confirms{confirmer: t}
}

// Confirm implements Confirmer.
func (t *tally) Confirm(_, last uint64, ok bool, _ *flush.List) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.confirmed, t.failed = last, t.failed || !ok
	t.changed.Broadcast()
}

// abandon ends the wait, and any later one, with a failure.
func (t *tally) abandon() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.abandoned = true
	t.changed.Broadcast()
}

// await sends what is staged, and reports whether all since the last call is safe.
func (t *tally) await(s *staging) (safe bool) {
	s.flush()
	s.due.Run()
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.confirmed < s.confirms.numbered && !t.abandoned {
		t.changed.Wait()
	}
	safe, t.failed = !t.failed && t.confirmed >= s.confirms.numbered, false
	return safe
}
