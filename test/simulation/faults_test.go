package simulation

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/cluster"
	"github.com/kancilmq/kancil/internal/vfs"
)

func (w *world) anyMachine() *machine { return w.machines[w.random.IntN(len(w.machines))] }

func (w *world) cutOff(m *machine, in, out bool) {
	w.note("cut off %s, in: %t, out: %t", m.name, in, out)
	for _, other := range w.machines {
		if in && other != m {
			w.net.Cut(other.name, m.name)
		}
		if out && other != m {
			w.net.Cut(m.name, other.name)
		}
	}
}

// heal ends every fault.
func (w *world) heal() {
	w.note("heal")
	w.net.HealAll()
	for _, m := range w.machines {
		m.full.Store(false)
		m.skew.Store(int64(skewMax))
		for _, other := range w.machines {
			w.net.Delay(m.name, other.name, 0, time.Millisecond)
		}
		w.start(m)
	}
	for _, m := range w.machines {
		w.await("reviving", time.Minute, func() error {
			p := w.running()[0]
			if member := p.Catalog().Roster().Named(m.name); p.Current() != nil || member != nil && member.Drained {
				return cmp.Or(p.Cluster().SetDrained(context.Background(), m.name, false), errors.New("it was drained"))
			}
			return nil
		})
	}
}

// oneFailure takes one node away from a sound cluster, and holds the others to their promise.
func (w *world) oneFailure() {
	m := w.anyMachine()
	m.process.Load().disturbed.Store(true)
	w.history.strict.Store(true)
	switch w.random.IntN(6) {
	case 0, 1:
		w.crash(m, true)
	case 2:
		w.cutOff(m, true, true)
	case 3:
		in := w.random.IntN(2) == 0
		w.cutOff(m, in, !in)
	case 4:
		w.stop(m)
	case 5:
		w.note("drain %s", m.name)
		if err := w.running()[0].Cluster().SetDrained(context.Background(), m.name, true); err != nil {
			w.history.violate("draining: %v", err)
		}
	}
	time.Sleep(8 * time.Second)
	w.heal()
	w.await("coming back", 30*time.Second, w.whole)
	time.Sleep(4 * time.Second) // in which it takes its shards back
	w.history.strict.Store(false)
}

const skewMax = 10 * time.Second

// storm piles up faults.
func (w *world) storm() {
	if w.random.IntN(3) == 0 {
		w.changeMembers()
	}
	for range 4 + w.random.IntN(12) {
		w.strike()
		w.pause([]time.Duration{50 * time.Millisecond, time.Second, 3 * time.Second}[w.random.IntN(3)])
	}
}

func (w *world) strike() {
	m, other := w.anyMachine(), w.anyMachine()
	switch w.random.IntN(16) {
	case 0, 1:
		w.crash(m, w.random.IntN(3) > 0)
	case 2:
		for _, m := range w.machines {
			w.crash(m, true)
		}
		w.pause(time.Second)
		fallthrough
	case 3, 4, 5:
		for _, m := range w.machines {
			w.start(m)
		}
	case 6:
		w.stop(m)
		w.start(m)
	case 7:
		w.cutOff(m, w.random.IntN(3) > 0, w.random.IntN(3) > 0)
	case 8:
		w.note("cut %s from %s", m.name, other.name)
		if w.net.Cut(m.name, other.name); w.random.IntN(2) == 0 {
			w.net.Cut(other.name, m.name)
		}
	case 9, 10:
		w.note("mend the network")
		w.net.HealAll()
	case 11:
		w.note("reset the connections of %s with %s", m.name, other.name)
		w.net.Reset(m.name, other.name)
	case 12:
		delay := time.Duration(w.random.IntN(400)) * time.Millisecond
		w.note("delay %s to %s by up to %v", m.name, other.name, delay)
		w.net.Delay(m.name, other.name, 0, delay)
	case 13:
		m.skew.Store(w.random.Int64N(int64(2*skewMax)) - int64(skewMax))
		w.note("set the clock of %s off by %v", m.name, time.Duration(m.skew.Load()))
	case 14:
		m.full.Store(!m.full.Load())
		w.note("the disk of %s is full: %t", m.name, m.full.Load())
	case 15:
		if p := other.process.Load(); p != nil {
			drained := w.random.IntN(2) == 0
			w.note("drain %s: %t", m.name, drained)
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			_ = p.Cluster().SetDrained(ctx, m.name, drained) // it may well have no majority
		}
	}
}

// changeMembers starts a change, in the midst of which the other faults then come.
func (w *world) changeMembers() {
	if w.random.IntN(2) == 0 {
		m := w.addMachine()
		w.peers = append(slices.Clone(w.peers), cluster.Peer{Name: m.name, Addr: m.addr()})
		w.start(m)
	} else {
		m := w.anyMachine()
		w.crash(m, true)
		w.note("%s has lost its disk", m.name)
		m.disk = vfs.NewMem(vfs.Seed(w.random.Uint64()))
		if w.random.IntN(2) == 0 {
			w.start(m) // and must be kept out until it is forgotten
		}
		w.await("forgetting", 30*time.Second, func() error {
			others := slices.DeleteFunc(w.running(), func(p *process) bool { return p.machine == m })
			return others[0].Cluster().Forget(context.Background(), m.name)
		})
		w.start(m)
	}
	w.pause(time.Second)
}
