package broker

import "sync"

// A worklist hands items to one goroutine. Adding never waits, so it may be
// done under a queue's lock.
type worklist[T any] struct {
	bell    chan struct{}
	closing chan struct{}
	worker  sync.WaitGroup

	mu    sync.Mutex
	items []T
}

func newWorklist[T any]() *worklist[T] {
	return &worklist[T]{bell: make(chan struct{}, 1), closing: make(chan struct{})}
}

func (w *worklist[T]) add(items ...T) {
	w.mu.Lock()
	w.items = append(w.items, items...)
	w.mu.Unlock()
	select {
	case w.bell <- struct{}{}:
	default:
	}
}

func (w *worklist[T]) take() (items []T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	items, w.items = w.items, nil
	return items
}

// start passes work the items that have gathered, again and again, until stop.
func (w *worklist[T]) start(work func([]T)) {
	w.worker.Go(func() {
		for {
			select {
			case <-w.closing:
				return
			case <-w.bell:
				work(w.take())
			}
		}
	})
}

func (w *worklist[T]) stop() {
	close(w.closing)
	w.worker.Wait()
}
