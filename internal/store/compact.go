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
	// sharedMergeBytesMax is the largest shared block worth a copy for each
	// log, which merging makes.
	sharedMergeBytesMax = 1 << 10
)

// A move is neighbouring runs of a log, copied to one new block without the
// messages that were gone.
type move struct {
	log   *Log
	runs  []run // copies, without chunks
	block *block
}

// A compactor copies moves into pack files, which are private to this node.
type compactor struct {
	*Store
	pack    *wal.Pack
	bytes   int64
	moves   []move
	scratch []byte
}

// compact empties the victim files, and merges small runs if asked to.
func (s *Store) compact(victims map[wal.FileID]bool, merging bool) error {
	c := &compactor{Store: s}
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
			runs, from = l.planMove(from, victims, merging)
			l.owner.Unlock()
			if runs == nil {
				continue
			}
			if err := c.copy(move{log: l, runs: runs}); err != nil {
				return err
			}
		}
	}
	return c.finishPack()
}

// planMove looks at the runs that could be merged with the first one from a
// number on. It returns them if that is worth doing, and where to look next.
func (l *Log) planMove(from Seq, victims map[wal.FileID]bool, merging bool) (runs []run, next Seq) {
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
		} else if !l.mergeable(first) || !l.mergeable(r) || !merging && !victims[r.block.at.File] ||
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

func (l *Log) mergeable(r *run) bool {
	return l.id.Lane != bodyLane && r.large == nil && r.block.placed.Load() &&
		(!r.block.shared || r.liveBytes() <= sharedMergeBytesMax)
}

// copy writes a move's block. A run that cannot be read stays where it is, and
// its log reports that when the messages are wanted.
func (c *compactor) copy(m move) error {
	if err := c.Err(); err != nil {
		return err
	}
	data, count, err := c.gather(m)
	if err != nil {
		c.options.Logger.Error("stored messages cannot be moved", "error", err)
		return nil
	}
	if c.pack == nil {
		if c.pack, err = c.files.CreatePack(); err != nil {
			return err
		}
	}
	at, err := c.pack.Append(data)
	if err != nil {
		return err
	}
	m.block = placedBlock(at, len(data), count, false)
	m.runs = []run{m.runs[0], m.runs[len(m.runs)-1]} // all that install needs
	c.moves = append(c.moves, m)
	if c.bytes += int64(len(data)) + runOverhead; c.bytes >= c.options.CheckpointBytes/2 {
		return c.finishPack()
	}
	return nil
}

// gather reads a move's live messages, with holes for the rest.
func (c *compactor) gather(m move) (data []byte, count uint32, err error) {
	data = c.scratch[:0]
	next := m.runs[0].first
	for i := range m.runs {
		r := &m.runs[i]
		chunk, err := c.readBlock(r.block)
		if err != nil {
			return nil, 0, err
		}
		if m.log.id.Lane == bodyLane {
			data, count = append(data, chunk.Bytes...), 1
		} else {
			for at, rest := uint32(0), chunk.Bytes; len(rest) > 0; {
				size, span := Message(rest).extent()
				if seq := r.first + Seq(at); !Message(rest).isHole() && !r.has(planeGone, at) {
					data = append(appendHole(data, uint32(seq-next)), rest[:size]...)
					next, count = seq+1, count+1
				}
				at, rest = at+span, rest[size:]
			}
		}
		chunk.Release()
	}
	c.scratch = data
	return data, count, nil
}

// finishPack syncs the pack and points the logs at it.
func (c *compactor) finishPack() error {
	if c.pack == nil {
		return nil
	}
	pack := c.pack
	c.pack, c.bytes = nil, 0
	if err := pack.Finish(); err != nil {
		return err
	}
	for _, m := range c.moves {
		m.log.owner.Lock()
		m.log.install(m.runs[0].first, m.runs[len(m.runs)-1].end(), m.block)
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
	}
	if merged.live == 0 {
		return
	}

	merged.inherit(old)
	for i := range old {
		r := &old[i]
		if r.live > 0 {
			merged.large, r.large = r.large, nil
			l.bury(r)
		}
		*r = run{first: first} // keeps the index in order
	}
	old[len(old)-1] = merged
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
