package vfs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// syncData uses fdatasync, which covers a change of size but skips timestamps,
// so an overwrite need not wait for the file system's own journal.
func syncData(file *os.File) error {
	return control(file, "fdatasync", func(fd uintptr) error {
		for {
			// An interrupted call reports no failed write, so repeating it hides none.
			if err := unix.Fdatasync(int(fd)); !errors.Is(err, unix.EINTR) {
				return err
			}
		}
	})
}
