package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/kancilmq/kancil/internal/catalog"
)

// An amendment is a change to the roster. Making one twice does no harm.
type amendment struct {
	Op   amendOp
	Node NodeID

	Name, Addr, Token string      // to join, or to begin a run, for which Token is drawn anew
	Run               catalog.Run // to end
	Drained           bool
	Shards, Founders  int // to found
}

type amendOp string

const (
	amendFound  amendOp = "found"
	amendJoin   amendOp = "join"
	amendFormed amendOp = "formed"
	amendBegin  amendOp = "begin"
	amendEnd    amendOp = "end"
	amendDrain  amendOp = "drain"
	amendForget amendOp = "forget"
)

func (a amendment) applyTo(r *catalog.Roster) error {
	switch a.Op {
	case amendFound:
		if len(r.Members) > 0 {
			return nil
		}
		r.Shards, r.Founders = make([][]NodeID, a.Shards), a.Founders
		return a.admit(r)
	case amendJoin:
		if len(r.Members) == 0 {
			return errors.New("the cluster is just being founded")
		}
		return a.admit(r)
	case amendFormed:
		r.Formed = true
		return nil
	}
	m := r.Member(a.Node)
	switch {
	case m == nil && a.Op != amendForget:
		return ErrNoSuchNode
	case a.Op == amendBegin && m.RunToken != a.Token:
		r.LastRun++
		m.Run, m.RunToken, m.Addr = r.LastRun, a.Token, a.Addr
	case a.Op == amendEnd && m.Run == a.Run:
		m.Run = 0
	case a.Op == amendDrain:
		m.Drained = a.Drained
	case a.Op == amendForget && m != nil:
		if len(r.Members) == 1 {
			return errors.New("a cluster cannot forget its last node")
		}
		r.Members = slices.DeleteFunc(r.Members, func(m catalog.Member) bool { return m.ID == a.Node })
		r.Founders = min(r.Founders, len(r.Members))
		place(r)
	}
	return nil
}

func (a amendment) admit(r *catalog.Roster) error {
	switch m := r.Named(a.Name); {
	case m != nil && m.Token == a.Token:
		return nil
	case m != nil:
		return fmt.Errorf("the cluster has a node %s, with another data directory; if that was emptied or lost, "+
			"run `kancil ctl forget_cluster_node %[1]s` on a member, and this one will join in its place", a.Name)
	case r.LastNode == math.MaxUint16:
		return errors.New("the cluster has used all its node numbers")
	}
	r.LastNode++
	r.Members = append(r.Members, catalog.Member{ID: r.LastNode, Name: a.Name, Addr: a.Addr, Token: a.Token})
	place(r)
	return nil
}

// amend returns once this node's catalog has the change.
func (n *Node) amend(ctx context.Context, a amendment) error {
	answer, err := askOffice(ctx, n, amendCall, a)
	if err != nil {
		return err
	}
	if answer.Code != 0 {
		return refusal(answer.Detail)
	}
	return n.catalog.AwaitApplied(ctx, answer.Index)
}
