package wal

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kancilmq/kancil/internal/vfs"
)

// meter counts what is done to a disk's files.
type meter struct {
	vfs.FS
	open, syncs, bytesRead atomic.Int64
}

type meteredFile struct {
	vfs.File
	meter *meter
}

func (m *meter) wrap(file vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	m.open.Add(1)
	return meteredFile{file, m}, nil
}

func (m *meter) OpenFile(path string) (vfs.File, error) { return m.wrap(m.FS.OpenFile(path)) }
func (m *meter) Create(path string) (vfs.File, error)   { return m.wrap(m.FS.Create(path)) }
func (m *meter) SyncDir(dir string) error               { m.syncs.Add(1); return m.FS.SyncDir(dir) }
func (f meteredFile) Sync() error                       { f.meter.syncs.Add(1); return f.File.Sync() }
func (f meteredFile) Close() error                      { f.meter.open.Add(-1); return f.File.Close() }

func (f meteredFile) ReadAt(p []byte, offset int64) (int, error) {
	f.meter.bytesRead.Add(int64(len(p)))
	return f.File.ReadAt(p, offset)
}

func TestTheFormatIsStable(t *testing.T) {
	h := header{kind: kindLog, id: 2, salt: 0x1122334455667788, first: 3, last: 4, synced: 500, next: 6, previous: 1, previousBytes: 700}
	var b Batch
	b.Add(3, 9, []byte("he"), []byte("llo"))
	b.place(h.id, h.salt, headerBytes)
	const want = "4b414e43494c574c" + "0100" + "0100" + "02000000" + "8877665544332211" + // header
		"0300000000000000" + "0400000000000000" + "f401000000000000" + "06000000" + "01000000" + "bc020000" + "48460301" +
		"5bf1fe2d" + "0c000020" + "0000000000000000" + "0000000000000000" + "8877665544332211" + "40000000" + // mark
		"0437a76a" + "05000010" + "0300000000000000" + "0900000000000000" + "68656c6c6f" // record
	if got := hex.EncodeToString(append(h.encode(), b.frames...)); got != want {
		t.Errorf("encoded %s; a change of format needs a new version", got)
	}
}

func TestFilesDescribesLogFilesAndFinishedPacks(t *testing.T) {
	disk := vfs.NewMem()
	l := open(t, disk, Options{})
	commit(t, l, nil, nil)
	l.Rotate()
	commit(t, l, nil)
	writePack(t, l, "x")
	unfinished, err := l.CreatePack()
	check(t, err)
	at, err := unfinished.Append(make([]byte, draftBufferBytes))
	check(t, err)
	_, err = read(l, at)
	wantError(t, err, ErrRemoved)

	want := []FileInfo{
		{ID: 1, Bytes: headerBytes + markBytes + 2*RecordOverhead, Last: 2},
		{ID: 2, Bytes: headerBytes + markBytes + RecordOverhead, Last: 3, Active: true},
		{ID: 3, Bytes: headerBytes + RecordOverhead + 1, Pack: true},
	}
	before := l.Files()
	disk = disk.Kill()
	l = open(t, disk, Options{})
	if after := l.Files(); !slices.Equal(before, want) || !slices.Equal(after, want) {
		t.Errorf("got %v, then %v, want %v", before, after, want)
	}
	if got := disk.Usage(); got != want[0].Bytes+want[1].Bytes+want[2].Bytes {
		t.Errorf("the files take %d bytes", got)
	}
	if l.Remove(2) == nil {
		t.Error("removed the active file")
	}
	wantError(t, l.Remove(9), ErrRemoved)
}

func TestRemovedFilesAreRecycledUpToALimit(t *testing.T) {
	disk := vfs.NewMem()
	l := open(t, disk, Options{FileBytes: 100, SpareFiles: 2})
	wantSpares := func(want int) {
		t.Helper()
		names, err := disk.List(testDir)
		check(t, err)
		if got := strings.Count(strings.Join(names, " "), suffixSpare); got != want || len(names) != want+len(l.Files()) {
			t.Fatalf("found %q, want %d spares", names, want)
		}
	}
	old := commit(t, l, []byte("old"))[0]
	wantData(t, l, old, "old")
	for range 3 {
		commit(t, l, []byte("old"))
	}
	for _, id := range []FileID{2, 1, 3} {
		check(t, l.Remove(id))
	}
	wantSpares(2)
	wantData(t, l, commit(t, l, []byte("new"))[0], "new")
	wantSpares(1)
	_, err := read(l, old)
	wantError(t, err, ErrRemoved)
	check(t, l.TrimSpares())
	wantSpares(0)
}

func TestAnIDThatACheckpointCouldNameIsNotReused(t *testing.T) {
	disk := vfs.NewMem()
	l := open(t, disk, Options{})
	first := writePack(t, l, "x")
	check(t, writeCheckpoint(l, 0))
	check(t, l.Remove(first.File))
	if second := writePack(t, open(t, disk.Reboot(), Options{}), "x"); second.File <= first.File {
		t.Errorf("file %d came after file %d", second.File, first.File)
	}
}

func TestAFailedCheckpointChangesNothing(t *testing.T) {
	disk := vfs.NewMem()
	l := open(t, disk, Options{})
	if index, err := l.ReadCheckpoint(ignoreData); index != 0 || err != nil {
		t.Fatalf("got %d, %v without a checkpoint", index, err)
	}
	check(t, writeCheckpoint(l, 7, "a", "", "b"))
	usage := disk.Usage()
	refused := errors.New("refused")
	wantError(t, l.WriteCheckpoint(8, func(emit func([]byte) error) error {
		return errors.Join(emit(make([]byte, draftBufferBytes)), refused)
	}), refused)
	if l.WriteCheckpoint(9, func(emit func([]byte) error) error { _ = emit(make([]byte, RecordBytesMax+1)); return nil }) == nil {
		t.Error("wrote a checkpoint that lacks a record")
	}
	var got []string
	index, err := l.ReadCheckpoint(func(data []byte) error { got = append(got, string(data)); return nil })
	if err != nil || index != 7 || !slices.Equal(got, []string{"a", "", "b"}) || disk.Usage() != usage {
		t.Errorf("got %q at %d, %v, in %d bytes", got, index, err, disk.Usage())
	}
}

func TestTheLargestRecordSurvivesOnARealDisk(t *testing.T) {
	dir := t.TempDir()
	l, err := Open(vfs.OS, dir, Options{})
	check(t, err)
	large := bytes.Repeat([]byte("x"), RecordBytesMax)
	commit(t, l, large)
	commit(t, l, nil)
	check(t, l.Close())

	l, err = Open(vfs.OS, dir, Options{})
	check(t, err)
	var sizes []int
	check(t, l.Replay(0, func(r Record) error { sizes = append(sizes, len(r.Data)); return nil }))
	check(t, l.Close())
	if !slices.Equal(sizes, []int{RecordBytesMax, 0}) {
		t.Errorf("replayed records of %v bytes", sizes)
	}
}

func TestMisuseIsRefused(t *testing.T) {
	if _, err := Open(vfs.NewMem(), testDir, Options{FileBytes: -1}); err == nil {
		t.Error("accepted a negative file size")
	}
	l := open(t, vfs.NewMem(), Options{})
	at := commit(t, l, []byte("abc"))[0]
	var gap Batch
	gap.Add(3, 1, nil, nil)
	if _, err := l.Commit(&gap); err == nil {
		t.Error("accepted a gap")
	}
	_, err := l.Read(at, make([]byte, at.Size))
	wantError(t, err, io.ErrShortBuffer)
	for _, wrong := range []Position{{1, at.Offset, 2}, {1, at.Offset + 1, 3}, {1, headerBytes, markDataBytes}, {1, 1 << 30, 0}} {
		_, err = read(l, wrong)
		wantError(t, err, ErrDamaged)
	}
	check(t, l.Close())
	_, err = read(l, at)
	wantError(t, err, ErrClosed)
}

func TestRestartsPileUpNothing(t *testing.T) {
	disk := vfs.NewMem()
	for i := range 30 {
		l := open(t, disk, Options{})
		commit(t, l, nil)
		_, err := l.CreatePack()
		check(t, err)
		if i%2 == 0 {
			check(t, l.Close())
		}
		disk = disk.Reboot()
	}
	open(t, disk, Options{})
	names, err := disk.List(testDir)
	check(t, err)
	if len(names) != 1 || disk.Usage() != headerBytes+30*(markBytes+RecordOverhead) {
		t.Errorf("%q take %d bytes", names, disk.Usage())
	}
}

func TestWorkAndDescriptorsAreBounded(t *testing.T) {
	disk := &meter{FS: vfs.NewMem()}
	l := open(t, disk, Options{FileBytes: 100})
	if n := disk.syncs.Load(); n != 0 {
		t.Errorf("an empty start took %d syncs besides making its directory", n)
	}
	data := strings.Repeat("x", 4000)
	for range 2 * readersMax {
		wantData(t, l, commit(t, l, []byte(data))[0], data)
	}
	if n := disk.open.Load(); n > readersMax+1 {
		t.Errorf("%d files are open", n)
	}
	check(t, l.Close())
	if n := disk.open.Load(); n != 0 {
		t.Errorf("%d files are open after Close", n)
	}

	disk.bytesRead.Store(0)
	check(t, open(t, disk, Options{}).Replay(2*readersMax-1, ignoreRecord))
	if n := disk.bytesRead.Load(); n > 2*readersMax*headerBytes+3*4000 {
		t.Errorf("starting read %d bytes", n)
	}
}

func TestSmallBatchesOverwriteWithOneSyncEach(t *testing.T) {
	mem := vfs.NewMem()
	disk := &meter{FS: mem}
	l := open(t, disk, Options{})
	commit(t, l, nil)
	usage, syncs := mem.Usage(), disk.syncs.Load()
	for range 100 {
		commit(t, l, make([]byte, 1000))
	}
	if grown, synced := mem.Usage()-usage, disk.syncs.Load()-syncs; grown != 0 || synced != 100 {
		t.Errorf("the file grew by %d bytes in %d syncs", grown, synced)
	}
}

func TestReadsDuringRecyclingNeverGetWrongBytes(t *testing.T) {
	disk := &meter{FS: vfs.NewMem()}
	l := open(t, disk, Options{FileBytes: 100})
	text := func(id FileID) string { return fmt.Sprintf("file %5d", id) }
	at := commit(t, l, []byte(text(1)))[0]

	var newest atomic.Uint32
	var done atomic.Bool
	var group sync.WaitGroup
	sealed := make(chan FileID)
	group.Go(func() {
		for id := range sealed {
			if err := l.Remove(id); err != nil {
				t.Error(err)
			}
		}
	})
	for behind := range FileID(3) {
		group.Go(func() {
			for !done.Load() {
				id := FileID(newest.Load()) - behind
				got, err := read(l, Position{id, at.Offset, at.Size})
				if !errors.Is(err, ErrRemoved) && string(got) != text(id) {
					t.Errorf("read %q, %v from file %d", got, err, id)
					return
				}
				runtime.Gosched()
			}
		})
	}
	for id := FileID(2); id < 1000; id++ {
		commit(t, l, []byte(text(id)))
		newest.Store(uint32(id))
		sealed <- id - 1
	}
	close(sealed)
	done.Store(true)
	group.Wait()
	check(t, l.Close())
	if n := disk.open.Load(); n != 0 {
		t.Errorf("%d files are open after Close", n)
	}
}
