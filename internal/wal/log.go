package wal

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/kancilmq/kancil/internal/vfs"
)

const (
	suffixLog       = ".log"
	suffixPack      = ".pack"
	suffixSpare     = ".spare"
	suffixTemporary = ".tmp"
	checkpointName  = "checkpoint"
)

// A Log is one directory of log files, packs and a checkpoint.
type Log struct {
	fs      vfs.FS
	dir     string
	options Options

	rotate atomic.Bool   // the next batch starts a file
	oldest atomic.Uint64 // an Index; changed under mu

	active   *activeFile // the writer's; nil until the first record
	lastTerm Term        // the writer's

	mu      sync.Mutex        // guards all below
	files   map[FileID]header // finished packs and log files, as far as they are committed
	spares  []FileID
	holds   holds
	lastID  FileID
	readers readerCache
	failure error // the first failure that leaves the state of the disk in doubt
	closed  bool
}

// FileInfo describes a log file or a pack.
type FileInfo struct {
	ID     FileID
	Bytes  int64 // up to the end of the last record
	Pack   bool
	Active bool  // the log file that is being appended to
	Last   Index // of a log file's last record; zero for a pack
}

// Files returns the finished packs and the log files, in order of ID. A log that
// never held a record has no log file.
func (l *Log) Files() []FileInfo {
	headers := l.headers()
	l.mu.Lock()
	headers = slices.DeleteFunc(headers, func(h header) bool { return l.holds.doomed[h.id] })
	l.mu.Unlock()
	infos := make([]FileInfo, len(headers))
	for i, h := range headers {
		infos[i] = FileInfo{ID: h.id, Bytes: h.synced, Pack: h.kind == kindPack, Active: h.active()}
		if h.kind == kindLog {
			infos[i].Last = h.last
		}
	}
	return infos
}

func (h header) active() bool { return h.kind == kindLog && h.next == 0 }

func (l *Log) headers() []header {
	l.mu.Lock()
	headers := make([]header, 0, len(l.files))
	for _, h := range l.files {
		headers = append(headers, h)
	}
	l.mu.Unlock()
	slices.SortFunc(headers, func(a, b header) int { return cmp.Compare(a.id, b.id) })
	return headers
}

// publish shows readers and the maintainer the new state of some files, at once.
func (l *Log) publish(headers ...header) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, h := range headers {
		l.files[h.id] = h
	}
}

// Close notes in the active file how far it is synced, so that the next Open
// notices damage even to the last batch, and closes all files. It returns the
// failure, if any, that stopped the log. Closing again does nothing.
func (l *Log) Close() error {
	l.mu.Lock()
	if l.closed {
		l.mu.Unlock()
		return nil
	}
	l.closed = true
	err := l.failure
	unused := l.readers.dropAll()
	l.mu.Unlock()

	for _, r := range unused {
		r.close()
	}
	if l.active == nil {
		return err
	}
	if err == nil {
		err = l.active.settle(0)
	}
	return errors.Join(err, l.active.file.Close())
}

// usable returns the reason, if any, why nothing may be written any more.
func (l *Log) usable() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return l.errClosed()
	}
	return l.failure
}

func (l *Log) errClosed() error { return fmt.Errorf("log %s: %w", l.dir, ErrClosed) }

// fail stops all writing. A sync that follows a failed one can succeed without
// having written anything, so only Open can tell what is on the disk.
func (l *Log) fail(cause error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure == nil {
		l.failure = fmt.Errorf("log %s has stopped: %w; check the disk and its free space, then restart", l.dir, cause)
	}
	return l.failure
}

func (l *Log) syncDir() error {
	if err := l.fs.SyncDir(l.dir); err != nil {
		return l.fail(err)
	}
	// The writer and the maintainer share the directory, and a failure may have
	// been reported to the other one alone.
	return l.usable()
}

func (l *Log) newID() (FileID, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lastID >= math.MaxUint32-1 {
		return 0, fmt.Errorf("log %s has used all its file numbers", l.dir)
	}
	l.lastID++
	return l.lastID, nil
}

func fileName(id FileID, suffix string) string { return fmt.Sprintf("%010d%s", id, suffix) }

func parseFileName(name string) (id FileID, suffix string, ok bool) {
	suffix = filepath.Ext(name)
	n, err := strconv.ParseUint(strings.TrimSuffix(name, suffix), 10, 32)
	return FileID(n), suffix, err == nil && n > 0 && fileName(FileID(n), suffix) == name
}

func (l *Log) path(id FileID, suffix string) string {
	return filepath.Join(l.dir, fileName(id, suffix))
}

func (l *Log) pathOf(kind fileKind, id FileID) string {
	switch kind {
	case kindPack:
		return l.path(id, suffixPack)
	case kindCheckpoint:
		return filepath.Join(l.dir, checkpointName)
	default:
		return l.path(id, suffixLog)
	}
}

// withFile opens a file for the length of one call.
func (l *Log) withFile(path string, use func(vfs.File) error) error {
	file, err := l.fs.OpenFile(path)
	if err != nil {
		return err
	}
	err = use(file)
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	return err
}
