package api

import "github.com/kancilmq/kancil/internal/catalog"

// replication says where in a cluster a queue is.
type replication struct {
	Leader  string   `json:"leader,omitempty" doc:"In a cluster, the same as node."`
	Members []string `json:"members,omitzero" doc:"In a cluster, the nodes that have a replica."`
	Online  []string `json:"online,omitzero" doc:"Those of them that are up."`
}

// replicationOf leaves the leader out.
func (c *call) replicationOf(home catalog.Home) replication {
	r, status := replication{Members: []string{}, Online: []string{}}, c.clusterStatus()
	add := func(node string, online bool) {
		if r.Members = append(r.Members, node); online {
			r.Online = append(r.Online, node)
		}
	}
	if home.Run == 0 && home.Shard+1 < len(status.Groups) {
		for _, replica := range status.Groups[home.Shard+1].Replicas {
			add(replica.Node, replica.Online)
		}
	} else if m := c.catalog.Roster().Running(home.Run); home.Run != 0 && m != nil {
		_, online := c.node.Locate(home)
		add(m.Name, online)
	}
	return r
}

// homesByNode returns what each node runs.
func (c *call) homesByNode() map[string][]catalog.Home {
	roster, homes := c.catalog.Roster(), map[string][]catalog.Home{}
	for shard := range roster.Shards {
		node, _ := c.node.Locate(catalog.Home{Shard: shard})
		homes[node] = append(homes[node], catalog.Home{Shard: shard})
	}
	for _, m := range roster.Members {
		if m.Run != 0 {
			homes[m.Name] = append(homes[m.Name], catalog.Home{Run: m.Run})
		}
	}
	return homes
}
