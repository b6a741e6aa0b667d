package mesh

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"

	"github.com/kancilmq/kancil/internal/config"
	"github.com/kancilmq/kancil/internal/listen"
)

// WithCertificates returns a network of the nodes whose certificates come from
// the authorities in files.CACertFile. Only the files, KeyPassword and Depth
// count. New connections follow changes to the files.
func WithCertificates(files config.TLS, logger *slog.Logger) (Network, error) {
	if files.CACertFile == "" {
		return nil, errors.New("there is nothing to verify other nodes against; set cluster.ssl.cacertfile")
	}
	loaded, err := listen.LoadTLS(config.TLS{
		CertFile: files.CertFile, KeyFile: files.KeyFile, KeyPassword: files.KeyPassword,
		CACertFile: files.CACertFile, Depth: files.Depth, VerifyPeer: true,
	}, logger)
	if err != nil {
		return nil, fmt.Errorf("cluster.ssl: %w", err)
	}
	return newNetwork(authority{loaded}, logger), nil
}

// An authority trusts whoever has a certificate from the operator's.
type authority struct{ files *listen.TLS }

func (a authority) tlsConfig() *tls.Config {
	c := a.files.Config()
	c.RootCAs = c.ClientCAs
	return c
}

func (authority) cure() string {
	return "give every node a current certificate from an authority in each cluster.ssl.cacertfile, " +
		"for the host at which it is dialled and for both server and client authentication"
}
