package catalog

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/kancilmq/kancil/internal/route"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// groupsMax bounds the groups of a stream, each of which every commit visits.
const groupsMax = 10_000

// A group is a hidden queue that has its stream's name, and lasts until it is
// deleted or the stream is.
type group struct {
	stream    *Queue
	name      string
	arguments atomic.Pointer[wire.Table] // its rules, as its latest member gave them
}

// Group returns the stream that the queue is a group of, or nil, and its name there.
func (q *Queue) Group() (stream *Queue, name string) {
	if q.group == nil {
		return nil, ""
	}
	return q.group.stream, q.group.name
}

// GroupArguments returns the consumer arguments that are the rules of a group.
func (q *Queue) GroupArguments() wire.Table { return *q.group.arguments.Load() }

// Groups returns the groups of a stream, in order of name.
func (q *Queue) Groups() []*Queue {
	c := q.vhost.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Values(q.groups), func(a, b *Queue) int { return cmp.Compare(a.group.name, b.group.name) })
}

// FindGroup returns a group of a stream, or nil.
func (q *Queue) FindGroup(name string) *Queue {
	c := q.vhost.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	return q.groups[name]
}

// JoinGroup makes or finds a group of a stream. Unless arguments is nil, the
// group's rules become those among them.
func (q *Queue) JoinGroup(name string, arguments wire.Table) (g *Queue, err error) {
	v, c := q.vhost, q.vhost.catalog
	if v.mirrored() {
		return q.askToJoin(name, arguments)
	}
	err = c.update(func() (wal.Index, error) {
		ch := change{op: opPutGroup, vhost: v.name, name: q.Name, key: name, arguments: settings.GroupArguments(arguments)}
		switch g = q.groups[name]; {
		case v.queue(q.Name) != q:
			return c.appended, q.NotFound()
		case g != nil && (arguments == nil || bytes.Equal(ch.arguments, g.GroupArguments())):
			return c.appended, nil
		case g != nil:
			ch.id = g.id
		case len(q.groups) == groupsMax:
			return 0, invalid("%s has reached the limit of %d groups; delete some", q, groupsMax)
		default:
			ch.id = c.nextIDLocked(true)
		}
		err := checkName("group", name)
		if err == nil {
			err = c.makeLocked(ch, true)
		}
		g = q.groups[name]
		return 0, err
	})
	return g, err
}

func (q *Queue) askToJoin(name string, arguments wire.Table) (*Queue, error) {
	v, rules := q.vhost, settings.GroupArguments(arguments)
	if g := q.FindGroup(name); g != nil && (arguments == nil || bytes.Equal(rules, g.GroupArguments())) {
		return g, nil
	}
	for {
		err := v.tell(change{op: opPutGroup, vhost: v.name, name: q.Name, id: q.id, key: name, arguments: rules, restates: arguments != nil})
		if g := q.FindGroup(name); g != nil || err != nil { // or else it has been deleted already
			return g, err
		}
	}
}

func (v *VHost) putGroupLocked(ch change) error {
	stream := v.queue(ch.name)
	if stream == nil || stream.Label() != settings.Stream {
		return v.queueResource(ch.name).notFound()
	}
	if g := stream.groups[ch.key]; g != nil {
		g.group.arguments.Store(&ch.arguments)
		v.catalog.effects.changed = append(v.catalog.effects.changed, g)
		return nil
	}
	g := &Queue{QueueSpec: QueueSpec{Name: ch.name, Durable: true, home: stream.home}, endpoint: endpoint{vhost: v, index: ch.index}, id: ch.id}
	g.group = &group{stream: stream, name: ch.key}
	g.group.arguments.Store(&ch.arguments)
	if stream.groups == nil {
		stream.groups = map[string]*Queue{}
	}
	v.catalog.announceLocked(g)
	stream.groups[ch.key] = g
	return nil
}

func (v *VHost) dropGroupLocked(ch change) error {
	stream := v.queue(ch.name)
	if stream == nil {
		return v.queueResource(ch.name).notFound()
	}
	v.catalog.noteDroppedLocked(stream.groups[ch.key])
	delete(stream.groups, ch.key)
	return nil
}

// Partitions returns the streams of the super stream with a name, or nil.
func (v *VHost) Partitions(name string) (streams []*Queue) {
	x := v.exchange(name)
	if x == nil || !route.IsSuperStream(x.Kind, x.Arguments) {
		return nil
	}
	v.catalog.mu.Lock()
	defer v.catalog.mu.Unlock()
	for _, b := range x.outgoing {
		if q := b.Destination.queue; q != nil && q.Label() == settings.Stream && route.IsPartition(b.Arguments) {
			streams = append(streams, q)
		}
	}
	slices.SortFunc(streams, func(a, b *Queue) int { return cmp.Compare(a.id, b.id) })
	return slices.Compact(streams)
}
