package api

import (
	"errors"
	"net/http"
	"slices"

	"github.com/kancilmq/kancil/internal/cluster"
	"github.com/kancilmq/kancil/internal/config"
)

type clusterState struct {
	Clustered bool            `json:"clustered" doc:"False for a node that is on its own, which has no groups."`
	Nodes     []clusterMember `json:"nodes"`
	Groups    []replicaGroup  `json:"groups" doc:"That of the definitions, and then one for each shard. None until the node has joined."`
}

type clusterMember struct {
	Name      string `json:"name"`
	Address   string `json:"address" doc:"Where the other nodes reach it."`
	Running   bool   `json:"running"`
	Drained   bool   `json:"being_drained"`
	DiskAlarm bool   `json:"disk_alarm"`
}

type replicaGroup struct {
	Name      string         `json:"name"`
	Leader    string         `json:"leader" doc:"Empty if there is none in reach."`
	Term      uint64         `json:"term"`
	Committed uint64         `json:"committed" doc:"The index of the last record that a majority has."`
	Replicas  []replicaState `json:"replicas"`
}

// replicaState has the fields of cluster.ReplicaStatus.
type replicaState struct {
	Node       string `json:"node"`
	Voter      bool   `json:"voter"`
	Online     bool   `json:"online"`
	Lag        uint64 `json:"lag" doc:"The committed records that it lacks. Unknown, and 0, without a leader."`
	CatchingUp bool   `json:"catching_up"`
}

func (c *call) showCluster() (clusterState, error) {
	if c.node == nil {
		return clusterState{false, []clusterMember{{Name: c.options.Node, Running: true, DiskAlarm: c.broker.DiskAlarm()}}, []replicaGroup{}}, nil
	}
	s := c.clusterStatus()
	return clusterState{
		Clustered: true,
		Nodes: each(s.Nodes, func(n cluster.NodeStatus) clusterMember {
			return clusterMember{n.Name, n.Addr, n.Online, n.Drained, n.DiskAlarm}
		}),
		Groups: each(s.Groups, func(g cluster.GroupStatus) replicaGroup {
			return replicaGroup{g.Name, g.Leader, g.Term, g.Committed, each(g.Replicas, func(r cluster.ReplicaStatus) replicaState { return replicaState(r) })}
		}),
	}, nil
}

// members returns the nodes, of which one that is on its own is the only one.
func (c *call) members() []clusterMember {
	state, _ := c.showCluster() // it cannot fail
	return state.Nodes
}

func (c *call) member(name string) (clusterMember, bool) {
	for _, m := range c.members() {
		if m.Name == name {
			return m, true
		}
	}
	return clusterMember{}, false
}

// operate changes the cluster. Its refusals are all meant for the operator.
func (c *call) operate(change func() error) error {
	if c.node == nil {
		return badRequest("this node is on its own; start it with --cluster-addr to make it part of a cluster")
	}
	switch err := change(); {
	case err == nil:
		c.options.Logger.Info("changed the cluster on request", "request", c.request.Method+" "+c.request.URL.Path, "user", c.user.Name())
		return nil
	case errors.Is(err, cluster.ErrNoSuchNode):
		return &failure{http.StatusNotFound, "not_found", err.Error()}
	case cluster.LacksMajority(err):
		return unavailable(err.Error())
	case failureOf(err) != nil:
		return err
	default:
		return &failure{http.StatusConflict, "conflict", err.Error()}
	}
}

func setDrained(drained bool) func(*call) error {
	return func(c *call) error {
		return c.operate(func() error { return c.node.SetDrained(c.request.Context(), c.path["node"], drained) })
	}
}

func (c *call) forgetNode() error {
	err := c.operate(func() error { return c.node.Forget(c.request.Context(), c.path["node"]) })
	if err == nil {
		c.awaitForgotten(c.path["node"])
	}
	return err
}

// awaitForgotten keeps the client's next request from finding nodes that have been
// removed, since the status follows the definitions by a moment.
func (c *call) awaitForgotten(names ...string) {
	_, _ = c.persist(func() (bool, error) { // they are removed either way
		return !slices.ContainsFunc(c.node.Status().Nodes, func(n cluster.NodeStatus) bool { return slices.Contains(names, n.Name) }), nil
	})
}

type joinRequest struct {
	Address string `json:"address" required:"true" doc:"The HOST:PORT on which a member listens for other nodes."`
}

func (joinRequest) strict() {}

func (c *call) joinCluster(r joinRequest) error {
	addr, err := config.ParseClusterAddr(r.Address)
	if err != nil {
		return badRequest(`"address": %v`, err)
	}
	return c.operate(func() error { return c.node.Join(addr) })
}

type recoveryRequest struct {
	Lost []string `json:"lost" required:"true" doc:"The names of all nodes that are down."`
}

func (recoveryRequest) strict() {}

type recovery struct {
	Restarted []string `json:"restarted" doc:"Groups that go on from the fullest replica that was left."`
	Emptied   []string `json:"emptied" doc:"Groups that had no replica left."`
}

func (c *call) recoverCluster(r recoveryRequest) (answer recovery, err error) {
	if len(r.Lost) == 0 {
		return answer, badRequest(`"lost": name at least one node`)
	}
	err = c.operate(func() error {
		done, err := c.node.Recover(c.request.Context(), r.Lost)
		answer = recovery{append([]string{}, done.Restarted...), append([]string{}, done.Emptied...)}
		return err
	})
	if err == nil {
		c.awaitForgotten(r.Lost...)
	}
	return answer, err
}
