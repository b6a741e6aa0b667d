package broker

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wire"
)

// settledWithinMillis is how soon a settlement is promised to be durable.
const settledWithinMillis = 1000

// checkRecovery compares a broker that has crashed with what its clients were
// told. It then makes the model match.
func (w *streamWorkload) checkRecovery() error {
	w.note("crash")
	if s := w.doubt.stream; s != nil && w.doubt.group == "" {
		if w.streams[s.name] = s; w.engine(s.name) == nil {
			delete(w.streams, s.name)
		}
	}
	w.forgetMembers()
	w.pause((streamRetryMillis + grainMillis) * time.Millisecond)
	if w.engine("dead") != nil {
		if err := w.collectLetters(true); err != nil {
			return err
		}
	}
	for _, s := range w.streams {
		if err := w.recoverStream(s); err != nil {
			return err
		}
		for _, name := range groupNames {
			if err := w.recoverGroup(s, name); err != nil {
				return err
			}
		}
	}
	for _, l := range w.letters {
		if c := l.cursor; c.owed[l.offset] == nil && l.offset >= c.stream.first {
			return fmt.Errorf("LOST: offset %d of %v is neither there nor a dead letter", l.offset, c)
		}
	}
	w.letters, w.doubt, w.soundAt = nil, doubt{}, nowMillis()
	return nil
}

// survey returns all that a consumer can get now, by offset, and gives it back.
func (w *streamWorkload) survey(s *modelStream, arguments wire.Table) (found map[int]*received, err error) {
	in, err := w.consume(s.name, shard.ConsumerOptions{Prefetch: 1 << 20}, arguments)
	if err != nil {
		return nil, err
	}
	w.settleDown()
	messages := in.drain()
	found, err = map[int]*received{}, w.Cancel(in.Subscription)
	for _, r := range messages {
		offset, failure := w.check(s, r)
		if err = errors.Join(err, failure); found[offset] != nil {
			err = errors.Join(err, fmt.Errorf("%s has offset %d twice", s.name, offset))
		}
		found[offset] = r
	}
	w.settle(shard.Released, messages...)
	return found, err
}

func (w *streamWorkload) recoverStream(s *modelStream) error {
	q := w.engine(s.name)
	if q == nil {
		return fmt.Errorf("LOST: %s", s.name)
	}
	first, next := q.Offsets()
	if !(bounds{s.safe, len(s.entries)}).has(int(next)) {
		return fmt.Errorf("LOST: %s ends at %d, of %d sent and %d confirmed or delivered", s.name, next, len(s.entries), s.safe)
	}
	s.entries = s.entries[:next]
	if err := s.trim(int(first), nowMillis()); err != nil {
		return err
	}
	found, err := w.survey(s, wire.Table{}.Append(settings.StreamOffset, wire.String("first")))
	if err == nil && len(found) != int(next-first) {
		err = fmt.Errorf("%s gives %d messages from %d to %d", s.name, len(found), first, next)
	}
	return err
}

func (w *streamWorkload) recoverGroup(s *modelStream, name string) (err error) {
	candidates := []*modelCursor{s.groups[name]}
	if w.doubt.stream == s && w.doubt.group == name {
		candidates = append(candidates, w.doubt.before)
	}
	var g *queue
	if definition := w.engine(s.name).definition.FindGroup(name); definition != nil {
		g = w.broker.queue(definition)
	}
	if g == nil || !g.Placed() {
		if !slices.Contains(candidates, nil) {
			return fmt.Errorf("LOST: group %v", candidates[0])
		}
		delete(s.groups, name)
		_, err := w.DeleteGroup(s.name, name) // its first member never had an answer
		return err
	}
	if candidates = slices.DeleteFunc(candidates, func(c *modelCursor) bool { return c == nil }); len(candidates) == 0 {
		return fmt.Errorf("deleted group %s/%s is back", s.name, name)
	}
	found, err := w.survey(s, candidates[0].arguments().Table)
	if err != nil {
		return err
	}
	for _, c := range candidates {
		if err = c.checkRecovered(found, w.soundAt-settledWithinMillis); err == nil {
			c.adopt(found, int(QueueView{g}.Events()[Gap]))
			return nil
		}
	}
	return err
}

// checkRecovered allows for the loss of the settlements after a time.
func (c *modelCursor) checkRecovered(found map[int]*received, durableAt int64) error {
	s := c.stream
	for offset, o := range c.owed {
		r, sure := found[offset], c.changed[offset] <= durableAt
		switch {
		case offset >= len(s.entries):
		case r == nil && (offset >= s.first || o.copied && sure):
			return fmt.Errorf("LOST: offset %d of %v, which has %v", offset, c, slices.Sorted(maps.Keys(found)))
		case r == nil:
		case o.seen && !r.redelivered:
			return fmt.Errorf("%v passes offset %d off as never delivered", c, offset)
		case r.deliveries > o.deliveries || sure && r.deliveries < o.deliveries:
			return fmt.Errorf("%v counts %d deliveries of offset %d, want %d", c, r.deliveries, offset, o.deliveries)
		}
	}
	for offset := range found {
		if c.owed[offset] == nil && c.changed[offset] <= durableAt {
			return fmt.Errorf("%v has offset %d again", c, offset)
		}
	}
	return nil
}

func (c *modelCursor) adopt(found map[int]*received, gap int) {
	c.stream.groups[c.name], c.members, c.everyone = c, nil, nil
	c.owed, c.gap, c.vague, c.reached = map[int]*owing{}, &bounds{gap, gap}, true, -1
	for offset, r := range found {
		c.owed[offset] = &owing{seen: true, deliveries: r.deliveries, copied: int(r.seq) != offset}
	}
	clear(c.changed) // all that is left has been synced
}

// crashStreamsAt runs a workload on a disk that stops at a step, recovers, works on
// and cuts the power again. finished says that the step was never reached.
func crashStreamsAt(t *testing.T, seed uint64, step int, faults ...vfs.MemOption) (finished bool, err error) {
	synctest.Test(t, func(t *testing.T) {
		options, w := crampedOptions(seed), newStreamWorkload(seed)
		disk := vfs.NewMem(append(faults, vfs.Seed(seed<<20+uint64(step)))...)
		w.diskFailed = func() bool { return disk.Steps() > step }
		if w.client, _ = openClient(t, disk, options); w.client != nil {
			if failure := w.run(120); !w.diskFailed() {
				err = failure
			}
			if failure := w.stop(); !w.diskFailed() {
				finished, err = true, errors.Join(err, failure)
			}
		}
		w.diskFailed = func() bool { return false }
		for life := 0; life < 2 && err == nil; life++ {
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
			_ = w.stop() // it fails for lack of power
		}
		err = w.explain(err)
	})
	return finished, err
}

func TestPowerCutAtEveryDiskOperationKeepsStreamsAndGroups(t *testing.T) {
	sweepPowerCuts(t, crashStreamsAt)
}

func TestFailedDiskOperationKeepsStreamsAndGroups(t *testing.T) {
	sweepFailures(t, 3, 5, crashStreamsAt)
}
