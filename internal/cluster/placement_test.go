package cluster

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/kancilmq/kancil/internal/catalog"
)

func spread(r *catalog.Roster, count func(nodes []NodeID, id NodeID) bool) int {
	var loads []int
	for _, m := range r.Members {
		loads = append(loads, len(slices.DeleteFunc(slices.Clone(r.Shards), func(nodes []NodeID) bool { return !count(nodes, m.ID) })))
	}
	return slices.Max(loads) - slices.Min(loads)
}

func TestReplicasAndLeadersStayEvenAsNodesComeAndGo(t *testing.T) {
	for seed := range uint64(300) {
		random, r := rand.New(rand.NewPCG(seed, 0)), new(catalog.Roster)
		a := amendment{Op: amendFound, Name: "first", Shards: 1 + random.IntN(12)}
		for step := range 12 {
			if err := a.applyTo(r); err != nil {
				t.Fatal(err)
			}
			for _, nodes := range r.Shards {
				distinct := slices.Compact(slices.Sorted(slices.Values(nodes)))
				if len(distinct) != min(3, len(r.Members)) || slices.ContainsFunc(nodes, func(id NodeID) bool { return r.Member(id) == nil }) {
					t.Fatalf("seed %d: a shard is on %v, of %v", seed, nodes, r.Members)
				}
			}
			replicas, leaders := spread(r, slices.Contains), spread(r, func(nodes []NodeID, id NodeID) bool { return nodes[0] == id })
			if replicas > 1 || leaders > 1 {
				t.Fatalf("seed %d: %d members have the shards %v", seed, len(r.Members), r.Shards)
			}
			if a = (amendment{Op: amendJoin, Name: strconv.Itoa(step)}); len(r.Members) > 2 && random.IntN(3) == 0 {
				a = amendment{Op: amendForget, Node: r.Members[random.IntN(len(r.Members))].ID}
			}
		}
	}
}
