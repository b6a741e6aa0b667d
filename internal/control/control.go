// Package control is the socket through which the command line reaches the
// broker that runs in a data directory.
//
// Invariant: only the account that runs the broker, and the system's
// administrator, can open the socket. The broker relies on this to ask for no
// password there. The socket lies in a folder that is private before the socket
// exists, since a socket's own mode can be set only after it is bound.
package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
)

const (
	folderName = "control"
	socketName = "socket"
	// addressBytesMax is the smallest sun_path, macOS's, less its terminator.
	addressBytesMax = 103
)

// Path returns where the socket of dataDir lies.
func Path(dataDir string) string {
	return filepath.Join(dataDir, folderName, socketName)
}

// Listen creates the socket of dataDir; closing the listener removes it. The
// caller must hold the directory's lock until then, because a socket that is
// already there is taken to be a dead broker's, and is replaced.
func Listen(dataDir string) (net.Listener, error) {
	l, err := listen(dataDir)
	if err != nil {
		return nil, fmt.Errorf("cannot create the control socket %q: %w", Path(dataDir), err)
	}
	return l, nil
}

func listen(dataDir string) (*listener, error) {
	path, err := filepath.Abs(Path(dataDir))
	if err != nil {
		return nil, err
	}
	if err := makePrivateFolder(filepath.Dir(path)); err != nil {
		return nil, err
	}
	if err := removeSocket(path); err != nil {
		return nil, err
	}
	address, release, err := addressOf(path)
	if err != nil {
		return nil, err
	}
	defer release()
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: address})
	if err != nil {
		return nil, err
	}
	socket.SetUnlinkOnClose(false) // by then, address may name something else
	return &listener{socket, path, sync.OnceValue(func() error {
		return errors.Join(socket.Close(), removeSocket(path))
	})}, nil
}

// Dial connects to the broker that runs in dataDir.
func Dial(ctx context.Context, dataDir string) (net.Conn, error) {
	path, err := filepath.Abs(Path(dataDir))
	if err != nil {
		return nil, err
	}
	address, release, err := addressOf(path)
	if err != nil {
		return nil, err
	}
	defer release()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", address)
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		failure.Addr = &net.UnixAddr{Net: "unix", Name: path} // an alias means nothing to the reader
	}
	return conn, err
}

type listener struct {
	net.Listener
	path string
	// close acts once: a second Close must not remove the next broker's socket.
	close func() error
}

func (l *listener) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: l.path} }

func (l *listener) Close() error { return l.close() }

func makePrivateFolder(folder string) error {
	if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := os.Lstat(folder)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return fmt.Errorf("%q is not a folder; remove it", folder)
	}
	return restrictToOwner(folder, info)
}

func removeSocket(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// addressOf returns a name for path that fits in a socket address, and is valid
// until release is called.
func addressOf(path string) (address string, release func(), err error) {
	if len(path) <= addressBytesMax {
		return path, func() {}, nil
	}
	alias, release, err := aliasFolder(filepath.Dir(path))
	if err != nil {
		return "", nil, err
	}
	return filepath.Join(alias, socketName), release, nil
}
