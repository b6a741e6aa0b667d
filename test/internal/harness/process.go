package harness

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// lifetimeMax turns a hang into a failure: the broker is made to print its
// goroutines and exit, which also frees a client that waits with no deadline.
const lifetimeMax = 4 * time.Minute

var (
	errSilent = errors.New("the broker has not said where it listens")

	listening = regexp.MustCompile(`Kancil is listening on amqp://(\S+:\d+)\s`)
	crashed   = regexp.MustCompile(`(?m)^(panic: |fatal error: |SIGQUIT: |WARNING: DATA RACE)`)
)

// transcript collects what a process prints.
type transcript struct {
	mu   sync.Mutex // guards text
	text bytes.Buffer
}

func (w *transcript) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.Write(p)
}

func (w *transcript) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.String()
}

type process struct {
	cmd            *exec.Cmd
	stdout, stderr transcript
	exited         chan struct{} // closed once cmd.ProcessState and the transcripts are final
}

// spawn takes a lifetime of 0 for the usual one.
func spawn(t testing.TB, launcher, args []string, lifetime time.Duration) *process {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	words := slices.Concat(launcher, []string{self}, args)
	p := &process{cmd: exec.Command(words[0], words[1:]...), exited: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), envAsCommand+"=1", "GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	if _, err := p.cmd.StdinPipe(); err != nil { // cmd holds it open until Wait
		t.Fatal(err)
	}
	if err := p.cmd.Start(); err != nil {
		t.Fatalf("starting the broker: %v", err)
	}
	lifetime = cmp.Or(lifetime, lifetimeMax)
	if _, benchmark := t.(*testing.B); benchmark {
		lifetime *= 5
	}
	watchdog := time.AfterFunc(lifetime, func() { p.signal(syscall.SIGQUIT) })
	go func() {
		_ = p.cmd.Wait() // callers judge cmd.ProcessState
		watchdog.Stop()
		close(p.exited)
	}()
	return p
}

func (p *process) signal(s os.Signal) {
	_ = p.cmd.Process.Signal(s) // fails only after an exit, which wait reports
}

// printed returns the address that follows some words and "://".
func (p *process) printed(words string) string {
	_, rest, _ := strings.Cut(p.stdout.String(), words+"://")
	return rest[:max(0, strings.IndexAny(rest, "/\n"))]
}

func (p *process) output() string { return p.stdout.String() + p.stderr.String() }

// wait returns the exit code, which is -1 after a fatal signal.
func (p *process) wait(t testing.TB) int {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		t.Errorf("the broker is still running after %v", Patience)
		p.signal(syscall.SIGQUIT)
		<-p.exited
	}
	if crashed.MatchString(p.output()) {
		t.Error("the broker panicked, hung or reported a data race")
	}
	return p.cmd.ProcessState.ExitCode()
}

// Restart starts a stopped broker on its data directory and waits until it listens.
func (b *Broker) Restart() {
	b.t.Helper()
	if b.process != nil {
		b.t.Fatal("Restart needs a broker that was stopped")
	}
	p := spawn(b.t, b.Launcher, b.args, b.Lifetime)
	b.process, b.last = p, p
	Eventually(b.t, func() error {
		if match := listening.FindStringSubmatch(p.stdout.String()); match != nil {
			b.Addr, b.TLSAddr, b.HTTPAddr, b.MetricsAddr = match[1], p.printed("listening on amqps"), p.printed("listening on http"), p.printed("metrics on http")
			b.HTTPSAddr, b.MetricsTLSAddr = p.printed("listening on https"), p.printed("metrics on https")
			return nil
		}
		select {
		case <-p.exited:
			b.t.Fatalf("the broker did not start: %v", p.cmd.ProcessState)
		default:
		}
		return errSilent
	})
}

// Log returns what the broker has logged since its last start.
func (b *Broker) Log() string { return b.last.stderr.String() }

// Signal sends a signal that the broker survives.
func (b *Broker) Signal(s os.Signal) { b.process.signal(s) }

// Running reports whether the broker has been started, and not stopped since.
func (b *Broker) Running() bool { return b.process != nil }

// Freeze suspends the broker. Its sockets stay open, and it notices nothing until Thaw.
func (b *Broker) Freeze() { b.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen broker go on.
func (b *Broker) Thaw() { b.Signal(syscall.SIGCONT) }

// AwaitExit waits for a broker that stops by itself, and returns its exit code.
func (b *Broker) AwaitExit() int {
	b.t.Helper()
	p := b.process
	b.process = nil
	return p.wait(b.t)
}

// Terminate sends SIGTERM and waits for the broker to exit, with status 0.
func (b *Broker) Terminate() {
	b.t.Helper()
	b.Thaw()
	b.stop(syscall.SIGTERM, 0)
}

// Kill ends the broker with no warning.
func (b *Broker) Kill() {
	b.t.Helper()
	b.stop(syscall.SIGKILL, -1)
}

func (b *Broker) stop(s os.Signal, wantCode int) {
	b.t.Helper()
	p := b.process
	b.process = nil
	p.signal(s)
	if code := p.wait(b.t); code != wantCode {
		b.t.Errorf("the broker's exit code after signal %q is %d, want %d", s, code, wantCode)
	}
	b.t.Cleanup(func() {
		if b.t.Failed() {
			b.t.Logf("%s printed:\n%s", cmp.Or(b.Name, "the broker"), p.output())
		}
	})
}

// RunTwin runs a second broker with the same arguments, and waits for it to exit.
func (b *Broker) RunTwin() (output string, exitCode int) {
	b.t.Helper()
	p := spawn(b.t, b.Launcher, b.args, b.Lifetime)
	exitCode = p.wait(b.t)
	return p.output(), exitCode
}
