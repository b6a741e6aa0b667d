package cluster

import (
	"slices"

	"github.com/kancilmq/kancil/internal/catalog"
)

// replicasPerShard is how many nodes have each durable queue, if there are so many.
const replicasPerShard = 3

// place gives each shard its nodes, evenly, and moves as little as that takes.
func place(r *catalog.Roster) {
	load := map[NodeID]int{}
	for s := range r.Shards {
		r.Shards[s] = slices.DeleteFunc(r.Shards[s], func(id NodeID) bool { return r.Member(id) == nil })
		for _, id := range r.Shards[s] {
			load[id]++
		}
	}
	lightestBeside := func(nodes []NodeID) (lightest NodeID) {
		for _, m := range r.Members {
			if !slices.Contains(nodes, m.ID) && (lightest == 0 || load[m.ID] < load[lightest]) {
				lightest = m.ID
			}
		}
		return lightest
	}
	for s := range r.Shards {
		for len(r.Shards[s]) < min(replicasPerShard, len(r.Members)) {
			id := lightestBeside(r.Shards[s])
			r.Shards[s] = append(r.Shards[s], id)
			load[id]++
		}
	}
	for moved := true; moved; {
		moved = false
		for _, nodes := range r.Shards {
			from, to := slices.MaxFunc(nodes, func(a, b NodeID) int { return load[a] - load[b] }), lightestBeside(nodes)
			if to != 0 && load[from] > load[to]+1 {
				nodes[slices.Index(nodes, from)], moved = to, true
				load[from]--
				load[to]++
			}
		}
	}
	chooseLeaders(r.Shards)
}

// chooseLeaders evens out which nodes come first.
func chooseLeaders(shards [][]NodeID) {
	leads := map[NodeID]int{}
	for _, nodes := range shards {
		leads[nodes[0]]++
	}
	// shed passes one of a node's shards on to a node that leads fewer than some, or to
	// one that can pass on another in turn.
	var shed func(from NodeID, fewer int, tried map[NodeID]bool) bool
	shed = func(from NodeID, fewer int, tried map[NodeID]bool) bool {
		tried[from] = true
		for _, onward := range []bool{false, true} {
			for _, nodes := range shards {
				for i, to := range nodes {
					if nodes[0] == from && !tried[to] && (leads[to] < fewer || onward && shed(to, fewer, tried)) {
						leads[from]--
						leads[to]++
						nodes[0], nodes[i] = to, from
						return true
					}
				}
			}
		}
		return false
	}
	for slices.ContainsFunc(shards, func(nodes []NodeID) bool { return shed(nodes[0], leads[nodes[0]]-1, map[NodeID]bool{}) }) {
		continue
	}
}
