//go:build unix

package control

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

func restrictToOwner(folder string, info fs.FileInfo) error {
	// Its owner could open it up again, so a folder of another account's is
	// replaced. One is left behind when root has run the broker once.
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() {
		if err := os.RemoveAll(folder); err != nil {
			return fmt.Errorf("%q belongs to another account; remove it: %w", folder, err)
		}
		return os.Mkdir(folder, 0o700)
	}
	return os.Chmod(folder, 0o700)
}

func linkFolder(folder, link string) error {
	return os.Symlink(folder, link)
}
