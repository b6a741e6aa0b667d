package cluster

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/wire"
)

func unavailable(why string) *wire.Error { return wire.Errorf(wire.ConnectionForced, "%s", why) }

// Why a node serves no clients. Each tells them to go elsewhere.
var (
	errStarting = unavailable("this node has yet to reach a majority of its cluster; connect to another")
	errForming  = unavailable("the cluster is still forming; try again shortly")
	errIsolated = unavailable("this node has lost the majority of its cluster; connect to another")
	errDrained  = unavailable("this node is drained for maintenance; connect to another")
	errStopping = unavailable("broker forced connection closure with reason 'shutdown'")
)

const renewPeriod = 200 * time.Millisecond

// service is the state of a node's run.
type service struct {
	run      catalog.Run // or 0
	ctx      context.Context
	end      context.CancelCauseFunc
	leasedAt time.Time // when the latest lease was asked for
	lost     bool      // a run has ended

	provisioned, provisioning bool
	leaving                   bool
	serving                   bool // as last logged
}

// A Run is a stretch in which the node takes part.
type Run struct {
	Node   NodeID
	Number catalog.Run
	// Context ends with it, for a cause that is a *wire.Error.
	Context context.Context
}

// Run returns the one that is under way, or why there is none.
func (n *Node) Run() (Run, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if s := &n.service; s.run != 0 {
		return Run{n.identity.ID, s.run, s.ctx}, nil
	}
	return Run{}, n.refusalLocked()
}

func (n *Node) leasedLocked() bool {
	return n.service.run != 0 && time.Since(n.service.leasedAt) < leaseTime
}

func (n *Node) refusalLocked() *wire.Error {
	s, roster := &n.service, n.catalog.Roster()
	switch me := roster.Member(n.identity.ID); {
	case s.leaving || n.err != nil:
		return errStopping
	case s.run == 0 && s.lost:
		return errIsolated
	case s.run == 0:
		return errStarting
	case forgotten(roster, n.identity.ID): // it is about to stop, and must not pass for revived
		return errStopping
	case !roster.Formed || !s.provisioned:
		return errForming
	case me != nil && me.Drained:
		return errDrained
	}
	return nil
}

// Service returns why the node takes no clients, or nil if it does.
func (n *Node) Service() *wire.Error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.refusalLocked()
}

// Ready is Service for a readiness check, which fails as soon as the node is out of touch.
func (n *Node) Ready() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	refusal := n.refusalLocked()
	if refusal == nil && !n.leasedLocked() {
		refusal = errIsolated
	}
	switch {
	case refusal == nil:
		return nil
	case n.trouble != "" && (refusal == errStarting || refusal == errForming):
		return fmt.Errorf("%s (%s)", refusal.Detail, n.trouble)
	}
	return errors.New(refusal.Detail)
}

// Leased reports whether Current would succeed at once.
func (n *Node) Leased() bool { return time.Since(n.began) < time.Duration(n.leaseUntil.Load()) }

// Current waits until the node's definitions are, and fails if its run ends first.
func (n *Node) Current() error {
	if n.Leased() {
		return nil
	}
	run, err := n.Run()
	if err != nil {
		return err
	}
	return n.await(run.Context, n.leasedLocked)
}

func (n *Node) refreshServiceLocked() {
	s := &n.service
	if s.run == 0 {
		n.leaseUntil.Store(0)
	} else {
		n.leaseUntil.Store(int64(s.leasedAt.Sub(n.began) + leaseTime))
	}
	refusal := n.refusalLocked()
	if s.serving == (refusal == nil) {
		return
	}
	if s.serving = refusal == nil; s.serving {
		n.trouble = ""
		n.options.Logger.Info("this node serves clients")
	} else if refusal != errStopping {
		n.options.Logger.Warn("this node has stopped serving clients", "reason", refusal.Detail)
	}
	n.changeLocked()
}

func (n *Node) endRunLocked(cause *wire.Error) {
	if s := &n.service; s.run != 0 {
		s.end(cause)
		s.run, s.lost = 0, true
	}
	n.refreshServiceLocked()
	n.changeLocked()
}

func (n *Node) watchLease() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if s := &n.service; s.run != 0 && time.Since(s.leasedAt) > isolatedAfter {
		n.endRunLocked(errIsolated)
	}
}

// keepLease begins a run whenever the node has none, and renews its lease.
func (n *Node) keepLease() {
	for n.ctx.Err() == nil {
		n.mu.Lock()
		s, id, failed := n.service, n.identity.ID, n.err != nil
		n.mu.Unlock()
		switch {
		case s.run != 0:
			n.renew(s.ctx, id, s.run)
		case !s.leaving && !failed:
			n.begin(id)
		}
		sleep(n.ctx, renewPeriod)
	}
}

func (n *Node) begin(id NodeID) {
	token := cryptorand.Text()
	for n.ctx.Err() == nil {
		if m := n.catalog.Roster().Member(id); m != nil && m.RunToken == token {
			if m.Run == 0 || n.renew(n.ctx, id, m.Run) {
				return
			}
		} else if n.amend(n.ctx, amendment{Op: amendBegin, Node: id, Addr: n.addr(), Token: token}) == nil {
			continue
		}
		sleep(n.ctx, redialPause/4)
	}
}

// renew reports whether it has had an answer.
func (n *Node) renew(ctx context.Context, id NodeID, run catalog.Run) bool {
	ctx, cancel := context.WithTimeout(ctx, leaseTime/2)
	defer cancel()
	askedAt := time.Now()
	answer, err := askOffice(ctx, n, renewCall, id)
	if err != nil || n.catalog.AwaitApplied(ctx, answer.Index) != nil {
		return false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	s := &n.service
	switch {
	case ctx.Err() != nil:
		return false
	case n.catalog.Roster().Running(run) == nil:
		n.endRunLocked(errIsolated)
		return true
	case s.run == 0 && (s.leaving || n.err != nil):
		return true
	case s.run == 0:
		s.run = run
		s.ctx, s.end = context.WithCancelCause(context.Background())
	}
	wasLeased := time.Since(s.leasedAt) < leaseTime
	if s.leasedAt = askedAt; !wasLeased {
		n.changeLocked()
		ring(n.announce)
	}
	n.refreshServiceLocked()
	// Until the cluster has formed, one node alone defines its first user.
	if !s.provisioned && !s.provisioning && (n.catalog.Roster().Formed || n.groups[catalogGroup].published.Leads) {
		s.provisioning = true
		n.workers.Go(n.provision)
	}
	return true
}

func (n *Node) provision() {
	err := n.tenant.Provision()
	if reply, is := errors.AsType[*wire.Error](err); err != nil && (!is || reply.Code != wire.ConnectionForced) {
		n.fail(err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.service.provisioned, n.service.provisioning = err == nil, false
	n.refreshServiceLocked()
}

// Leave hands over what the node leads, and ends its run, so that the others need
// not find out that it has gone. It waits for that, though not for long.
func (n *Node) Leave() {
	n.mu.Lock()
	n.service.leaving = true
	n.refreshServiceLocked()
	id, run, member := n.identity.ID, n.service.run, n.groups != nil && n.err == nil
	n.mu.Unlock()
	if !member {
		return
	}
	ring(n.announce)
	n.wakeGroups()
	ctx, cancel := context.WithTimeout(n.ctx, 2*time.Second)
	defer cancel()
	go func() { // others that are leaving too say so only in their reports
		for ctx.Err() == nil {
			sleep(ctx, attendPeriod)
			n.mu.Lock()
			n.changeLocked()
			n.mu.Unlock()
		}
	}()
	alone := func() bool {
		return !slices.ContainsFunc(slices.Collect(maps.Values(n.peers)), func(p *peer) bool { return p.online && p.report.Willing })
	}
	_ = n.await(ctx, func() bool { // if it takes too long, an election does the rest
		return alone() || !slices.ContainsFunc(n.groups, func(g *group) bool { return g.published.Leads })
	})
	n.mu.Lock()
	n.endRunLocked(errStopping)
	pointless := run == 0 || alone()
	n.mu.Unlock()
	if !pointless {
		ctx, cancel := context.WithTimeout(n.ctx, leaseTime/2)
		defer cancel()
		_ = n.amend(ctx, amendment{Op: amendEnd, Node: id, Run: run}) // or else the others give it up in their own time
	}
}
