// Package flush defers writes until a batch of work is done.
//
// Code that holds a lock, or that is part of a larger batch, only fills
// buffers and notes them in a List. Whoever began the batch runs the list.
//
// Invariant: a list is run before its goroutine waits for anything, and never
// under a lock.
package flush

// A Flusher starts to write what it has buffered. It does not wait, and an
// empty one costs little.
type Flusher interface{ Flush() }

// A List collects flushers. It belongs to one goroutine, and its zero value is
// ready to use.
type List struct{ due []Flusher }

// Add notes that f has something to write.
func (l *List) Add(f Flusher) {
	if n := len(l.due); n == 0 || l.due[n-1] != f {
		l.due = append(l.due, f)
	}
}

// Empty reports whether Run has nothing to do.
func (l *List) Empty() bool { return len(l.due) == 0 }

// Run flushes, in the order added, and empties the list.
func (l *List) Run() {
	for i, f := range l.due {
		f.Flush()
		l.due[i] = nil
	}
	l.due = l.due[:0]
}
