package kancil

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/password"
)

// provision defines what the configuration asks for. As in RabbitMQ, definitions
// to load take the place of the first user and vhost.
func provision(b *broker.Broker, cfg *Config) error {
	var d catalog.Definitions
	if b.Catalog().Blank() && len(cfg.DefinitionsPaths) == 0 {
		hash := password.Public([]byte(cfg.DefaultPass))
		if cfg.DefaultPass != "guest" {
			var err error
			if hash, err = b.HashPassword(context.Background(), []byte(cfg.DefaultPass)); err != nil {
				return fmt.Errorf("default_pass: %w", err)
			}
		}
		rights := cfg.DefaultPermissions
		d = broker.FirstDefinitions(
			catalog.User{Name: cfg.DefaultUser, PasswordHash: hash.Encoded, HashingAlgorithm: hash.Algorithm, Tags: cfg.DefaultUserTags},
			catalog.Permission{VHost: cfg.DefaultVhost, Configure: rights.Configure, Write: rights.Write, Read: rights.Read})
		if err := b.Catalog().Import(d); err != nil {
			return err
		}
	}
	if cfg.ClusterName == "" {
		return nil
	}
	name, _ := json.Marshal(cfg.ClusterName) // a string always encodes
	_, err := b.Catalog().Put(catalog.Parameter{Name: catalog.ClusterName, Value: name})
	return err
}
