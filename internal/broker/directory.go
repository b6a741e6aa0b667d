package broker

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kancilmq/kancil/internal/cluster"
	"github.com/kancilmq/kancil/internal/vfs"
)

// A data directory holds:
//
//	LOCK      held by the running broker
//	FORMAT    "kancil 1", written once both journals exist
//	catalog/  the journal of the definitions
//	shard-0/  the journal of the messages
//
// A member of a cluster has its NODE, more shards, and the state of each replica
// beside its folder. Package replica describes those.
const (
	lockFile   = "LOCK"
	formatFile = "FORMAT"
	catalogDir = "catalog"
	shardDir   = "shard-0"

	format = "kancil 1"
)

// claimDirectory creates or checks a data directory, and locks it.
func claimDirectory(disk vfs.FS, dir string, clustered bool) (io.Closer, error) {
	if err := disk.MkdirAll(dir); err != nil {
		return nil, fmt.Errorf("creating data directory %q; choose another --data-dir: %w", dir, err)
	}
	lock, err := disk.Lock(filepath.Join(dir, lockFile))
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("data directory %q is locked by another broker; stop that broker or choose another --data-dir", dir)
	}
	if err != nil {
		return nil, fmt.Errorf("locking data directory %q: %w", dir, err)
	}
	if err := checkFormat(disk, dir, clustered); err != nil {
		_ = lock.Close() // err says more
		return nil, fmt.Errorf("data directory %q: %w", dir, err)
	}
	return lock, nil
}

func checkFormat(disk vfs.FS, dir string, clustered bool) error {
	switch claimed, err := cluster.Claims(disk, dir); {
	case claimed && !clustered:
		return errors.New("it is that of a member of a cluster; start it with --cluster-addr and the cluster's other settings")
	case claimed || err != nil:
		return err
	}
	found, err := vfs.ReadFile(disk, filepath.Join(dir, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if text := strings.TrimSpace(string(found)); text != format {
		return fmt.Errorf("it has format %.40q, and this release reads %q; run the release that wrote it, or a later one", text, format)
	}
	for _, name := range []string{catalogDir, shardDir} {
		if _, err := disk.List(filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("its folder %q cannot be read; restore it from a backup: %w", name, err)
		}
	}
	return nil
}

func markInitialised(disk vfs.FS, dir string) error {
	names, err := disk.List(dir)
	if err != nil || slices.Contains(names, formatFile) {
		return err
	}
	return vfs.WriteFileAtomic(disk, filepath.Join(dir, formatFile), []byte(format+"\n"))
}
