package catalog

import (
	"fmt"
	"log/slog"

	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// effects are what others must hear of once a call's changes are committed.
type effects struct {
	orphaned, changed []*Queue
	accessChanged     bool
	notes             []string
	wake              chan<- struct{} // or nil
}

func (c *Catalog) noteLocked(format string, args ...any) {
	c.effects.notes = append(c.effects.notes, fmt.Sprintf(format, args...))
}

func (e *effects) report(observer Observer, logger *slog.Logger) {
	select {
	case e.wake <- struct{}{}:
	default:
	}
	for _, note := range e.notes {
		logger.Warn(note)
	}
	if observer == nil {
		return
	}
	if e.accessChanged {
		observer.AccessChanged()
	}
	for _, q := range e.changed {
		observer.QueueChanged(q)
	}
	for _, q := range e.orphaned {
		observer.QueueOrphaned(q)
	}
}

// update runs decide under the lock, journals the durable changes that it made
// as one record, and waits for that. decide returns the index of any earlier
// record that its answer relies on.
func (c *Catalog) update(decide func() (wal.Index, error)) error {
	c.mu.Lock()
	index, err := decide()
	c.refreshLocked()
	if len(c.record) > 0 {
		c.appendLocked()
		index = c.appended
	}
	done, observer := c.effects, c.observer
	c.effects = effects{}
	c.mu.Unlock()
	if err := c.await(index); err != nil {
		return err
	}
	done.report(observer, c.options.Logger)
	return err
}

func (c *Catalog) appendLocked() {
	c.appended = c.journal.Append(c.record, nil)
	c.untilCheckpoint -= len(c.record)
	c.record = c.record[:0]
	c.considerCheckpointLocked()
}

func (c *Catalog) considerCheckpointLocked() {
	if c.untilCheckpoint < 0 && !c.checkpointing {
		c.checkpointing = true
		c.checkpointers.Go(c.checkpoint)
	}
}

// nextIndex returns the index of the record that is being built.
func (c *Catalog) nextIndex() wal.Index { return c.appended + 1 }

// makeLocked applies a change at once, ahead of its commit.
func (c *Catalog) makeLocked(ch change, durable bool) error {
	if durable = (durable || c.replicated) && c.journal != nil; durable {
		// Only an import, or a long chain of auto-delete exchanges, needs a second record.
		if len(c.record) > wal.RecordBytesMax/2 {
			c.appendLocked()
		}
		ch.index = c.nextIndex()
	}
	if err := c.applyLocked(ch); err != nil {
		return err
	}
	if durable {
		c.record = ch.appendTo(c.record)
	}
	return nil
}

func (c *Catalog) isCommitted(index wal.Index) bool { return uint64(index) <= c.committed.Load() }

func (c *Catalog) await(index wal.Index) error {
	if c.isCommitted(index) {
		return nil
	}
	if c.leader != nil {
		return c.tell(change{op: opSync})
	}
	c.journal.Flush()
	c.progress.Lock()
	defer c.progress.Unlock()
	for !c.isCommitted(index) {
		if c.err != nil {
			return wire.Errorf(wire.InternalError, "the definition could not be stored; see the broker's log")
		}
		c.progressed.Wait()
	}
	return nil
}

func (c *Catalog) fail(err error) {
	c.progress.Lock()
	defer c.progress.Unlock()
	if c.err == nil {
		c.err = fmt.Errorf("storing definitions: %w", err)
		close(c.failed)
		c.progressed.Broadcast()
	}
}

// machine is the catalog as its journal sees it.
type machine Catalog

func (m *machine) Apply(record wal.Record) error {
	m.untilCheckpoint -= len(record.Data)
	if err := (*Catalog)(m).replay(record.Data, record.Index); err != nil {
		return fmt.Errorf("record %d: %w", record.Index, err)
	}
	return nil
}

func (m *machine) Committed(first wal.Index, at []wal.Position) {
	m.progress.Lock()
	defer m.progress.Unlock()
	m.committed.Store(uint64(first) + uint64(len(at)) - 1)
	m.progressed.Broadcast()
}

func (m *machine) Dropped(cause error) { (*Catalog)(m).fail(cause) }

// Sync waits until every change made so far, on any node, is committed and here.
func (c *Catalog) Sync() error {
	if c.leader != nil {
		return c.tell(change{op: opSync})
	}
	return c.update(func() (wal.Index, error) { return c.appended, nil })
}
