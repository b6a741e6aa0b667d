package cluster

import (
	"slices"
	"strconv"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/replica"
	"github.com/kancilmq/kancil/internal/varint"
	"github.com/kancilmq/kancil/internal/wal"
)

// A view is what a node knows of the cluster at one moment, with one group in mind.
type view struct {
	self    NodeID
	roster  *catalog.Roster
	reports map[NodeID]report // of the nodes that are online
	group   int
}

func nodeOf(m replica.Member) NodeID { return NodeID(m.ID.Node()) }

// target returns the nodes that are to have the group's replicas.
func (v *view) target() (nodes []NodeID) {
	if v.group != catalogGroup && v.group <= len(v.roster.Shards) {
		return v.roster.Shards[v.group-1]
	}
	for _, m := range v.roster.Members {
		nodes = append(nodes, m.ID)
	}
	return nodes
}

// hasMajority reports whether more than half of the voters are online and pass a test.
func (v *view) hasMajority(members []replica.Member, counts func(NodeID, report) bool) bool {
	margin := 0
	for _, m := range members {
		if r, online := v.reports[nodeOf(m)]; m.Voter && online && counts(nodeOf(m), r) {
			margin++
		} else if m.Voter {
			margin--
		}
	}
	return margin > 0
}

// hasSoundMajority reports whether a group can commit with no disk that is nearly full.
func (v *view) hasSoundMajority(members []replica.Member) bool {
	return v.hasMajority(members, func(_ NodeID, r report) bool { return !r.Alarm })
}

// complete reports whether every node of the target has a voter.
func (v *view) complete(members []replica.Member) bool {
	return !slices.ContainsFunc(v.target(), func(node NodeID) bool {
		return !slices.ContainsFunc(members, func(m replica.Member) bool { return m.Voter && nodeOf(m) == node })
	})
}

// knows reports whether a node's replica has applied the change that made these the
// members. Until then it would count the votes of an election by the earlier ones.
// Their ConfIndex does not tell, since a copy raises it with no change.
func (v *view) knows(node NodeID, members []replica.Member) bool {
	r := v.reports[node]
	return slices.EqualFunc(r.group(v.group).Members, members, func(a, b replica.Member) bool { return a.ID == b.ID && a.Voter == b.Voter })
}

// allKnow is knows for every voter that is online.
func (v *view) allKnow(members []replica.Member) bool {
	return !slices.ContainsFunc(members, func(m replica.Member) bool {
		_, online := v.reports[nodeOf(m)]
		return m.Voter && online && !v.knows(nodeOf(m), members)
	})
}

// steering is what a leader remembers from one look at its group to the next.
type steering struct {
	since      time.Time
	commit     wal.Index // at the last look
	rival      replica.ID
	rivalSince time.Time
	handedAt   time.Time
	copiedAt   map[replica.ID]time.Time
}

// steer takes one step towards the roster's wishes.
func (g *group) steer(r *replica.Replica, s replica.Status, v view) error {
	st := &g.steering
	if st.since.IsZero() {
		st.since, st.copiedAt = time.Now(), map[replica.ID]time.Time{}
	}
	defer func() { st.commit = s.Commit }()
	if office, open := g.leading.(*office); open {
		office.attend(v)
	}
	if len(v.roster.Members) == 0 || !s.Leads {
		return nil
	}
	if to := g.successor(s, v); to != 0 {
		err := g.stopLeading()
		st.handedAt = time.Now()
		r.HandOver(to)
		return err
	}
	if g.leading == nil {
		return nil
	}
	target := v.target()
	for _, m := range s.Members {
		report, online := v.reports[nodeOf(m)]
		absent := online && !m.Online && !m.Copying && report.group(g.index).ID != m.ID
		wanted := slices.Contains(target, nodeOf(m))
		switch {
		case m.ID == s.ID:
		case forgotten(v.roster, nodeOf(m)), !wanted && (!m.Voter || v.complete(s.Members) && g.canSpare(s, m)):
			r.Dismiss(m.ID)
		case m.Voter && absent && time.Since(st.since) > 2*silence:
			g.options.Logger.Warn("a replica has lost its files, and is replaced", "node", nodeName(v.roster, nodeOf(m)))
			r.Dismiss(m.ID)
		case online && (m.NeedsCopy || absent && !m.Voter):
			if time.Since(st.copiedAt[m.ID]) > silence && (report.Room > s.Bytes || g.index == catalogGroup) && len(g.node.copying) == 0 {
				st.copiedAt[m.ID] = time.Now()
				g.sendCopy(r, m.ID)
			}
		case !m.Voter && st.keepsUp(m):
			r.Promote(m.ID)
		}
	}
	for _, node := range target {
		if _, online := v.reports[node]; online {
			r.Add(replica.Node(node)) // which does nothing if it has one
		}
	}
	return nil
}

func (st *steering) keepsUp(m replica.Member) bool {
	return m.Online && m.Streaming && m.Match >= st.commit && st.commit > 0
}

// canSpare reports whether the group would still commit without a voter.
func (g *group) canSpare(s replica.Status, spared replica.Member) bool {
	margin := 0
	for _, m := range s.Members {
		if m.Voter && m.ID != spared.ID {
			margin += 2*int(varint.Bit(m.Online)) - 1
		}
	}
	return margin > 0
}

// The merits of a leader, the greatest first, and how long another must have had
// more of each before it takes over. A change costs redeliveries, so it is not hasty.
const (
	meritWilling = iota
	meritCurrent
	meritReach
	meritPlaced
	meritChosen
	merits
)

var patience = [merits]time.Duration{meritCurrent: silence, meritReach: silence, meritChosen: 3 * time.Second}

func (v *view) meritsOf(node NodeID) (m [merits]int) {
	r, online := v.reports[node]
	place := slices.Index(v.target(), node)
	m[meritWilling], m[meritReach], m[meritPlaced] = int(varint.Bit(online && r.Willing)), r.Reach, int(varint.Bit(place >= 0))
	if v.group != catalogGroup {
		m[meritCurrent], m[meritChosen] = int(varint.Bit(r.Current)), int(varint.Bit(place == 0))
	}
	return m
}

// successor returns the voter that should lead in this one's place, if it is time, or 0.
func (g *group) successor(s replica.Status, v view) replica.ID {
	st, own := &g.steering, v.meritsOf(v.self)
	best, rival := own, replica.ID(0)
	for _, m := range s.Members {
		theirs := v.meritsOf(nodeOf(m))
		// One that has yet to apply its promotion would not stand.
		if m.Voter && st.keepsUp(m) && v.knows(nodeOf(m), s.Members) && theirs[meritWilling] > 0 && slices.Compare(theirs[:], best[:]) > 0 {
			best, rival = theirs, m.ID
		}
	}
	if rival != st.rival {
		st.rival, st.rivalSince = rival, time.Now()
	}
	if rival == 0 || time.Since(st.handedAt) < silence {
		return 0
	}
	merit := 0
	for best[merit] == own[merit] {
		merit++
	}
	if time.Since(st.rivalSince) < patience[merit] && (v.roster.Formed || merit != meritChosen) {
		return 0
	}
	return rival
}

func nodeName(r *catalog.Roster, id NodeID) string {
	if m := r.Member(id); m != nil {
		return m.Name
	}
	return "forgotten-" + strconv.Itoa(int(id))
}
