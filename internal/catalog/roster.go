package catalog

import (
	"encoding/json"
	"slices"
)

// A Roster is the members of a cluster, and where its shards belong. One that a
// catalog returns never changes.
type Roster struct {
	Members []Member // in the order in which they joined
	// Shards has the nodes of each shard's replicas. The first is meant to lead.
	Shards [][]NodeID
	// Founders is how many members the cluster waits for before it is Formed, and serves.
	Founders int
	Formed   bool

	LastNode NodeID
	LastRun  Run
}

// A NodeID numbers a member, and is never reused.
type NodeID uint16

// A Run numbers a stretch in which one node serves, and is never reused. Exclusive
// and non-durable queues end with the run in which they were declared.
type Run uint64

// A Member is a node of a cluster.
type Member struct {
	ID       NodeID
	Name     string
	Addr     string
	Token    string // tells its data directory from a later one of that name
	Run      Run    `json:",omitempty"` // 0 between two
	RunToken string `json:",omitempty"` // that the node asked for its latest run with
	Drained  bool   `json:",omitempty"`
}

// Find returns the first member that matches, or nil.
func (r *Roster) Find(matches func(Member) bool) *Member {
	if i := slices.IndexFunc(r.Members, matches); i >= 0 {
		return &r.Members[i]
	}
	return nil
}

// Member returns the one with an id, or nil.
func (r *Roster) Member(id NodeID) *Member { return r.Find(func(m Member) bool { return m.ID == id }) }

// Named returns the member with a name, or nil.
func (r *Roster) Named(name string) *Member {
	return r.Find(func(m Member) bool { return m.Name == name })
}

// Running returns the member whose run is under way, or nil.
func (r *Roster) Running(run Run) *Member {
	return r.Find(func(m Member) bool { return m.Run == run && run != 0 })
}

// A Home is where a queue's messages are: in a replicated shard, or else with one run of one node.
type Home struct {
	Shard int
	Run   Run // 0 for a shard
}

// Home returns the queue's. On a single node it means nothing.
func (q *Queue) Home() Home {
	if q.Lasts() {
		return Home{Shard: int(q.home)}
	}
	return Home{Run: Run(q.home)}
}

// shardFor deals new queues in turn to the first shard of each leader. A second on
// the same node would only split its batches, and add syncs.
func (r *Roster) shardFor(id QueueID) uint64 {
	var open []int
	for s, nodes := range r.Shards {
		if len(nodes) > 0 && !slices.ContainsFunc(open, func(o int) bool { return r.Shards[o][0] == nodes[0] }) {
			open = append(open, s)
		}
	}
	if len(open) == 0 {
		return 0
	}
	return uint64(open[uint64(id)%uint64(len(open))])
}

// Roster returns the cluster's, which is empty on a single node.
func (c *Catalog) Roster() *Roster { return c.roster.Load() }

func (r *Roster) change() change {
	data, _ := json.Marshal(r) // plain fields always encode
	return change{op: opRoster, document: string(data)}
}

func (c *Catalog) applyRosterLocked(ch change) error {
	r := new(Roster)
	if err := json.Unmarshal([]byte(ch.document), r); err != nil {
		return err
	}
	c.roster.Store(r)
	return nil
}

// amendLocked changes the roster, and drops the queues of the runs that this ends.
func (c *Catalog) amendLocked(amend func(*Roster) error) error {
	old, r := c.Roster().change(), new(Roster)
	_ = json.Unmarshal([]byte(old.document), r) // a deep copy
	if err := amend(r); err != nil || r.change().document == old.document {
		return err
	}
	for q := range c.Queues() {
		if !q.Lasts() && r.Running(q.Home().Run) == nil {
			v := q.vhost
			if err := v.deleteLocked(change{op: opDropQueue, vhost: v.name, name: q.Name}, true, q.sources()); err != nil {
				return err
			}
		}
	}
	return c.makeLocked(r.change(), true)
}
