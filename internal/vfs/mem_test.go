package vfs_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kancilmq/kancil/internal/vfs"
)

// sectors returns a sector for each letter.
func sectors(letters string) string {
	var b strings.Builder
	for _, letter := range letters {
		b.WriteString(strings.Repeat(string(letter), vfs.SectorBytes))
	}
	return b.String()
}

// describe lists the root's files, each with the first letter of its sectors.
func describe(t *testing.T, disk vfs.FS) string {
	names, err := disk.List(".")
	check(t, err)
	for i, name := range names {
		names[i] += "="
		for sector := range slices.Chunk([]byte(contents(t, disk, name)), vfs.SectorBytes) {
			names[i] += string(max(sector[0], '0'))
		}
	}
	return strings.Join(names, " ")
}

func wantOutcomes(t *testing.T, disk *vfs.Mem, want ...string) {
	t.Helper()
	seen := map[string]bool{}
	for range 500 {
		seen[describe(t, disk.Reboot())] = true
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		t.Errorf("power cuts left %q, want %q", got, want)
	}
}

// withFile returns a disk that durably holds f=aa, and that file.
func withFile(t *testing.T, opts ...vfs.MemOption) (*vfs.Mem, vfs.File) {
	disk := vfs.NewMem()
	check(t, vfs.WriteFileAtomic(disk, "f", []byte(sectors("aa"))))
	disk = disk.Reboot(opts...)
	file, err := disk.OpenFile("f")
	check(t, err)
	return disk, file
}

func write(t *testing.T, file vfs.File, sector int64, letters string) {
	t.Helper()
	_, err := file.WriteAt([]byte(sectors(letters)), sector*vfs.SectorBytes)
	check(t, err)
}

func TestUnsyncedSectorsLandIndependently(t *testing.T) {
	disk, file := withFile(t)
	write(t, file, 1, "bb")
	wantOutcomes(t, disk, "f=aa", "f=ab", "f=aab", "f=abb", "f=aa0", "f=ab0")
}

func TestAnUnsyncedTruncationMayBeLost(t *testing.T) {
	disk, file := withFile(t)
	check(t, file.Truncate(vfs.SectorBytes))
	wantOutcomes(t, disk, "f=aa", "f=a")
}

func TestUnsyncedNamesLandIndependently(t *testing.T) {
	disk, _ := withFile(t)
	check(t, disk.Rename("f", "g"))
	check(t, create(t, disk, "h", sectors("h")).Sync())
	wantOutcomes(t, disk, "f=aa", "g=aa", "f=aa h=h", "g=aa h=h")
}

func TestKillKeepsDataVisibleButUnsynced(t *testing.T) {
	disk, file := withFile(t)
	_, err := disk.Lock("f")
	check(t, err)
	write(t, file, 0, "b")
	check(t, disk.Rename("f", "g"))
	next := disk.Kill()
	if err := file.Sync(); !errors.Is(err, vfs.ErrPowerOff) {
		t.Errorf("the dead process got %v from Sync", err)
	}
	if got := describe(t, next); got != "g=ba" || next.Usage() != 2*vfs.SectorBytes {
		t.Errorf("the next process sees %q in %d bytes", got, next.Usage())
	}
	_, err = next.Lock("g")
	check(t, err)
	wantOutcomes(t, next, "f=aa", "f=ba", "g=aa", "g=ba")

	next = disk.Kill()
	file, err = next.OpenFile("g")
	check(t, err)
	check(t, file.Sync())
	check(t, next.SyncDir("."))
	wantOutcomes(t, next, "g=ba")
}

func TestASecondSyncDoesNotMakeUpForAFailedOne(t *testing.T) {
	lost := false
	for seed := range uint64(20) {
		disk, file := withFile(t, vfs.Seed(seed), vfs.FailAt(1, syscall.EIO))
		write(t, file, 0, "bb")
		if err := file.Sync(); !errors.Is(err, syscall.EIO) {
			t.Fatalf("Sync gave %v", err)
		}
		check(t, file.Sync())
		if got := describe(t, disk); got != "f=bb" {
			t.Fatalf("the cache holds %q", got)
		}
		lost = lost || describe(t, disk.Reboot()) != "f=bb"
	}
	if !lost {
		t.Error("no seed lost the data")
	}
}

func TestIgnoredSyncsKeepNothing(t *testing.T) {
	disk, file := withFile(t, vfs.IgnoreSyncs(func(path string) bool { return path == "f" }))
	write(t, file, 0, "b")
	check(t, file.Sync())
	wantOutcomes(t, disk, "f=aa", "f=ba")
}

func TestPowerOffAtCountsFromZero(t *testing.T) {
	disk, file := withFile(t, vfs.PowerOffAt(1))
	write(t, file, 0, "b")
	syncErr := file.Sync()
	_, listErr := disk.List(".")
	if !errors.Is(syncErr, vfs.ErrPowerOff) || !errors.Is(listErr, vfs.ErrPowerOff) || disk.Steps() != 2 {
		t.Errorf("got %v and %v after %d steps", syncErr, listErr, disk.Steps())
	}
}

func TestASeedRepeatsItsOutcome(t *testing.T) {
	run := func(seed uint64) string {
		disk := vfs.NewMem(vfs.Seed(seed))
		for _, name := range []string{"a", "b", "c", "d"} {
			create(t, disk, name, sectors("wxyz"))
		}
		return describe(t, disk.Kill().Reboot())
	}
	for seed := range uint64(20) {
		if a, b := run(seed), run(seed); a != b {
			t.Fatalf("seed %d gave %q, then %q", seed, a, b)
		}
	}
}
