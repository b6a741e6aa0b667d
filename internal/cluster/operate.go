package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/replica"
	"github.com/kancilmq/kancil/internal/wal"
)

// ErrNoSuchNode means that the cluster has no member of a name.
var ErrNoSuchNode = errors.New("there is no such node in the cluster")

// operateTimeout is how long an operator's request waits for a majority.
const operateTimeout = 10 * time.Second

// noSuchNode explains why none of the members has a name.
func (n *Node) noSuchNode(name string) error {
	if !n.Joined() {
		return errors.New("this node has not joined a cluster yet, and cluster_status says why; run this on a member")
	}
	var names []string
	for _, m := range n.Status().Nodes {
		names = append(names, m.Name)
	}
	return fmt.Errorf("%w: %q is not one of %s", ErrNoSuchNode, name, strings.Join(names, ", "))
}

// SetDrained has a node close its clients, take no more and hand over all that it
// leads, or undoes that. Its replicas go on. Draining returns once that is done.
func (n *Node) SetDrained(ctx context.Context, name string, drained bool) error {
	m := n.catalog.Roster().Named(name)
	if m == nil {
		return n.noSuchNode(name)
	}
	standsIn := func(other NodeStatus) bool { return other.Name != name && other.Online && !other.Drained }
	if drained && !slices.ContainsFunc(n.Status().Nodes, standsIn) {
		return errors.New("every other node is down or drained, so none would serve clients; start or revive another first")
	}
	ctx, cancel := context.WithTimeout(ctx, operateTimeout)
	defer cancel()
	if err := n.amend(ctx, amendment{Op: amendDrain, Node: m.ID, Drained: drained}); err != nil || !drained {
		return err
	}
	err := n.await(ctx, func() bool {
		for group := range n.groups {
			if id := n.serverLocked(group); id == m.ID || id == 0 {
				return false
			}
		}
		return true
	})
	if err != nil {
		return errors.New("the node is drained of clients, but some shards have no other replica that can lead; see cluster_status")
	}
	return nil
}

// Forget removes a node that is down or drained. Its replicas are made anew on the others.
func (n *Node) Forget(ctx context.Context, name string) error {
	m := n.catalog.Roster().Named(name)
	if m == nil {
		return n.noSuchNode(name)
	}
	n.mu.Lock()
	_, online := n.reportsLocked()[m.ID]
	n.mu.Unlock()
	switch {
	case name == n.options.Name:
		return errors.New("a node cannot forget itself; run this on another")
	case online && !m.Drained:
		return errors.New("the node is running; stop or drain it first")
	}
	// Just after an election, a leader has yet to count its followers as sound.
	settling, done := context.WithTimeout(ctx, operateTimeout/2)
	defer done()
	for critical := n.Critical(name); len(critical) > 0; critical = n.Critical(name) {
		if sleep(settling, attendPeriod); settling.Err() != nil {
			return fmt.Errorf("%s would have no majority; bring back the other nodes or, if they are lost for good, use recover_cluster", strings.Join(critical, ", "))
		}
	}
	ctx, cancel := context.WithTimeout(ctx, operateTimeout)
	defer cancel()
	return n.amend(ctx, amendment{Op: amendForget, Node: m.ID})
}

// A Recovery says what Recover has done with the groups that had no majority.
type Recovery struct {
	// Restarted go on from the fullest replica that was left. What only the lost nodes had is gone.
	Restarted []string
	// Emptied had no replica left.
	Emptied []string
}

// Recover forgets nodes that are lost for good, though they were a majority. All
// the others must be online.
func (n *Node) Recover(ctx context.Context, lost []string) (done Recovery, err error) {
	n.mu.Lock()
	v, members, groups := view{reports: n.reportsLocked()}, n.identity.Members, len(n.groups)
	n.mu.Unlock()
	for _, name := range lost {
		if !slices.ContainsFunc(members, func(m contact) bool { return m.Name == name }) {
			return done, n.noSuchNode(name)
		}
	}
	var gone []NodeID
	for _, m := range members {
		switch _, online := v.reports[m.ID]; {
		case online && slices.Contains(lost, m.Name):
			return done, fmt.Errorf("node %s is running, and so is not lost", m.Name)
		case !online && !slices.Contains(lost, m.Name):
			return done, fmt.Errorf("node %s is down; start it, or name it as lost too", m.Name)
		case !online:
			gone = append(gone, m.ID)
		}
	}
	if len(gone) == 0 {
		return done, ErrNoSuchNode
	}
	ctx, cancel := context.WithTimeout(ctx, 6*operateTimeout)
	defer cancel()
	for v.group = range groups {
		if err := n.recoverGroup(ctx, &v, &done); err != nil {
			return done, fmt.Errorf("recovering %s; run this again: %w", groupName(v.group), err)
		}
	}
	n.options.Logger.Warn("recovered from the loss of a majority", "lost", lost, "restarted", done.Restarted, "emptied", done.Emptied)
	for _, id := range gone {
		if err := n.amend(ctx, amendment{Op: amendForget, Node: id}); err != nil {
			return done, err
		}
	}
	return done, nil
}

func (n *Node) recoverGroup(ctx context.Context, v *view, done *Recovery) error {
	heir, best, term := n.self(), groupReport{}, wal.Term(0)
	for _, id := range slices.Sorted(maps.Keys(v.reports)) {
		r := v.reports[id]
		if term = max(term, r.group(v.group).Term); compareLogs(r.group(v.group), best) > 0 {
			heir, best = id, r.group(v.group)
		}
	}
	if v.hasMajority(best.Members, func(NodeID, report) bool { return true }) {
		return nil
	}
	if best.ID == 0 {
		done.Emptied = append(done.Emptied, groupName(v.group))
	} else {
		done.Restarted = append(done.Restarted, groupName(v.group))
	}
	// The heir is last, so that no other replica is left to follow it with a different past.
	others := slices.DeleteFunc(slices.Collect(maps.Keys(v.reports)), func(id NodeID) bool { return id == heir })
	for _, id := range append(others, heir) {
		var err error
		if o := (overruling{v.group, id == heir, term}); id == n.self() {
			_, err = n.overrule(ctx, o)
		} else {
			_, err = post[overruling, bool](ctx, n, id, overrulePath, o)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

const overrulePath = "/cluster/overrule"

// An overruling deletes a node's replica, or else makes it the only one.
type overruling struct {
	Group int
	Heir  bool
	Term  wal.Term
}

func (n *Node) overrule(ctx context.Context, o overruling) (bool, error) {
	if o.Group < 0 || o.Group >= len(n.groups) {
		return false, fmt.Errorf("there is no group %d", o.Group)
	}
	g := n.groups[o.Group]
	select {
	case g.receiving <- struct{}{}:
		defer func() { <-g.receiving }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	n.mu.Lock()
	n.endRunLocked(errIsolated) // what its clients hold may be of a past that is now lost
	n.mu.Unlock()
	return true, g.reopen(func() error {
		if !o.Heir || !replica.Exists(g.options) {
			if err := replica.Remove(g.options); err != nil || !o.Heir {
				return err
			}
		}
		return replica.Found(g.options, replica.Node(n.self()), o.Term)
	})
}
