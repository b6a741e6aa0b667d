package meshtest

import (
	"sync"
	"time"
)

// A signal is a condition on Net.mu whose wait can end at a given time.
type signal struct{ sync.Cond }

// waitLocked returns after a Broadcast, or at the earlier of two times. The
// zero time is never.
func (s *signal) waitLocked(a, b time.Time) {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		a = b
	}
	if !a.IsZero() {
		defer time.AfterFunc(time.Until(a), s.ring).Stop()
	}
	s.Wait()
}

// ring takes the lock so that it cannot come before the wait that it is to end.
func (s *signal) ring() {
	s.L.Lock()
	defer s.L.Unlock()
	s.Broadcast()
}

func hasPassed(t time.Time) bool { return !t.IsZero() && !time.Now().Before(t) }
