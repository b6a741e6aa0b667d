package mesh

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/kancilmq/kancil/internal/config"
)

// patience bounds a wait for something that should happen at once.
const patience = 20 * time.Second

var discard = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// must ends the tests if their own preparation fails.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var sharedTrust = sync.OnceValue(func() trust {
	return must(WithSecret([]byte("the secret of the tests"), discard)).(*network).trust
})

func member() *network { return newNetwork(sharedTrust(), discard) }

func listenOn(tb testing.TB, n Network) net.Listener {
	l := must(n.Listen("127.0.0.1:0"))
	tb.Cleanup(func() { _ = l.Close() })
	return l
}

func tend(tb testing.TB, c net.Conn) net.Conn {
	tb.Cleanup(func() { _ = c.Close() })
	return c
}

func connect(tb testing.TB, from Network, to net.Listener) (dialled, accepted net.Conn) {
	tb.Helper()
	dialled, err := from.Dial(tb.Context(), to.Addr().String())
	if err != nil {
		tb.Fatal(err)
	}
	return tend(tb, dialled), tend(tb, must(to.Accept()))
}

// logLines receives each line of a logger.
type logLines chan string

func (l logLines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func newLog() (*slog.Logger, logLines) {
	lines := make(logLines, 100)
	return slog.New(slog.NewTextHandler(lines, nil)), lines
}

func (l logLines) next(tb testing.TB) string {
	tb.Helper()
	select {
	case line := <-l:
		return line
	case <-time.After(patience):
		tb.Fatal("nothing was logged")
		return ""
	}
}

type issuer struct {
	cert *x509.Certificate
	key  ed25519.PrivateKey
}

func newKey() ed25519.PrivateKey {
	seed := make([]byte, ed25519.SeedSize)
	must(rand.Read(seed))
	return ed25519.NewKeyFromSeed(seed)
}

func newIssuer(name string) issuer {
	key := newKey()
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	return issuer{must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)))), key}
}

// install writes the files of a node on loopback that trusts one authority.
func (i issuer) install(tb testing.TB, dir string, trusted issuer, changes ...func(*x509.Certificate)) config.TLS {
	key := newKey()
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "node"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	for _, change := range changes {
		change(template)
	}
	write := func(name, kind string, der []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
			tb.Fatal(err)
		}
		return path
	}
	return config.TLS{
		CertFile:   write("tls.crt", "CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, i.cert, key.Public(), i.key))),
		KeyFile:    write("tls.key", "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
		CACertFile: write("ca.crt", "CERTIFICATE", trusted.cert.Raw),
	}
}
