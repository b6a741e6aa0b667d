//go:build !linux

package perf

import (
	"context"
	"time"
)

// preciseTimer is the runtime's timer, on systems that have no timerfd.
type preciseTimer struct {
	done <-chan struct{}
}

// newPreciseTimer returns a timer whose sleeps end early once ctx has ended.
func newPreciseTimer(ctx context.Context) (*preciseTimer, error) {
	return &preciseTimer{done: ctx.Done()}, nil
}

func (t *preciseTimer) sleep(d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-t.done:
		}
	}
	return nil
}

func (*preciseTimer) close() {}
