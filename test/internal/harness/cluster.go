package harness

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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
	addrs  []string // that nodes have been given
}

// StartCluster starts some nodes, each with the given lines as its configuration
// file, and waits until all serve.
func StartCluster(t testing.TB, size int, config ...string) *Cluster {
	t.Helper()
	c := PrepareCluster(t, size, config...)
	c.Start()
	return c
}

// Start starts the nodes that are stopped, and waits until all serve.
func (c *Cluster) Start() {
	c.t.Helper()
	for _, node := range c.Nodes {
		if !node.Running() {
			node.Restart()
		}
	}
	for _, node := range c.Nodes {
		node.AwaitReady()
	}
}

// PrepareCluster is StartCluster without the start.
func PrepareCluster(t testing.TB, size int, config ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, config: config, host: Loopback(), Secret: filepath.Join(t.TempDir(), "secret")}
	if err := os.WriteFile(c.Secret, []byte(Name("a secret for a test")), 0o600); err != nil {
		t.Fatal(err)
	}
	for range size {
		c.Add()
	}
	c.ListPeers()
	return c
}

// ListPeers gives every node all the flags of a member, from its next start on.
func (c *Cluster) ListPeers() {
	var peers []string
	for _, node := range c.Nodes {
		peers = append(peers, node.Name+"="+node.ClusterAddr)
	}
	for _, node := range c.Nodes {
		c.enrol(node)
		node.SetFlag("--cluster-peers", strings.Join(peers, ","))
	}
}

func (c *Cluster) enrol(node *Broker) {
	node.SetFlag("--node-name", node.Name)
	node.SetFlag("--cluster-addr", node.ClusterAddr)
	node.SetFlag("--cluster-secret-file", c.Secret)
}

// Add prepares one more node, which has no list of peers.
func (c *Cluster) Add() *Broker {
	c.t.Helper()
	node := Prepare(c.t, c.config...)
	node.Name, node.ClusterAddr = "n"+strconv.Itoa(len(c.Nodes)+1), c.freeAddr()
	c.enrol(node)
	c.Nodes = append(c.Nodes, node)
	return node
}

// PinAMQP has each node keep its AMQP address from its next start on, so that clients can reconnect.
func (c *Cluster) PinAMQP() {
	c.t.Helper()
	for _, node := range c.Nodes {
		node.SetFlag("--amqp-addr", c.freeAddr())
	}
}

func (c *Cluster) freeAddr() string {
	c.t.Helper()
	for {
		free, err := net.Listen("tcp", net.JoinHostPort(c.host, "0"))
		if err != nil {
			c.t.Fatal(err)
		}
		_ = free.Close() // it was only for the number
		if addr := free.Addr().String(); !slices.Contains(c.addrs, addr) {
			c.addrs = append(c.addrs, addr)
			return addr
		}
	}
}

// Host returns the address on loopback at which the nodes listen.
func (c *Cluster) Host() net.IP { return net.ParseIP(c.host) }

// Except returns the other nodes.
func (c *Cluster) Except(nodes ...*Broker) []*Broker {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(b *Broker) bool { return slices.Contains(nodes, b) })
}

// Request calls the HTTP API as guest. An answer other than a success is an error.
func (b *Broker) Request(method, path, body string) (answer []byte, err error) {
	request, err := http.NewRequest(method, "http://guest:guest@"+b.HTTPAddr+"/api"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Close = true // the broker may be restarted
	response, err := (&http.Client{Timeout: Patience}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if answer, err = io.ReadAll(response.Body); err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s on node %s: %s: %s", method, path, b.Name, response.Status, answer)
	}
	return answer, err
}

// Ready returns why a node's readiness check fails, if it does.
func (b *Broker) Ready() error {
	_, err := b.Request(http.MethodGet, "/health/checks/ready-to-serve-clients", "")
	return err
}

// AwaitReady waits until a node takes clients.
func (b *Broker) AwaitReady() {
	b.t.Helper()
	Eventually(b.t, b.Ready)
}

// RerunThroughCluster runs the package's tests again, but for those that control
// the broker's process. They all use the node of a cluster that leads no shard.
func RerunThroughCluster(t *testing.T) {
	if testing.Short() {
		t.Skip("it doubles the package's time")
	}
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
