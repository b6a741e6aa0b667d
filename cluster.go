package kancil

import (
	"log/slog"

	"github.com/kancilmq/kancil/internal/cluster"
	"github.com/kancilmq/kancil/internal/mesh"
)

// clusterOptions returns nil for a broker on its own.
func clusterOptions(cfg *Config, logger *slog.Logger) (o *cluster.Options, err error) {
	c := &cfg.Cluster
	if !c.Enabled() {
		return nil, nil
	}
	o = &cluster.Options{Name: c.NodeName, Listen: c.Addr, Shards: c.Shards, MemoryBytes: cfg.MemoryBytes / 16}
	for _, p := range c.Peers {
		o.Peers = append(o.Peers, cluster.Peer(p))
	}
	if c.TLS.CertFile != "" {
		o.Network, err = mesh.WithCertificates(c.TLS, logger)
	} else {
		o.Network, err = mesh.WithSecret(c.Secret, logger)
	}
	return o, err
}

// Ready returns why a node of a cluster takes no clients just now, or nil. A broker
// on its own is ready once Start has returned.
func (s *Server) Ready() error {
	if node := s.broker.Cluster(); node != nil {
		return node.Ready()
	}
	return nil
}
