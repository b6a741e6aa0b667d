package cluster

import (
	"cmp"
	"slices"

	"github.com/kancilmq/kancil/internal/replica"
	"github.com/kancilmq/kancil/internal/wal"
)

// Status is the cluster as one node sees it. It costs no request to another.
type Status struct {
	Nodes  []NodeStatus  // in the order in which they joined; just this one until it has
	Groups []GroupStatus // the catalog's, and then those of the shards in order
}

// NodeStatus is a member.
type NodeStatus struct {
	Name, Addr string
	Online     bool
	Drained    bool
	DiskAlarm  bool
}

// GroupStatus is the replicas of the catalog, or of one shard.
type GroupStatus struct {
	Name      string
	Leader    string // empty if there is none in reach
	Term      uint64
	Committed uint64
	Replicas  []ReplicaStatus
}

// ReplicaStatus is one of those.
type ReplicaStatus struct {
	Node       string
	Voter      bool
	Online     bool
	Lag        uint64 // the committed records that it lacks; unknown, and 0, without a leader
	CatchingUp bool   // from a copy, as a new replica, or with a change of members
}

// Status returns the cluster's state.
func (n *Node) Status() (s Status) {
	n.mu.Lock()
	defer n.mu.Unlock()
	roster, reports := n.catalog.Roster(), n.reportsLocked()
	members := n.identity.Members
	if len(members) == 0 {
		members = []contact{{n.identity.ID, n.options.Name, n.addr()}}
	}
	for _, c := range members {
		r, online := reports[c.ID]
		m := roster.Member(c.ID)
		s.Nodes = append(s.Nodes, NodeStatus{c.Name, n.addrOf(c.Name, c.Addr), online, m != nil && m.Drained, r.Alarm})
	}
	for index := range n.groups {
		leader, r := n.bestReportLocked(index)
		g := GroupStatus{Name: groupName(index), Term: uint64(r.Term), Committed: uint64(r.Commit)}
		if leader != 0 {
			g.Leader = nodeName(roster, leader)
		}
		for _, m := range r.Members {
			status := ReplicaStatus{Node: nodeName(roster, nodeOf(m)), Voter: m.Voter, CatchingUp: m.Copying || m.NeedsCopy || !m.Voter}
			if _, status.Online = reports[nodeOf(m)]; leader != 0 {
				status.Online, status.Lag = m.Online || m.Copying, uint64(r.Commit-min(n.heldLocked(index, m), r.Commit))
				v := view{reports: reports, group: index}
				status.CatchingUp = status.CatchingUp || m.Online && !v.knows(nodeOf(m), r.Members)
			}
			g.Replicas = append(g.Replicas, status)
		}
		s.Groups = append(s.Groups, g)
	}
	return s
}

// heldLocked returns how much of the log a replica has. A new leader knows nothing
// of one that has been down since its election, so that one's last report counts.
func (n *Node) heldLocked(group int, m replica.Member) wal.Index {
	if p := n.peers[nodeOf(m)]; m.Match == 0 && p != nil && p.report.group(group).ID == m.ID {
		return p.report.group(group).Commit
	}
	return m.Match
}

// bestReportLocked returns a group's leader and its report, or else 0 and the report
// of the replica that has most.
func (n *Node) bestReportLocked(group int) (leader NodeID, best groupReport) {
	if leader, best = n.leaderLocked(group); leader != 0 {
		return leader, best
	}
	best = n.groups[group].published
	for _, p := range n.peers {
		if r := p.report.group(group); r.ID != 0 && (best.ID == 0 || p.online && compareLogs(r, best) > 0) {
			best = r
		}
	}
	return 0, best
}

func compareLogs(a, b groupReport) int {
	return cmp.Or(cmp.Compare(a.LastTerm, b.LastTerm), cmp.Compare(a.Last, b.Last))
}

// Starved reports whether some shard can commit only with a disk that is nearly
// full, so that publishers must wait on every node.
func (n *Node) Starved() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	v := view{reports: n.reportsLocked()}
	for group := 1; group < len(n.groups); group++ {
		_, r := n.bestReportLocked(group)
		if !v.hasSoundMajority(r.Members) && v.hasMajority(r.Members, func(NodeID, report) bool { return true }) {
			return true
		}
	}
	return false
}

// Critical returns the groups that would lose their majority without a node.
func (n *Node) Critical(name string) (groups []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	v, m := view{reports: n.reportsLocked()}, n.catalog.Roster().Named(name)
	for group := 0; group < len(n.groups) && m != nil; group++ {
		leader, r := n.bestReportLocked(group)
		v.group = group
		i := slices.IndexFunc(r.Members, func(other replica.Member) bool { return other.Voter && nodeOf(other) == m.ID })
		serves := func(id NodeID, _ report) bool {
			return id != m.ID && (leader == 0 || v.knows(id, r.Members) && slices.ContainsFunc(r.Members, func(other replica.Member) bool {
				return nodeOf(other) == id && other.Online && other.Streaming
			}))
		}
		if i >= 0 && !v.hasMajority(r.Members, serves) {
			groups = append(groups, groupName(group))
		}
	}
	return groups
}
