package broker

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/vfs"
)

var (
	seedFactor   = flag.Int("seeds", 1, "multiply the number of seeds by this")
	historyLines = flag.Int("history", 20, "print this many operations before a difference from the model")
)

func eachSeed(t *testing.T, count int, test func(t *testing.T, seed uint64)) {
	if testing.Short() {
		count = max(1, count/8)
	}
	for seed := range uint64(count * *seedFactor) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			test(t, seed)
		})
	}
}

func TestQueuesAndRoutingMatchAPlainModelUnderAnyTuning(t *testing.T) {
	eachSeed(t, 40, func(t *testing.T, seed uint64) {
		synctest.Test(t, func(t *testing.T) {
			disk := vfs.NewMem(vfs.Seed(seed))
			w := newWorkload(mustOpenClient(t, disk, crampedOptions(seed)), seed)
			for life := range uint64(4) {
				if err := errors.Join(w.run(200), w.stop()); err != nil {
					t.Fatal(err)
				}
				disk = disk.Reboot()
				w.client, w.model, w.held = mustOpenClient(t, disk, crampedOptions(seed+life)), w.model.restarted(), nil
				if !w.hasDefinitions(w.model) {
					t.Fatalf("definitions changed in restart %d", life)
				}
			}
			w.checkNothingLeaks()
		})
	})
}

// checkNothingLeaks empties the queues, and expects the disk to be given back.
func (w *workload) checkNothingLeaks() {
	for name := range w.model.queues {
		if err := w.purge(name); err != nil {
			w.t.Fatal(err)
		}
	}
	w.pause(10 * time.Second)
	const bound = 96 << 10 // a workload writes several times this
	if used := w.disk.Usage(); used > bound {
		w.t.Errorf("empty queues use %d bytes of disk", used)
	}
	if err := w.stop(); err != nil {
		w.t.Fatal(err)
	}
}

// checkRecovery compares a broker that has crashed with the models from before
// and after the operation that was under way. It then makes the model match.
func (w *workload) checkRecovery() (err error) {
	before, after := w.before.restarted(), w.model.restarted()
	switch {
	case w.hasDefinitions(after):
		w.model = after.clone()
		// A binding that changes no route may have gone either way.
		for b := range after.bindings {
			if !before.bindings[b] {
				err = w.Bind(b.spec())
			}
		}
		for b := range before.bindings {
			if !after.bindings[b] {
				err = w.Unbind(b.spec())
			}
		}
		if err != nil {
			return err
		}
	case w.hasDefinitions(before):
		w.model = before.clone()
	default:
		return errors.New("LOST: the definitions are neither those before the last operation nor those after it")
	}
	w.held = nil
	for name, q := range w.model.queues {
		in, err := w.consume(name, shard.ConsumerOptions{}, nil)
		if err != nil {
			return err
		}
		w.settleDown()
		found := in.drain()
		q.messages = nil
		for _, r := range found {
			id, err := w.identify(r)
			switch {
			case err != nil:
				return err
			case len(q.messages) > 0 && id <= q.messages[len(q.messages)-1].id:
				return fmt.Errorf("%s has message %d out of order, or twice", name, id)
			case !r.properties.Persistent() && !q.quorum:
				return fmt.Errorf("%s kept transient message %d", name, id)
			case w.everSeen[name][id] && !r.redelivered:
				return fmt.Errorf("%s passes message %d off as never delivered", name, id)
			}
			q.messages = append(q.messages, modelMessage{id: id, persistent: true, delivered: true})
		}
		if lost := missingFrom(q, before.queues[name], after.queues[name]); len(lost) > 0 {
			return fmt.Errorf("LOST: confirmed messages %v of %s", lost, name)
		}
		if err := w.Cancel(in.Subscription); err != nil {
			return err
		}
		w.settle(shard.Released, found...)
	}
	w.before = w.model.clone()
	return nil
}

func missingFrom(found, before, after *modelQueue) (lost []int) {
	if before == nil || after == nil {
		return nil
	}
	for _, m := range before.messages {
		same := func(other modelMessage) bool { return other.id == m.id }
		if slices.ContainsFunc(after.messages, same) && !slices.ContainsFunc(found.messages, same) {
			lost = append(lost, m.id)
		}
	}
	return lost
}

// crashAt runs a workload on a disk that stops at a step. It recovers and checks
// the broker, works on, and cuts the power again. finished says that the step
// was never reached.
func crashAt(t *testing.T, seed uint64, step int, faults ...vfs.MemOption) (finished bool, err error) {
	synctest.Test(t, func(t *testing.T) {
		options := crampedOptions(seed)
		disk := vfs.NewMem(append(faults, vfs.Seed(seed<<20+uint64(step)))...)
		w := newWorkload(nil, seed)
		if w.client, _ = openClient(t, disk, options); w.client != nil {
			failure := errors.Join(w.run(150), w.stop())
			if finished = disk.Steps() <= step; finished && failure != nil {
				t.Fatal(failure)
			}
		}
		for life := range 2 {
			if life == 0 && step%3 == 0 {
				disk = disk.Kill() // what is unsynced now meets the next power cut
			} else {
				disk = disk.Reboot()
			}
			if w.client, err = openClient(t, disk, options); err != nil {
				return
			}
			if err = w.checkRecovery(); err == nil && life == 0 {
				err = w.run(15)
			}
			disk.PowerOff()
			if _ = w.stop(); err != nil { // it fails for lack of power
				return
			}
		}
	})
	return finished, err
}

// A crashRun plays a seed's workload with a fault at one disk operation, and
// says whether the workload ended before that operation.
type crashRun func(t *testing.T, seed uint64, step int, faults ...vfs.MemOption) (finished bool, err error)

// sweepPowerCuts cuts the power at every disk operation in turn.
func sweepPowerCuts(t *testing.T, run crashRun) {
	eachSeed(t, 3, func(t *testing.T, seed uint64) {
		for step, finished := 0, false; !finished; step++ {
			var err error
			if finished, err = run(t, seed, step, vfs.PowerOffAt(step)); err != nil {
				t.Fatalf("power cut at step %d: %v", step, err)
			}
		}
	})
}

// sweepFailures fails one disk operation in every stride, in turn.
func sweepFailures(t *testing.T, seeds, stride int, run crashRun) {
	eachSeed(t, seeds, func(t *testing.T, seed uint64) {
		for step, finished := int(seed)%stride, false; !finished; step += stride {
			var err error
			if finished, err = run(t, seed+100, step, vfs.FailAt(step, errors.New("I/O error"))); err != nil {
				t.Fatalf("failure at step %d: %v", step, err)
			}
		}
	})
}

func TestPowerCutAtEveryDiskOperationLosesNothingConfirmed(t *testing.T) {
	sweepPowerCuts(t, crashAt)
}

func TestFailedDiskOperationLosesNothingConfirmed(t *testing.T) {
	sweepFailures(t, 2, 3, crashAt)
}

func TestPowerCutsRevealEachMissingSync(t *testing.T) {
	for name, ignored := range map[string]func(path string) bool{
		"message log":    func(p string) bool { return strings.Contains(p, shardDir) && strings.HasSuffix(p, ".log") },
		"definition log": func(p string) bool { return strings.Contains(p, catalogDir) && strings.HasSuffix(p, ".log") },
		"checkpoint":     func(p string) bool { return strings.Contains(p, "checkpoint") },
		"directory":      func(p string) bool { return strings.HasSuffix(p, shardDir) },
	} {
		t.Run(name, func(t *testing.T) {
			for step, finished := 20, false; !finished; step += 7 {
				var err error
				if finished, err = crashAt(t, 1, step, vfs.PowerOffAt(step), vfs.IgnoreSyncs(ignored)); err != nil {
					t.Logf("noticed at step %d: %v", step, err)
					return
				}
			}
			t.Error("no power cut noticed that syncs were skipped")
		})
	}
}
