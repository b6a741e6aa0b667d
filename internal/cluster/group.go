package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/kancilmq/kancil/internal/replica"
	"github.com/kancilmq/kancil/internal/wal"
	pb "go.etcd.io/raft/v3/raftpb"
)

// catalogGroup is the first of the groups. Shard s is group s + 1.
const catalogGroup = 0

func groupName(index int) string {
	if index == catalogGroup {
		return "catalog"
	}
	return "shard-" + strconv.Itoa(index-1)
}

const (
	attendPeriod = 100 * time.Millisecond
	tidyPeriod   = time.Second // of a log that is not growing
)

// A group is the node's part in one Raft group, which may be no replica at all.
// One goroutine opens and closes the replica and what runs on it, and steers.
type group struct {
	node    *Node
	index   int
	shards  int
	options replica.Options
	bell    chan struct{}
	errands chan func()
	// receiving holds a token while a copy arrives.
	receiving chan struct{}

	replica atomic.Pointer[replica.Replica]
	// resting has the replica ignore its group, to spare a disk that is nearly full.
	resting atomic.Bool

	// Guarded by Node.mu.
	published groupReport
	leading   Engine // or nil

	// The goroutine's own.
	following Tenure // or nil
	steering  steering
	closeErr  error
}

func newGroup(n *Node, index, shards int) *group {
	o := &n.options
	g := &group{node: n, index: index, shards: shards, bell: make(chan struct{}, 1), errands: make(chan func()), receiving: make(chan struct{}, 1)}
	g.options = replica.Options{
		FS: o.FS, Dir: o.Dir, Name: groupName(index), Files: o.ShardFiles, MemoryBytes: int(min(o.MemoryBytes/int64(shards), 32<<20)),
		Logger: o.Logger.With("group", groupName(index)), Reckless: o.Reckless && index != catalogGroup,
		Send: func(m *pb.Message) { n.send(index, m) }, Changed: func() { ring(g.bell) },
	}
	if index == catalogGroup {
		g.options.Files, g.options.MemoryBytes, g.options.Prompt = o.CatalogFiles, 1<<20, true
	}
	return g
}

// open starts the replica, if the node has one.
func (g *group) open() error {
	if !replica.Exists(g.options) {
		return nil
	}
	r, err := replica.Open(g.options)
	if err != nil {
		return fmt.Errorf("opening the replica of %s: %w", g.options.Name, err)
	}
	g.replica.Store(r)
	g.publish(r.Status())
	if ring(g.bell); g.index == catalogGroup {
		return g.node.catalog.Follow(r.Reader())
	}
	return nil
}

func (g *group) close() error {
	r := g.replica.Swap(nil)
	if r == nil {
		return nil
	}
	r.Stop() // first, so that nothing waits for a commit
	err := cmp.Or(g.stopLeading(), g.stopFollowing())
	if g.index == catalogGroup {
		g.node.catalog.Unfollow()
	}
	return cmp.Or(r.Close(), err)
}

// reopen does something to the replica's files while it is closed.
func (g *group) reopen(change func() error) error {
	done := make(chan error, 1)
	errand := func() {
		err := g.close()
		if err == nil {
			err = change()
		}
		if err == nil {
			err = g.open()
		}
		if err != nil {
			g.node.fail(err)
		}
		done <- err
	}
	select {
	case g.errands <- errand:
		return <-done
	case <-g.node.ctx.Done():
		return errStopping
	}
}

func doneOf[T Tenure](t T) <-chan struct{} {
	if Tenure(t) == nil {
		return nil
	}
	return t.Done()
}

func (g *group) run() {
	ticker := time.NewTicker(attendPeriod)
	defer ticker.Stop()
	for tidiedAt, tidiedLast := time.Now(), wal.Index(0); ; {
		var err error
		select {
		case <-g.node.ctx.Done():
			g.closeErr = g.close()
			return
		case errand := <-g.errands:
			errand()
		case <-doneOf(g.leading):
			err = g.stopLeading()
		case <-doneOf(g.following):
			err = g.stopFollowing()
		case <-g.bell:
		case <-ticker.C:
		}
		r := g.replica.Load()
		if r == nil {
			g.publish(replica.Status{})
			continue
		}
		if err = cmp.Or(r.Err(), err); err == nil {
			err = g.attend(r)
		}
		if err != nil {
			g.node.fail(fmt.Errorf("%s: %w", g.options.Name, err))
			r.Stop()
			<-g.node.ctx.Done()
		} else if since := time.Since(tidiedAt); (since > tidyPeriod || since > attendPeriod && g.published.Last != tidiedLast) && g.replica.Load() == r {
			tidiedAt, tidiedLast = time.Now(), g.published.Last
			r.Tidy()
		}
	}
}

// attend runs on the replica what its role calls for.
func (g *group) attend(r *replica.Replica) error {
	n, s := g.node, r.Status()
	g.publish(s)
	n.mu.Lock()
	v := view{self: n.identity.ID, roster: n.catalog.Roster(), reports: n.reportsLocked(), group: g.index}
	running := n.service.run != 0
	_, leader := n.leaderLocked(g.index)
	n.mu.Unlock()
	isShard := g.index != catalogGroup
	g.resting.Store(isShard && !s.Leads && v.reports[v.self].Alarm && v.hasSoundMajority(s.Members))

	var err error
	switch {
	case !s.Leads && leader.ConfIndex >= s.ID.AddedAt() && leader.Serves && v.allKnow(leader.Members) &&
		!slices.ContainsFunc(leader.Members, func(m replica.Member) bool { return m.ID == s.ID }):
		return g.discard("deleting a replica that has moved to another node")
	case g.resting.Load() && leader.Serves && outgrown(s, leader.Status):
		return g.discard("deleting a replica that is behind, since the disk is low and a new copy is much smaller")
	case g.leading != nil && isShard && !running: // its rules may be out of date
		err = g.stopLeading()
	case g.leading == nil && s.Writable && (!isShard || v.reports[v.self].Current):
		err = g.lead(r)
	case g.leading == nil && g.following == nil && isShard && !s.Leads:
		g.following, err = n.tenant.Follow(g.shards, r.Reader())
	}
	if err != nil || !s.Leads {
		g.steering = steering{}
		return err
	}
	return g.steer(r, r.Status(), v)
}

// outgrown reports whether a replica is mostly messages that have gone, and all
// the other voters have whatever it has.
func outgrown(own, leader replica.Status) bool {
	return leader.Bytes < own.Bytes/2 && leader.Term >= own.Term && !slices.ContainsFunc(leader.Members, func(m replica.Member) bool {
		return m.Voter && m.ID != own.ID && (!m.Online || m.Match < own.Last)
	})
}

// discard deletes the replica, unless a copy is arriving in its folders.
func (g *group) discard(why string) error {
	select {
	case g.receiving <- struct{}{}:
		defer func() { <-g.receiving }()
	default:
		return nil
	}
	g.options.Logger.Info(why)
	g.resting.Store(false)
	return cmp.Or(g.close(), replica.Remove(g.options))
}

func (g *group) lead(r *replica.Replica) error {
	n := g.node
	var engine Engine
	err := g.stopFollowing()
	if err == nil && g.index == catalogGroup {
		engine, err = n.openOffice(r)
	} else if err == nil {
		engine, err = n.tenant.Lead(g.index-1, g.shards, r.Writer())
	}
	if errors.Is(err, ErrNotYet) {
		sleep(n.ctx, attendPeriod)
		return nil
	} else if err != nil {
		return excuse(err)
	}
	n.mu.Lock()
	g.leading = engine
	n.mu.Unlock()
	g.publish(r.Status())
	g.options.Logger.Info("this node leads", "term", g.published.Term)
	return nil
}

// excuse leaves out the errors that are only a change of leader.
func excuse(err error) error {
	if errors.Is(err, replica.ErrNotLeader) || errors.Is(err, replica.ErrStopped) {
		return nil
	}
	return err
}

func (g *group) stopLeading() error {
	engine := g.leading
	if engine == nil {
		return nil
	}
	g.node.mu.Lock()
	g.leading = nil
	g.node.mu.Unlock()
	g.publish(g.published.Status)
	return excuse(engine.Close())
}

func (g *group) stopFollowing() (err error) {
	if g.following != nil {
		err, g.following = excuse(g.following.Close()), nil
	}
	return err
}

func (g *group) publish(s replica.Status) {
	n := g.node
	n.mu.Lock()
	defer n.mu.Unlock()
	now := groupReport{s, s.Leads && g.leading != nil}
	if !now.sameRole(g.published) {
		n.changeLocked()
		ring(n.announce)
	}
	g.published = now
}

// copyBytesPerSecond leaves most of a disk and of a network to the traffic.
const copyBytesPerSecond = 200 << 20

// sendCopy runs in the background. A node sends one at a time.
func (g *group) sendCopy(r *replica.Replica, to replica.ID) {
	n := g.node
	select {
	case n.copying <- struct{}{}:
	default:
		return
	}
	end := r.BeginCopy(to)
	n.workers.Go(func() {
		conn, err := n.dial(n.ctx, NodeID(to.Node()), hello{Purpose: forCopy, Group: g.index})
		if err == nil {
			err = r.SendCopy(to, &paced{Conn: conn, began: time.Now()})
			_ = conn.Close() // err says more
		}
		if err != nil {
			n.warn("cannot send a copy of "+g.options.Name+" to another node, and will go on from where it stopped", err)
		}
		end(err)
		<-n.copying
		n.wakeGroups()
	})
}

type paced struct {
	net.Conn
	began time.Time
	sent  int64
}

func (p *paced) Write(data []byte) (int, error) {
	p.sent += int64(len(data))
	if ahead := time.Duration(float64(p.sent)/copyBytesPerSecond*float64(time.Second)) - time.Since(p.began); ahead > 10*time.Millisecond {
		time.Sleep(ahead)
	}
	return p.Conn.Write(data)
}

func (g *group) receiveCopy(conn net.Conn) {
	defer conn.Close()
	select {
	case g.receiving <- struct{}{}:
		defer func() { <-g.receiving }()
	default:
		return
	}
	swap := func(install func() error) error {
		g.options.Logger.Info("received a copy from the leader")
		return g.reopen(install)
	}
	if err := replica.ReceiveCopy(g.options, spared{conn, g}, g.replica.Load(), swap); err != nil {
		if errors.Is(err, errDiskLow) {
			err = errors.Join(err, replica.Abandon(g.options))
		}
		g.node.warn("cannot receive a copy of "+g.options.Name, err)
	}
}

var errDiskLow = errors.New("the disk is low")

// spared is a connection that brings nothing more once the disk is nearly full.
type spared struct {
	net.Conn
	group *group
}

func (s spared) Read(p []byte) (int, error) {
	if s.group.index != catalogGroup && s.group.node.tenant.DiskRoom() < 0 {
		return 0, errDiskLow
	}
	return s.Conn.Read(p)
}
