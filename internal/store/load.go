package store

import (
	"fmt"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/wal"
)

const (
	// readersMax bounds the threads that sit in disk reads.
	readersMax = 8

	// A load starts when a run within half of this window is absent, and
	// fetches the whole window.
	readAheadBytes = 1 << 20
	readAheadRuns  = 512
)

// readBlock fetches a placed block's bytes.
func (s *Store) readBlock(blk *block) (*memory.Buffer, error) {
	s.readers <- struct{}{}
	defer func() { <-s.readers }()
	size := int(blk.at.Size) + wal.RecordOverhead
	chunk := memory.Get(size)
	data, err := s.files.Read(blk.at, chunk.Bytes[:size])
	if err != nil {
		chunk.Release()
		return nil, fmt.Errorf("reading stored messages: %w", err)
	}
	chunk.Bytes = data[len(data)-int(blk.size):]
	return chunk, nil
}

// A wanted run is identified by its block, which changes if the run is moved.
type wanted struct {
	first  Seq
	block  *block
	needed bool // and not just read ahead
}

// ReadAhead starts to fetch the next ready messages, if some are only on disk.
func (l *Log) ReadAhead() {
	if l.absent == 0 || l.loading || l.ready == 0 {
		return
	}
	if seq := l.firstReady(); l.view != nil {
		// Over the limit it would be dropped unused, and so would the head, in turns without end.
		if l.store.replay.Bytes() <= l.store.replayBytesMax() {
			l.readAheadFrom(seq)
		}
		return
	}
	window := int64(readAheadBytes)
	if l.store.cache.Bytes() > l.store.evictTo() {
		window /= 16 // many logs are being read, and must not evict each other
	}
	ready := func(r *run) bool { return r.end() > l.fresh || r.seek(planeReturned, 0, true) < r.span }
	l.startLoad(l.planLoad(l.runs[l.readHint:], window, ready, func(r *run) bool { return r.chunk != nil }))
}

// planLoad returns which of the first runs to read, of those that are of use.
func (l *Log) planLoad(from []run, window int64, ofUse, resident func(*run) bool) (runs []wanted) {
	var bytes int64
	for n := 0; n < min(len(from), readAheadRuns) && bytes < window; n++ {
		if runs == nil && (n > readAheadRuns/2 || bytes > window/2) {
			break
		}
		r := &from[n]
		if r.live == 0 || !ofUse(r) {
			continue
		}
		if n > 0 && r.block == l.unreadable {
			break
		}
		if bytes += int64(r.block.size); !resident(r) {
			runs = append(runs, wanted{r.first, r.block, n == 0})
		}
	}
	return runs
}

// Loading reports whether a read is under way, whose end will wake the owner.
func (l *Log) Loading() bool { return l.loading }

// startLoad does nothing if a load is under way: its end wakes the owner too.
func (l *Log) startLoad(runs []wanted) {
	if len(runs) == 0 || l.loading {
		return
	}
	l.loading = true
	holder := l
	if l.view != nil {
		holder = l.view.source
	}
	if load := func() { l.load(holder, runs) }; l.Rewritten {
		l.store.spawn(func() { l.store.Chore(load) })
	} else {
		l.store.spawn(load)
	}
}

// load reads runs and then wakes the owner, under the same lock, so that
// eviction cannot keep a log from making progress.
func (l *Log) load(holder *Log, runs []wanted) {
	s := l.store
	account, limit := &s.cache, s.options.CacheBytes
	if holder != l {
		account, limit = &s.replay, s.replayBytesMax()
	}
	s.loaders <- struct{}{} // until the owner has the chunks, nothing can evict them
	defer func() { <-s.loaders }()
	chunks := make([]*memory.Buffer, 0, len(runs))
	var err error
	for i, w := range runs {
		if i > 0 && account.Bytes() > limit {
			break
		}
		var chunk *memory.Buffer
		if chunk, err = s.readBlock(w.block); err != nil {
			break
		}
		chunk.Charge(account, 0)
		chunks = append(chunks, chunk)
	}

	// Now, and not after the wake-up, or the evictor would be scheduled ahead of
	// those who wait for these very chunks.
	s.checkPressure()

	var due flush.List
	l.owner.Lock()
	if holder != l {
		l.letGo(false)
	}
	for i, chunk := range chunks {
		switch r := holder.stillAbsent(runs[i]); {
		case r == nil || l.dropped:
			chunk.Release()
		case holder != l:
			l.view.held = append(l.view.held, heldChunk{r.block, r.end(), chunk})
		default:
			if l.setChunk(r, chunk); r.stale {
				l.weigh(r)
			}
		}
	}
	l.loading = false
	if err != nil {
		switch failed := runs[len(chunks)]; {
		case holder.stillAbsent(failed) == nil:
			err = nil // it was moved or removed meanwhile, and its file rightly reclaimed
		case !failed.needed:
			l.unreadable, err = failed.block, nil
		}
	}
	if l.owner.WakeLocked(err, &due); holder != l && account.Bytes() > limit {
		l.letGo(true) // so many are reading that each keeps nothing between its turns
	}
	l.owner.Unlock()
	due.Run()
}

func (l *Log) stillAbsent(w wanted) *run {
	if i := l.search(w.first); i < len(l.runs) && l.runs[i].block == w.block && l.runs[i].chunk == nil {
		return &l.runs[i]
	}
	return nil
}
