package wal

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/kancilmq/kancil/internal/vfs"
)

// Syncing a file that grew also commits the file system's own journal. A small
// batch that reaches the end of the file therefore writes zeros ahead, which
// turns the next ones into overwrites. For large batches, writing everything
// twice costs more than it saves.
const (
	smallBatchBytes = 32 << 10
	zeroAheadBytes  = 256 << 10
)

var zeros [zeroAheadBytes]byte

// activeFile is the log file that takes appends.
type activeFile struct {
	file   vfs.File
	header header // follows each batch; the copy in the file lags until settle
	size   int64  // beyond header.synced lie zeros or an earlier use's frames
}

// Last returns the index and term of the last committed record, or zeros.
func (l *Log) Last() (Index, Term) {
	if l.active == nil {
		return 0, 0
	}
	return l.active.header.last, l.lastTerm
}

// Rotate asks that the next batch start a new file, so that an idle owner can
// reclaim the active one. Any goroutine may call it.
func (l *Log) Rotate() { l.rotate.Store(true) }

// Commit writes and syncs a batch, which must continue the log, and returns where
// its records lie. The slice is valid until the batch is reset. Once the disk has
// failed a Commit, every later one fails without trying.
func (l *Log) Commit(b *Batch) ([]Position, error) {
	if err := l.usable(); err != nil || b.count == 0 {
		return nil, err
	}
	if last, term := l.Last(); b.first != last+1 || b.lastTerm < term {
		return nil, fmt.Errorf("log %s: record %d of term %d cannot follow record %d of term %d",
			l.dir, b.first, b.lastTerm, last, term)
	}
	if int64(b.Bytes()) > math.MaxUint32-fileBytesMax {
		return nil, fmt.Errorf("log %s: a batch of %d bytes fits no file", l.dir, b.Bytes())
	}

	if observe := l.options.Committed; observe != nil {
		defer func(began time.Time) { observe(time.Since(began)) }(time.Now())
	}
	var err error
	if l.rotate.Swap(false) || l.active == nil || l.active.header.synced >= int64(l.options.FileBytes) {
		err = l.commitToNewFile(b)
	} else {
		err = l.commitToActiveFile(b)
	}
	if err != nil {
		return nil, l.fail(err)
	}
	l.lastTerm = b.lastTerm
	return b.positions, nil
}

func (l *Log) commitToActiveFile(b *Batch) error {
	a := l.active
	h, err := a.write(b, int64(l.options.FileBytes))
	if err != nil {
		return err
	}
	if err := a.file.Sync(); err != nil {
		return err
	}
	a.header = h
	l.publish(h)
	return nil
}

// commitToNewFile starts a file with the batch, and only then seals the old one
// with the new one's ID. A sealed file thus proves that it had a successor, and a
// crash in between leaves a seal that Open can redo from the new file's header.
func (l *Log) commitToNewFile(b *Batch) error {
	old := l.active
	var previous header
	if old != nil {
		previous = old.header
	}
	a, err := l.startFile(b, previous.id, uint32(previous.synced))
	if err != nil {
		return err
	}
	l.active = a
	if old == nil {
		l.publish(a.header)
		return nil
	}

	// A full file keeps a little room for its next use. One that was rotated early
	// shrinks, so that it takes no more than Files says.
	var slackBytes int64
	if fileBytes := int64(l.options.FileBytes); old.header.synced >= fileBytes {
		slackBytes = fileBytes / 4
	}
	old.header.next = a.header.id
	if err := errors.Join(old.settle(slackBytes), old.file.Close()); err != nil {
		return err
	}
	l.publish(old.header, a.header)
	return nil
}

// startFile makes a durable log file that holds one batch.
func (l *Log) startFile(b *Batch, previous FileID, previousBytes uint32) (*activeFile, error) {
	id, err := l.newID()
	if err != nil {
		return nil, err
	}
	file, path, err := l.blankFile(id)
	if err != nil {
		return nil, err
	}
	h := header{kind: kindLog, id: id, salt: newSalt(), first: b.first, synced: headerBytes, previous: previous, previousBytes: previousBytes}
	a := &activeFile{file: file, header: h}
	if err := l.start(a, path, b); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return a, nil
}

// blankFile opens a spare or else a new file, and returns its provisional path.
func (l *Log) blankFile(id FileID) (file vfs.File, path string, err error) {
	if spare, ok := l.takeSpare(); ok {
		path = l.path(spare, suffixSpare)
		file, err = l.fs.OpenFile(path)
	} else {
		path = l.path(id, suffixTemporary)
		file, err = l.fs.Create(path)
	}
	return file, path, err
}

// start turns the blank file at path into a log file that holds one batch.
func (l *Log) start(a *activeFile, path string, b *Batch) (err error) {
	if a.size, err = a.file.Size(); err != nil {
		return err
	}
	if a.header, err = a.write(b, int64(l.options.FileBytes)); err != nil {
		return err
	}
	if err := writeHeader(a.file, a.header); err != nil {
		return err
	}
	if err := a.file.Sync(); err != nil {
		return err
	}
	if err := l.fs.Rename(path, l.path(a.header.id, suffixLog)); err != nil {
		return err
	}
	return l.syncDir()
}

// write appends a batch and returns the header that is true once it is synced.
func (a *activeFile) write(b *Batch, fileBytes int64) (header, error) {
	h := a.header
	b.place(h.id, h.salt, h.synced)
	if _, err := a.file.WriteAt(b.frames, h.synced); err != nil {
		return h, err
	}
	h.synced += int64(b.Bytes())
	h.last = b.last()
	if h.synced <= a.size {
		return h, nil
	}
	a.size = h.synced
	if ahead := min(zeroAheadBytes, fileBytes-a.size); ahead > 0 && b.Bytes() < smallBatchBytes {
		if _, err := a.file.WriteAt(zeros[:ahead], a.size); err != nil {
			return h, err
		}
		a.size += ahead
	}
	return h, nil
}

// settle brings the header in the file up to date, durably, and gives back the
// room after the records if there is more than slackBytes. The records must be
// synced already, since the header may land before anything else.
func (a *activeFile) settle(slackBytes int64) error {
	if a.size-a.header.synced > slackBytes {
		if err := a.file.Truncate(a.header.synced); err != nil {
			return err
		}
		a.size = a.header.synced
	}
	if err := writeHeader(a.file, a.header); err != nil {
		return err
	}
	return a.file.Sync()
}
