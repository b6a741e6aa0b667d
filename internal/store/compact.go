package store

import (
	"slices"

	"github.com/kancilmq/kancil/internal/wal"
)

const (
	// spanMax bounds a run's sequence numbers, and so its bitmaps.
	spanMax = 1 << 16
	// gapMax is the widest gap between runs that are merged: beyond it, the
	// bitmaps would cost more than a run of its own.
	gapMax = 256
	// sharedMergeBytesMax is the largest shared block that is merged readily.
	// Logs whose neighbouring runs differ get a copy each.
	sharedMergeBytesMax = 1 << 10
)

// A merging says which runs are merged to make the index smaller.
type merging uint8

const (
	mergeNone merging = iota
	mergeCheap
	mergeAll
)

// A move is neighbouring runs of a log, copied to one new block without the
// messages that were gone.
type move struct {
	log   *Log
	runs  []run // copies, without chunks
	block *block
}

// serves reports whether the move's block would do for another log's runs too.
func (m *move) serves(runs []run) bool {
	if len(runs) < len(m.runs) {
		return false
	}
	for i := range m.runs {
		a, b := &m.runs[i], &runs[i]
		if a.block != b.block || a.first-m.runs[0].first != b.first-runs[0].first {
			return false
		}
		for at := a.seek(planeGone, 0, true); at < a.span; at = a.seek(planeGone, at+1, true) {
			if !b.has(planeGone, at) {
				return false
			}
		}
	}
	return true
}

// A compactor copies moves into pack files, which are private to this node.
type compactor struct {
	*Store
	victims map[wal.FileID]bool
	merging merging
	shared  map[*block]move // those that began with a shared block, by that block

	// Later blocks are not merged. Logs are visited in turn while they grow, and
	// those that share blocks must all stop at the same one to go on sharing.
	horizon wal.Index
	saved   int64 // runs

	pack    *wal.Pack
	bytes   int64
	moves   []move
	scratch []byte
}

// compact empties the victim files, and merges small runs if asked to. It returns
// by how many runs that has shortened the index.
func (s *Store) compact(victims map[wal.FileID]bool, merging merging) (saved int64, err error) {
	c := &compactor{Store: s, victims: victims, merging: merging, shared: map[*block]move{}}
	s.mu.Lock()
	c.horizon = s.committed
	s.mu.Unlock()
	defer func() {
		if c.pack != nil {
			c.pack.Abort()
		}
	}()
	for _, l := range s.allLogs() {
		l.owner.Lock()
		end := l.next
		l.owner.Unlock()
		for from := Seq(0); from < end; {
			l.owner.Lock()
			var runs []run
			runs, from = c.plan(l, from)
			l.owner.Unlock()
			if runs == nil {
				continue
			}
			m := move{log: l, runs: runs}
			if err := c.copy(&m); err != nil {
				return c.saved, err
			}
			from = m.runs[len(m.runs)-1].end()
		}
	}
	err = c.finishPack()
	return c.saved, err
}

// plan looks at the runs that could be merged with the first one from a
// number on. It returns them if that is worth doing, and where to look next.
func (c *compactor) plan(l *Log, from Seq) (runs []run, next Seq) {
	victims, merging := c.victims, c.merging != mergeNone
	var first, last *run
	var bytes int64
	var count int
	var inVictim bool
	start := l.search(from)
	i := start
	for ; i < len(l.runs); i++ {
		r := &l.runs[i]
		if r.live == 0 {
			continue
		}
		if first == nil {
			if first = r; !r.block.placed.Load() || !merging && !victims[r.block.at.File] {
				return nil, r.end()
			}
		} else if !c.mergeable(l, first) || !c.mergeable(l, r) || c.shared[r.block].block != nil || !merging && !victims[r.block.at.File] ||
			bytes+r.liveBytes() > int64(l.store.options.PieceBytes) ||
			r.first-last.end() > gapMax || r.end()-first.first > spanMax {
			break
		}
		last, bytes, count = r, bytes+r.liveBytes(), count+1
		inVictim = inVictim || victims[r.block.at.File]
	}
	switch {
	case first == nil:
		return nil, max(from, l.next)
	case !inVictim && (count == 1 || 3*first.liveBytes() > 2*bytes):
		// Adding a little to a large run, again and again, would copy it each time.
		return nil, first.end()
	}
	for _, r := range l.runs[start:i] {
		if r.live > 0 {
			r.marks, r.chunk = slices.Clone(r.marks), nil
			runs = append(runs, r)
		}
	}
	return runs, last.end()
}

func (c *compactor) mergeable(l *Log, r *run) bool {
	return l.id.Lane != bodyLane && r.large == nil && r.block.placed.Load() && r.block.index <= c.horizon &&
		(!r.block.shared || c.merging == mergeAll || r.liveBytes() <= sharedMergeBytesMax)
}

// copy gives a move its block, and may leave out its last runs. A run that cannot
// be read stays where it is, and its log reports that when the messages are wanted.
func (c *compactor) copy(m *move) error {
	if err := c.Err(); err != nil {
		return err
	}
	source := m.runs[0].block
	if earlier := c.shared[source]; earlier.block != nil && earlier.serves(m.runs) {
		m.runs, m.block = m.runs[:len(earlier.runs)], earlier.block
	} else {
		data, sum, err := c.gather(m)
		if err != nil {
			c.options.Logger.Error("stored messages cannot be moved", "error", err)
			return nil
		}
		at, err := c.write(data)
		if err != nil {
			return err
		}
		if m.block = placedBlock(at, len(data), sum, source.shared); source.shared && earlier.block == nil {
			c.shared[source] = *m
		}
	}
	c.moves = append(c.moves, move{m.log, []run{m.runs[0], m.runs[len(m.runs)-1]}, m.block}) // all that install needs
	if c.bytes += 2 * runOverhead; c.bytes >= c.options.CheckpointBytes/2 {
		return c.finishPack()
	}
	return nil
}

func (c *compactor) write(data []byte) (at wal.Position, err error) {
	if c.pack == nil {
		if c.pack, err = c.files.CreatePack(); err != nil {
			return at, err
		}
	}
	c.bytes += int64(len(data))
	return c.pack.Append(data)
}

// gather reads a move's live messages, with holes for the rest. The plan took
// them to be of their blocks' average size, so it stops if they prove much larger.
func (c *compactor) gather(m *move) (data []byte, sum summary, err error) {
	data = c.scratch[:0]
	next := m.runs[0].first
	for i := range m.runs {
		r := &m.runs[i]
		chunk, err := c.readBlock(r.block)
		if err != nil {
			return nil, sum, err
		}
		size, before := len(data), sum
		if m.log.id.Lane == bodyLane {
			data, sum = append(data, chunk.Bytes...), r.block.summary
		} else {
			each(chunk.Bytes, func(at uint32, message Message) {
				if seq := r.first + Seq(at); !r.has(planeGone, at) {
					data, next = append(appendHole(data, uint32(seq-next)), message...), seq+1
					sum.add(message.BodySize(), message.Extra().Expires, message.PublishedMillis())
				}
			})
		}
		chunk.Release()
		if i > 0 && len(data) > 2*c.options.PieceBytes {
			data, sum, m.runs = data[:size], before, m.runs[:i]
			break
		}
	}
	c.scratch = data
	return data, sum, nil
}

// finishPack syncs the pack and points the logs at it.
func (c *compactor) finishPack() error {
	pack := c.pack
	if c.pack, c.bytes = nil, 0; pack != nil {
		if err := pack.Finish(); err != nil {
			return err
		}
	}
	for _, m := range c.moves {
		m.log.owner.Lock()
		before := len(m.log.runs) - m.log.dead
		m.log.install(m.runs[0].first, m.runs[len(m.runs)-1].end(), m.block)
		c.saved += int64(before - (len(m.log.runs) - m.log.dead))
		m.log.owner.Unlock()
	}
	c.moves = nil
	c.announceRoom()
	return nil
}

// install replaces the runs between two numbers by one with a new block. They
// may have lost messages since they were copied, but cannot have gained any.
func (l *Log) install(first, end Seq, blk *block) {
	merged := run{first: first, span: uint32(end - first), block: blk}
	start, stop := l.search(first), l.search(end)
	old := l.runs[start:stop]
	merged.durable = slices.ContainsFunc(old, func(r run) bool { return r.durable })
	for i := range old {
		merged.live += old[i].live
		merged.readyBytes += old[i].readyBytes
		merged.stale = merged.stale || old[i].stale
		merged.expires = Earliest(merged.expires, old[i].expires)
	}
	if merged.live == 0 {
		return
	}

	if merged.stale {
		merged.readyBytes = blk.bodyBytes
	}
	merged.inherit(old)
	for i := range old {
		r := &old[i]
		if r.live > 0 {
			merged.large = r.large
			l.bury(r)
		}
		*r = run{first: first} // keeps the index in order
	}
	old[len(old)-1] = merged
	l.readyBytes += int64(merged.readyBytes)
	l.dead--
	l.absent++
	l.store.runs.Add(1)
	l.sweep()
}

// inherit sets a merged run's marks from the runs that it replaces.
func (r *run) inherit(old []run) {
	at := uint32(0)
	for i := range old {
		o := &old[i]
		for j := uint32(0); o.live > 0 && j < o.span; j++ {
			if o.has(planeGone, j) {
				continue
			}
			for ; r.first+Seq(at) < o.first+Seq(j); at++ {
				r.set(planeGone, at)
			}
			if o.has(planeReturned, j) {
				r.set(planeReturned, at)
			}
			if o.has(planeTransient, j) || r.durable && !o.durable {
				r.set(planeTransient, at)
			}
			at++
		}
	}
	for ; at < r.span; at++ {
		r.set(planeGone, at)
	}
}
