package catalog

import (
	"slices"
	"testing"
)

func TestNewQueuesGoInTurnToOneShardOfEachLeader(t *testing.T) {
	r := &Roster{Shards: [][]NodeID{{1, 2}, {1, 3}, {2, 1}, {3, 1}, {2, 3}}}
	var got []uint64
	for id := range QueueID(6) {
		got = append(got, r.shardFor(id))
	}
	if want := []uint64{0, 2, 3, 0, 2, 3}; !slices.Equal(got, want) {
		t.Errorf("got shards %v, want %v", got, want)
	}
}
