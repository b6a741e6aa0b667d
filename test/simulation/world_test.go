package simulation

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/cluster"
	"github.com/kancilmq/kancil/internal/mesh/meshtest"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// A world is one cluster with its clients.
type world struct {
	t        *testing.T
	seed     uint64
	random   *rand.Rand // the script's own
	net      *meshtest.Net
	peers    []cluster.Peer
	shards   int
	reckless bool
	history  *history
	log      transcript
	began    time.Time

	publishing, consuming atomic.Bool
	clients, chores       sync.WaitGroup

	mu       sync.Mutex
	machines []*machine
}

// A machine is a node's hardware. Only the script uses it, but for its atomics.
type machine struct {
	name    string
	disk    *vfs.Mem
	skew    atomic.Int64 // of its wall clock
	full    atomic.Bool  // its disk is
	process atomic.Pointer[process]
}

// A process is one life of a broker.
type process struct {
	*broker.Broker
	machine   *machine
	dead      atomic.Bool // nothing that it does reaches a client any more
	disturbed atomic.Bool // a fault is aimed at it

	mu       sync.Mutex
	stopping bool
	clients  map[*client]bool
	sessions sync.WaitGroup
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

func emptyWorld(t *testing.T, seed uint64) *world {
	return &world{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), net: meshtest.New(seed), history: newHistory(), began: time.Now()}
}

func newWorld(t *testing.T, seed uint64, reckless bool) *world {
	w := emptyWorld(t, seed)
	w.reckless, w.shards = reckless, 1+w.random.IntN(3)
	w.addFounders([]int{3, 3, 3, 5}[w.random.IntN(4)])
	return w
}

func (w *world) addFounders(count int) {
	for range count {
		m := w.addMachine()
		w.peers = append(w.peers, cluster.Peer{Name: m.name, Addr: m.addr()})
	}
}

func (w *world) note(format string, args ...any) {
	fmt.Fprintf(&w.log, "%.3f ** %s\n", time.Since(w.began).Seconds(), fmt.Sprintf(format, args...))
}

func (m *machine) addr() string { return m.name + ":1" }

func (w *world) addMachine() *machine {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := &machine{name: fmt.Sprint("n", len(w.machines)+1), disk: vfs.NewMem(vfs.Seed(w.random.Uint64()))}
	for _, other := range w.machines {
		latency := time.Duration(w.random.IntN(3000)) * time.Microsecond
		w.net.Delay(m.name, other.name, latency/4, latency)
		w.net.Delay(other.name, m.name, latency/4, latency)
	}
	w.machines = append(w.machines, m)
	return m
}

// options are so small that a short run checkpoints, compacts, spills and needs copies.
func (w *world) options(m *machine) broker.Options {
	random := rand.New(rand.NewPCG(w.random.Uint64(), 1))
	logger := slog.New(slog.NewTextHandler(&w.log, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.String("at", fmt.Sprintf("%.3f %s", time.Since(w.began).Seconds(), m.name))
		}
		return a
	}}))
	o := broker.OptionsFor("data", 64<<20, logger)
	o.FS, o.DiskFreeLimit = newSlowDisk(m.disk, random.Uint64()), 1<<20
	o.FreeBytes = func(string) (int64, error) { return map[bool]int64{false: 1 << 40}[m.full.Load()], nil }
	o.Catalog.CheckpointBytes, o.CatalogFiles = 500<<random.IntN(4), wal.Options{FileBytes: 512, SpareFiles: 1}
	o.StoreFiles, o.PendingBytes = wal.Options{FileBytes: 2048 << random.IntN(4), SpareFiles: 2}, 4096<<random.IntN(6)
	s := o.Store
	s.CacheBytes, s.UncommittedBytes, s.CheckpointBytes = 8192<<(2*random.IntN(4)), 8192<<random.IntN(3), 8192<<random.IntN(4)
	s.RunsMax, s.PieceBytes = 16<<(2*random.IntN(3)), 300<<random.IntN(4)
	s.Clock = func() time.Time { return time.Now().Add(time.Duration(m.skew.Load())) }
	o.StoreFor = func(int) store.Options { return s }
	o.Cluster = &cluster.Options{Name: m.name, Listen: m.addr(), Peers: w.peers, Shards: w.shards, Network: w.net.Host(m.name),
		MemoryBytes: 4096 << (2 * random.IntN(5)), Reckless: w.reckless}
	return o
}

func (w *world) start(m *machine) {
	if m.process.Load() != nil {
		return
	}
	w.note("start %s", m.name)
	b, err := broker.Open(w.options(m))
	if err != nil {
		w.history.violate("%s does not start: %v", m.name, err)
		return
	}
	m.process.Store(&process{Broker: b, machine: m, clients: map[*client]bool{}})
}

// stop closes the clients and then the broker, as a server does.
func (p *process) stop() error {
	p.BeginShutdown()
	p.mu.Lock()
	p.stopping = true
	for c := range p.clients {
		c.Close(wire.Errorf(wire.ConnectionForced, "shutdown"))
	}
	p.mu.Unlock()
	p.sessions.Wait()
	return p.Close()
}

func (w *world) stop(m *machine) {
	if p := m.process.Swap(nil); p != nil {
		w.note("stop %s", m.name)
		p.disturbed.Store(true)
		if err := p.stop(); err != nil {
			w.history.violate("%s has failed: %v", m.name, err)
		}
	}
}

// crash cuts the power, or else kills the process, which leaves what is not synced in the cache.
func (w *world) crash(m *machine, power bool) {
	p := m.process.Swap(nil)
	if p == nil {
		return
	}
	w.note("crash %s, power cut: %t", m.name, power)
	failed := false
	select {
	case <-p.Failed():
		failed = true
	default:
	}
	p.disturbed.Store(true)
	p.dead.Store(true)
	w.net.PowerOff(m.name)
	if seed := vfs.Seed(w.random.Uint64()); power {
		m.disk = m.disk.Reboot(seed)
	} else {
		m.disk = m.disk.Kill(seed)
	}
	w.chores.Go(func() {
		if err := p.stop(); failed {
			w.history.violate("%s had failed: %v", m.name, err)
		}
	})
}

func (w *world) running() (all []*process) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range w.machines {
		if p := m.process.Load(); p != nil {
			all = append(all, p)
		}
	}
	return all
}

// await reports whether a state comes about in time, and notes a violation if not.
func (w *world) await(what string, patience time.Duration, check func() error) bool {
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			w.history.violate("%s: after %v, %v", what, patience, err)
			return false
		}
		time.Sleep(200 * time.Millisecond)
	}
	return true
}

// whole fails unless every node serves, and every group has all its replicas and no more.
func (w *world) whole() error {
	for _, p := range w.running() {
		if err := p.Cluster().Ready(); err != nil {
			return fmt.Errorf("%s: %w", p.machine.name, err)
		}
		status := p.Cluster().Status()
		for i, g := range status.Groups {
			want := len(w.running())
			if i > 0 {
				want = min(want, 3)
			}
			unsound := func(r cluster.ReplicaStatus) bool { return !r.Voter || !r.Online || r.CatchingUp }
			if g.Leader == "" || len(g.Replicas) != want || slices.ContainsFunc(g.Replicas, unsound) {
				return fmt.Errorf("%s sees %+v", p.machine.name, g)
			}
		}
	}
	return nil
}

// run forms the cluster, has a script disturb it under load, and lets it finish the work.
func (w *world) run(script func()) {
	for _, i := range w.random.Perm(len(w.machines)) {
		w.start(w.machines[i])
		w.pause(300 * time.Millisecond)
	}
	if w.await("forming", 30*time.Second, w.whole) && w.declare() {
		w.publishing.Store(true)
		w.consuming.Store(true)
		w.startClients()
		time.Sleep(time.Second)
		script()
		w.heal()
		w.publishing.Store(false)
		if w.await("healing", time.Minute, w.whole) && w.await("draining", 90*time.Second, w.drained) {
			for _, p := range w.running() {
				w.history.checkDefinitions(p.machine.name, p.Catalog().VHost("/"))
			}
		}
		w.history.checkNothingLost()
	}
	w.end()
}

func (w *world) end() {
	w.consuming.Store(false)
	var stopping sync.WaitGroup
	for _, m := range w.machines {
		stopping.Go(func() { w.stop(m) })
	}
	stopping.Wait()
	w.clients.Wait()
	w.chores.Wait()
	time.Sleep(time.Minute) // for the timers that clean up
}

func (w *world) pause(most time.Duration) { time.Sleep(time.Duration(w.random.Int64N(int64(most)))) }

// drained fails while any queue but the stream has a message.
func (w *world) drained() error {
	if waiting := w.history.unanswered(); waiting > 0 {
		return fmt.Errorf("%d messages are neither confirmed nor nacked", waiting)
	}
	seen := 0
	for _, p := range w.running() {
		for definition := range p.Catalog().Queues() {
			view, here := p.View(definition)
			if !here || strings.HasPrefix(definition.Name, briefPrefix) {
				continue
			}
			seen++
			if s := view.Status(); definition.Name != stream && s.Ready+s.Unacked+s.Waiting+s.Letters > 0 {
				return fmt.Errorf("%s has %+v", definition, s)
			}
			for _, g := range view.Groups() {
				if g.Lag+g.Pending > 0 {
					return fmt.Errorf("group %s has %d and %d", g.Name, g.Lag, g.Pending)
				}
			}
		}
	}
	if seen != len(queues)+1 { // and the delayed exchange's
		return fmt.Errorf("%d queues are run", seen)
	}
	return nil
}
