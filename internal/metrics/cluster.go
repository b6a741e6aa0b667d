package metrics

import "github.com/prometheus/client_golang/prometheus"

// addCluster adds the cluster as this node sees it. Every node has these series.
func (c *scrape) addCluster(n *node) {
	self := c.broker.Cluster()
	if self == nil {
		return
	}
	n.add("kancil_node_ready", "1 while this node takes clients.", oneIf(self.Ready() == nil))
	status := self.Status()
	var unreachable int64
	for _, m := range status.Nodes {
		unreachable += oneIf(!m.Online)
		add := func(name, help string, holds bool) {
			n.addFloat("kancil_cluster_member_"+name, help, float64(oneIf(holds)), prometheus.Labels{"member": m.Name})
		}
		add("up", "1 for a member that this node is in touch with.", m.Online)
		add("drained", "1 for a member that is drained.", m.Drained)
		add("disk_alarm", "1 for a member whose disk is low.", m.DiskAlarm)
	}
	n.add("rabbitmq_unreachable_cluster_peers_count", "Members that this node is not in touch with.", unreachable)
	for _, g := range status.Groups {
		add := func(name, help string, value float64) {
			n.addFloat("kancil_cluster_group_"+name, help, value, prometheus.Labels{"group": g.Name})
		}
		add("has_leader", "1 for a group with a leader in this node's reach.", float64(oneIf(g.Leader != "")))
		add("term", "Rises with each election.", float64(g.Term))
		add("committed_index", "The last record that a majority has.", float64(g.Committed))
		for _, r := range g.Replicas {
			add := func(name, help string, value float64) {
				n.addFloat("kancil_cluster_replica_"+name, help, value, prometheus.Labels{"group": g.Name, "member": r.Node})
			}
			add("leader", "1 for the replica that leads its group.", float64(oneIf(r.Node == g.Leader)))
			add("up", "1 for a replica that is online.", float64(oneIf(r.Online)))
			add("voter", "1 for a replica that counts towards the majority.", float64(oneIf(r.Voter)))
			add("catching_up", "1 for a replica that is new, or needs a copy.", float64(oneIf(r.CatchingUp)))
			if g.Leader != "" {
				add("lag_records", "Committed records that a replica lacks. Absent without a leader.", float64(r.Lag))
			}
		}
	}
}
