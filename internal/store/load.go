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
	window := int64(readAheadBytes)
	if l.store.cache.Bytes() > l.store.evictTo() {
		window /= 16 // many logs are being read, and must not evict each other
	}
	l.firstReady()
	var runs []wanted
	var bytes int64
	for n, i := 0, l.readHint; i < len(l.runs) && n < readAheadRuns && bytes < window; n, i = n+1, i+1 {
		if runs == nil && (n > readAheadRuns/2 || bytes > window/2) {
			break
		}
		r := &l.runs[i]
		if r.live == 0 || r.end() <= l.fresh && r.seek(planeReturned, 0, true) == r.span {
			continue
		}
		if n > 0 && r.block == l.unreadable {
			break
		}
		bytes += int64(r.block.size)
		if r.chunk == nil {
			runs = append(runs, wanted{r.first, r.block, n == 0})
		}
	}
	l.startLoad(runs)
}

// startLoad does nothing if a load is under way: its end wakes the owner too.
func (l *Log) startLoad(runs []wanted) {
	if len(runs) == 0 || l.loading {
		return
	}
	l.loading = true
	if load := func() { l.load(runs) }; l.Rewritten {
		l.store.spawn(func() { l.store.Chore(load) })
	} else {
		l.store.spawn(load)
	}
}

// load reads runs and then wakes the owner, under the same lock, so that
// eviction cannot keep a log from making progress.
func (l *Log) load(runs []wanted) {
	s := l.store
	s.loaders <- struct{}{} // until the owner has the chunks, nothing can evict them
	defer func() { <-s.loaders }()
	chunks := make([]*memory.Buffer, 0, len(runs))
	var err error
	for i, w := range runs {
		if i > 0 && s.cache.Bytes() > s.options.CacheBytes {
			break
		}
		var chunk *memory.Buffer
		if chunk, err = s.readBlock(w.block); err != nil {
			break
		}
		chunk.Charge(&s.cache, 0)
		chunks = append(chunks, chunk)
	}

	// Now, and not after the wake-up, or the evictor would be scheduled ahead of
	// those who wait for these very chunks.
	s.checkPressure()

	var due flush.List
	l.owner.Lock()
	for i, chunk := range chunks {
		if r := l.stillAbsent(runs[i]); r != nil {
			if l.setChunk(r, chunk); r.stale {
				l.weigh(r)
			}
		} else {
			chunk.Release()
		}
	}
	l.loading = false
	if err != nil {
		switch failed := runs[len(chunks)]; {
		case l.stillAbsent(failed) == nil:
			err = nil // it was moved or removed meanwhile, and its file rightly reclaimed
		case !failed.needed:
			l.unreadable, err = failed.block, nil
		}
	}
	l.owner.WakeLocked(err, &due)
	l.owner.Unlock()
	due.Run()
}

func (l *Log) stillAbsent(w wanted) *run {
	if i := l.search(w.first); i < len(l.runs) && l.runs[i].block == w.block && l.runs[i].chunk == nil {
		return &l.runs[i]
	}
	return nil
}
