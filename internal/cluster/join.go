package cluster

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// A cluster is founded by one node, as the only voter of every group. All others
// join it, whether at the start or years later, and are sent copies.

const (
	seekPause = 100 * time.Millisecond
	// seekGrace is how long nodes that were started together may take to find each other, unlogged.
	seekGrace = time.Second

	awaitingJoin = "waiting for `kancil ctl join_cluster`, since no peers are listed"
	notAMember   = "this node is not yet a member of a cluster"
)

// seek makes a node that is not yet a member into one.
func (n *Node) seek() {
	if len(n.options.Peers) == 0 && !n.hasData() {
		n.options.Logger.Info(awaitingJoin)
		n.setTrouble(awaitingJoin)
		return
	}
	for pause := seekPause; n.ctx.Err() == nil && !n.isMember(); pause = min(pause+seekPause/4, 10*seekPause) {
		if err := n.settle(n.considerPeers); err != nil {
			if time.Since(n.began) < seekGrace {
				n.setTrouble(notAMember + ": " + err.Error())
			} else {
				n.warn(notAMember, err)
			}
			sleep(n.ctx, pause)
		}
	}
}

func (n *Node) setTrouble(trouble string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.trouble = trouble
}

// Joined reports whether the node is a member and has the cluster's definitions.
func (n *Node) Joined() bool { return len(n.catalog.Roster().Members) > 0 }

func (n *Node) isMember() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.identity.Cluster != ""
}

// settle gives the node the identity that decide returns, unless it has one.
func (n *Node) settle(decide func(identity) (identity, error)) error {
	n.settling <- struct{}{}
	defer func() { <-n.settling }()
	n.mu.Lock()
	id := n.identity
	n.mu.Unlock()
	if id.Cluster != "" {
		return errors.New("this node is a member of a cluster already")
	}
	id, err := decide(id)
	if err != nil {
		return err
	}
	if err = n.saveIdentity(id); err == nil {
		n.setTrouble("")
		n.options.Logger.Info("this node is now a member of a cluster", "cluster", id.Cluster, "founder", id.Founders > 0)
		err = n.enter(id)
	}
	if err != nil {
		n.fail(err)
	}
	return err
}

func (n *Node) peerNames() (names []string) {
	for _, p := range n.options.Peers {
		names = append(names, p.Name)
	}
	slices.Sort(names)
	return names
}

// considerPeers joins the cluster that the listed nodes are in. If they are in
// none, one of them founds it. That takes them all, for one that is away might
// have data, or know that this node has lost its own.
func (n *Node) considerPeers(id identity) (identity, error) {
	others := slices.DeleteFunc(slices.Clone(n.options.Peers), func(p Peer) bool { return p.Name == id.Name })
	answers, failures := make([]welcome, len(others)), make([]error, len(others))
	var asking sync.WaitGroup
	for i, p := range others {
		asking.Go(func() {
			if answers[i], failures[i] = n.visit(p.Addr, hello{Purpose: forProbe}); failures[i] == nil && answers[i].Name != p.Name {
				answers[i], failures[i] = welcome{}, fmt.Errorf("it is called %q; correct the list of peers", answers[i].Name)
			}
			if failures[i] != nil {
				failures[i] = fmt.Errorf("node %s at %s: %w", p.Name, p.Addr, failures[i])
			}
		})
	}
	asking.Wait()
	members, withData := map[string][]Peer{}, []string{}
	for i, a := range answers {
		switch {
		case a.Cluster != "":
			members[a.Cluster] = append(members[a.Cluster], others[i])
		case failures[i] == nil && !slices.Equal(a.Peers, n.peerNames()):
			failures[i] = fmt.Errorf("node %s lists the peers %v, and this one %v; give all the same list", a.Name, a.Peers, n.peerNames())
		case a.HasData:
			withData = append(withData, a.Name)
		}
	}
	for _, through := range members {
		if len(members) == 1 || 2*len(through) > len(others) {
			return n.join(id, through[rand.IntN(len(through))].Addr)
		}
	}
	if n.hasData() {
		withData = append(withData, id.Name)
	}
	slices.Sort(withData)
	switch err := errors.Join(failures...); {
	case len(members) > 0:
		return id, errors.New("its peers are members of different clusters; empty the data directories of those that are in the wrong one")
	case err != nil:
		return id, fmt.Errorf("a new cluster needs all its nodes: %w", err)
	case len(withData) > 1:
		return id, fmt.Errorf("nodes %v each have data, and only one may; empty the other data directories", withData)
	case append(withData, n.peerNames()...)[0] != id.Name:
		return id, fmt.Errorf("node %s is about to found it", append(withData, n.peerNames()...)[0])
	}
	id.Cluster, id.ID, id.Shards, id.Founders = cryptorand.Text(), 1, n.options.Shards, len(others)+1
	return id, nil
}

func (n *Node) join(id identity, addr string) (identity, error) {
	if n.hasData() {
		return id, errors.New("the cluster exists, and this node has data of its own, which joining would lose; empty its data directory")
	}
	w, err := n.visit(addr, hello{Purpose: forJoining, Token: id.Token})
	if err != nil {
		return id, fmt.Errorf("joining through %s: %w", addr, err)
	}
	id.Cluster, id.ID, id.Shards, id.Members = w.Cluster, w.ID, w.Shards, w.Members
	return id, nil
}

// Join makes a node that has no data a member of the cluster that has a node at an address.
func (n *Node) Join(addr string) error {
	return n.settle(func(id identity) (identity, error) { return n.join(id, addr) })
}

// receiveStranger answers a node that is not a member.
func (n *Node) receiveStranger(h hello) (w welcome, err error) {
	n.mu.Lock()
	w.Name, w.Cluster, w.Shards = n.identity.Name, n.identity.Cluster, n.identity.Shards
	n.mu.Unlock()
	if h.Purpose == forProbe {
		w.Peers, w.HasData = n.peerNames(), w.Cluster == "" && n.hasData()
		return w, nil
	}
	if w.Cluster == "" {
		return w, errors.New("that node is not a member of a cluster itself")
	}
	ctx, cancel := context.WithTimeout(n.ctx, greetingTimeout-time.Second)
	defer cancel()
	if err := n.amend(ctx, amendment{Op: amendJoin, Name: h.Name, Addr: h.Addr, Token: h.Token}); err != nil {
		return w, err
	}
	r := n.catalog.Roster()
	if m := r.Named(h.Name); m != nil {
		w.ID, w.Members = m.ID, contactsOf(r)
		return w, nil
	}
	return w, errForgotten
}
