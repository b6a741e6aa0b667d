package store

import (
	"github.com/kancilmq/kancil/internal/varint"
)

// A Group makes several changes to one owner's logs survive a crash together or
// not at all. The owner stays locked from Begin to End. The zero value is ready.
type Group struct {
	open   bool
	begun  *Log    // the first log that had anything to record
	bodies []*Body // of removed messages, to release after the end
}

// Begin starts a group, unless one is open.
func (g *Group) Begin() { g.open = true }

// End ends the group, if one is open.
func (g *Group) End() {
	if l := g.begun; l != nil {
		_ = l.store.record(varint.Append(nil, kindEnd, l.id.Owner), nil, nil, nil) // without it the group never happened
	}
	releaseAll(g.bodies)
	*g = Group{}
}

// joinGroup precedes a record that an open group covers.
func (l *Log) joinGroup() {
	if g := l.owner.Group(); g != nil && g.open && g.begun == nil {
		g.begun = l
		_ = l.store.record(varint.Append(nil, kindBegin, l.id.Owner), nil, nil, nil) // the next record fails too
	}
}
