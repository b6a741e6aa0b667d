// Package pki makes certificates for tests of TLS on loopback.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// An Authority signs certificates, and keeps their files in a folder of its own.
type Authority struct {
	t    testing.TB
	dir  string
	root tls.Certificate
	ips  []net.IP
}

// NewAuthority returns one that nothing trusts yet. Its certificates are for
// localhost, 127.0.0.1 and the given addresses.
func NewAuthority(t testing.TB, ips ...net.IP) *Authority {
	a := &Authority{t: t, dir: t.TempDir(), ips: append(ips, net.IPv4(127, 0, 0, 1))}
	a.root = a.issue("authority", true)
	a.write(a.RootFile(), &pem.Block{Type: "CERTIFICATE", Bytes: a.root.Leaf.Raw})
	return a
}

func (a *Authority) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

func (a *Authority) issue(name string, root bool) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.must(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: a.ips, DNSNames: []string{"localhost"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: root, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature,
	}
	issuer := a.root
	if root {
		template.KeyUsage, issuer = x509.KeyUsageCertSign, tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	a.must(err)
	leaf, err := x509.ParseCertificate(der)
	a.must(err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

// write replaces a file in one step, since a broker may be watching it.
func (a *Authority) write(path string, blocks ...*pem.Block) {
	var text []byte
	for _, block := range blocks {
		text = append(text, pem.EncodeToMemory(block)...)
	}
	a.must(os.WriteFile(path+".new", text, 0o600))
	a.must(os.Rename(path+".new", path))
}

// RootFile returns the path of the authority's own certificate.
func (a *Authority) RootFile() string { return filepath.Join(a.dir, "root.pem") }

// WriteFile puts a new certificate and its key in a file, and returns its path.
func (a *Authority) WriteFile(file, commonName string) string {
	pair, path := a.issue(commonName, false), filepath.Join(a.dir, file)
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	a.must(err)
	a.write(path, &pem.Block{Type: "CERTIFICATE", Bytes: pair.Leaf.Raw}, &pem.Block{Type: "PRIVATE KEY", Bytes: key})
	return path
}

// Client returns a configuration that trusts the authority, and presents a
// certificate for the name unless that is empty.
func (a *Authority) Client(commonName string) *tls.Config {
	c := &tls.Config{RootCAs: x509.NewCertPool()}
	if c.RootCAs.AddCert(a.root.Leaf); commonName != "" {
		c.Certificates = []tls.Certificate{a.issue(commonName, false)}
	}
	return c
}
