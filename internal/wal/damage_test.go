package wal

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"testing"

	"github.com/kancilmq/kancil/internal/vfs"
)

// readAll reads every byte that a log relies on.
func readAll(disk vfs.FS, packed ...Position) error {
	l, err := Open(disk, testDir, Options{})
	if err != nil {
		return err
	}
	if _, err := l.ReadCheckpoint(ignoreData); err != nil {
		return err
	}
	for _, at := range packed {
		if _, err := read(l, at); err != nil {
			return err
		}
	}
	return l.Replay(0, ignoreRecord)
}

// closedLog returns a disk with log files 1 to 3, pack 4 and a checkpoint.
func closedLog(t testing.TB) (*vfs.Mem, Position) {
	disk := vfs.NewMem()
	l := open(t, disk, Options{FileBytes: 200})
	for range 6 {
		commit(t, l, []byte("first"), []byte("second"))
	}
	packed := writePack(t, l, "packed")
	check(t, writeCheckpoint(l, 3, "some", "state"))
	check(t, l.Close())
	return disk, packed
}

func flip(offset int) func([]byte) []byte {
	return func(b []byte) []byte { b[offset] ^= 1 << (offset % 8); return b }
}

func TestAnyFlipOrCutInAClosedLogIsReported(t *testing.T) {
	closed, packed := closedLog(t)
	names, err := closed.List(testDir)
	check(t, err)
	check(t, readAll(closed.Reboot(), packed))
	for _, name := range names {
		data, err := vfs.ReadFile(closed.Reboot(), filepath.Join(testDir, name))
		check(t, err)
		for offset := range data {
			for _, change := range []func([]byte) []byte{flip(offset), func(b []byte) []byte { return b[:offset] }} {
				disk := closed.Reboot()
				alter(t, disk, name, change)
				wantError(t, readAll(disk, packed), ErrDamaged, name, "offset")
			}
		}
	}
}

func TestAfterACrashDamageBeforeTheLastBatchIsReported(t *testing.T) {
	crashed := vfs.NewMem()
	l := open(t, crashed, Options{FileBytes: 1000})
	var last Position
	for range 4 {
		last = commit(t, l, []byte("payment"))[0]
	}
	name := fileName(last.File, suffixLog)
	for offset := range int(last.Offset) - markBytes {
		disk := crashed.Reboot()
		alter(t, disk, name, flip(offset))
		wantError(t, readAll(disk), ErrDamaged, name)
	}

	// Once recovered, the last batch is vouched for as well.
	recovered := crashed.Reboot()
	open(t, recovered, Options{})
	disk := recovered.Reboot()
	alter(t, disk, name, flip(int(last.Offset)))
	wantError(t, readAll(disk), ErrDamaged, name, fmt.Sprint("offset ", last.Offset))
}

func TestAMarkIsFoundAtAnyDistanceFromTheDamage(t *testing.T) {
	for size := scanBytes - 3*markBytes; size < scanBytes+markBytes; size += 5 {
		disk := vfs.NewMem()
		l := open(t, disk, Options{FileBytes: scanBytes + 1000})
		commit(t, l, nil)
		at := commit(t, l, make([]byte, size))[0]
		commit(t, l, nil)
		disk = disk.Reboot()
		alter(t, disk, fileName(at.File, suffixLog), flip(int(at.Offset)))
		wantError(t, readAll(disk), ErrDamaged)
	}
}

func TestACopyOfTheLogInATornRecordIsNoEvidence(t *testing.T) {
	disk := vfs.NewMem()
	l := open(t, disk, Options{FileBytes: 4000})
	commit(t, l, []byte("one"))
	mark := make([]byte, markBytes)
	l.active.header.salt.putMark(mark, 3000, 3000)
	at := commit(t, l, bytes.Repeat(mark, 3))[0]
	disk = disk.Reboot()
	alter(t, disk, fileName(at.File, suffixLog), flip(int(at.Offset)))
	check(t, readAll(disk))
}

func TestAMissingFileIsNamedUnlessReplayStartsAfterIt(t *testing.T) {
	closed, _ := closedLog(t)
	for id := FileID(1); id <= 3; id++ {
		disk, name := closed.Reboot(), fileName(id, suffixLog)
		check(t, disk.Remove(filepath.Join(testDir, name)))
		wantError(t, readAll(disk), ErrDamaged, name, "missing")
		if id < 3 {
			l := open(t, disk, Options{})
			check(t, l.Replay(Index(4*id), ignoreRecord))
			wantError(t, l.Replay(Index(4*id-1), ignoreRecord), ErrDamaged, name)
		}
	}
	wantError(t, open(t, closed.Reboot(), Options{}).Replay(13, ignoreRecord), ErrDamaged, "missing")
}

func TestAFileUnderAnotherNameIsReported(t *testing.T) {
	disk, _ := closedLog(t)
	check(t, disk.Rename(filepath.Join(testDir, fileName(1, suffixLog)), filepath.Join(testDir, fileName(2, suffixLog))))
	wantError(t, readAll(disk), ErrDamaged, "another file")
}

func TestANewerFormatIsRefused(t *testing.T) {
	disk, _ := closedLog(t)
	alter(t, disk, checkpointName, func(b []byte) []byte {
		le.PutUint16(b[8:], formatVersion+1)
		le.PutUint32(b[60:], crc32.Checksum(b[:60], castagnoli))
		return b
	})
	wantError(t, readAll(disk), ErrVersion, checkpointName)
}
