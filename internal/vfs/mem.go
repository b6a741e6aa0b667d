package vfs

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"sync"
)

// ErrPowerOff is what a Mem returns once it has lost power.
var ErrPowerOff = errors.New("the power is off")

// Mem is a file system in memory that can fail, lose power and start again.
//
// Each operation that may change the disk is a step: Create, Remove, Rename,
// SyncDir, WriteAt, Truncate, Sync and MkdirAll. Steps count from zero, so
// ranging over Steps() of one run visits every step of an identical run.
// Relative paths start at the root.
type Mem struct {
	mu          sync.Mutex // guards all below, and every node and open file
	root        *node
	random      *rand.Rand
	steps       int
	off         bool
	powerOffAt  int // negative for never
	failures    map[int]error
	ignoreSyncs func(path string) bool
}

var _ FS = (*Mem)(nil)

// A MemOption configures one Mem. Reboot and Kill do not pass options on.
type MemOption func(*Mem)

// Seed decides what survives a power cut or a failed operation.
func Seed(seed uint64) MemOption {
	return func(m *Mem) { m.random = rand.New(rand.NewPCG(seed, 0)) }
}

// PowerOffAt makes the given step, and every operation after it, fail with
// ErrPowerOff. PowerOffAt(0) lets no step succeed.
func PowerOffAt(step int) MemOption {
	return func(m *Mem) { m.powerOffAt = step }
}

// FailAt makes one step fail with err. A failed write may have written its first
// sectors. A failed Sync behaves as on Linux: what it did not write stays
// readable, but no later Sync writes it.
func FailAt(step int, err error) MemOption {
	return func(m *Mem) { m.failures[step] = err }
}

// IgnoreSyncs makes Sync and SyncDir succeed without effect on the paths that
// match, to prove that a test notices a missing sync. An open file goes by the
// name that it was last given. The function must not call the Mem.
func IgnoreSyncs(match func(path string) bool) MemOption {
	return func(m *Mem) { m.ignoreSyncs = match }
}

// NewMem returns an empty file system.
func NewMem(opts ...MemOption) *Mem { return newMem(newDir(), 0, opts) }

func newMem(root *node, seed uint64, opts []MemOption) *Mem {
	m := &Mem{
		root:        root,
		powerOffAt:  -1,
		failures:    map[int]error{},
		ignoreSyncs: func(string) bool { return false },
	}
	Seed(seed)(m)
	for _, opt := range opts {
		opt(m)
	}
	return m
}

// Steps returns the number of steps so far.
func (m *Mem) Steps() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.steps
}

// Usage returns the number of bytes in all files.
func (m *Mem) Usage() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.root.usage()
}

// PowerOff makes every later operation fail with ErrPowerOff.
func (m *Mem) PowerOff() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.off = true
}

// Reboot cuts the power to m and returns the disk as it is found afterwards:
// each unsynced sector, truncation and directory operation is independently kept
// or lost. Calling it again on m gives another outcome of the same cut.
func (m *Mem) Reboot(opts ...MemOption) *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.off = true
	return newMem(m.root.afterPowerCut(m.coinLocked()), m.random.Uint64(), opts)
}

// Kill ends the process that uses m, which fails from now on, and returns the
// disk as the next process finds it: all that was written is visible, and what
// was unsynced still is.
func (m *Mem) Kill(opts ...MemOption) *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.off = true
	return newMem(m.root.clone(map[*node]*node{}), m.random.Uint64(), opts)
}

// coinLocked returns a coin that says whether a change survives. Its bias varies,
// since a fair one would all but never keep most of a long write.
func (m *Mem) coinLocked() func() bool {
	biases := [...]float64{0, 0.2, 0.5, 0.5, 0.5, 0.8, 0.95, 1}
	bias := biases[m.random.IntN(len(biases))]
	return func() bool { return m.random.Float64() < bias }
}

// stepLocked counts a step and returns the error planned for it.
func (m *Mem) stepLocked() error {
	if m.off {
		return ErrPowerOff
	}
	step := m.steps
	m.steps++
	if step == m.powerOffAt {
		m.off = true
		return ErrPowerOff
	}
	return m.failures[step]
}

// do runs an operation under the lock and names it in any error.
func (m *Mem) do(op, path string, run func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := ErrPowerOff
	if !m.off {
		err = run()
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: path, Err: err}
	}
	return nil
}

// step is like do, for an operation that counts as a step.
func (m *Mem) step(op, path string, run func() error) error {
	return m.do(op, path, func() error {
		if err := m.stepLocked(); err != nil {
			return err
		}
		return run()
	})
}
