package catalog

import (
	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

const checkpointRecordBytes = 64 << 10

// checkpoint writes the changes that would build today's durable definitions
// from nothing, and removes the journal's files from before.
func (c *Catalog) checkpoint() {
	c.mu.Lock()
	changes, index := c.describeLocked(nil), c.appended
	c.mu.Unlock()

	size, err := c.writeCheckpoint(index, changes)
	if err != nil {
		c.fail(err)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.untilCheckpoint, c.checkpointing = max(c.options.CheckpointBytes, size), false
}

// describeLocked returns the durable definitions as changes or, given some vhosts,
// the documents and all that is in those.
func (c *Catalog) describeLocked(only map[string]bool) []change {
	all := only != nil || c.replicated
	changes := []change{{op: opIssue, id: c.lastQueueID}}
	if c.replicated {
		changes = append(changes, change{op: opIssue, id: c.lastTransientID}, c.Roster().change())
	}
	for _, kind := range documentKinds {
		for _, d := range c.documents.byKind[kind.name] {
			changes = append(changes, documentChange(opPut, d))
		}
	}
	for _, v := range c.vhosts.All() {
		if only != nil && !only[v.name] {
			continue
		}
		for _, q := range v.queues.All() {
			if all || q.Lasts() {
				if changes = append(changes, q.addition(v.name, q.id)); q.Paused() {
					changes = append(changes, change{op: opPause, vhost: v.name, name: q.Name, paused: true})
				}
				for name, g := range q.groups {
					changes = append(changes, change{op: opPutGroup, vhost: v.name, name: q.Name, key: name, id: g.id, arguments: g.GroupArguments()})
				}
			}
		}
		for _, x := range v.exchanges.All() {
			if (all || x.Durable) && !x.builtIn {
				changes = append(changes, x.addition(v.name, x.holderID(), x.holderHome()))
			}
		}
		for _, x := range v.exchanges.All() {
			for _, b := range x.outgoing {
				if all || b.lasts() {
					changes = append(changes, b.change(opBind))
				}
			}
		}
	}
	return changes
}

func (c *Catalog) writeCheckpoint(index wal.Index, changes []change) (size int, err error) {
	if c.leader == nil { // a mirror has only what is committed
		if err := c.await(index); err != nil {
			return 0, err
		}
	}
	files := c.journal.Files()
	err = files.WriteCheckpoint(index, func(emit func([]byte) error) error {
		var record wire.Table
		for i, ch := range changes {
			if record = ch.appendTo(record); len(record) < checkpointRecordBytes && i < len(changes)-1 {
				continue
			}
			if err := emit(record); err != nil {
				return err
			}
			size, record = size+len(record), record[:0]
		}
		return nil
	})
	for _, f := range files.Files() {
		if err == nil && !f.Active && f.Last <= index {
			err = files.Remove(f.ID)
		}
	}
	return size, err
}
