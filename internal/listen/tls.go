package listen

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kancilmq/kancil/internal/config"
)

// checkInterval is the least time between two looks at the files.
const checkInterval = time.Second

// TLS is a certificate and its settings, which any number of listeners may
// share. It follows its files: a handshake looks at them if none has lately, so
// there is nothing to start or stop.
type TLS struct {
	settings config.TLS
	logger   *slog.Logger
	server   *tls.Config // defers to current, and keeps the keys of session tickets
	current  atomic.Pointer[identity]

	mu      sync.Mutex // guards the rest
	checked time.Time
	tried   [sha256.Size]byte // the files as last seen, whether or not they were good
}

// An identity is what one reading of the files gave. It never changes.
type identity struct {
	config   *tls.Config
	notAfter time.Time
}

// LoadTLS reads the files that settings name.
func LoadTLS(settings config.TLS, logger *slog.Logger) (*TLS, error) {
	settings.KeyFile = cmp.Or(settings.KeyFile, settings.CertFile)
	switch {
	case settings.CertFile == "":
		return nil, errors.New("TLS needs a certificate; set certfile and keyfile")
	case settings.VerifyPeer && settings.CACertFile == "": // crypto/tls would trust every public authority
		return nil, errors.New("TLS has nothing to verify clients against; set cacertfile")
	case cmp.Or(settings.MaxVersion, tls.VersionTLS13) < max(settings.MinVersion, tls.VersionTLS12):
		return nil, errors.New("TLS has no version left; allow 1.2 or 1.3")
	}
	t := &TLS{settings: settings, logger: logger}
	t.server = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		return t.fresh().config, nil
	}}
	if err := t.Reload(); err != nil {
		return nil, err
	}
	return t, nil
}

// Reload reads the files now. After an error the old certificate stays in use.
// Open connections are never affected.
func (t *TLS) Reload() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tried = [sha256.Size]byte{}
	return t.loadChangesLocked()
}

// NotAfter returns when the first of the certificates sent to clients expires.
func (t *TLS) NotAfter() time.Time { return t.fresh().notAfter }

// Config returns a copy of the server configuration that the files give now.
func (t *TLS) Config() *tls.Config { return t.fresh().config.Clone() }

func (t *TLS) fresh() *identity {
	if t.mu.TryLock() { // a slow disk holds up one handshake, not all
		defer t.mu.Unlock()
		if time.Since(t.checked) >= checkInterval {
			if err := t.loadChangesLocked(); err != nil {
				t.logger.Error("the TLS files changed but cannot be used, so the old ones stay in use", "error", err)
			}
		}
	}
	return t.current.Load()
}

// loadChangesLocked compares contents, because times and sizes can survive a
// change: Kubernetes swaps a link, and cp -p keeps the time.
func (t *TLS) loadChangesLocked() error {
	t.checked = time.Now()
	files, err := t.readFiles()
	seen := sha256.Sum256(fmt.Appendf(nil, "%x %x %x %v", files.cert, files.key, files.authorities, err))
	if seen == t.tried {
		return nil
	}
	if t.tried = seen; err != nil {
		return err
	}
	next, err := newIdentity(t.settings, files)
	if err != nil {
		return err
	}
	if t.current.Swap(next) != nil {
		t.logger.Info("TLS files reloaded", "certfile", t.settings.CertFile, "expires", next.notAfter)
	}
	if time.Now().After(next.notAfter) {
		t.logger.Warn("the TLS certificate has expired; replace it", "certfile", t.settings.CertFile, "expired", next.notAfter)
	}
	return nil
}

type pemFiles struct{ cert, key, authorities []byte }

func (t *TLS) readFiles() (files pemFiles, err error) {
	if files.cert, err = os.ReadFile(t.settings.CertFile); err != nil {
		return files, fmt.Errorf("cannot read certfile: %w", err)
	}
	if files.key, err = os.ReadFile(t.settings.KeyFile); err != nil {
		return files, fmt.Errorf("cannot read keyfile: %w", err)
	}
	if t.settings.CACertFile != "" {
		if files.authorities, err = os.ReadFile(t.settings.CACertFile); err != nil {
			return files, fmt.Errorf("cannot read cacertfile: %w", err)
		}
	}
	return files, nil
}

func newIdentity(s config.TLS, files pemFiles) (*identity, error) {
	chain, err := parseCertificates(files.cert)
	if err != nil {
		return nil, fmt.Errorf("certfile %s: %w", s.CertFile, err)
	}
	key, err := parseKey(files.key, s.KeyPassword)
	if err != nil {
		return nil, fmt.Errorf("keyfile %s: %w", s.KeyFile, err)
	}
	if !belongTogether(key, chain[0]) {
		return nil, fmt.Errorf("keyfile %s is not the key of the first certificate in %s; install a matching pair", s.KeyFile, s.CertFile)
	}
	var authorities []*x509.Certificate
	if s.CACertFile != "" {
		if authorities, err = parseCertificates(files.authorities); err != nil {
			return nil, fmt.Errorf("cacertfile %s: %w", s.CACertFile, err)
		}
	}
	// Like RabbitMQ, send the intermediate certificates that only cacertfile has.
	chain = append(chain, intermediatesAbove(chain[len(chain)-1], authorities)...)

	served, notAfter := tls.Certificate{PrivateKey: key, Leaf: chain[0]}, chain[0].NotAfter
	for _, cert := range chain {
		served.Certificate = append(served.Certificate, cert.Raw)
		if cert.NotAfter.Before(notAfter) {
			notAfter = cert.NotAfter
		}
	}
	c := &tls.Config{
		Certificates:           []tls.Certificate{served},
		MinVersion:             max(s.MinVersion, tls.VersionTLS12),
		MaxVersion:             s.MaxVersion,
		CipherSuites:           s.CipherSuites,
		SessionTicketsDisabled: s.NoResumption,
		// Small first records help a browser to start rendering, and only cost here.
		DynamicRecordSizingDisabled: true,
	}
	if s.VerifyPeer {
		verifyClients(c, s, authorities)
	}
	return &identity{config: c, notAfter: notAfter}, nil
}
