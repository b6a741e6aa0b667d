// Package kancil runs a Kancil broker inside a Go program.
package kancil

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/kancilmq/kancil/internal/amqp"
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/config"
)

// Config is everything that a broker is started with. Begin with DefaultConfig.
type Config = config.Config

// DefaultConfig returns the settings of `kancil serve` with no flags.
func DefaultConfig() Config { return config.Default() }

// A Server is a running broker.
type Server struct {
	broker *broker.Broker
	addrs  []net.Addr
	close  func() error
}

// Start recovers the data directory and listens. Clients can connect once it returns.
func Start(cfg Config, logger *slog.Logger) (*Server, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	if cfg.DataDir == "" {
		return nil, errors.New("no data directory is set")
	}
	options := broker.OptionsFor(cfg.DataDir, cfg.MemoryBytes, logger)
	options.ConsumerTimeout = cfg.ConsumerTimeout
	b, err := broker.Open(options)
	if err != nil {
		return nil, err
	}
	server := amqp.NewServer(b, amqp.Options{
		MaxMessageBytes:  cfg.MaxMessageBytes,
		Heartbeat:        cfg.Heartbeat,
		ChannelMax:       cfg.ChannelMax,
		FrameMax:         cfg.FrameMax,
		HandshakeTimeout: cfg.HandshakeTimeout,
		ConnectionsMax:   connectionsMax(),
		Version:          Version(),
		Logger:           logger,
	})
	s := &Server{broker: b, close: sync.OnceValue(func() error {
		server.Close()
		return b.Close()
	})}
	for _, addr := range cfg.AMQPAddrs {
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("%w; stop what uses that address or choose another --amqp-addr", err), s.Close())
		}
		server.Serve(listener)
		s.addrs = append(s.addrs, listener.Addr())
	}
	return s, nil
}

// AMQPAddrs returns where the broker listens for AMQP.
func (s *Server) AMQPAddrs() []net.Addr { return s.addrs }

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
