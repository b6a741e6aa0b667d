package cluster

import (
	"context"
	"encoding/json"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/replica"
	"github.com/kancilmq/kancil/internal/varint"
)

// silence is how long two nodes may be out of touch before their connections are
// closed, and each counts the other as down.
const silence = 1200 * time.Millisecond

// A peer is another member.
type peer struct {
	id    NodeID
	name  string
	metAt time.Time // at first it may not know that it has joined
	ctx   context.Context
	end   context.CancelFunc
	// lanes carry Raft's messages: the first the small ones and the reports, and the
	// others each group's entries. So no heartbeat waits behind bulk data.
	lanes []*lane

	// Guarded by Node.mu.
	addr    string
	report  report
	heardAt time.Time
	online  bool // each hears the other
	conns   map[*tracked]struct{}
}

// A report is what each node tells the others, five times a second and when it changes.
type report struct {
	Hears   []NodeID
	Reach   int   // the nodes that are online to it
	Alarm   bool  // of its disk
	Room    int64 // there
	Willing bool  // to lead
	Current bool  // it has a lease
	Groups  []groupReport
}

type groupReport struct {
	replica.Status      // with no ID if it has no replica
	Serves         bool // it leads, and is ready for requests
}

func (r *report) group(index int) groupReport {
	if index < len(r.Groups) {
		return r.Groups[index]
	}
	return groupReport{}
}

// meetLocked returns the peer with an id, which it makes if need be.
func (n *Node) meetLocked(id NodeID, name, addr string) *peer {
	if id == n.identity.ID {
		return nil
	}
	p := n.peers[id]
	if p == nil {
		p = &peer{id: id, name: name, metAt: time.Now(), conns: map[*tracked]struct{}{}}
		p.ctx, p.end = context.WithCancel(n.ctx)
		for i := range 1 + len(n.groups) {
			l := &lane{node: n, peer: p, bell: make(chan struct{}, 1)}
			if p.lanes = append(p.lanes, l); n.ctx.Err() == nil {
				n.workers.Go(func() { l.run(i == 0) })
			}
		}
		n.peers[id] = p
	}
	p.addr = addr
	return p
}

// A tracked connection ends with the contact to its peer.
type tracked struct {
	net.Conn
	openedAt time.Time
	forget   func()
}

func (n *Node) track(p *peer, conn net.Conn) net.Conn {
	t := &tracked{Conn: conn, openedAt: time.Now()}
	stop := context.AfterFunc(p.ctx, func() { _ = conn.Close() })
	t.forget = func() {
		stop()
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(p.conns, t)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	p.conns[t] = struct{}{}
	return t
}

func (t *tracked) Close() error {
	t.forget()
	return t.Conn.Close()
}

// watchPeers closes connections that TCP would keep for minutes, and that would
// be slow to come back to life.
func (n *Node) watchPeers() {
	var dead []*tracked
	n.mu.Lock()
	for _, p := range n.peers {
		if n.judgeLocked(p); p.online {
			continue
		}
		for t := range p.conns {
			if time.Since(t.openedAt) > silence {
				dead = append(dead, t)
			}
		}
	}
	n.mu.Unlock()
	for _, t := range dead {
		_ = t.Close() // its user hears of that
	}
}

func (p *peer) heard() bool { return time.Since(p.heardAt) < silence }

func (n *Node) judgeLocked(p *peer) {
	online := p.heard() && slices.Contains(p.report.Hears, n.identity.ID)
	if online == p.online {
		return
	}
	if p.online = online; online {
		n.options.Logger.Info("a node is up", "node", p.name)
	} else {
		n.options.Logger.Warn("a node is down, or out of reach", "node", p.name)
	}
	n.changeLocked()
}

func (n *Node) ownReportLocked() report {
	r := report{Room: n.tenant.DiskRoom(), Current: n.leasedLocked()}
	r.Alarm = r.Room < 0
	me := n.catalog.Roster().Member(n.identity.ID)
	r.Willing = !r.Alarm && !n.service.leaving && (me == nil || !me.Drained)
	for _, p := range n.peers {
		if p.heard() {
			r.Hears = append(r.Hears, p.id)
		}
		r.Reach += int(varint.Bit(p.online))
	}
	for _, g := range n.groups {
		r.Groups = append(r.Groups, g.published)
	}
	return r
}

// reportsLocked returns those of the nodes that are online, this one included.
func (n *Node) reportsLocked() map[NodeID]report {
	all := map[NodeID]report{n.identity.ID: n.ownReportLocked()}
	for _, p := range n.peers {
		if p.online {
			all[p.id] = p.report
		}
	}
	return all
}

func (n *Node) report() {
	n.mu.Lock()
	r, peers := n.ownReportLocked(), slices.Collect(maps.Values(n.peers))
	n.mu.Unlock()
	data, _ := json.Marshal(r) // plain fields always encode
	for _, p := range peers {
		p.lanes[0].put(parcel{report: data})
	}
}

func (n *Node) takeReport(p *peer, data []byte) error {
	var r report
	if err := json.Unmarshal(data, &r); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if !p.heard() {
		ring(n.announce)
	}
	moved := !slices.EqualFunc(r.Groups, p.report.Groups, groupReport.sameRole)
	p.report, p.heardAt = r, time.Now()
	if n.judgeLocked(p); moved {
		n.changeLocked()
	}
	return nil
}

func (a groupReport) sameRole(b groupReport) bool {
	return a.ID == b.ID && a.Term == b.Term && a.Leads == b.Leads && a.Serves == b.Serves && a.ConfIndex == b.ConfIndex
}

// leaderLocked returns the node that leads a group, as far as is known, or 0.
func (n *Node) leaderLocked(group int) (id NodeID, r groupReport) {
	if group >= len(n.groups) {
		return 0, r
	}
	if own := n.groups[group].published; own.Leads {
		id, r = n.identity.ID, own
	}
	for _, p := range n.peers {
		if theirs := p.report.group(group); p.online && theirs.Leads && theirs.Term > r.Term {
			id, r = p.id, theirs
		}
	}
	return id, r
}
