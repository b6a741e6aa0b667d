package kancil

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/definitions"
	"github.com/kancilmq/kancil/internal/password"
)

// importedDigest is RabbitMQ's global parameter for definitions.skip_if_unchanged.
const importedDigest = "imported_definition_hash_value"

// provision defines what the configuration asks for. Nothing is stored before the
// import has succeeded, so a new data directory stays blank for the next attempt.
func provision(b *broker.Broker, cfg *Config, logger *slog.Logger) error {
	files, err := definitions.ReadFiles(cfg.DefinitionsPaths)
	if err != nil {
		return fmt.Errorf("loading definitions: %w", err)
	}
	c, digest := b.Catalog(), textParameter(importedDigest, files.Digest())
	remember := cfg.DefinitionsSkipIfUnchanged && len(files) > 0
	if last, _ := catalog.Get(c, digest); remember && bytes.Equal(last.Value, digest.Value) {
		logger.Info("the definitions are as last imported, so they are skipped")
	} else if err := importFiles(b, cfg, files, logger); err != nil {
		return err
	}
	if remember {
		_, err = c.Put(digest)
	} else if len(files) > 0 {
		_, err = c.Remove(digest) // it no longer describes the last import
	}
	if err == nil && cfg.ClusterName != "" {
		_, err = c.Put(textParameter(catalog.ClusterName, cfg.ClusterName))
	}
	return err
}

func textParameter(name, text string) catalog.Parameter {
	value, _ := json.Marshal(text) // a string always encodes
	return catalog.Parameter{Name: name, Value: value}
}

// importFiles adds the first user and vhost to a blank catalog, unless the files
// have users to take their place.
func importFiles(b *broker.Broker, cfg *Config, files definitions.Files, logger *slog.Logger) error {
	hash := func(plain []byte) (password.Hash, error) { return b.HashPassword(context.Background(), plain) }
	loaded, err := files.Parse(hash)
	if err != nil {
		return fmt.Errorf("loading definitions: %w", err)
	}
	var all catalog.Definitions
	isUser := func(d catalog.Document) bool { _, is := d.(catalog.User); return is }
	if b.Catalog().Blank() && !slices.ContainsFunc(loaded.Documents, isUser) {
		if all, err = firstDefinitions(cfg, hash); err != nil {
			return err
		}
	} else if len(files) == 0 {
		return nil
	}
	all.Add(loaded)
	if err := b.Catalog().Import(all); err != nil {
		return fmt.Errorf("loading definitions: %w", files.Locate(err))
	}
	if len(files) > 0 {
		logger.Info("imported definitions", "files", len(files), "queues", len(all.Queues), "exchanges", len(all.Exchanges), "bindings", len(all.Bindings))
	}
	return nil
}

func firstDefinitions(cfg *Config, hasher definitions.Hasher) (d catalog.Definitions, err error) {
	hash := password.Public([]byte(cfg.DefaultPass))
	if cfg.DefaultPass != "guest" {
		if hash, err = hasher([]byte(cfg.DefaultPass)); err != nil {
			return d, catalog.Blame("default_pass", err)
		}
	}
	rights := cfg.DefaultPermissions
	return broker.FirstDefinitions(
		catalog.User{Name: cfg.DefaultUser, PasswordHash: hash.Encoded, HashingAlgorithm: hash.Algorithm, Tags: cfg.DefaultUserTags},
		catalog.Permission{VHost: cfg.DefaultVhost, Configure: rights.Configure, Write: rights.Write, Read: rights.Read}), nil
}
