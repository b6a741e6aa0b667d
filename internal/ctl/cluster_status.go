package ctl

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

// clusterState is the answer of /api/cluster.
type clusterState struct {
	Clustered bool
	Nodes     []member
	Groups    []replicaGroup
}

type member struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Running bool   `json:"running"`
	Drained bool   `json:"being_drained"`
}

func (m member) maintenance() string {
	if m.Drained {
		return "under maintenance"
	}
	return "not under maintenance"
}

type replicaGroup struct {
	Name      string    `json:"name"`
	Leader    string    `json:"leader"`
	Term      uint64    `json:"term"`
	Committed uint64    `json:"committed"`
	Replicas  []replica `json:"replicas"`
}

type replica struct {
	Node       string `json:"node"`
	Voter      bool   `json:"voter"`
	Online     bool   `json:"online"`
	Lag        uint64 `json:"lag"`
	CatchingUp bool   `json:"catching_up"`
}

func (r replica) String() string {
	var notes []string
	if !r.Online {
		notes = append(notes, "down")
	} else if r.CatchingUp {
		notes = append(notes, "catching up")
	}
	if r.Lag > 0 {
		notes = append(notes, fmt.Sprint(r.Lag, " behind"))
	}
	if notes == nil {
		return r.Node
	}
	return r.Node + " (" + strings.Join(notes, ", ") + ")"
}

func groupTable(groups []replicaGroup) []string {
	if len(groups) == 0 {
		return nil
	}
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprint(w, "group\tleader\tterm\tcommitted\tlag\treplicas")
	for _, g := range groups {
		var most uint64
		for _, r := range g.Replicas {
			most = max(most, r.Lag)
		}
		lag := "unknown"
		if g.Leader != "" {
			lag = fmt.Sprint(most)
		}
		fmt.Fprintf(w, "\n%s\t%s\t%d\t%d\t%s\t%s", g.Name, cmp.Or(g.Leader, "(none)"), g.Term, g.Committed, lag, strings.Join(each(g.Replicas, replica.String), ", "))
	}
	_ = w.Flush() // a Builder cannot fail
	return strings.Split(text.String(), "\n")
}

// addReplication adds what only a cluster of Kancil has.
func (c *call) addReplication(p *page, object fields) error {
	state, err := api.Get[clusterState](c.ctx, c.client, api.Path{"cluster"})
	if api.NotFound(err) || err == nil && !state.Clustered {
		return nil
	} else if err != nil {
		return err
	}
	refusal, err := c.refusal()
	if err != nil {
		return err
	}
	service, maintenance := "Node {node} serves clients", map[string]string{}
	if refusal != "" {
		service = "Node {node} does not serve clients: {0}"
		object["not_serving_because"] = format.JSON(refusal)
	}
	p.section("Maintenance status", each(state.Nodes, func(m member) string {
		maintenance[m.Name] = m.maintenance()
		return "Node: " + m.Name + ", address: " + m.Address + ", status: " + m.maintenance()
	})...)
	p.section("Replicas", groupTable(state.Groups)...)
	p.section("Service", c.expand(service, refusal))
	object["maintenance_status"], object["members"] = format.JSON(maintenance), format.JSON(state.Nodes)
	object["groups"], object["serving"] = format.JSON(state.Groups), format.JSON(refusal == "")
	return nil
}

func clusterStatus(c *call) error {
	s, err := c.survey("alarms")
	if err != nil {
		return err
	}
	running, cores, coresTotal := []string{}, map[string]int{}, 0
	partitions, listeners := map[string][]string{}, map[string][]fields{}
	var partitionLines []string
	for _, n := range s.nodes {
		if n.Running {
			running, coresTotal = append(running, n.Name), coresTotal+n.Processors
			cores[n.Name], listeners[n.Name] = n.Processors, listenerObjects(listenersOn(s.Listeners, n.Name))
		}
		for _, other := range n.Partitions {
			partitions[n.Name] = append(partitions[n.Name], other)
			partitionLines = append(partitionLines, "Node "+n.Name+" cannot communicate with "+other)
		}
	}
	all := each(s.nodes, func(n node) string { return n.Name })
	var p page
	p.section("Basics", "Cluster name: "+s.ClusterName, fmt.Sprint("Total CPU cores available cluster-wide: ", coresTotal))
	p.section("Disk Nodes", all...)
	p.section("Running Nodes", running...)
	p.section("Alarms", each(s.alarms, alarm.String)...)
	p.section("Network Partitions", partitionLines...)
	p.section("Listeners", each(s.Listeners, func(l listener) string { return "Node: " + l.Node + ", interface: " + l.details() })...)
	object := fields{
		"cluster_name":  format.JSON(s.ClusterName),
		"disk_nodes":    format.JSON(all),
		"ram_nodes":     format.JSON([]string{}),
		"running_nodes": format.JSON(running),
		"cpu_cores":     format.JSON(cores),
		"alarms":        format.JSON(s.alarms),
		"partitions":    format.JSON(partitions),
		"listeners":     format.JSON(listeners),
	}
	if err := c.addReplication(&p, object); err != nil {
		return err
	}
	c.report(object, p...)
	return nil
}
