package perf

import (
	"context"
	"math"
	"sync"
	"time"
)

// settledStamp marks a message that was settled ahead of an older one.
const settledStamp time.Duration = -1

// confirmWindow is a producer's unconfirmed messages. One goroutine adds and
// waits; another settles and wakes.
type confirmWindow struct {
	size    int // 0 if confirms are off
	changed chan struct{}

	mu          sync.Mutex // guards the rest
	firstTag    uint64     // of stamps[0]
	stamps      []time.Duration
	unconfirmed int
}

func newConfirmWindow(size int) *confirmWindow {
	return &confirmWindow{size: size, changed: make(chan struct{}, 1), firstTag: 1}
}

func (w *confirmWindow) add(stamps []time.Duration) {
	if w.size == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stamps = append(w.stamps, stamps...)
	w.unconfirmed += len(stamps)
}

// settle moves the stamps that a confirm covers to settled, and counts them.
func (w *confirmWindow) settle(tag uint64, multiple bool, settled *stampRuns) (count int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if tag < w.firstTag || tag-w.firstTag >= uint64(len(w.stamps)) {
		return 0
	}
	covered := w.stamps[:tag-w.firstTag+1]
	if !multiple {
		covered = covered[len(covered)-1:]
	}
	for i, stamp := range covered {
		if stamp != settledStamp {
			settled.add(stamp)
			covered[i] = settledStamp
			count++
		}
	}
	w.unconfirmed -= int(count)
	for len(w.stamps) > 0 && w.stamps[0] == settledStamp {
		w.stamps = w.stamps[1:]
		w.firstTag++
	}
	return count
}

func (w *confirmWindow) wake() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// awaitRoom returns how many messages may be sent; 0 only once ctx has ended.
func (w *confirmWindow) awaitRoom(ctx context.Context) int64 {
	if w.size == 0 {
		return math.MaxInt64
	}
	return w.await(ctx, 1)
}

func (w *confirmWindow) awaitEmpty(ctx context.Context) { w.await(ctx, w.size) }

func (w *confirmWindow) await(ctx context.Context, wanted int) (room int64) {
	for {
		w.mu.Lock()
		free := w.size - w.unconfirmed
		w.mu.Unlock()
		if free >= wanted {
			return int64(free)
		}
		select {
		case <-w.changed:
		case <-ctx.Done():
			return 0
		}
	}
}
