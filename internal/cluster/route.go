package cluster

import (
	"context"

	"github.com/cespare/xxhash/v2"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/proxy"
	"github.com/kancilmq/kancil/internal/replica"
)

func (n *Node) self() NodeID {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.identity.ID
}

// serverLocked returns the node that takes a group's requests, or 0.
func (n *Node) serverLocked(group int) NodeID {
	if id, r := n.leaderLocked(group); r.Serves {
		return id
	}
	return 0
}

func (n *Node) locateLocked(home catalog.Home) NodeID {
	if home.Run == 0 {
		return n.serverLocked(home.Shard + 1)
	}
	if m := n.catalog.Roster().Running(home.Run); m != nil && (m.ID == n.identity.ID || n.peers[m.ID] != nil && n.peers[m.ID].online) {
		return m.ID
	}
	return 0
}

// Locate returns the name of the node that runs the queues of a home, if any does.
func (n *Node) Locate(home catalog.Home) (name string, found bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if m := n.catalog.Roster().Member(n.locateLocked(home)); m != nil {
		return m.Name, true
	}
	return "", false
}

// route waits until find gives a node, or returns 0 at the end of the context. The
// context that it returns ends when find gives another. find is called under mu.
func (n *Node) route(ctx context.Context, find func() NodeID) (id NodeID, lasts context.Context, done func()) {
	lasts, done = context.WithCancel(ctx)
	if ctx.Err() != nil || n.await(ctx, func() bool { id = find(); return id != 0 }) != nil {
		return 0, lasts, done
	}
	go func() {
		defer done()
		// A leader that steps down closes its connections itself, after its last answers.
		_ = n.await(lasts, func() bool { now := find(); return now != id && now != 0 }) // either way it has ended
	}()
	return id, lasts, done
}

func (n *Node) hostOf(home catalog.Home) (serve func(proxy.Conn), err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if home.Run != 0 && home.Run == n.service.run {
		return n.tenant.ServeOwn, nil
	}
	if home.Run == 0 && home.Shard >= 0 && n.groups[home.Shard+1].leading != nil {
		return n.groups[home.Shard+1].leading.Serve, nil
	}
	return nil, replica.ErrNotLeader
}

// Dial waits until some node runs the queues of a home, and connects to it. The
// connection is closed when another does.
func (n *Node) Dial(ctx context.Context, home catalog.Home) (proxy.Conn, error) {
	id, lasts, done := n.route(ctx, func() NodeID { return n.locateLocked(home) })
	conn, err := n.connect(lasts, id, home)
	if err != nil {
		done()
		return nil, err
	}
	context.AfterFunc(lasts, func() { _ = conn.Close() })
	return routed{conn, done}, nil
}

func (n *Node) connect(ctx context.Context, id NodeID, home catalog.Home) (proxy.Conn, error) {
	if id != n.self() {
		socket, err := n.dial(ctx, id, hello{Purpose: forQueues, Group: home.Shard + 1, Run: home.Run})
		return proxy.Over(socket), err
	}
	serve, err := n.hostOf(home)
	if err != nil {
		return nil, err
	}
	near, far := proxy.Pipe()
	serve(far)
	return near, nil
}

type routed struct {
	proxy.Conn
	done func()
}

func (r routed) Close() error {
	r.done()
	return r.Conn.Close()
}

// Assigned reports whether this node should run a job that one node of the cluster
// is to. For a few seconds after a failure, two may.
func (n *Node) Assigned(job string) bool {
	var chosen string
	var highest uint64
	for _, m := range n.catalog.Roster().Members {
		if weight := xxhash.Sum64String(m.Name + "\x00" + job); m.Run != 0 && !m.Drained && weight >= highest {
			chosen, highest = m.Name, weight
		}
	}
	return chosen == n.options.Name && n.Service() == nil
}

// Online reports whether a member is this node, or in touch with it.
func (n *Node) Online(id NodeID) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return id == n.identity.ID || n.peers[id] != nil && n.peers[id].online
}
