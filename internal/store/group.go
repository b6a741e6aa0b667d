package store

import (
	"sync/atomic"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/varint"
)

// A Group makes several changes to one owner's logs survive a crash together or
// not at all. The owner stays locked from Begin to End. The zero value is ready.
type Group struct {
	open   bool
	begun  *Log      // the first log that had anything to record
	end    *groupEnd // nil unless begun, in a replicated store
	bodies []*Body   // of removed messages, to release after the end
}

// Begin starts a group, unless one is open.
func (g *Group) Begin() { g.open = true }

// End ends the group, if one is open.
func (g *Group) End() {
	if l := g.begun; l != nil {
		var waiter Waiter
		if g.end != nil {
			waiter = g.end
		}
		_ = l.store.record(varint.Append(nil, kindEnd, l.id.Owner), nil, nil, waiter) // without it the group never happened
	}
	releaseAll(g.bodies)
	*g = Group{}
}

// joinGroup precedes a record that an open group covers.
func (l *Log) joinGroup() {
	if g := l.owner.Group(); g != nil && g.open && g.begun == nil {
		if g.begun = l; l.store.options.Replicated {
			g.end = new(groupEnd)
		}
		_ = l.store.record(varint.Append(nil, kindBegin, l.id.Owner), nil, nil, nil) // the next record fails too
	}
}

// A groupEnd tells the blocks of a group whether it is committed.
type groupEnd struct{ committed atomic.Bool }

func (e *groupEnd) Done(err error, _ *flush.List) { e.committed.Store(err == nil) }
