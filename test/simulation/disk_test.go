package simulation

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/vfs"
)

// A slowDisk takes time to sync, so that the power can go in the middle of anything.
type slowDisk struct {
	vfs.FS
	usual time.Duration

	mu     sync.Mutex
	random *rand.Rand
}

func newSlowDisk(disk vfs.FS, seed uint64) *slowDisk {
	d := &slowDisk{FS: disk, random: rand.New(rand.NewPCG(seed, 4))}
	d.usual = time.Millisecond << d.random.IntN(5)
	return d
}

func (d *slowDisk) wait() {
	d.mu.Lock()
	pause := time.Duration(d.random.Int64N(int64(d.usual)))
	d.mu.Unlock()
	time.Sleep(pause)
}

func (d *slowDisk) SyncDir(dir string) error {
	d.wait()
	return d.FS.SyncDir(dir)
}

func (d *slowDisk) OpenFile(path string) (vfs.File, error) {
	file, err := d.FS.OpenFile(path)
	return slowFile{file, d}, err
}

func (d *slowDisk) Create(path string) (vfs.File, error) {
	file, err := d.FS.Create(path)
	return slowFile{file, d}, err
}

type slowFile struct {
	vfs.File
	disk *slowDisk
}

func (f slowFile) Sync() error {
	f.disk.wait()
	return f.File.Sync()
}
