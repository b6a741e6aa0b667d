// Package ctl_test types commands at kancil ctl, peek, redrive and the links.
//
// With KANCIL_TEST_HTTP_URL and KANCIL_TEST_URI set, the scripts use that broker
// instead of starting one, which is how they are checked against RabbitMQ. They
// log in as guest and may leave things behind, so give them a fresh broker.
package ctl_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/kancilmq/kancil/internal/cli"
	"github.com/kancilmq/kancil/test/internal/harness"
)

const envURL, envURI = "KANCIL_TEST_HTTP_URL", "KANCIL_TEST_URI"

func external() bool { return os.Getenv(envURL) != "" }

// TestMain puts the binary on the scripts' PATH under each of its names.
func TestMain(m *testing.M) {
	main := func() { os.Exit(cli.Main()) }
	testscript.Main(m, map[string]func(){
		"kancil": main, "rabbitmqctl": main, "rabbitmq-diagnostics": main, "rabbitmq-plugins": main, "rabbitmq-upgrade": main,
	})
}

// TestScripts runs testdata/*.txtar. [kancil] holds unless the broker is
// external, and these commands join testscript's:
//
//	serve                     start a broker; set $URL, $AMQP, and what the tools read
//	addresses                 set $HOST and $PORT for serve-cluster, $PEER to n1's address, and $SPARE to a free one
//	mock                      the same for a mock; see mock_test.go
//	exits CODE PROGRAM ARG..  run a program, which must exit with CODE
//	until REGEXP PROGRAM ARG..  run it until its output matches, as RabbitMQ's statistics lag
//	[!] eventually PROGRAM ARG..  run it until it succeeds, or fails
//	capture NAME REGEXP       set $NAME to the first group's match in the last output
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("KANCIL_URI", "no broker was started") // never the default port
			env.Setenv("KANCIL_DATA_DIR", env.WorkDir+string(os.PathSeparator)+"data")
			return nil
		},
		Condition: func(condition string) (bool, error) {
			if condition != "kancil" {
				return false, fmt.Errorf("unknown condition %q", condition)
			}
			return !external(), nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"serve": serve, "addresses": addresses, "mock": serveMock, "exits": exits, "until": until, "eventually": eventually, "capture": capture,
		},
	})
}

func serve(ts *testscript.TestScript, _ bool, _ []string) {
	if external() {
		if os.Getenv(envURI) == "" {
			ts.Fatalf("set %s too, to the same broker's AMQP address", envURI)
		}
		ts.Setenv("KANCIL_URL", os.Getenv(envURL))
		ts.Setenv("URL", os.Getenv(envURL))
		ts.Setenv("AMQP", strings.TrimSuffix(os.Getenv(envURI), "/"))
		return
	}
	const anyPort = "127.0.0.1:0"
	cmd := exec.Command("kancil", "serve", "--data-dir", ts.Getenv("KANCIL_DATA_DIR"),
		"--amqp-addr", anyPort, "--http-addr", anyPort, "--metrics-addr", anyPort)
	var log bytes.Buffer
	cmd.Stderr = &log
	stdout, err := cmd.StdoutPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	ts.Defer(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // it was killed, or the script stopped it
		ts.Logf("the broker logged:\n%s", &log)
	})
	defer time.AfterFunc(harness.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		switch address := strings.TrimPrefix(lines.Text(), "Kancil is listening on "); {
		case strings.HasPrefix(address, "amqp://"):
			ts.Setenv("AMQP", address)
		case strings.HasPrefix(address, "http://"):
			ts.Setenv("URL", address)
			return
		}
	}
	ts.Fatalf("the broker did not start")
}

// addresses keeps below the ports that the system gives out.
func addresses(ts *testscript.TestScript, _ bool, _ []string) {
	const peerOffset = 20_000
	host, port := harness.Loopback(), 7000+10*rand.IntN(500)
	ts.Setenv("HOST", host)
	ts.Setenv("PORT", strconv.Itoa(port))
	ts.Setenv("PEER", host+":"+strconv.Itoa(port+peerOffset))
	ts.Setenv("SPARE", host+":"+strconv.Itoa(port+peerOffset+3))
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

func until(ts *testscript.TestScript, _ bool, args []string) {
	wanted := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		ts.Check(ts.Exec(args[1], args[2:]...))
		if wanted.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("the output never matched %q", args[0])
}

func eventually(ts *testscript.TestScript, fails bool, args []string) {
	for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if (ts.Exec(args[0], args[1:]...) != nil) == fails {
			return
		}
	}
	ts.Fatalf("its exit status never changed")
}

func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("the output does not match %q", args[1])
	}
	ts.Setenv(args[0], match[1])
}
