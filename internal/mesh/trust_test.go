package mesh

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/config"
)

func TestSameSecretIsTrustedWhateverTheClocksSay(t *testing.T) {
	const secret = "0123456789abcdef"
	var early Network
	synctest.Test(t, func(*testing.T) { early = must(WithSecret([]byte(secret), discard)) }) // in the year 2000
	late := must(WithSecret([]byte(secret), discard))
	connect(t, early, listenOn(t, late))
	connect(t, late, listenOn(t, early))
}

func TestKeyStaysTheSameAcrossVersions(t *testing.T) {
	const want = "cb2537db719930f3bdbd550e83029cc89f6a553b87e0398033b689c50f1658d3"
	if got := fmt.Sprintf("%x", deriveKey([]byte("0123456789abcdef")).Public()); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestUntrustedNodesAreToldWhyOnBothSides(t *testing.T) {
	ours, theirs := newIssuer("ours"), newIssuer("theirs")
	node := func(from issuer, changes ...func(*x509.Certificate)) trust {
		return must(WithCertificates(from.install(t, t.TempDir(), ours, changes...), discard)).(*network).trust
	}
	expired := func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Hour) }
	elsewhere := func(c *x509.Certificate) { c.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 2)} }
	serverOnly := func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }
	otherSecret := must(WithSecret([]byte("another secret altogether"), discard)).(*network).trust
	undiscerning := otherSecret.(sharedKey) // accepts the listener, which must do the refusing
	undiscerning.public = sharedTrust().(sharedKey).public

	for _, test := range []struct {
		name             string
		dialler, dialled trust
		told, logged     string
	}{
		{"wrong secret", otherSecret, sharedTrust(), "the same secret", "the same secret"},
		{"wrong secret, judged by the listener", undiscerning, sharedTrust(), "the other node refused", "does not come from this node's secret"},
		{"secret to certificate", sharedTrust(), node(ours), "cluster.secret_file", "cluster.ssl.cacertfile"},
		{"certificate to secret", node(ours), sharedTrust(), "cluster.ssl.cacertfile", "cluster.secret_file"},
		{"foreign dialler", node(theirs), node(ours), "the other node refused", "unknown authority"},
		{"foreign listener", node(ours), node(theirs), "unknown authority", "the other node refused"},
		{"expired dialler", node(ours, expired), node(ours), "expired", "expired"},
		{"wrong host", node(ours), node(ours, elsewhere), "not 127.0.0.1", "the host at which it is dialled"},
		{"no client usage", node(ours, serverOnly), node(ours), "client authentication", "key usage"},
	} {
		t.Run(test.name, func(t *testing.T) {
			logger, log := newLog()
			l := listenOn(t, newNetwork(test.dialled, logger))
			_, err := newNetwork(test.dialler, discard).Dial(t.Context(), l.Addr().String())
			if !errors.Is(err, ErrUntrusted) || !strings.Contains(err.Error(), test.told) {
				t.Errorf("got %v, want ErrUntrusted with %q", err, test.told)
			}
			if line := log.next(t); !strings.Contains(line, "WARN") || !strings.Contains(line, test.logged) {
				t.Errorf("logged %s, want a warning with %q", line, test.logged)
			}
		})
	}
}

func TestCertificateWithoutItsKeyProvesNothing(t *testing.T) {
	copied := sharedTrust().(sharedKey)
	copied.certificate.PrivateKey = newKey()
	for _, pair := range [][2]trust{{copied, sharedTrust()}, {sharedTrust(), copied}} {
		l := listenOn(t, newNetwork(pair[1], discard))
		if _, err := newNetwork(pair[0], discard).Dial(t.Context(), l.Addr().String()); err == nil {
			t.Error("connected")
		}
	}
}

func TestNewConnectionsFollowTheFiles(t *testing.T) {
	old, current, dir := newIssuer("old"), newIssuer("current"), t.TempDir()
	renewed := must(WithCertificates(old.install(t, dir, old), discard))
	other := must(WithCertificates(current.install(t, t.TempDir(), current), discard))
	current.install(t, dir, current)
	if err := renewed.(*network).trust.(authority).files.Reload(); err != nil {
		t.Fatal(err)
	}
	connect(t, renewed, listenOn(t, other))
	connect(t, other, listenOn(t, renewed))
}

func TestAnotherPortWithTheSameCertificateIsNotANode(t *testing.T) {
	l := must(tls.Listen("tcp", "127.0.0.1:0", sharedTrust().tlsConfig()))
	defer l.Close()
	go func() {
		if c, err := l.Accept(); err == nil {
			_, _ = c.Write([]byte{welcome})
			_ = c.Close()
		}
	}()
	if _, err := member().Dial(t.Context(), l.Addr().String()); !errors.Is(err, errOtherProtocol) {
		t.Errorf("got %v", err)
	}
}

func TestNothingToTrustIsAnError(t *testing.T) {
	if _, err := WithSecret(nil, discard); err == nil {
		t.Error("an empty secret is accepted")
	}
	if _, err := WithCertificates(config.TLS{CertFile: "c"}, discard); err == nil || !strings.Contains(err.Error(), "cluster.ssl.cacertfile") {
		t.Errorf("without an authority: %v", err)
	}
}

func TestWarningsAreRateLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger, log := newLog()
		refusals, peer := refusalLog{logger: logger}, &net.TCPAddr{}
		for range 50 {
			refusals.add(peer, errOtherProtocol)
			refusals.add(peer, ErrUntrusted)
		}
		time.Sleep(warningInterval)
		refusals.add(peer, ErrUntrusted)
		for _, want := range []string{"not the cluster port", "do not trust", "unlogged_before=49"} {
			if line := log.next(t); !strings.Contains(line, want) {
				t.Errorf("logged %s, want %q", line, want)
			}
		}
	})
}
