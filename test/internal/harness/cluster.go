package harness

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// envNode has the AMQP and HTTP addresses of the node that Start returns in a rerun.
const envNode = "KANCIL_TEST_NODE"

// Clustered reports whether the test is being rerun through a cluster.
func Clustered() bool { return os.Getenv(envNode) != "" }

// A Cluster is the nodes of one test, which are called n1, n2 and so on.
type Cluster struct {
	Nodes []*Broker
	// Secret is the path of the file that has it.
	Secret string

	t      testing.TB
	config []string
	host   string
}

// StartCluster starts some nodes, each with the given lines as its configuration
// file, and waits until all serve.
func StartCluster(t testing.TB, size int, config ...string) *Cluster {
	t.Helper()
	c := PrepareCluster(t, size, config...)
	for _, node := range c.Nodes {
		node.Restart()
	}
	for _, node := range c.Nodes {
		node.AwaitReady()
	}
	return c
}

// PrepareCluster is StartCluster without the start.
func PrepareCluster(t testing.TB, size int, config ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, config: config, host: "127.0.0.1", Secret: filepath.Join(t.TempDir(), "secret")}
	if runtime.GOOS == "linux" { // where an address of its own keeps others from its ports
		c.host = fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(254), rand.IntN(256), 1+rand.IntN(254))
	}
	if err := os.WriteFile(c.Secret, []byte(Name("a secret for a test")), 0o600); err != nil {
		t.Fatal(err)
	}
	var peers []string
	for range size {
		node := c.Add()
		peers = append(peers, node.Name+"="+node.ClusterAddr)
	}
	for _, node := range c.Nodes {
		node.SetFlag("--cluster-peers", strings.Join(peers, ","))
	}
	return c
}

// Add prepares one more node, which has no list of peers.
func (c *Cluster) Add() *Broker {
	c.t.Helper()
	node := Prepare(c.t, c.config...)
	for node.ClusterAddr == "" || slices.ContainsFunc(c.Nodes, func(b *Broker) bool { return b.ClusterAddr == node.ClusterAddr }) {
		free, err := net.Listen("tcp", net.JoinHostPort(c.host, "0"))
		if err != nil {
			c.t.Fatal(err)
		}
		node.ClusterAddr = free.Addr().String()
		_ = free.Close() // it was only for the number
	}
	node.Name = "n" + strconv.Itoa(len(c.Nodes)+1)
	node.SetFlag("--node-name", node.Name)
	node.SetFlag("--cluster-addr", node.ClusterAddr)
	node.SetFlag("--cluster-secret-file", c.Secret)
	c.Nodes = append(c.Nodes, node)
	return node
}

// AwaitReady waits until a node takes clients.
func (b *Broker) AwaitReady() {
	b.t.Helper()
	Eventually(b.t, func() error {
		response, err := http.Get("http://" + b.HTTPAddr + "/api/health/checks/ready-to-serve-clients")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK { // the body is only for the message
			return fmt.Errorf("node %s is not ready: %s", b.Name, body)
		}
		return nil
	})
}

// RerunThroughCluster runs the package's tests again, but for those that control
// the broker's process. They all use the node of a cluster that leads no shard.
func RerunThroughCluster(t *testing.T) {
	t.Helper()
	nodes := StartCluster(t, 3, "cluster.shards = 2").Nodes
	node := nodes[slices.IndexFunc(nodes, func(b *Broker) bool { return !strings.Contains(b.Log(), `msg="this node leads" group=shard`) })]
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), self, "-test.timeout=3m", "-test.parallel=8", "-test.v", "-test.short="+strconv.FormatBool(testing.Short()))
	cmd.Env = append(os.Environ(), envNode+"="+node.Addr+" "+node.HTTPAddr)
	output, err := cmd.CombinedOutput()
	passed := bytes.Count(output, []byte("\n--- PASS"))
	if t.Logf("%d tests pass through %s", passed, node.Name); err != nil || passed == 0 {
		t.Fatalf("%v\n%s", err, regexp.MustCompile(`(?m)^ *(=== (RUN|PAUSE|CONT)|--- (PASS|SKIP)|.* controls the broker's process).*\n`).ReplaceAll(output, nil))
	}
}
