package harness

import (
	"os"
	"testing"
)

// A Run is a kancil command other than the broker.
type Run struct {
	t       testing.TB
	process *process
}

// Command starts one, which does not outlive the test.
func Command(t testing.TB, args ...string) *Run {
	t.Helper()
	r := &Run{t, spawn(t, nil, args, 0)}
	t.Cleanup(func() {
		r.Signal(os.Kill)
		<-r.process.exited
	})
	return r
}

// Signal sends a signal, unless the command has exited.
func (r *Run) Signal(s os.Signal) { r.process.signal(s) }

// Output returns what it has printed so far, standard output first.
func (r *Run) Output() string { return r.process.output() }

// Wait returns all that it printed, and its exit code.
func (r *Run) Wait() (output string, exitCode int) {
	r.t.Helper()
	exitCode = r.process.wait(r.t)
	return r.Output(), exitCode
}
