package store

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/wal"
)

// A keeper is the goroutine that writes checkpoints, compacts and gives disk back.
type keeper struct {
	*Store
	lastAppended wal.Index
	quietTicks   int                  // since anything was recorded or freed
	lastFreed    int64                // the value of freed at the last tick
	sparseSince  map[wal.FileID]int64 // the tick at which a file was first seen half dead
	revisit      bool                 // sparse files await their age
}

// sparseAgeTicks spares files whose messages are about to be consumed anyway.
const sparseAgeTicks = 2

func (s *Store) runKeeper() {
	k := keeper{Store: s, revisit: true}
	ticker := time.NewTicker(s.options.Tick)
	defer ticker.Stop()
	for {
		var err error
		select {
		case <-s.done:
			return
		case <-ticker.C:
			err = k.tick()
		case <-s.keeperBell:
			if s.journaled.Load() > s.checkpointAt.Load() || s.runs.Load() > s.mergeAt.Load() {
				err = k.tidy()
			}
		}
		if err != nil {
			s.fail(err)
			return
		}
		s.announceRoom()
	}
}

func (k *keeper) tick() error {
	k.ticks.Add(1)
	k.mu.Lock()
	appended := k.appended
	k.mu.Unlock()
	freed := k.freed.Load()
	if k.quietTicks++; appended != k.lastAppended || freed > k.lastFreed {
		k.quietTicks = 0
	}
	k.lastAppended, k.lastFreed = appended, freed

	const settlingTicks = 3 // after these an idle store does no work
	if k.follower == nil && (k.quietTicks < settlingTicks || k.replay.Bytes() > 0) {
		k.closeQuietMarks()
	}
	if k.revisit || freed > k.options.CheckpointBytes/8 {
		k.lastFreed = 0
		if err := k.tidy(); err != nil {
			return err
		}
	}
	if k.quietTicks > 0 {
		return k.files.TrimSpares()
	}
	return nil
}

// closeQuietMarks makes the redelivered flag exact, should the broker crash
// now, for logs from which nothing has been taken for a whole tick. Such views
// let go of what they have read, and others of what they have passed.
func (k *keeper) closeQuietMarks() {
	now := k.ticks.Load()
	for _, l := range k.allLogs() {
		l.owner.Lock()
		if l.ready > 0 && l.takenAtTick+1 < now {
			l.closeMark()
		}
		if l.view != nil {
			l.letGo(l.takenAtTick+1 < now)
		}
		l.owner.Unlock()
	}
}

// tidy writes a checkpoint and reclaims the files that it does not need. If the
// files or the index have grown wasteful it compacts, and does both again.
func (k *keeper) tidy() error {
	sv, err := k.reclaim()
	if err != nil {
		return err
	}
	victims := k.chooseVictims(sv)
	left := k.runs.Load()
	merging := left > k.mergeAt.Load()
	if len(victims) > 0 || merging {
		// Messages stay where they were, and a full disk may yet be freed by consumers.
		if left, err = k.compactEnough(victims, merging); err != nil && k.Err() == nil {
			k.options.Logger.Error("cannot compact stored messages; they take more disk and memory until that works", "error", err)
		}
		if _, err := k.reclaim(); err != nil {
			return err
		}
	}
	// What could not be merged is not tried again until the index has grown. What
	// arrived meanwhile does not count, or a fast publisher would raise the limit each time.
	limit := max(k.options.RunsMax, min(left, k.runs.Load())*3/2)
	if merging || limit < k.mergeAt.Load() {
		k.mergeAt.Store(limit)
	}
	return nil
}

// compactEnough returns how many are left of the runs that it began with.
func (k *keeper) compactEnough(victims map[wal.FileID]bool, merging bool) (left int64, err error) {
	left, first := k.runs.Load(), mergeNone
	if merging {
		first = mergeCheap
	}
	saved, err := k.compact(victims, first)
	if left -= saved; err != nil || !merging || min(left, k.runs.Load()) <= k.options.RunsMax*3/4 {
		return left, err
	}
	left = k.runs.Load()
	saved, err = k.compact(nil, mergeAll)
	return left - saved, err
}

func (k *keeper) reclaim() (*survey, error) {
	sv, err := k.checkpoint()
	if err != nil {
		return nil, err
	}
	// Checkpoints stay a small share of what is written, however large the index.
	k.checkpointAt.Store(max(k.options.CheckpointBytes, 16*sv.bytes))
	for _, f := range k.files.Files() {
		if _, named := sv.liveBytes[f.ID]; sv.covers(f) && !named {
			if err := k.files.Remove(f.ID); err != nil {
				return nil, fmt.Errorf("reclaiming disk: %w", err)
			}
		}
	}
	return sv, nil
}

// covers reports whether replay can do without a file.
func (sv *survey) covers(f wal.FileInfo) bool {
	return f.Pack || !f.Active && f.Last <= sv.index
}

// chooseVictims returns the files to empty: those that have been more than half
// dead for a while, if together they waste enough.
func (k *keeper) chooseVictims(sv *survey) map[wal.FileID]bool {
	now := k.ticks.Load()
	since := map[wal.FileID]int64{}
	var old []wal.FileID
	var waste, oldWaste int64
	for _, f := range k.files.Files() {
		live, named := sv.liveBytes[f.ID]
		// A tiny file counts as wasteful too, so that they cannot pile up.
		size := max(f.Bytes, k.options.CheckpointBytes/128)
		if !named || !sv.covers(f) || 2*live >= size {
			continue
		}
		first, seen := k.sparseSince[f.ID]
		if !seen {
			first = now
		}
		since[f.ID] = first
		waste += size - live
		if now-first >= sparseAgeTicks {
			old = append(old, f.ID)
			oldWaste += size - live
		}
	}
	k.sparseSince = since
	k.revisit = waste > k.options.CheckpointBytes
	if oldWaste <= k.options.CheckpointBytes {
		return nil
	}

	// One round copies a bounded amount, the cheapest first, so that
	// checkpoints keep their pace.
	slices.SortFunc(old, func(a, b wal.FileID) int { return cmp.Compare(sv.liveBytes[a], sv.liveBytes[b]) })
	victims := map[wal.FileID]bool{}
	allowance := 4 * k.options.CheckpointBytes
	for _, id := range old {
		victims[id] = true
		if allowance -= sv.liveBytes[id]; allowance < 0 {
			break
		}
	}
	return victims
}
