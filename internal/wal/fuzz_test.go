package wal

import (
	"bytes"
	"errors"
	"hash/crc32"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kancilmq/kancil/internal/vfs"
)

// The targets repair checksums, which would otherwise turn nearly all input away.

func withHeaderChecksum(b []byte) []byte {
	b = slices.Clone(b)
	if len(b) >= headerBytes {
		le.PutUint32(b[60:], crc32.Checksum(b[:60], castagnoli))
	}
	return b
}

func withChecksums(b []byte) []byte {
	b = withHeaderChecksum(b)
	for at := headerBytes; at+RecordOverhead <= len(b) && frameBytes(b[at:]) <= len(b)-at; at += frameBytes(b[at:]) {
		salt(le.Uint64(b[16:])).stamp(b[at:at+frameBytes(b[at:])], int64(at))
	}
	return b
}

func FuzzHeader(f *testing.F) {
	f.Add(header{kind: kindLog, id: 1, first: 1, synced: headerBytes}.encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		b = withHeaderChecksum(b)
		if h, err := decodeHeader("f", b); err == nil && !bytes.Equal(h.encode(), b[:headerBytes]) {
			t.Errorf("%x decoded to %+v", b, h)
		}
	})
}

func FuzzFrame(f *testing.F) {
	f.Add(appendFrame(nil, frameRecord, 1, 2, []byte("data"), nil))
	f.Add(appendFrame(nil, frameMark, 0, 0, make([]byte, markDataBytes), nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		const s = salt(7)
		if b = slices.Clone(b); len(b) >= 4 {
			s.stamp(b, 100)
		}
		got, ok := s.decodeFrame(b, 100)
		if ok && !bytes.Equal(appendFrame(nil, got.kind, got.index, got.term, got.data, nil)[4:], b[4:]) {
			t.Errorf("%x decoded to %+v", b, got)
		}
		_, otherUse := (s + 1).decodeFrame(b, 100)
		_, otherPlace := s.decodeFrame(b, 101)
		if otherUse || otherPlace {
			t.Errorf("%x is valid where it was not written", b)
		}
	})
}

// fuzzFile replaces one file of a sound log, which must then be read or refused.
func fuzzFile(f *testing.F, name string) {
	sound, packed := closedLog(f)
	seed, err := vfs.ReadFile(sound, filepath.Join(testDir, name))
	check(f, err)
	f.Add(seed, true)
	f.Add(seed[:len(seed)-1], false)
	f.Fuzz(func(t *testing.T, b []byte, repair bool) {
		if repair {
			b = withChecksums(b)
		}
		disk := sound.Reboot()
		alter(t, disk, name, func([]byte) []byte { return b })
		if err := readAll(disk, packed); err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrVersion) {
			t.Error(err)
		}
	})
}

func FuzzSealedFile(f *testing.F) { fuzzFile(f, fileName(1, suffixLog)) }
func FuzzActiveFile(f *testing.F) { fuzzFile(f, fileName(3, suffixLog)) }
func FuzzPack(f *testing.F)       { fuzzFile(f, fileName(4, suffixPack)) }
func FuzzCheckpoint(f *testing.F) { fuzzFile(f, checkpointName) }
