// Package harness runs the broker as a separate process, for tests that see it
// only as its users do: through a socket, signals and a data directory.
//
// The process is the test binary itself, run again as the kancil command. So
// there is no build step, go test's cache sees every change to the broker, and
// -race covers the broker too.
//
// With KANCIL_TEST_URI set, tests use the broker at that address instead, which
// is how they are checked against RabbitMQ. They log in as guest and leave their
// queues behind, so give them a broker that you can throw away.
package harness

import (
	"crypto/rand"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/internal/cli"
)

const (
	envURI       = "KANCIL_TEST_URI"
	envAsCommand = "KANCIL_TEST_AS_COMMAND"
)

// Patience is how long a test waits for an event. Only a failing test spends it.
const Patience = 30 * time.Second

// Main is the TestMain of every package that uses the harness.
func Main(m *testing.M) {
	if os.Getenv(envAsCommand) == "" {
		os.Exit(m.Run())
	}
	// The test holds the other end of standard input, so a broker never
	// outlives a test that crashed or timed out.
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // an error means the same as the end
		os.Exit(1)
	}()
	os.Exit(cli.Main())
}

// Broker is the broker of one test.
type Broker struct {
	// Addr is the HOST:PORT of the AMQP listener. It changes at each start.
	Addr string
	// The others are empty unless the broker has such a listener. Of an external
	// broker they are unknown.
	TLSAddr, HTTPAddr, HTTPSAddr, MetricsAddr, MetricsTLSAddr string
	// DataDir is empty for an external broker.
	DataDir string
	// These are empty unless it is a node of a cluster.
	Name, ClusterAddr string

	// Launcher, if set, is a command that the broker's is appended to. It must
	// replace itself with that, as nsenter does, for signals to arrive.
	Launcher []string
	// Lifetime, if set, takes the place of the few minutes after which a process counts as hung.
	Lifetime time.Duration

	t       testing.TB
	args    []string
	last    *process // the one that runs, or ran last
	process *process // nil while stopped, and for an external broker
}

// External reports whether KANCIL_TEST_URI names the broker under test.
func External() bool { return os.Getenv(envURI) != "" }

// KancilOnly skips a test of something that RabbitMQ does differently.
func KancilOnly(t testing.TB, difference string) {
	t.Helper()
	if External() {
		t.Skipf("%s is set, and %s", envURI, difference)
	}
}

// Start returns a broker with default settings, which may be the external one.
func Start(t testing.TB) *Broker {
	t.Helper()
	if Clustered() {
		addr, httpAddr, _ := strings.Cut(os.Getenv(envNode), " ")
		return &Broker{t: t, Addr: addr, HTTPAddr: httpAddr}
	}
	if !External() {
		return StartProcess(t)
	}
	uri, err := amqp.ParseURI(os.Getenv(envURI))
	if err != nil {
		t.Fatalf("%s: %v", envURI, err)
	}
	return &Broker{t: t, Addr: net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))}
}

// StartProcess starts a broker on an empty data directory, with the given lines
// as its configuration file. When the test ends the broker must stop cleanly.
func StartProcess(t testing.TB, config ...string) *Broker {
	t.Helper()
	b := Prepare(t, config...)
	b.Restart()
	return b
}

// Prepare is StartProcess without the start, which is left to Restart or RunTwin.
func Prepare(t testing.TB, config ...string) *Broker {
	t.Helper()
	if KancilOnly(t, "this test controls the broker's process"); Clustered() {
		t.Skip("this test controls the broker's process")
	}
	dir := t.TempDir()
	b := &Broker{t: t, DataDir: filepath.Join(dir, "data")}
	b.args = []string{"serve", "--data-dir", b.DataDir, "--amqp-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0", "--metrics-addr", "127.0.0.1:0"}
	if len(config) > 0 {
		b.Configure(config...)
	}
	t.Cleanup(func() {
		if b.process != nil {
			b.Terminate()
		}
	})
	return b
}

// ConfigFile writes one with the given lines, and returns its path.
func ConfigFile(t testing.TB, lines ...string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "kancil.conf")
	if err := os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

// Configure replaces the lines of the configuration file, from the next start on.
func (b *Broker) Configure(config ...string) {
	b.t.Helper()
	b.SetFlag("--config", ConfigFile(b.t, config...))
}

// SetFlag gives a flag a value from the next start on. An empty one removes the flag.
func (b *Broker) SetFlag(flag, value string) {
	if i := slices.Index(b.args, flag); i >= 0 {
		b.args = slices.Delete(b.args, i, i+2)
	}
	if value != "" {
		b.args = append(b.args, flag, value)
	}
}

// Dial opens a socket to the AMQP listener.
func (b *Broker) Dial() (net.Conn, error) { return net.DialTimeout("tcp", b.Addr, Patience) }

// URI returns the address with which guest logs in to the default virtual host.
func (b *Broker) URI() string { return "amqp://guest:guest@" + b.Addr + "/" }

// Name returns a queue or exchange name that no other test uses.
func Name(prefix string) string { return prefix + "-" + rand.Text()[:10] }

// Eventually polls for a state that the broker reaches without telling anyone.
// The check returns nil once it holds.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}
