package store

import (
	"cmp"
	"slices"
)

// Eviction starts at three quarters of the cache, where it does not yet hold
// up publishers, and goes on to a half.
func (s *Store) evictFrom() int64 { return s.options.CacheBytes / 4 * 3 }
func (s *Store) evictTo() int64   { return s.options.CacheBytes / 2 }

// checkPressure wakes the housekeeping that growth has made due.
func (s *Store) checkPressure() {
	if s.cache.Bytes() > s.evictFrom() {
		ring(s.evictorBell)
	}
	if s.runs.Load() > s.mergeAt.Load() {
		ring(s.keeperBell)
	}
}

// Full reports whether publishers should wait in Admit.
func (s *Store) Full() bool {
	return s.uncommitted.Load() > s.options.UncommittedBytes ||
		s.cache.Bytes() > s.options.CacheBytes ||
		s.runs.Load() > 2*s.mergeAt.Load()
}

// Admit waits while the store is full. The disk alone ends the wait: no client
// has to do anything.
func (s *Store) Admit() {
	if !s.Full() {
		return
	}
	s.journal.Flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil && s.Full() {
		s.checkPressure() // its work ends with a broadcast, and so does a commit
		s.room.Wait()
	}
}

func (s *Store) announceRoom() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.room.Broadcast()
}

func (s *Store) runEvictor() {
	for {
		select {
		case <-s.done:
			return
		case <-s.evictorBell:
		}
		if s.cache.Bytes() > s.evictFrom() && s.evict() != nil {
			return
		}
		s.announceRoom()
	}
}

// evict drops chunks from the logs that hold most, until the cache is small
// enough. Chunks that are not on disk are written first.
func (s *Store) evict() error {
	type holder struct {
		log   *Log
		bytes int64
	}
	var holders []holder
	for _, l := range s.allLogs() {
		l.owner.Lock()
		if l.residentBytes > 0 {
			holders = append(holders, holder{l, l.residentBytes})
		}
		l.owner.Unlock()
	}
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })

	// Each round writes a bounded amount, and the next one drops it.
	for len(holders) > 0 && s.cache.Bytes() > s.evictTo() {
		allowance := s.options.UncommittedBytes / 2
		emptied := 0
		for i, h := range holders {
			if allowance <= 0 || s.cache.Bytes() <= s.evictTo() {
				break
			}
			h.log.owner.Lock()
			allowance -= h.log.evict(allowance)
			if h.log.residentBytes == 0 && emptied == i {
				emptied++
			}
			h.log.owner.Unlock()
		}
		holders = holders[emptied:]
		s.announceRoom()
		if err := s.Sync(); err != nil {
			return err
		}
		if allowance > 0 && emptied == 0 {
			break // what is left is arriving as fast as it goes: look afresh
		}
	}
	return nil
}

// evict drops the log's chunks that are on disk, newest first since they are
// needed last, and writes out about allowance bytes of the others. It returns
// how many bytes that wrote.
func (l *Log) evict(allowance int64) (written int64) {
	s := l.store
	if l.id.Lane == bodyLane {
		// Recovery needs a body's pieces in order.
		for i := 0; i < len(l.runs) && written < allowance; i++ {
			written += l.spill(&l.runs[i])
		}
	}
	unseen := l.residentBytes
	for i := len(l.runs) - 1; i >= 0 && unseen > 0 && s.cache.Bytes() > s.evictTo(); i-- {
		r := &l.runs[i]
		if r.chunk == nil {
			continue
		}
		unseen -= int64(r.chunk.Cap())
		if r.block.placed.Load() {
			l.dropChunk(r)
		} else if written < allowance {
			written += l.spill(r)
		}
	}
	return written
}

func (l *Log) spill(r *run) (written int64) {
	if r.chunk == nil || r.block.written.Load() {
		return 0
	}
	l.write(r)
	return int64(r.block.size) + runOverhead
}
