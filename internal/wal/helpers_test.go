package wal

import (
	"errors"
	"flag"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kancilmq/kancil/internal/vfs"
)

const testDir = "data"

var crashSeeds = flag.Int("crash-seeds", 9, "workloads to crash at every step")

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, want error, words ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("%q does not mention %q", err, word)
		}
	}
}

func open(t testing.TB, disk vfs.FS, o Options) *Log {
	t.Helper()
	l, err := Open(disk, testDir, o)
	check(t, err)
	return l
}

func batchOf(l *Log, records ...[]byte) *Batch {
	var b Batch
	last, _ := l.Last()
	for i, data := range records {
		b.Add(last+1+Index(i), 1, nil, data)
	}
	return &b
}

func commit(t testing.TB, l *Log, records ...[]byte) []Position {
	t.Helper()
	at, err := l.Commit(batchOf(l, records...))
	check(t, err)
	return at
}

func read(l *Log, at Position) ([]byte, error) {
	return l.Read(at, make([]byte, at.Size+RecordOverhead))
}

func wantData(t *testing.T, l *Log, at Position, want string) {
	t.Helper()
	got, err := read(l, at)
	if err != nil || string(got) != want {
		t.Fatalf("read %q, %v at %v, want %q", got, err, at, want)
	}
}

func writeCheckpoint(l *Log, index Index, records ...string) error {
	return l.WriteCheckpoint(index, func(emit func([]byte) error) error {
		for _, record := range records {
			if err := emit([]byte(record)); err != nil {
				return err
			}
		}
		return nil
	})
}

func writePack(t testing.TB, l *Log, data string) Position {
	t.Helper()
	p, err := l.CreatePack()
	check(t, err)
	at, err := p.Append([]byte(data))
	check(t, err)
	check(t, p.Finish())
	return at
}

func ignoreRecord(Record) error { return nil }

func ignoreData([]byte) error { return nil }

// alter changes a file behind the log's back.
func alter(t testing.TB, disk vfs.FS, name string, change func([]byte) []byte) {
	t.Helper()
	path := filepath.Join(testDir, name)
	data, err := vfs.ReadFile(disk, path)
	check(t, err)
	check(t, vfs.WriteFileAtomic(disk, path, change(data)))
}
