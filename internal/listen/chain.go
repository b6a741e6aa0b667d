package listen

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/kancilmq/kancil/internal/config"
)

func verifyClients(c *tls.Config, s config.TLS, authorities []*x509.Certificate) {
	c.ClientAuth = tls.RequireAndVerifyClientCert
	if s.AllowNoPeerCert {
		c.ClientAuth = tls.VerifyClientCertIfGiven
	}
	c.ClientCAs = x509.NewCertPool()
	for _, cert := range authorities {
		c.ClientCAs.AddCert(cert)
	}
	// Unlike VerifyPeerCertificate, this also runs when a session is resumed.
	c.VerifyConnection = func(state tls.ConnectionState) error {
		shortEnough := func(chain []*x509.Certificate) bool { return depthOf(chain, authorities) <= s.Depth }
		if len(state.PeerCertificates) == 0 || slices.ContainsFunc(state.VerifiedChains, shortEnough) {
			return nil
		}
		return fmt.Errorf("the peer's certificate has more than %d intermediate certificates above it; raise depth", s.Depth)
	}
}

// depthOf counts the intermediate certificates between a client's and the root.
// crypto/x509 ends a chain at the first that it finds in cacertfile, root or not.
func depthOf(chain, authorities []*x509.Certificate) int {
	depth := len(intermediatesAbove(chain[len(chain)-1], authorities))
	for _, cert := range chain[1:] {
		if !isRoot(cert) {
			depth++
		}
	}
	return depth
}

// intermediatesAbove follows the issuers of cert among candidates, short of the root.
func intermediatesAbove(cert *x509.Certificate, candidates []*x509.Certificate) []*x509.Certificate {
	var found []*x509.Certificate
	for !isRoot(cert) {
		var issuer *x509.Certificate
		for _, candidate := range candidates {
			if !bytes.Equal(candidate.RawSubject, cert.RawIssuer) || slices.Contains(found, candidate) || cert.CheckSignatureFrom(candidate) != nil {
				continue
			}
			if isRoot(candidate) {
				return found
			}
			if issuer == nil || candidate.NotAfter.After(issuer.NotAfter) { // a renewed one beats its predecessor
				issuer = candidate
			}
		}
		if issuer == nil {
			break
		}
		found, cert = append(found, issuer), issuer
	}
	return found
}

func isRoot(cert *x509.Certificate) bool { return bytes.Equal(cert.RawSubject, cert.RawIssuer) }
