package mesh

import (
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/listen"
)

const warningInterval = 10 * time.Second

// A refusalLog keeps a node that redials for ever from flooding the log.
type refusalLog struct {
	logger *slog.Logger
	// These are apart so that a port scanner cannot hide a wrong secret.
	untrusted, other throttle
}

func (r *refusalLog) add(peer net.Addr, cause error) {
	const message = "cluster connection refused"
	kind := &r.other
	switch {
	case errors.Is(cause, ErrUntrusted):
		kind = &r.untrusted
	case listen.IsHangUp(cause):
		r.logger.Debug(message, "peer", peer.String(), "cause", cause)
		return
	}
	if skipped, ok := kind.pass(); ok {
		r.logger.Warn(message, "peer", peer.String(), "cause", cause, "unlogged_before", skipped)
	}
}

// A throttle passes one event in each warningInterval.
type throttle struct {
	mu      sync.Mutex // guards the rest
	next    time.Time
	skipped int
}

func (t *throttle) pass() (skipped int, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if now.Before(t.next) {
		t.skipped++
		return 0, false
	}
	skipped, t.skipped, t.next = t.skipped, 0, now.Add(warningInterval)
	return skipped, true
}
