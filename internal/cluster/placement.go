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
	for moved := true; moved; {
		moved = false
		for _, nodes := range shards {
			if to := slices.MinFunc(nodes, func(a, b NodeID) int { return leads[a] - leads[b] }); leads[nodes[0]] > leads[to]+1 {
				leads[nodes[0]]--
				leads[to]++
				nodes[slices.Index(nodes, to)], nodes[0], moved = nodes[0], to, true
			}
		}
	}
}
