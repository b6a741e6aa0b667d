package listen

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log/slog"
	"net"
	"os"
	"path/filepath"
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

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

type credential struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// issue makes a certificate that can serve, log in and sign others. With no
// issuer it is a root.
func issue(name string, issuer *credential) *credential {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{"localhost"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = &credential{template, key}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, issuer.cert, key.Public(), issuer.key))
	return &credential{must(x509.ParseCertificate(der)), key}
}

func certPEM(chain ...*credential) []byte {
	var text bytes.Buffer
	for _, c := range chain {
		text.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.cert.Raw}))
	}
	return text.Bytes()
}

func keyPEM(c *credential) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(c.key))})
}

func write(tb testing.TB, path string, data []byte) {
	tb.Helper()
	check(tb, os.WriteFile(path, data, 0o600))
}

// install writes a server's files to a folder.
func install(tb testing.TB, dir string, server *credential, authorities ...*credential) config.TLS {
	tb.Helper()
	s := config.TLS{CertFile: filepath.Join(dir, "tls.crt"), KeyFile: filepath.Join(dir, "tls.key"), CACertFile: filepath.Join(dir, "ca.crt"), Depth: 10}
	write(tb, s.CertFile, certPEM(server))
	write(tb, s.KeyFile, keyPEM(server))
	write(tb, s.CACertFile, certPEM(authorities...))
	return s
}

// clientConfig trusts root, and presents the chain if there is one.
func clientConfig(root *credential, chain ...*credential) *tls.Config {
	c := &tls.Config{ServerName: "localhost", RootCAs: x509.NewCertPool(), DynamicRecordSizingDisabled: true}
	c.RootCAs.AddCert(root.cert)
	if len(chain) > 0 {
		pair := must(tls.X509KeyPair(certPEM(chain...), keyPEM(chain[0])))
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return c
}

func open(tb testing.TB, o Options) net.Listener {
	o.Addr, o.Logger = "127.0.0.1:0", discard
	if o.HandshakeTimeout == 0 {
		o.HandshakeTimeout = 2 * patience
	}
	l := must(Open(o))
	tb.Cleanup(func() { _ = l.Close() })
	return l
}

func tend(tb testing.TB, conn net.Conn) net.Conn {
	tb.Cleanup(func() { _ = conn.Close() })
	check(tb, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func dial(tb testing.TB, l net.Listener) net.Conn {
	return tend(tb, must(net.Dial("tcp", l.Addr().String())))
}

// connect returns the server's end, or the error that the client got.
func connect(tb testing.TB, t *TLS, c *tls.Config) (net.Conn, error) {
	l := open(tb, Options{TLS: t})
	accepted := make(chan net.Conn, 1)
	go func() {
		if conn, err := l.Accept(); err == nil {
			_, _ = conn.Write([]byte{1}) // the client's read reports a failure
			accepted <- conn
		}
	}()
	// In TLS 1.3 a client learns that it was refused only when it reads.
	if _, err := tls.Client(dial(tb, l), c).Read(make([]byte, 1)); err != nil {
		return nil, err
	}
	return tend(tb, <-accepted), nil
}
