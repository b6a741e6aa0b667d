package control

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// aliasFolder gives folder a short name, valid until release is called.
// Changing the working directory would do, but for the whole process.
func aliasFolder(folder string) (alias string, release func(), err error) {
	if runtime.GOOS != "linux" {
		return aliasByLink(folder)
	}
	// This needs no writable temporary folder, which containers often lack.
	file, err := os.Open(folder)
	if err != nil {
		return "", nil, err
	}
	release = func() { _ = file.Close() }
	alias = fmt.Sprintf("/proc/self/fd/%d", file.Fd())
	if _, err := os.Stat(alias); err != nil {
		release()
		return aliasByLink(folder)
	}
	return alias, release, nil
}

func aliasByLink(folder string) (alias string, release func(), err error) {
	private, err := os.MkdirTemp("", "k")
	if err != nil {
		return "", nil, err
	}
	alias = filepath.Join(private, "c")
	release = func() { _, _ = os.Remove(alias), os.Remove(private) }
	if len(filepath.Join(alias, socketName)) > addressBytesMax {
		err = fmt.Errorf("the paths of both the data directory and the temporary folder %q "+
			"are too long for a socket; shorten either", os.TempDir())
	} else {
		err = linkFolder(folder, alias)
	}
	if err != nil {
		release()
		return "", nil, err
	}
	return alias, release, nil
}
