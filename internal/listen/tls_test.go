package listen

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/youmark/pkcs8"
	"golang.org/x/text/encoding/unicode"

	"github.com/kancilmq/kancil/internal/config"
)

func TestWhoIsLetIn(t *testing.T) {
	root := issue("root", nil)
	middle := issue("middle", root)
	direct, deep, stranger := issue("direct", root), issue("deep", middle), issue("stranger", issue("root", nil))
	const refused, anonymous = "refused", "anonymous"
	for name, test := range map[string]struct {
		change      func(*config.TLS)
		authorities []*credential
		chain       []*credential
		want        string
	}{
		"certificate":              {chain: []*credential{direct}, want: "CN=direct"},
		"none":                     {want: refused},
		"none, optional":           {change: func(s *config.TLS) { s.AllowNoPeerCert = true }, want: anonymous},
		"stranger, optional":       {change: func(s *config.TLS) { s.AllowNoPeerCert = true }, chain: []*credential{stranger}, want: refused},
		"not asked":                {change: func(s *config.TLS) { s.VerifyPeer = false }, chain: []*credential{direct}, want: anonymous},
		"at depth 0":               {change: func(s *config.TLS) { s.Depth = 0 }, chain: []*credential{direct}, want: "CN=direct"},
		"at depth 1":               {change: func(s *config.TLS) { s.Depth = 1 }, chain: []*credential{deep, middle}, want: "CN=deep"},
		"too deep":                 {change: func(s *config.TLS) { s.Depth = 0 }, chain: []*credential{deep, middle}, want: refused},
		"too deep, via cacertfile": {change: func(s *config.TLS) { s.Depth = 0 }, authorities: []*credential{middle}, chain: []*credential{deep}, want: refused},
	} {
		s := install(t, t.TempDir(), issue("server", root), append(test.authorities, root)...)
		if s.VerifyPeer = true; test.change != nil {
			test.change(&s)
		}
		got := refused
		if conn, err := connect(t, must(LoadTLS(s, discard)), clientConfig(root, test.chain...)); err == nil {
			if got, err = LoginName(conn, config.CertLogin{}); errors.Is(err, ErrNoCertificate) {
				got = anonymous
			}
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestVersionsAndSuitesAreHeldTo(t *testing.T) {
	root := issue("root", nil)
	s := install(t, t.TempDir(), issue("server", root), root)
	s.MinVersion, s.MaxVersion = tls.VersionTLS10, tls.VersionTLS12
	s.CipherSuites = []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA}
	server, client := must(LoadTLS(s, discard)), clientConfig(root)
	if got := must(connect(t, server, client)).(*TLSConn).ConnectionState().CipherSuite; got != s.CipherSuites[0] {
		t.Errorf("agreed on %s", tls.CipherSuiteName(got))
	}
	client.MinVersion, client.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	if _, err := connect(t, server, client); err == nil {
		t.Error("TLS 1.1 was accepted")
	}
}

func TestChainIsCompletedFromTheAuthorities(t *testing.T) {
	root := issue("root", nil)
	middle := issue("middle", root)
	server := must(LoadTLS(install(t, t.TempDir(), issue("server", middle), root, middle), discard))
	if _, err := connect(t, server, clientConfig(root)); err != nil {
		t.Error(err)
	}
}

func TestRemovedAuthorityCannotResumeItsSessions(t *testing.T) {
	root, old := issue("root", nil), issue("old", nil)
	s := install(t, t.TempDir(), issue("server", root), root, old)
	s.VerifyPeer = true
	server, client := must(LoadTLS(s, discard)), clientConfig(root, issue("app", old))
	client.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	must(connect(t, server, client))
	resumed := must(connect(t, server, client))
	if name, err := LoginName(resumed, config.CertLogin{}); name != "CN=app" || !resumed.(*TLSConn).ConnectionState().DidResume {
		t.Fatalf("the second connection did not resume as the same user: %q, %v", name, err)
	}
	write(t, s.CACertFile, certPEM(root))
	check(t, server.Reload())
	if _, err := connect(t, server, client); err == nil {
		t.Error("let in after its authority was removed")
	}
}

func TestChangedFilesArePickedUpAndBadOnesLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The layout of a Kubernetes secret: the paths lead through a link that is swapped.
		dir, root := t.TempDir(), issue("root", nil)
		link := filepath.Join(dir, "..data")
		mount := func(server *credential) {
			version := must(os.MkdirTemp(dir, "version"))
			install(t, version, server, root)
			if err := os.Symlink(version, link+".new"); err != nil {
				t.Skip(err)
			}
			check(t, os.Rename(link+".new", link))
		}
		mount(issue("first", root))
		var log bytes.Buffer
		s := config.TLS{CertFile: filepath.Join(link, "tls.crt"), KeyFile: filepath.Join(link, "tls.key")}
		server := must(LoadTLS(s, slog.New(slog.NewTextHandler(&log, nil))))
		expect := func(name string, errorsLogged int) {
			t.Helper()
			for range 2 {
				time.Sleep(checkInterval)
				leaf := must(server.server.GetConfigForClient(nil)).Certificates[0].Leaf
				if leaf.Subject.CommonName != name || strings.Count(log.String(), "ERROR") != errorsLogged {
					t.Fatalf("serving %s, want %s; log:\n%s", leaf.Subject.CommonName, name, &log)
				}
			}
		}
		expect("first", 0)
		second := issue("second", root)
		mount(second)
		expect("second", 0)
		if got := server.NotAfter(); !got.Equal(second.cert.NotAfter) {
			t.Errorf("expires at %v, want %v", got, second.cert.NotAfter)
		}

		third := issue("third", root)
		chain := certPEM(third, root)
		write(t, s.CertFile, chain)
		expect("second", 1)
		write(t, s.CertFile, chain[:len(chain)-100])
		write(t, s.KeyFile, keyPEM(third))
		expect("second", 2)
		check(t, os.Remove(s.CertFile))
		expect("second", 3)
		if err := server.Reload(); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("Reload without the file: %v", err)
		}
		write(t, s.CertFile, chain)
		expect("third", 3)
		if got := server.NotAfter(); !got.Equal(root.cert.NotAfter) {
			t.Errorf("expires at %v, want the chain's earliest, %v", got, root.cert.NotAfter)
		}
	})
}

func TestFilesSavedOnWindowsLoad(t *testing.T) {
	root := issue("root", nil)
	server := issue("server", root)
	notepad := func(text []byte) []byte { return []byte("\uFEFF" + strings.ReplaceAll(string(text), "\n", "\r\n")) }
	s := install(t, t.TempDir(), server, root)
	write(t, s.CertFile, append(notepad(certPEM(server)), notepad(keyPEM(server))...))
	write(t, s.CACertFile, must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(certPEM(root))))
	s.KeyFile, s.VerifyPeer = "", true
	if _, err := connect(t, must(LoadTLS(s, discard)), clientConfig(root, issue("app", root))); err != nil {
		t.Error(err)
	}
}

func TestEncryptedKeys(t *testing.T) {
	server, password := issue("server", nil), []byte("hunter2")
	traditional := must(x509.EncryptPEMBlock(rand.Reader, "EC PRIVATE KEY", must(x509.MarshalECPrivateKey(server.key)), password, x509.PEMCipherAES256)) //nolint:staticcheck // the form under test
	modern := &pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: must(pkcs8.MarshalPrivateKey(server.key, password, nil))}
	for _, block := range []*pem.Block{traditional, modern} {
		s := install(t, t.TempDir(), server, server)
		write(t, s.KeyFile, pem.EncodeToMemory(block))
		for password, want := range map[config.Secret]string{"hunter2": "<nil>", "": "set password", "hunter3": "cannot be decrypted"} {
			s.KeyPassword = password
			if _, err := LoadTLS(s, discard); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "hunter") {
				t.Errorf("%s with %q: got %v, want %s", block.Type, string(password), err, want)
			}
		}
	}
}

func TestLoadNamesTheCause(t *testing.T) {
	root := issue("root", nil)
	for want, change := range map[string]func(*config.TLS){
		"set certfile":             func(s *config.TLS) { s.CertFile = "" },
		"set cacertfile":           func(s *config.TLS) { s.VerifyPeer, s.CACertFile = true, "" },
		"no version left":          func(s *config.TLS) { s.MaxVersion = tls.VersionTLS11 },
		"cannot read keyfile":      func(s *config.TLS) { s.KeyFile += ".missing" },
		"has no PRIVATE KEY block": func(s *config.TLS) { s.KeyFile = s.CertFile },
		"has no CERTIFICATE block": func(s *config.TLS) { s.CACertFile = s.KeyFile },
		"install a matching pair":  func(s *config.TLS) { s.CertFile = s.CACertFile },
	} {
		s := install(t, t.TempDir(), issue("server", root), root)
		change(&s)
		if _, err := LoadTLS(s, discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
