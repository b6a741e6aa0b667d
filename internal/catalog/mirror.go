package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/wal"
)

// In a cluster, every node serves from a mirror: a catalog that has only what is
// committed. It sends each change, as a request, to the one node that has a
// Decider. That is a second catalog, which runs ahead of its journal as a single
// node's does, and is thrown away when its node ceases to lead.

// A Leader is the way from a mirror to the decider.
type Leader interface {
	// Ask returns the decider's answer, once every node that serves has applied the
	// record that it names. The request may have been decided more than once.
	Ask(request []byte) (Answer, error)
	// Run returns this node's.
	Run() Run
}

// NewMirror returns an empty mirror, which is filled by Follow.
func NewMirror(leader Leader, options Options) *Catalog {
	c := newCatalog(nil, options)
	c.leader, c.replicated = leader, true
	c.applied.Store(new(milestone{next: make(chan struct{})}))
	return c
}

// A milestone is how far a mirror has got.
type milestone struct {
	index wal.Index
	next  chan struct{} // closed when there is another
}

// Applied returns the last record that the mirror reflects and its observer has
// heard of, and a channel that is closed when that changes.
func (c *Catalog) Applied() (wal.Index, <-chan struct{}) {
	m := c.applied.Load()
	return m.index, m.next
}

// Visible returns an index that is no earlier than that of any definition found so far.
func (c *Catalog) Visible() wal.Index { return wal.Index(c.visible.Load()) }

// AwaitApplied waits until Applied reaches an index.
func (c *Catalog) AwaitApplied(ctx context.Context, index wal.Index) error {
	for applied, next := c.Applied(); applied < index; applied, next = c.Applied() {
		select {
		case <-next:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// reflect makes the changes that bring a mirror to an index.
func (c *Catalog) reflect(index wal.Index, apply func() error) error {
	c.mu.Lock()
	c.visible.Store(uint64(index))
	err := apply()
	c.refreshLocked()
	done, observer := c.effects, c.observer
	c.effects, c.appended = effects{}, index
	if err == nil {
		c.considerCheckpointLocked()
	}
	c.mu.Unlock()
	if err != nil {
		return err
	}
	done.report(observer, c.options.Logger)
	close(c.applied.Swap(&milestone{index, make(chan struct{})}).next)
	return nil
}

// Follow has a mirror apply a journal until Unfollow. It may be ahead of the last
// one by any number of records, which need no longer exist.
func (c *Catalog) Follow(j journal.Journal) error {
	saved := newCatalog(nil, c.options)
	saved.replicated = true
	from, err := j.Files().ReadCheckpoint(func(record []byte) error { return saved.replay(record, 0) })
	if err != nil {
		return fmt.Errorf("reading the checkpoint of the definitions: %w", err)
	}
	c.mu.Lock()
	c.journal = j
	reached := c.appended
	c.mu.Unlock()
	if from > reached {
		if err := c.reflect(from, func() error { return c.becomeLocked(saved) }); err != nil {
			return fmt.Errorf("catching up with the checkpoint of the definitions: %w", err)
		}
	}
	if _, err := j.Start(max(from, reached), (*mirroring)(c)); err != nil {
		return fmt.Errorf("replaying the journal of the definitions: %w", err)
	}
	return nil
}

// Unfollow closes the mirror's journal, and ends its use of the files.
func (c *Catalog) Unfollow() {
	if c.journal != nil {
		_ = c.journal.Close() // a reader's cannot fail
	}
	c.checkpointers.Wait()
}

// mirroring is a mirror as its journal sees it.
type mirroring Catalog

func (m *mirroring) Apply(record wal.Record) error {
	c := (*Catalog)(m)
	if applied, _ := c.Applied(); record.Index <= applied { // its replica has been opened again
		return nil
	}
	return c.reflect(record.Index, func() error { return (*machine)(c).Apply(record) })
}

func (*mirroring) Committed(wal.Index, []wal.Position) {}
func (*mirroring) Dropped(error)                       {}

// becomeLocked makes the catalog like another. What both have stays the same object.
func (c *Catalog) becomeLocked(other *Catalog) error {
	wanted := other.describeLocked(nil)
	kept := map[string]bool{}
	for _, ch := range wanted {
		kept[ch.identify()] = true
	}
	for _, ch := range slices.Backward(c.describeLocked(nil)) {
		if undo, ok := ch.undo(); ok && !kept[ch.identify()] {
			if err := c.applyLocked(undo); err != nil {
				return err
			}
		}
	}
	present := map[string]bool{}
	for _, ch := range c.describeLocked(nil) {
		present[string(ch.appendTo(nil))] = true
	}
	for _, ch := range wanted {
		if !present[string(ch.appendTo(nil))] {
			if err := c.applyLocked(ch); err != nil {
				return err
			}
		}
	}
	return nil
}

// identify tells apart what changes make, leaving out what a later one can replace.
func (ch change) identify() string {
	switch ch.op {
	case opPut:
		d, _ := ch.decodeDocument() // a catalog has described it
		return fmt.Sprintf("%q", d.identity())
	case opPutGroup:
		ch.arguments = nil
	}
	return string(ch.appendTo(nil))
}

func (ch change) undo() (change, bool) {
	ch.paused = false
	ch.op = map[string]string{
		opPut: opRemove, opAddExchange: opDropExchange, opAddQueue: opDropQueue, opPutGroup: opDropGroup, opPause: opPause, opBind: opUnbind,
	}[ch.op]
	return ch, ch.op != ""
}
