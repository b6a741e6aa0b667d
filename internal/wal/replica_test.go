package wal

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kancilmq/kancil/internal/vfs"
)

// terms describes a log by the term of each record.
func terms(t *testing.T, l *Log) (all []Term) {
	t.Helper()
	check(t, l.Replay(l.Oldest()-1, func(r Record) error {
		if want := dataOf(r.Index, r.Term); !bytes.Equal(r.Data, want) {
			return fmt.Errorf("record %d has %q, want %q", r.Index, r.Data, want)
		}
		all = append(all, r.Term)
		return nil
	}))
	return all
}

func dataOf(index Index, term Term) []byte { return fmt.Appendf(nil, "%0100d of %d", index, term) }

func writeFrom(l *Log, first Index, count int, term Term) error {
	var b Batch
	for i := range Index(count) {
		b.Add(first+i, term, nil, dataOf(first+i, term))
	}
	_, err := l.Replace(&b)
	return err
}

func TestAPowerCutLeavesEitherTailOfAReplacement(t *testing.T) {
	for seed := range uint64(20) {
		for step, finished := 0, false; !finished; step++ {
			disk, random := vfs.NewMem(vfs.Seed(seed), vfs.PowerOffAt(step)), rand.New(rand.NewPCG(seed, 0))
			l, err := Open(disk, testDir, Options{FileBytes: 500})
			var safe, tried []Term
			for term := Term(1); err == nil && term <= 12; term++ {
				keep, count := len(safe), 1+random.IntN(4)
				if term%3 == 0 {
					keep = random.IntN(keep + 1)
				}
				tried = append(slices.Clone(safe[:keep]), slices.Repeat([]Term{term}, count)...)
				if err = writeFrom(l, Index(keep+1), count, term); err == nil {
					safe = tried
				}
			}
			finished = err == nil
			got := terms(t, open(t, disk.Reboot(), Options{}))
			extends := len(got) >= len(safe) && len(got) <= len(tried) && slices.Equal(got[:len(safe)], safe) && slices.Equal(got, tried[:len(got)])
			if !slices.Equal(got, safe) && !slices.Equal(got, tried) && !extends {
				t.Fatalf("seed %d, step %d: found the terms %v, want %v or %v", seed, step, got, safe, tried)
			}
		}
	}
}

// filled returns a log with a file for every four records, and a checkpoint at the 12th of 20.
func filled(t *testing.T) *Log {
	l := open(t, vfs.NewMem(), Options{FileBytes: 500})
	for first := Index(1); first < 20; first += 2 {
		check(t, writeFrom(l, first, 2, 1))
	}
	check(t, writeCheckpoint(l, 12, "state"))
	return l
}

func removeCovered(t *testing.T, l *Log) {
	for _, f := range l.Files() {
		if f.Last <= 12 {
			check(t, l.Remove(f.ID))
		}
	}
}

func TestAHeldFileIsReadableUntilItIsSwept(t *testing.T) {
	l := filled(t)
	l.Hold(6)
	removeCovered(t, l)
	if got := l.Oldest(); got != 5 || l.Files()[0].Last != 16 {
		t.Fatalf("the oldest record is %d, and the files are %v", got, l.Files())
	}
	check(t, l.Range(6, 20, ignoreRecord))

	l.Hold(20)
	check(t, l.Sweep())
	if got := l.Oldest(); got != 9 {
		t.Errorf("the oldest record is %d, want 9, of the checkpoint's file", got)
	}
	wantError(t, l.Range(6, 20, ignoreRecord), ErrRemoved)
}

func TestACopyGoesOnFromWhereItStopped(t *testing.T) {
	l, disk := filled(t), vfs.NewMem()
	c, err := l.Copy(func() Index { return 18 })
	check(t, err)
	defer c.Close()
	removeCovered(t, l)
	transfer := func(most int, alter func([]byte)) (missing int, err error) {
		r, err := Receive(disk, testDir, c.Parts)
		for i := 0; err == nil && i < min(most, len(r.Missing)); i++ {
			var sent bytes.Buffer
			check(t, c.Write(&sent, c.Parts[r.Missing[i]]))
			alter(sent.Bytes())
			err = r.Read(&sent, c.Parts[r.Missing[i]])
		}
		return len(r.Missing), err
	}
	_, err = transfer(2, func([]byte) {})
	check(t, err)
	_, err = transfer(1, func(b []byte) { b[100] ^= 1 })
	wantError(t, err, ErrDamaged)
	disk = disk.Reboot()
	if missing, err := transfer(len(c.Parts), func([]byte) {}); err != nil || missing != len(c.Parts)-2 {
		t.Fatalf("%d of %d parts were missing: %v", missing, len(c.Parts), err)
	}

	copied := open(t, disk.Reboot(), Options{})
	if got := terms(t, copied); len(got) != 18 || copied.Checkpointed() != 12 {
		t.Errorf("the copy has %d records and a checkpoint at %d, want 18 and 12", len(got), copied.Checkpointed())
	}
	check(t, writeFrom(copied, 19, 1, 2))
}
