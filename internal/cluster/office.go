package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/proxy"
	"github.com/kancilmq/kancil/internal/replica"
	"github.com/kancilmq/kancil/internal/wal"
)

const (
	// leaseTime is how long a node may serve without hearing from the catalog's leader,
	// and so how long a definition's -ok may wait for a node that has gone.
	leaseTime = 1500 * time.Millisecond
	// leaseMargin covers clocks that run at different speeds.
	leaseMargin = 100 * time.Millisecond
	// isolatedAfter is when a node without a lease closes its clients, and givenUpAfter
	// when the others drop the queues that lived on it alone.
	isolatedAfter = 5 * time.Second
	givenUpAfter  = isolatedAfter + time.Second
)

// An office is what the catalog's leader does: decide, grant leases, and see that
// a definition is in force before it is answered.
type office struct {
	node    *Node
	replica *replica.Replica
	decider *catalog.Decider
	ctx     context.Context
	end     context.CancelFunc
	chores  sync.WaitGroup
	busy    atomic.Bool // with a chore

	mu       sync.Mutex
	openedAt time.Time // no earlier leader has granted anything since
	granted  map[NodeID]time.Time
	inForce  wal.Index
	barred   NodeID // whose run is being ended, so that no definition will wait for it
}

func (n *Node) openOffice(r *replica.Replica) (Engine, error) {
	decider, err := catalog.NewDecider(n.catalog, r.Writer(), r.Status().Term)
	if err != nil {
		return nil, err
	}
	o := &office{node: n, replica: r, decider: decider, openedAt: time.Now(), granted: map[NodeID]time.Time{}}
	o.ctx, o.end = context.WithCancel(n.ctx)
	return o, nil
}

func (o *office) Done() <-chan struct{} { return o.decider.Done() }

func (o *office) Serve(conn proxy.Conn) { _ = conn.Close() }

func (o *office) Close() error {
	o.end()
	o.decider.Close()
	o.chores.Wait()
	return nil
}

func (o *office) grantedAt(node NodeID) time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.grantedAtLocked(node)
}

func (o *office) grantedAtLocked(node NodeID) time.Time {
	if at, ok := o.granted[node]; ok {
		return at
	}
	return o.openedAt
}

// grant notes that a node may have a lease from now on, unless it is barred.
func (o *office) grant(node NodeID) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.barred != node {
		o.granted[node] = time.Now()
	}
	return o.barred != node
}

// bar reports whether a node has been silent for long enough to give it up. It then
// gets no lease until the chore has ended.
func (o *office) bar(node NodeID) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.grantedAtLocked(node)) > givenUpAfter {
		o.barred = node
	}
	return o.barred == node
}

// renew grants a lease, which is good once the node has applied the answer's index.
func (o *office) renew(ctx context.Context, node NodeID) (catalog.Answer, error) {
	if !slices.ContainsFunc(o.replica.Status().Members, func(m replica.Member) bool { return nodeOf(m) == node && m.Online }) {
		return catalog.Answer{}, errors.New("the node does not follow the catalog") // and would hold up every definition
	}
	if !o.grant(node) { // first, so that a definition either waits for this lease or is within it
		return catalog.Answer{}, errors.New("the node is being given up")
	}
	index, err := o.replica.Confirm(ctx)
	return catalog.Answer{Index: index}, err
}

func (o *office) amend(_ context.Context, a amendment) (catalog.Answer, error) {
	if a.Op == amendBegin {
		o.grant(a.Node) // or its new run would seem as silent as its last
	}
	return o.decider.Amend(a.applyTo)
}

func (o *office) decide(ctx context.Context, request []byte) (catalog.Answer, error) {
	answer, err := o.decider.Decide(request)
	if err != nil {
		return answer, err
	}
	var waits sync.WaitGroup
	o.mu.Lock()
	known := answer.Index <= o.inForce
	o.mu.Unlock()
	if !known {
		waits.Go(func() { o.enforce(answer.Index) })
	}
	_, err = o.replica.Confirm(ctx) // an answer that changed nothing proves no leadership
	waits.Wait()
	return answer, cmp.Or(err, o.ctx.Err())
}

// enforce waits until every node has applied a record, or has lost its lease.
func (o *office) enforce(index wal.Index) {
	n := o.node
	if n.catalog.AwaitApplied(o.ctx, index) != nil {
		return
	}
	var waits sync.WaitGroup
	for _, m := range n.catalog.Roster().Members {
		if m.Run == 0 || m.Name == n.options.Name {
			continue
		}
		waits.Go(func() {
			ctx, cancel := context.WithDeadline(o.ctx, o.grantedAt(m.ID).Add(leaseTime+leaseMargin))
			defer cancel()
			for ctx.Err() == nil {
				if _, err := post[wal.Index, catalog.Answer](ctx, n, m.ID, awaitPath, index); err == nil {
					return
				}
				sleep(ctx, redialPause)
			}
		})
	}
	waits.Wait()
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ctx.Err() == nil {
		o.inForce = max(o.inForce, index)
	}
}

// attend makes the amendments that nobody asks for.
func (o *office) attend(v view) {
	if o.busy.Load() {
		return
	}
	a := o.due(v)
	if a.Op == "" {
		return
	}
	o.busy.Store(true)
	o.chores.Go(func() {
		answer, err := o.amend(o.ctx, a)
		if err != nil || o.node.catalog.AwaitApplied(o.ctx, answer.Index) != nil {
			return // the office is closing
		}
		if a.Op == amendEnd {
			o.node.options.Logger.Warn("gave up a node, with its exclusive and non-durable queues", "node", nodeName(v.roster, a.Node))
		}
		o.mu.Lock()
		o.barred = 0
		o.mu.Unlock()
		o.busy.Store(false)
	})
}

func (o *office) due(v view) amendment {
	n := o.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if id := &n.identity; id.Founders > 0 && len(v.roster.Members) == 0 {
		return amendment{Op: amendFound, Name: id.Name, Addr: n.addr(), Token: id.Token, Shards: id.Shards, Founders: id.Founders}
	}
	for _, m := range v.roster.Members {
		if m.Run != 0 && o.bar(m.ID) {
			return amendment{Op: amendEnd, Node: m.ID, Run: m.Run}
		}
	}
	if v.roster.Formed || len(v.roster.Members) < max(v.roster.Founders, 1) || !n.service.provisioned {
		return amendment{}
	}
	for v.group = range n.groups {
		id, r := n.leaderLocked(v.group)
		if !r.Serves || !v.complete(r.Members) || !v.allKnow(r.Members) || len(r.Members) > len(v.target()) || v.group != catalogGroup && id != v.target()[0] && v.reports[v.target()[0]].Willing {
			return amendment{}
		}
	}
	return amendment{Op: amendFormed}
}

// An officeCall is one of the things that any node can ask of the office.
type officeCall[T any] struct {
	path  string
	serve func(*office, context.Context, T) (catalog.Answer, error)
}

var (
	renewCall  = officeCall[NodeID]{"/cluster/renew", (*office).renew}
	amendCall  = officeCall[amendment]{"/cluster/amend", (*office).amend}
	decideCall = officeCall[[]byte]{"/cluster/decide", (*office).decide}
)

const awaitPath = "/cluster/await"

func (c officeCall[T]) answer(ctx context.Context, n *Node, request T) (catalog.Answer, error) {
	n.mu.Lock()
	o, open := n.groups[catalogGroup].leading.(*office)
	n.mu.Unlock()
	if !open {
		return catalog.Answer{}, replica.ErrNotLeader
	}
	return c.serve(o, ctx, request)
}

func (c officeCall[T]) register(n *Node) {
	handle(n, c.path, func(ctx context.Context, request T) (catalog.Answer, error) { return c.answer(ctx, n, request) })
}

var errNoMajority = errors.New("the cluster has no majority; bring back the nodes that cluster_status shows as down")

// askOffice tries until it has an answer, from whichever node leads by then.
func askOffice[T any](ctx context.Context, n *Node, call officeCall[T], request T) (answer catalog.Answer, err error) {
	for {
		id, attempt, done := n.route(ctx, func() NodeID { return n.serverLocked(catalogGroup) })
		switch {
		case id == 0:
			done()
			if cause := context.Cause(ctx); !errors.Is(cause, context.DeadlineExceeded) {
				return answer, cause
			}
			return answer, errNoMajority
		case id == n.self():
			answer, err = call.answer(attempt, n, request)
		default:
			answer, err = post[T, catalog.Answer](attempt, n, id, call.path, request)
		}
		if err != nil {
			sleep(attempt, redialPause/4)
		}
		if done(); err == nil {
			return answer, nil
		}
	}
}

// leader is a node as its catalog sees it.
type leader Node

func (l *leader) Run() catalog.Run {
	run, _ := (*Node)(l).Run()
	return run.Number
}

func (l *leader) Ask(request []byte) (catalog.Answer, error) {
	n := (*Node)(l)
	run, err := n.Run()
	if err != nil {
		return catalog.Answer{}, err
	}
	answer, err := askOffice(run.Context, n, decideCall, request)
	if err == nil {
		err = n.catalog.AwaitApplied(run.Context, answer.Index)
	}
	return answer, err
}
