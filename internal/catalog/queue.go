package catalog

import (
	"bytes"
	"cmp"
	"strings"
	"sync/atomic"

	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// A QueueID names a queue whatever its name. Those of queues that outlast a
// restart are never reused; the others are unique within one run.
type QueueID uint64

const transientIDs QueueID = 1 << 62

// An OwnerID names the connection that an exclusive queue belongs to.
type OwnerID uint64

// AnyOwner may use every exclusive queue.
const AnyOwner = ^OwnerID(0)

// A QueueSpec is what a client declares of a queue.
type QueueSpec struct {
	Name       string
	Durable    bool
	AutoDelete bool
	Owner      OwnerID // 0 unless it is exclusive
	Arguments  wire.Table

	home uint64 // see Home
}

// Lasts reports whether the queue outlives the broker's process.
func (s *QueueSpec) Lasts() bool { return s.Durable && s.Owner == 0 }

// A Queue is a declared queue. Its spec never changes.
type Queue struct {
	QueueSpec
	endpoint
	id     QueueID
	holds  *Exchange
	paused atomic.Bool
	group  *group
	groups map[string]*Queue // of a stream
}

// Hidden reports whether the queue is a holder, a group, or one for direct replies.
func (q *Queue) Hidden() bool {
	return q.holds != nil || q.group != nil || strings.HasPrefix(q.Name, ReplyPrefix)
}

// ID returns the queue's id.
func (q *Queue) ID() QueueID { return q.id }

// String names the queue as RabbitMQ's error texts do.
func (q *Queue) String() string { return q.vhost.queueResource(q.Name).String() }

// NotFound returns the error for a queue that has been deleted.
func (q *Queue) NotFound() error { return q.vhost.queueResource(q.Name).notFound() }

// Committed reports whether Await would return at once.
func (q *Queue) Committed() bool { return q.vhost.catalog.isCommitted(q.index) }

// Await waits until the queue's definition is committed. Until then the queue
// may not store anything, since a crash could give its id to another.
func (q *Queue) Await() error { return q.vhost.catalog.await(q.index) }

func (s *QueueSpec) addition(vhost string, id QueueID) change {
	return change{op: opAddQueue, vhost: vhost, name: s.Name, id: id, home: s.home,
		durable: s.Durable, autoDelete: s.AutoDelete, owner: s.Owner, arguments: s.Arguments}
}

func (v *VHost) queue(name string) *Queue {
	q, _ := v.queues.Load(name)
	return q
}

// Queue finds a queue that a connection may use.
func (v *VHost) Queue(name string, user OwnerID) (*Queue, error) {
	q := v.queue(name)
	if q == nil {
		return nil, v.queueResource(name).notFound()
	}
	if v.mirrored() { // which has only what is committed
		return q, q.checkAccess(user)
	}
	return q, cmp.Or(q.checkAccess(user), q.Await())
}

func (q *Queue) checkAccess(user OwnerID) error {
	if q.Owner != 0 && q.Owner != user && user != AnyOwner {
		return q.locked()
	}
	return nil
}

func (q *Queue) locked() error {
	return wire.Errorf(wire.ResourceLocked, "cannot obtain exclusive access to locked %s. It could be originally declared "+
		"on another connection or the exclusive property value does not match that of the original declaration.", q)
}

// DeclareQueue makes a queue, or finds the one of that name. An empty name asks
// for a new one. Checking that an existing queue is equivalent is left to the
// caller, who knows whether it is being deleted.
func (v *VHost) DeclareQueue(spec QueueSpec) (q *Queue, created bool, err error) {
	if err := v.queueResource(spec.Name).checkUnreserved(); err != nil {
		return nil, false, err
	}
	if spec.Name == "" {
		spec.Name = GenerateName(GeneratedPrefix)
	} else if q = v.queue(spec.Name); q != nil {
		return q, false, q.Await()
	}
	return v.addQueue(spec)
}

// ReplyPrefix starts the name of a queue for direct replies.
const ReplyPrefix = "amq.rabbitmq.reply-to."

// DeclareReplyQueue makes a queue for one consumer of direct replies.
func (v *VHost) DeclareReplyQueue(owner OwnerID) (*Queue, error) {
	q, _, err := v.addQueue(QueueSpec{Name: GenerateName(ReplyPrefix), AutoDelete: true, Owner: owner})
	return q, err
}

// Hidden finds a queue that clients may only ask about: one for direct replies,
// or the holder of a delayed exchange. It returns nil for any other name.
func (v *VHost) Hidden(name string) *Queue {
	if strings.HasPrefix(name, ReplyPrefix) {
		return v.queue(name)
	}
	if exchange, ok := strings.CutPrefix(name, DelayedPrefix); ok {
		if x := v.exchange(exchange); x != nil && x.Kind == settings.DelayedExchange {
			return x.holder
		}
	}
	return nil
}

func (v *VHost) addQueue(spec QueueSpec) (q *Queue, created bool, err error) {
	for v.mirrored() {
		spec.home = uint64(v.catalog.leader.Run())
		created, err = v.ask(spec.addition(v.name, 0))
		// Unless it has been deleted already. One that the client owns is from a request that was made twice.
		if q = v.queue(spec.Name); q != nil || err != nil {
			return q, created || q != nil && q.Owner != 0 && q.Owner == spec.Owner, err
		}
	}
	err = v.catalog.update(func() (wal.Index, error) {
		if q = v.queue(spec.Name); q != nil {
			return q.index, nil
		}
		err := v.makeQueueLocked(spec, !strings.HasPrefix(spec.Name, ReplyPrefix))
		q, created = v.queue(spec.Name), true
		return 0, err
	})
	return q, created, err
}

func (v *VHost) makeQueueLocked(spec QueueSpec, limited bool) error {
	c := v.catalog
	spec.Arguments = v.withDefaultType(&spec)
	if err := cmp.Or(v.checkExists(), checkLength("a queue's name", spec.Name), v.checkQueue(&spec)); err != nil {
		return err
	}
	if limit, reached := c.Reached(Limit{VHost: v.name, Name: MaxQueues}, v.QueueCount()); reached && limited {
		return invalid(`cannot declare queue "%s": queue limit in vhost "%s" (%d) is reached`, spec.Name, v.name, limit)
	}
	spec.Arguments = bytes.Clone(spec.Arguments)
	id := c.nextIDLocked(spec.Lasts())
	if spec.Lasts() {
		spec.home = c.Roster().shardFor(id)
	} else if c.replicated && c.Roster().Running(Run(spec.home)) == nil {
		return wire.Errorf(wire.ConnectionForced, "the cluster has given this node up; connect again")
	}
	return c.makeLocked(spec.addition(v.name, id), spec.Lasts())
}

// CheckEquivalent fails unless a declare describes this queue.
func (q *Queue) CheckEquivalent(spec *QueueSpec) error {
	if spec.Owner != q.Owner {
		return q.locked()
	}
	r := q.vhost.queueResource(q.Name)
	return cmp.Or(
		sameField(r, "durable", spec.Lasts(), q.Lasts()),
		sameField(r, "auto_delete", spec.AutoDelete, q.AutoDelete),
		q.sameArguments(spec),
	)
}

func (c *Catalog) nextIDLocked(lasts bool) QueueID {
	if lasts {
		return c.lastQueueID + 1
	}
	return c.lastTransientID + 1
}

// announceLocked takes a new queue's id, and tells the observer.
func (c *Catalog) announceLocked(q *Queue) {
	if c.issueLocked(q.id); c.observer != nil {
		c.observer.QueueAdded(q)
	}
}

func (c *Catalog) issueLocked(id QueueID) {
	if id >= transientIDs {
		c.lastTransientID = max(c.lastTransientID, id)
	} else {
		c.lastQueueID = max(c.lastQueueID, id)
	}
}

// noteDroppedLocked reports a queue to a mirror's observer, for whom every change is another's.
func (c *Catalog) noteDroppedLocked(q *Queue) {
	if c.leader != nil && q != nil {
		c.effects.orphaned = append(c.effects.orphaned, q)
	}
}

func (v *VHost) addQueueLocked(ch change) error {
	q := &Queue{
		QueueSpec: ch.queueSpec(),
		endpoint:  endpoint{vhost: v, index: ch.index},
		id:        ch.id,
	}
	if q.followPoliciesLocked(); !q.Hidden() {
		v.queueCount.Add(1)
	}
	v.catalog.announceLocked(q)
	v.queues.Store(q.Name, q)
	return nil
}

// Drop removes the queue's definition, if it is still there, with its bindings.
// Its messages must have been deleted first.
func (q *Queue) Drop() error {
	v, c := q.vhost, q.vhost.catalog
	if g := q.group; g != nil && v.mirrored() {
		return c.tell(change{op: opDropGroup, vhost: v.name, name: q.Name, key: g.name, id: q.id})
	} else if v.mirrored() {
		return c.tell(change{op: opDropQueue, vhost: v.name, name: q.Name, id: q.id})
	}
	return c.update(func() (wal.Index, error) {
		if g := q.group; g != nil && v.queue(q.Name) == g.stream && g.stream.groups[g.name] == q {
			return 0, c.makeLocked(change{op: opDropGroup, vhost: v.name, name: q.Name, key: g.name}, true)
		}
		if v.queue(q.Name) != q {
			return c.appended, nil
		}
		return 0, v.deleteLocked(change{op: opDropQueue, vhost: v.name, name: q.Name}, q.Lasts(), q.sources())
	})
}

// Sync waits until every change made so far is committed, which an answer of
// "it does not exist" relies on.
func (v *VHost) Sync() error { return v.catalog.Sync() }

func (v *VHost) dropQueueLocked(name string) error {
	q, found := v.queues.LoadAndDelete(name)
	if !found {
		return v.queueResource(name).notFound()
	}
	for _, g := range q.groups {
		v.catalog.effects.orphaned = append(v.catalog.effects.orphaned, g)
	}
	q.groups = nil
	v.catalog.noteDroppedLocked(q)
	if q.removeIncoming(); !q.Hidden() {
		v.queueCount.Add(-1)
	}
	return nil
}
