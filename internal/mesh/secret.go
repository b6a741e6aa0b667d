package mesh

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"log/slog"

	"golang.org/x/crypto/argon2"
)

// Whoever connects sees the public key and can test guesses against it, so the
// derivation is slow. Nodes share nothing but the secret, so the salt is fixed.
// Changing any of these cuts a node off from those of earlier versions.
const (
	keySalt      = "kancil cluster secret, version 1"
	keyPasses    = 3
	keyMemoryKiB = 12 << 10
	keyLanes     = 1
)

// WithSecret returns a network of the nodes that know secret. It takes tens of
// milliseconds.
func WithSecret(secret []byte, logger *slog.Logger) (Network, error) {
	if len(secret) == 0 {
		return nil, errors.New("the cluster's secret is empty; set cluster.secret_file")
	}
	key := deriveKey(secret)
	// The certificate only carries the key: its names and dates are never checked.
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "Kancil node"}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("cannot make a certificate from the cluster's secret: %w", err)
	}
	return newNetwork(sharedKey{
		public:      key.Public().(ed25519.PublicKey),
		certificate: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key},
	}, logger), nil
}

func deriveKey(secret []byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(argon2.IDKey(secret, []byte(keySalt), keyPasses, keyMemoryKiB, keyLanes, ed25519.SeedSize))
}

// A sharedKey trusts whoever signs the handshake with the same key.
type sharedKey struct {
	public      ed25519.PublicKey
	certificate tls.Certificate
}

func (k sharedKey) tlsConfig() *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{k.certificate},
		// These two skip the chain. crypto/tls still checks the handshake's
		// signature against the key of the first certificate.
		InsecureSkipVerify: true,
		ClientAuth:         tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !k.public.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("it does not come from this node's secret")
			}
			return nil
		},
	}
}

func (sharedKey) cure() string {
	return "give every node the same secret in cluster.secret_file (--cluster-secret-file)"
}
