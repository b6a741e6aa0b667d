package wal

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kancilmq/kancil/internal/vfs"
)

// An owner drives a log as a shard would, and remembers what it was promised.
type owner struct {
	random  *rand.Rand
	options Options
	log     *Log
	term    Term

	records   []Record // all that may exist; records[i].Index is i+1
	committed Index    // the records up to here must exist

	checkpoints []snapshot // those that may be found, the newest last
}

// A snapshot is a checkpoint, and the packed records that it names.
type snapshot struct {
	index  Index
	text   string
	packed []Record
}

func newOwner(seed uint64) *owner {
	return &owner{
		random:      rand.New(rand.NewPCG(seed, 1)),
		options:     Options{FileBytes: []int{300, 2500, 8000}[seed%3], SpareFiles: 2},
		checkpoints: []snapshot{{}},
	}
}

// live is one life of the process: it recovers, works and closes.
func (o *owner) live(disk vfs.FS, actions int) error {
	if err := o.restart(disk); err != nil {
		return err
	}
	for range actions {
		var err error
		switch n := o.random.IntN(20); {
		case n < 13:
			err = o.commit()
		case n < 17:
			err = o.clean()
		case n < 18:
			o.log.Rotate()
		case n < 19:
			err = o.log.TrimSpares()
		default:
			if err = o.log.Close(); err == nil {
				err = o.restart(disk)
			}
		}
		if err != nil {
			return err
		}
	}
	return o.log.Close()
}

// data comes in few sizes, each a whole number of sectors or of marks with its
// framing, so that new frames often end exactly where stale ones begin.
func (o *owner) data() []byte {
	sizes := []int{markBytes, vfs.SectorBytes, vfs.SectorBytes}
	data := make([]byte, sizes[o.random.IntN(len(sizes))]-RecordOverhead)
	le.PutUint64(data, o.random.Uint64())
	le.PutUint32(data[len(data)-4:], o.random.Uint32())
	return data
}

func (o *owner) commit() error {
	var batch Batch
	for range 1 + o.random.IntN(4) {
		r := Record{Index: Index(len(o.records) + 1), Term: o.term, Data: o.data()}
		batch.Add(r.Index, r.Term, r.Data[:3], r.Data[3:])
		o.records = append(o.records, r)
	}
	positions, err := o.log.Commit(&batch)
	if err != nil {
		return err
	}
	for _, at := range positions {
		if err := o.expect(at, o.records[o.committed].Data); err != nil {
			return err
		}
		o.committed++
	}
	return nil
}

// clean writes a pack and a checkpoint, then removes files that neither needs.
func (o *owner) clean() error {
	next := snapshot{index: max(o.checkpoints[0].index, o.committed-min(o.committed, Index(o.random.IntN(4))))}
	pack, err := o.log.CreatePack()
	if err != nil {
		return err
	}
	defer pack.Abort()
	for range 2 {
		r := Record{Data: o.data()}
		if r.Position, err = pack.Append(r.Data); err != nil {
			return err
		}
		next.packed = append(next.packed, r)
	}
	if err := pack.Finish(); err != nil {
		return err
	}

	next.text = fmt.Sprintf("%0700d", o.random.Uint64())
	o.checkpoints = append(o.checkpoints, next)
	err = o.log.WriteCheckpoint(next.index, func(emit func([]byte) error) error {
		return errors.Join(emit([]byte(next.text[:600])), emit([]byte(next.text[600:])))
	})
	if err != nil {
		return err
	}
	o.checkpoints = []snapshot{next}
	return o.removeSome()
}

func (o *owner) removeSome() error {
	current := o.checkpoints[0]
	files := o.log.Files()
	o.random.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
	for _, f := range files {
		named := len(current.packed) > 0 && current.packed[0].Position.File == f.ID
		if f.Active || named || f.Last > current.index || o.random.IntN(4) == 0 {
			continue
		}
		if err := o.log.Remove(f.ID); err != nil {
			return err
		}
	}
	return nil
}

func (o *owner) expect(at Position, want []byte) error {
	got, err := o.log.Read(at, make([]byte, at.Size+RecordOverhead))
	if err == nil && !bytes.Equal(got, want) {
		return fmt.Errorf("wrong bytes at %v", at)
	}
	return err
}

// restart opens the log and holds it to every promise. What it finds is promised
// from then on, and what it does not find must never come back.
func (o *owner) restart(disk vfs.FS) (err error) {
	if o.log, err = Open(disk, testDir, o.options); err != nil {
		return err
	}
	var text string
	after, err := o.log.ReadCheckpoint(func(data []byte) error { text += string(data); return nil })
	if err != nil {
		return err
	}
	i := slices.IndexFunc(o.checkpoints, func(s snapshot) bool { return s.index == after && s.text == text })
	if i < 0 {
		return fmt.Errorf("found an outdated or unknown checkpoint at %d", after)
	}
	o.checkpoints = o.checkpoints[i : i+1]
	for _, r := range o.checkpoints[0].packed {
		if err := o.expect(r.Position, r.Data); err != nil {
			return err
		}
	}

	last := after
	err = o.log.Replay(after, func(r Record) error {
		if last++; r.Index != last || int(last) > len(o.records) {
			return fmt.Errorf("replayed record %d in place %d of %d", r.Index, last, len(o.records))
		}
		if want := o.records[last-1]; r.Term != want.Term || !bytes.Equal(r.Data, want.Data) {
			return fmt.Errorf("record %d of term %d is stale or altered", r.Index, r.Term)
		}
		return o.expect(r.Position, r.Data)
	})
	if err != nil {
		return err
	}
	if last < o.committed {
		return fmt.Errorf("records %d to %d were committed but are lost", last+1, o.committed)
	}
	o.records, o.committed = o.records[:last], last
	o.term++
	return o.removeSome()
}

const firstLifeActions = 40

// A mishap ends a life at some step. Restart gives the disk for the next life.
type mishap struct {
	name    string
	at      func(step int) vfs.MemOption
	restart func(*vfs.Mem, ...vfs.MemOption) *vfs.Mem
}

var mishaps = []mishap{
	{"power cut", vfs.PowerOffAt, (*vfs.Mem).Reboot},
	{"kill", vfs.PowerOffAt, (*vfs.Mem).Kill},
	{"disk error", func(step int) vfs.MemOption { return vfs.FailAt(step, syscall.EIO) }, (*vfs.Mem).Kill},
}

// crashAtEveryStep ends a workload at each of its steps. Two short lives follow,
// each with a mishap of its own, often during recovery, and then a power cut.
func crashAtEveryStep(seed uint64, first mishap, ignored func(path string) bool) error {
	whole := vfs.NewMem()
	if err := newOwner(seed).live(whole, firstLifeActions); err != nil {
		return err
	}
	ignore := vfs.IgnoreSyncs(ignored)
	for step := range whole.Steps() + 1 {
		o, m := newOwner(seed), first
		random := rand.New(rand.NewPCG(seed, uint64(step)))
		disk := vfs.NewMem(vfs.Seed(random.Uint64()), m.at(step), ignore)
		for life, actions := range []int{firstLifeActions, 5, 5} {
			err := o.live(disk, actions)
			if err != nil && !errors.Is(err, vfs.ErrPowerOff) && !errors.Is(err, syscall.EIO) {
				return fmt.Errorf("seed %d, step %d, life %d: %w", seed, step, life, err)
			}
			if life == 2 {
				break
			}
			next := mishaps[random.IntN(len(mishaps))]
			disk, m = m.restart(disk, next.at(random.IntN(25)), ignore), next
		}
		if err := o.live(disk.Reboot(), 2); err != nil {
			return fmt.Errorf("seed %d, step %d, last life: %w", seed, step, err)
		}
	}
	return nil
}

func TestPromisesSurviveAMishapAtEveryStep(t *testing.T) {
	for _, m := range mishaps {
		t.Run(m.name, func(t *testing.T) {
			for seed := range uint64(*crashSeeds) {
				check(t, crashAtEveryStep(seed, m, func(string) bool { return false }))
			}
		})
	}
}

func TestTheCrashTestNoticesMissingSyncs(t *testing.T) {
	for _, suffix := range []string{testDir, suffixLog, suffixSpare, "0.tmp", "checkpoint.tmp"} {
		t.Run(suffix, func(t *testing.T) {
			for seed := range uint64(6) {
				err := crashAtEveryStep(seed, mishaps[0], func(path string) bool { return strings.HasSuffix(path, suffix) })
				if err != nil {
					t.Log(err)
					return
				}
			}
			t.Error("every promise held without these syncs")
		})
	}
}

func TestRecordsBeyondAHoleNeverComeBack(t *testing.T) {
	// The records are too large for zeros to be written ahead, over the evidence.
	record := func(fill byte) []byte { return bytes.Repeat([]byte{fill}, smallBatchBytes) }
	for seed := range uint64(200) {
		disk := vfs.NewMem(vfs.Seed(seed))
		commit(t, open(t, disk, Options{}), record('a'))

		// The second life tears a batch of two. If its first record is lost, the
		// third life writes one of the same size, which ends where the second begins.
		probe := disk.Kill()
		open(t, probe, Options{})
		disk = disk.Kill(vfs.PowerOffAt(probe.Steps() + 1))
		l := open(t, disk, Options{})
		if _, err := l.Commit(batchOf(l, record('b'), []byte("c"))); !errors.Is(err, vfs.ErrPowerOff) {
			t.Fatalf("Commit gave %v", err)
		}
		disk = disk.Reboot()
		l = open(t, disk, Options{})
		commit(t, l, record('d'))
		want, _ := l.Last()
		if got, _ := open(t, disk.Reboot(), Options{}).Last(); got != want {
			t.Fatalf("seed %d: the log ends at %d, want %d", seed, got, want)
		}
	}
}

func TestAFailedWriteOrSyncIsNeverRetried(t *testing.T) {
	probe := vfs.NewMem()
	commit(t, open(t, probe, Options{}), []byte("one"))
	for step := range 2 {
		disk := vfs.NewMem(vfs.FailAt(probe.Steps()+step, syscall.ENOSPC))
		l := open(t, disk, Options{})
		at := commit(t, l, []byte("one"))[0]
		_, err := l.Commit(batchOf(l, []byte("two")))
		wantError(t, err, syscall.ENOSPC, testDir)

		steps := disk.Steps()
		_, err = l.Commit(batchOf(l, []byte("two")))
		wantError(t, err, syscall.ENOSPC)
		wantError(t, writeCheckpoint(l, 1), syscall.ENOSPC)
		wantData(t, l, at, "one")
		wantError(t, l.Close(), syscall.ENOSPC)
		if disk.Steps() != steps {
			t.Errorf("the log took %d more steps after it failed", disk.Steps()-steps)
		}
	}
}
