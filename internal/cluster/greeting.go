package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/framed"
	"github.com/kancilmq/kancil/internal/mesh"
	"github.com/kancilmq/kancil/internal/proxy"
)

// Every connection starts with a hello from the node that dials, and a welcome.
type hello struct {
	Version int
	Purpose purpose
	Name    string
	Addr    string
	Token   string `json:",omitempty"` // for joining

	// Of a member.
	Cluster  string
	From, To NodeID
	Group    int         // for a copy or for queues
	Run      catalog.Run // or else for the queues of this
}

// version changes when nodes of two releases could not work together.
const version = 1

type purpose string

const (
	forProbe   purpose = "probe"
	forJoining purpose = "join"
	forRaft    purpose = "raft" // and reports
	forCopy    purpose = "copy"
	forQueues  purpose = "queues"
	forHTTP    purpose = "http"
)

type welcome struct {
	Refusal   string `json:",omitempty"`
	Forgotten bool   `json:",omitempty"`

	// For a node that is not a member.
	Name    string    `json:",omitempty"`
	Cluster string    `json:",omitempty"`
	HasData bool      `json:",omitempty"`
	Peers   []string  `json:",omitempty"`
	ID      NodeID    `json:",omitempty"`
	Shards  int       `json:",omitempty"`
	Members []contact `json:",omitempty"`
}

const (
	dialTimeout     = time.Second
	greetingTimeout = 5 * time.Second
)

// A refusal is another node's own word, as opposed to a failure to reach it.
type refusal string

func (r refusal) Error() string { return string(r) }

func (n *Node) greet(ctx context.Context, addr string, h hello) (net.Conn, welcome, error) {
	dialing, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := n.options.Network.Dial(dialing, addr)
	if err != nil {
		return nil, welcome{}, err
	}
	patience := dialTimeout
	if h.Purpose == forJoining {
		patience = greetingTimeout
	}
	_ = conn.SetDeadline(time.Now().Add(patience)) // a broken socket fails its first write
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var w welcome
	h.Version, h.Name, h.Addr = version, n.options.Name, n.addr()
	if err = framed.WriteJSON(conn, h); err == nil {
		w, err = framed.ReadJSON[welcome](conn)
	}
	if w.Forgotten && h.Cluster != "" {
		n.fail(errForgotten)
	}
	if err == nil && w.Refusal != "" {
		err = refusal(w.Refusal)
	}
	if err != nil {
		_ = conn.Close() // err says more
		return nil, w, err
	}
	return conn, w, conn.SetDeadline(time.Time{})
}

// visit is for a purpose that ends with the welcome.
func (n *Node) visit(addr string, h hello) (welcome, error) {
	conn, w, err := n.greet(n.ctx, addr, h)
	if err == nil {
		_ = conn.Close() // all has been said
	}
	return w, err
}

// dial connects to a member. The connection is closed if that falls silent.
func (n *Node) dial(ctx context.Context, to NodeID, h hello) (net.Conn, error) {
	n.mu.Lock()
	p, addr, announced := n.peers[to], "", ""
	if h.Cluster, h.From, h.To = n.identity.Cluster, n.identity.ID, to; p != nil {
		addr, announced = n.addrOf(p.name, p.addr), p.addr
	}
	n.mu.Unlock()
	if p == nil {
		return nil, ErrNoSuchNode
	}
	conn, _, err := n.greet(ctx, addr, h)
	switch _, refused := errors.AsType[refusal](err); {
	case err == nil:
		return n.track(p, conn), nil
	case refused && h.Purpose == forRaft && time.Since(p.metAt) > silence, errors.Is(err, mesh.ErrUntrusted):
		n.warn(fmt.Sprintf("node %s at %s will not work with this one", p.name, addr), err)
	case !refused && announced != addr && ctx.Err() == nil:
		n.warn(fmt.Sprintf("node %s does not answer at %s, and last said that it is at %s; if it has moved, correct this node's list of peers", p.name, addr, announced), err)
	}
	return nil, err
}

func (n *Node) accept() {
	for {
		conn, err := n.listener.Accept()
		if err == nil {
			n.workers.Go(func() { n.receive(conn) })
			continue
		}
		if errors.Is(err, net.ErrClosed) || n.ctx.Err() != nil {
			return
		}
		n.warn("cannot accept a connection from another node", err)
		sleep(n.ctx, 100*time.Millisecond)
	}
}

func (n *Node) receive(conn net.Conn) {
	stop := context.AfterFunc(n.ctx, func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(greetingTimeout)) // a broken socket fails its first read
	var w welcome
	var p *peer
	var serve func(net.Conn)
	h, err := framed.ReadJSON[hello](conn)
	switch {
	case err != nil:
	case h.Version != version:
		err = fmt.Errorf("nodes of protocol versions %d and %d cannot work together; run the same release on both", h.Version, version)
	case h.Purpose == forProbe || h.Purpose == forJoining:
		w, err = n.receiveStranger(h)
	default:
		if p, err = n.admit(h); err == nil {
			serve, err = n.serverFor(p, h)
		}
	}
	if err != nil {
		w = welcome{Refusal: err.Error(), Forgotten: errors.Is(err, errForgotten)}
	}
	if framed.WriteJSON(conn, w) != nil || serve == nil || conn.SetDeadline(time.Time{}) != nil || !stop() {
		stop()
		_ = conn.Close() // all has been said
		return
	}
	serve(n.track(p, conn))
}

// admit checks that a hello is from a member of this cluster, and for this node.
func (n *Node) admit(h hello) (*peer, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch id := &n.identity; {
	case n.groups == nil:
		return nil, fmt.Errorf("node %s is not a member: it is just joining, or its data directory has been emptied", id.Name)
	case h.Cluster != id.Cluster:
		return nil, fmt.Errorf("nodes %s and %s have the data of different clusters; empty the data directory of the one that is in the wrong place", h.Name, id.Name)
	case forgotten(n.catalog.Roster(), h.From):
		return nil, errForgotten
	case h.To != id.ID || h.From == id.ID:
		return nil, fmt.Errorf("this address is that of another member, %s; correct the list of peers", id.Name)
	}
	return n.meetLocked(h.From, h.Name, h.Addr), nil
}

func (n *Node) serverFor(p *peer, h hello) (func(net.Conn), error) {
	if h.Group < 0 || h.Group >= len(n.groups) {
		return nil, fmt.Errorf("there is no group %d", h.Group)
	}
	switch h.Purpose {
	case forRaft:
		return func(conn net.Conn) { n.listenTo(p, conn) }, nil
	case forCopy:
		return n.groups[h.Group].receiveCopy, nil
	case forHTTP:
		return n.web.take, nil
	case forQueues:
		serve, err := n.hostOf(catalog.Home{Shard: h.Group - 1, Run: h.Run})
		if err != nil {
			return nil, err
		}
		return func(conn net.Conn) { serve(proxy.Over(conn)) }, nil
	}
	return nil, fmt.Errorf("unknown purpose %q", h.Purpose)
}
