package control

import (
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func deepFolder(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), strings.Repeat("d", 120))
	must(t, os.Mkdir(dir, 0o755))
	return dir
}

func mustListen(t *testing.T, dataDir string) net.Listener {
	t.Helper()
	l, err := Listen(dataDir)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func wantReachable(t *testing.T, l net.Listener, dataDir string) {
	t.Helper()
	client, err := Dial(t.Context(), dataDir)
	must(t, err)
	defer client.Close()
	server, err := l.Accept()
	must(t, err)
	_, err = io.WriteString(server, "hello")
	must(t, errors.Join(err, server.Close()))
	if got, err := io.ReadAll(client); string(got) != "hello" {
		t.Fatalf("read %q, %v; want hello", got, err)
	}
}

func TestSocketWorksUntilClosed(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, dataDir := range map[string]string{"relative": ".", "longer than an address": deepFolder(t)} {
		t.Run(name, func(t *testing.T) {
			l := mustListen(t, dataDir)
			wantReachable(t, l, dataDir)
			must(t, l.Close())
			if _, err := os.Lstat(Path(dataDir)); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("after Close, the socket gives %v; want it gone", err)
			}
			if _, err := Dial(t.Context(), dataDir); err == nil || !strings.Contains(err.Error(), Path(dataDir)) {
				t.Errorf("after Close, Dial gives %v; want an error that names the socket", err)
			}
		})
	}
}

func TestDeadBrokersSocketIsReplaced(t *testing.T) {
	dataDir := t.TempDir()
	dead, err := listen(dataDir)
	must(t, err)
	must(t, dead.Listener.Close()) // leaves the file, as a crash does
	wantReachable(t, mustListen(t, dataDir), dataDir)
}

func TestSecondCloseSparesTheNextSocket(t *testing.T) {
	dataDir := t.TempDir()
	first := mustListen(t, dataDir)
	must(t, first.Close())
	second := mustListen(t, dataDir)
	must(t, first.Close())
	wantReachable(t, second, dataDir)
}

func TestFolderIsMadePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has access lists in place of modes")
	}
	dataDir := t.TempDir()
	folder := filepath.Dir(Path(dataDir))
	must(t, errors.Join(os.Mkdir(folder, 0o777), os.Chmod(folder, 0o777)))
	mustListen(t, dataDir)
	info, err := os.Stat(folder)
	must(t, err)
	if mode := info.Mode().Perm(); mode != 0o700 {
		t.Fatalf("the folder's mode is %v, want rwx------", mode)
	}
}

func TestLinkInPlaceOfTheFolderIsRefused(t *testing.T) {
	dataDir := t.TempDir()
	must(t, linkFolder(t.TempDir(), filepath.Dir(Path(dataDir))))
	if _, err := Listen(dataDir); err == nil || !strings.Contains(err.Error(), "not a folder") {
		t.Fatalf("got %v, want a refusal", err)
	}
}

// Linux takes this way only without /proc.
func TestAliasByLinkReachesTheSocketAndLeavesNothing(t *testing.T) {
	dataDir := deepFolder(t)
	l := mustListen(t, dataDir)
	alias, release, err := aliasByLink(filepath.Dir(Path(dataDir)))
	must(t, err)
	conn, err := net.Dial("unix", filepath.Join(alias, socketName))
	must(t, err)
	must(t, conn.Close())
	release()
	if _, err := os.Lstat(filepath.Dir(alias)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after release, the alias's folder gives %v; want it gone", err)
	}
	accepted, err := l.Accept()
	must(t, err)
	must(t, accepted.Close())
}
