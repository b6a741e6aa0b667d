//go:build faults && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

const envInside = "KANCIL_TEST_IN_NAMESPACES"

func TestMain(m *testing.M) {
	if os.Getenv(envInside) != "" {
		harness.Main(m)
	}
	if err := runInNamespaces(); err != nil {
		fmt.Fprintln(os.Stderr, "the fault run, which needs iproute2, util-linux and the right to make a user namespace, has failed:", err)
		os.Exit(1)
	}
}

// runInNamespaces runs the tests again with a network and process numbers of their
// own. When that process ends the kernel removes every node, frozen or not, and every link.
func runInNamespaces() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "kancil-faults-")
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	unshare := []string{"--user", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child", self}
	cmd := exec.CommandContext(ctx, "unshare", append(unshare, os.Args[1:]...)...)
	cmd.Env = append(os.Environ(), envInside+"=1", "TMPDIR="+dir, "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return errors.Join(cmd.Run(), os.RemoveAll(dir))
}

// A network gives each node a namespace, with one link to the test's. The test
// routes between them, so it can drop their packets without a word to either, and
// its clients always reach every node.
type network struct {
	t     *testing.T
	hosts map[*harness.Broker]string
	cuts  [][]string // the rules in force
}

// isolate moves the nodes of a cluster that has yet to start.
func isolate(t *testing.T, c *harness.Cluster) *network {
	w := &network{t: t, hosts: map[*harness.Broker]string{}}
	for i, n := range c.Nodes {
		// A namespace lasts for as long as some process is in it.
		keeper := exec.CommandContext(t.Context(), "sleep", "infinity")
		keeper.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		expect.Must(t, keeper.Start())
		t.Cleanup(func() { _ = keeper.Wait() }) // it has been killed
		pid, subnet := strconv.Itoa(keeper.Process.Pid), fmt.Sprintf("192.168.%d.", i+1)
		router, host := subnet+"1", subnet+"2"
		n.Launcher = []string{"nsenter", "--target", pid, "--net"}
		w.ip(nil, "link", "add", "name", n.Name, "type", "veth", "peer", "name", "uplink", "netns", pid)
		w.ip(nil, "address", "add", router+"/24", "dev", n.Name)
		w.ip(nil, "link", "set", "dev", n.Name, "up")
		w.ip(n.Launcher, "address", "add", host+"/24", "dev", "uplink")
		w.ip(n.Launcher, "link", "set", "dev", "uplink", "up")
		w.ip(n.Launcher, "link", "set", "dev", "lo", "up")
		w.ip(n.Launcher, "route", "add", "default", "via", router)
		w.hosts[n], n.ClusterAddr = host, host+":25672"
		n.SetFlag("--amqp-addr", host+":5672")
		n.SetFlag("--http-addr", host+":15672")
	}
	c.ListPeers()
	return w
}

// becomeRouter refuses to touch a network that anything else could be using.
func becomeRouter(t *testing.T) {
	interfaces, err := net.Interfaces()
	expect.Must(t, err)
	if slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 }) {
		t.Fatalf("this is not a new network namespace; unset %s, and give -count no more than 1", envInside)
	}
	// The reverse path filter would make a cut in one direction into one in both.
	for setting, value := range map[string]string{"ip_forward": "1", "conf/all/rp_filter": "0", "conf/default/rp_filter": "0"} {
		expect.Must(t, os.WriteFile("/proc/sys/net/ipv4/"+setting, []byte(value), 0))
	}
	(&network{t: t}).ip(nil, "link", "set", "dev", "lo", "up")
}

func (w *network) ip(launcher []string, args ...string) {
	w.t.Helper()
	words := slices.Concat(launcher, []string{"ip"}, args)
	if output, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
		w.t.Fatalf("%s: %v: %s", strings.Join(words, " "), err, output)
	}
}

// cut drops the packets from some nodes to others, and not those that go back.
func (w *network) cut(senders, receivers []*harness.Broker) {
	for _, from := range senders {
		for _, to := range receivers {
			rule := []string{"from", w.hosts[from], "to", w.hosts[to], "blackhole"}
			w.ip(nil, append([]string{"rule", "add"}, rule...)...)
			w.cuts = append(w.cuts, rule)
		}
	}
}

func (w *network) heal() {
	for _, rule := range w.cuts {
		w.ip(nil, append([]string{"rule", "delete"}, rule...)...)
	}
	w.cuts = nil
}
