package cluster

import (
	"fmt"
	"slices"
	"testing"

	"github.com/kancilmq/kancil/test/internal/harness"
)

// status is the answer to GET /api/cluster.
type status struct {
	Nodes  []nodeStatus
	Groups []groupStatus // the catalog's, and then the shards'
}

type nodeStatus struct {
	Name    string
	Running bool
}

type groupStatus struct {
	Name, Leader string
	Replicas     []replicaStatus
}

type replicaStatus struct {
	Node          string
	Voter, Online bool
	CatchingUp    bool `json:"catching_up"`
	Lag           int
}

func awaitStatus(t testing.TB, node *harness.Broker, check func(status) error) (s status) {
	t.Helper()
	harness.Eventually(t, func() error {
		s = get[status](t, node, "/cluster")
		if err := check(s); err != nil {
			return fmt.Errorf("%w: %+v", err, s)
		}
		return nil
	})
	return s
}

// whole wants so many members, and every group to have a leader and all its voters.
func (s status) whole(members int) error {
	if len(s.Nodes) != members {
		return fmt.Errorf("want %d nodes", members)
	}
	for i, g := range s.Groups {
		want := min(members, 3)
		if i == 0 {
			want = members
		}
		unsound := func(r replicaStatus) bool { return !r.Voter || !r.Online || r.CatchingUp }
		if g.Leader == "" || len(g.Replicas) != want || slices.ContainsFunc(g.Replicas, unsound) {
			return fmt.Errorf("%s is not whole", g.Name)
		}
	}
	return nil
}

func awaitWhole(t testing.TB, node *harness.Broker, members int) status {
	t.Helper()
	return awaitStatus(t, node, func(s status) error { return s.whole(members) })
}

// awaitDown waits until a node counts some others as down.
func awaitDown(t testing.TB, node *harness.Broker, others ...*harness.Broker) {
	t.Helper()
	awaitStatus(t, node, func(s status) error {
		for _, other := range others {
			if !slices.Contains(s.Nodes, nodeStatus{other.Name, false}) {
				return fmt.Errorf("%s is not down", other.Name)
			}
		}
		return nil
	})
}

// shares returns how many shards have a replica on a node, and how many it leads.
func (s status) shares(node *harness.Broker) (replicas, leads int) {
	for _, g := range s.Groups[1:] {
		if slices.ContainsFunc(g.Replicas, func(r replicaStatus) bool { return r.Node == node.Name }) {
			replicas++
		}
		if g.Leader == node.Name {
			leads++
		}
	}
	return replicas, leads
}

func named(t testing.TB, c *harness.Cluster, name string) *harness.Broker {
	t.Helper()
	i := slices.IndexFunc(c.Nodes, func(node *harness.Broker) bool { return node.Name == name })
	if i < 0 {
		t.Fatalf("there is no node %q", name)
	}
	return c.Nodes[i]
}

const (
	catalog = iota
	firstShard
)

// leaderOf returns the leader of a group, once the cluster is whole.
func leaderOf(t testing.TB, c *harness.Cluster, group int) *harness.Broker {
	t.Helper()
	return named(t, c, awaitWhole(t, c.Nodes[0], len(c.Nodes)).Groups[group].Leader)
}

func TestANewLeaderKnowsTheLagOfAStoppedReplica(t *testing.T) {
	t.Parallel()
	c := start(t, twoShards)
	ch := channel(t, c.Nodes[0])
	declare(t, ch, "a", "b")
	const records = 100
	publish(t, ch, "a", numbers(records)...)
	publish(t, ch, "b", numbers(records)...)
	stopped := leaderOf(t, c, firstShard)
	stopped.Terminate()
	witness := c.Except(stopped)[0]
	awaitDown(t, witness, stopped)
	awaitStatus(t, witness, func(s status) error {
		g := s.Groups[firstShard]
		if g.Leader == "" || slices.ContainsFunc(g.Replicas, func(r replicaStatus) bool { return r.Lag >= records }) {
			return fmt.Errorf("want a leader, and a lag of less than %d", records)
		}
		return nil
	})
}
