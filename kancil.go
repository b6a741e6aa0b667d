// Package kancil runs a Kancil broker inside a Go program.
package kancil

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/kancilmq/kancil/internal/amqp"
	"github.com/kancilmq/kancil/internal/api"
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/config"
	"github.com/kancilmq/kancil/internal/control"
	"github.com/kancilmq/kancil/internal/metrics"
	"github.com/kancilmq/kancil/internal/settings"
)

// Config is everything that a broker is started with. Begin with DefaultConfig.
type Config = config.Config

// DefaultConfig returns the settings of `kancil serve` with no flags.
func DefaultConfig() Config { return config.Default() }

// A Server is a running broker.
type Server struct {
	broker    *broker.Broker
	listeners listeners
	stopAsked context.Context
	close     func() error
}

// Start recovers the data directory and listens. Clients can connect once it returns.
func Start(cfg Config, logger *slog.Logger) (*Server, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	if cfg.DataDir == "" {
		return nil, errors.New("no data directory is set")
	}
	options := brokerOptions(&cfg, logger)
	var err error
	if options.Cluster, err = clusterOptions(&cfg, logger); err != nil {
		return nil, err
	}
	b, err := broker.Open(options)
	if err != nil {
		return nil, err
	}
	s := &Server{broker: b}
	if s.listeners, err = openListeners(&cfg, logger); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	socket, err := control.Listen(cfg.DataDir)
	if err != nil {
		return nil, errors.Join(err, s.listeners.close(), b.Close())
	}

	var askStop context.CancelFunc
	s.stopAsked, askStop = context.WithCancel(context.Background())
	messaging := amqp.NewServer(b, amqpOptions(&cfg, logger))
	links := startLinks(b, messaging, nodeName(&cfg), logger)
	management := api.New(b, api.Options{
		Logger: logger, Node: nodeName(&cfg), Version: Version(), Listeners: s.listeners.describe(), Shutdown: askStop, Links: links,
		PathPrefix: cfg.HTTPPathPrefix, Headers: cfg.HTTPHeaders, DataDir: cfg.DataDir, MemoryBytes: cfg.MemoryBytes,
		DiskFreeLimit: cfg.DiskFreeLimitBytes, MaxMessageBytes: cfg.MaxMessageBytes, DescriptorsMax: descriptorsMax(),
		SessionTimeout: cfg.HTTPSessionTimeout,
	})
	scrapes := metrics.New(b, metrics.Options{
		Logger: logger, Node: nodeName(&cfg), Version: Version(), PerObject: cfg.MetricsPerObject, Pacer: management.Pacer(), Links: links,
		MemoryBytes: cfg.MemoryBytes, DiskFreeLimit: cfg.DiskFreeLimitBytes,
	})
	if cfg.MetricsAuth {
		scrapes = management.ForMonitors(scrapes)
	}
	servers, owner := &web{logger: logger}, &web{logger: logger}
	owner.serve(socket, management.OwnerHandler())
	for _, l := range s.listeners {
		switch l.protocol {
		case AMQP, AMQPS:
			messaging.Serve(l.Listener)
		case HTTP, HTTPS:
			servers.serve(l, management.Handler())
		case Metrics, MetricsTLS:
			servers.serve(l, scrapes)
		}
	}
	stopPeers := servePeers(b.Cluster(), management.PeerHandler())
	s.close = sync.OnceValue(func() error {
		links.Close()
		messaging.Close()
		servers.close()
		owner.finish()
		stopPeers()
		return b.CloseThen(owner.close) // scripts take the socket's end to mean that they can start another broker
	})
	return s, nil
}

func brokerOptions(cfg *Config, logger *slog.Logger) broker.Options {
	o := broker.OptionsFor(cfg.DataDir, cfg.MemoryBytes, logger)
	o.ConsumerTimeout, o.MaxMessageBytes, o.DiskFreeLimit = cfg.ConsumerTimeout, cfg.MaxMessageBytes, cfg.DiskFreeLimitBytes
	o.LoopbackUsers, o.CheckPassword = cfg.LoopbackUsers, cfg.PasswordRules.Check
	if cfg.DefaultUser != "guest" && len(cfg.LoopbackUsers) > 0 {
		o.GuestLike = cfg.DefaultUser
	}
	o.ClusterName = nodeName(cfg)
	o.Catalog.DefaultQueueType, o.Catalog.VHostsMax = settings.Label(cfg.DefaultQueueType), cfg.VhostMax
	o.Provision = func(b *broker.Broker) error { return provision(b, cfg, logger) }
	return o
}

func nodeName(cfg *Config) string {
	name, _ := os.Hostname() // it is only a label
	return cmp.Or(cfg.Cluster.NodeName, "kancil@"+cmp.Or(name, "localhost"))
}

func amqpOptions(cfg *Config, logger *slog.Logger) amqp.Options {
	// Clients must not take the descriptors that storage and the HTTP servers need.
	descriptors := descriptorsMax()
	connections := max(descriptors-128-5*min(webConnectionsMax, descriptors/32), descriptors/8)
	return amqp.Options{
		MaxMessageBytes:  cfg.MaxMessageBytes,
		Heartbeat:        cfg.Heartbeat,
		ChannelMax:       cfg.ChannelMax,
		FrameMax:         cfg.FrameMax,
		HandshakeTimeout: cfg.HandshakeTimeout,
		ConnectionsMax:   min(connections, cmp.Or(cfg.ConnectionMax, connections)),
		ConsumersMax:     cfg.ConsumerMaxPerChannel,
		ParkedBytes:      cfg.MemoryBytes / 8,
		Mechanisms:       cfg.AuthMechanisms,
		CertLogin:        cfg.CertLogin,
		Version:          Version(),
		Logger:           logger,
	}
}

// StopAsked is closed when an operator asks the broker to shut down. Acting on
// that is up to the program.
func (s *Server) StopAsked() <-chan struct{} { return s.stopAsked.Done() }

// Failed is closed if storage fails. The broker then confirms nothing durable,
// and should be closed; Close returns the cause.
func (s *Server) Failed() <-chan struct{} { return s.broker.Failed() }

// Close closes connections with reply code 320, commits everything and unlocks
// the data directory.
func (s *Server) Close() error { return s.close() }

// Version returns the version of this module that the Go toolchain recorded, or
// "0.0.0" if it recorded none.
func Version() string {
	const module = "github.com/kancilmq/kancil"
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if version, known := strings.CutPrefix(m.Version, "v"); known && m.Path == module {
				return version
			}
		}
	}
	return "0.0.0"
}
