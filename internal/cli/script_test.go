package cli

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"kancil": func() { os.Exit(Main()) }})
}

// TestScripts runs testdata/*.txtar, with these commands besides testscript's:
//
//	serve [FLAG...]      start a broker named "broker", and point $KANCIL_URI at it
//	start NAME ARG...    start kancil ARG... with an input that stays open
//	feed NAME LINE       write a line to its input
//	await NAME REGEXP    wait until its standard output matches
//	signal NAME SIGNAL   send it INT or TERM
//	[!] finish NAME      wait for its exit, and expose its stdout and stderr
//	! unread ARG...      run kancil ARG... into a pipe that nobody reads
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv(uriVariable, "no broker was started") // never the default port
			env.Values[processesKey{}] = map[string]*process{}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"serve":  scriptServe,
			"start":  func(ts *testscript.TestScript, _ bool, args []string) { start(ts, args[0], nil, args[1:]) },
			"feed":   scriptFeed,
			"await":  func(ts *testscript.TestScript, _ bool, args []string) { processesOf(ts)[args[0]].await(ts, args[1]) },
			"signal": scriptSignal,
			"finish": func(ts *testscript.TestScript, neg bool, args []string) { processesOf(ts)[args[0]].finish(ts, neg) },
			"unread": scriptUnread,
		},
	})
}

const eventDeadline = time.Minute

type processesKey struct{}

func processesOf(ts *testscript.TestScript) map[string]*process {
	processes, _ := ts.Value(processesKey{}).(map[string]*process)
	return processes
}

// process is a kancil command in the background.
type process struct {
	cmd    *exec.Cmd
	input  *os.File
	wrote  chan struct{}
	exited chan struct{}
	stderr bytes.Buffer // read only once exited

	mu     sync.Mutex
	stdout []byte
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stdout = append(p.stdout, b...)
	select {
	case p.wrote <- struct{}{}:
	default:
	}
	return len(b), nil
}

func start(ts *testscript.TestScript, name string, stdout *os.File, args []string) *process {
	p := &process{cmd: exec.Command("kancil", args...), wrote: make(chan struct{}, 1), exited: make(chan struct{})}
	stdin, input, err := os.Pipe()
	ts.Check(err)
	p.input, p.cmd.Dir = input, ts.MkAbs(".")
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = stdin, p, &p.stderr
	if stdout != nil {
		p.cmd.Stdout = stdout
	}
	for _, variable := range []string{uriVariable, "HOME", "GOMEMLIMIT", "GOCOVERDIR"} {
		p.cmd.Env = append(p.cmd.Env, variable+"="+ts.Getenv(variable))
	}
	ts.Check(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // finish reads the status
		close(p.exited)
	}()
	ts.Defer(func() {
		_ = p.cmd.Process.Kill()
		<-p.exited
		_, _ = stdin.Close(), input.Close()
	})
	processesOf(ts)[name] = p
	return p
}

func (p *process) await(ts *testscript.TestScript, pattern string) [][]byte {
	wanted, deadline := regexp.MustCompile("(?m)"+pattern), time.After(eventDeadline)
	for exited := false; ; {
		p.mu.Lock()
		match := wanted.FindSubmatch(p.stdout)
		p.mu.Unlock()
		if match != nil {
			return match
		}
		if exited {
			ts.Fatalf("exited without writing %q: %s", pattern, &p.stderr)
		}
		select {
		case <-p.wrote:
		case <-p.exited:
			exited = true
		case <-deadline:
			ts.Fatalf("never wrote %q", pattern)
		}
	}
}

func (p *process) finish(ts *testscript.TestScript, wantFailure bool) {
	select {
	case <-p.exited:
	case <-time.After(eventDeadline):
		ts.Fatalf("still running")
	}
	_, err := ts.Stdout().Write(p.stdout)
	ts.Check(err)
	_, err = ts.Stderr().Write(p.stderr.Bytes())
	ts.Check(err)
	want := 0
	if wantFailure {
		want = 1
	}
	if p.cmd.ProcessState.ExitCode() != want {
		ts.Fatalf("%v, want exit status %d", p.cmd.ProcessState, want)
	}
}

func scriptServe(ts *testscript.TestScript, _ bool, args []string) {
	if len(args) == 0 {
		args = []string{"--data-dir", "data", "--amqp-addr", "127.0.0.1:0"}
	}
	p := start(ts, "broker", nil, append([]string{"serve", "--http-addr", "none", "--metrics-addr", "none"}, args...))
	addr := string(p.await(ts, `^Kancil is listening on amqp://(\S+)\n`)[1])
	ts.Setenv("ADDR", addr)
	ts.Setenv(uriVariable, "amqp://"+addr)
}

func scriptFeed(ts *testscript.TestScript, _ bool, args []string) {
	_, err := processesOf(ts)[args[0]].input.WriteString(args[1] + "\n")
	ts.Check(err)
}

func scriptSignal(ts *testscript.TestScript, _ bool, args []string) {
	signals := map[string]os.Signal{"INT": os.Interrupt, "TERM": syscall.SIGTERM}
	ts.Check(processesOf(ts)[args[0]].cmd.Process.Signal(signals[args[1]]))
}

func scriptUnread(ts *testscript.TestScript, neg bool, args []string) {
	reader, writer, err := os.Pipe()
	ts.Check(err)
	ts.Check(reader.Close())
	p := start(ts, "unread", writer, args)
	ts.Check(writer.Close())
	p.finish(ts, neg)
}
