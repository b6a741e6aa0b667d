package kancil

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"syscall"

	"github.com/kancilmq/kancil/internal/api"
	"github.com/kancilmq/kancil/internal/config"
	"github.com/kancilmq/kancil/internal/listen"
)

// A Protocol is what a listener speaks, under RabbitMQ's name for it.
type Protocol string

// The protocols.
const (
	AMQP       Protocol = "amqp"
	AMQPS      Protocol = "amqp/ssl"
	HTTP       Protocol = "http"
	HTTPS      Protocol = "https"
	Metrics    Protocol = "http/prometheus"
	MetricsTLS Protocol = "https/prometheus"
)

type listener struct {
	net.Listener
	protocol Protocol
	tls      *listen.TLS // or nil
}

type listeners []listener

// openListeners binds every address, or none.
func openListeners(cfg *Config, logger *slog.Logger) (opened listeners, err error) {
	for _, group := range []struct {
		protocol Protocol
		addrs    []string
		tls      *config.TLS
		flag     string
		optional bool
	}{
		{AMQP, cfg.AMQPAddrs, nil, "--amqp-addr", false},
		{AMQPS, cfg.AMQPTLSAddrs, &cfg.AMQPTLS, "listeners.ssl", false},
		{HTTP, cfg.HTTPAddrs, nil, "--http-addr", cfg.HTTPOptional},
		{HTTPS, cfg.HTTPTLSAddrs, &cfg.HTTPTLS, "management.ssl.port", false},
		{Metrics, cfg.MetricsAddrs, nil, "--metrics-addr", cfg.MetricsOptional},
		{MetricsTLS, cfg.MetricsTLSAddrs, &cfg.MetricsTLS, "prometheus.ssl.port", false},
	} {
		o := listen.Options{HandshakeTimeout: cfg.TLSHandshakeTimeout, Logger: logger}
		o.Proxy = cfg.ProxyProtocol && (group.protocol == AMQP || group.protocol == AMQPS)
		if group.tls != nil && len(group.addrs) > 0 {
			if o.TLS, err = listen.LoadTLS(*group.tls, logger); err != nil {
				return nil, errors.Join(err, opened.close())
			}
		}
		for _, o.Addr = range group.addrs {
			switch l, err := listen.Open(o); {
			case err == nil:
				opened = append(opened, listener{l, group.protocol, o.TLS})
			case group.optional && errors.Is(err, syscall.EADDRINUSE):
				logger.Warn("running without a listener, since its default address is taken; choose another with "+group.flag, "addr", o.Addr)
			default:
				return nil, errors.Join(fmt.Errorf("%w; stop what uses that address or choose another with %s", err, group.flag), opened.close())
			}
		}
	}
	return opened, nil
}

func (ls listeners) close() (err error) {
	for _, l := range ls {
		err = errors.Join(err, l.Close())
	}
	return err
}

func (ls listeners) describe() (all []api.Listener) {
	for _, l := range ls {
		described := api.Listener{Protocol: string(l.protocol), Addr: l.Addr()}
		if l.tls != nil {
			described.CertificateExpiry = l.tls.NotAfter
		}
		all = append(all, described)
	}
	return all
}

// Addrs returns where the broker listens for a protocol.
func (s *Server) Addrs(protocol Protocol) (addrs []net.Addr) {
	for _, l := range s.listeners {
		if l.protocol == protocol {
			addrs = append(addrs, l.Addr())
		}
	}
	return addrs
}

// ReloadTLS reads the certificates' files now, which otherwise happens within a
// second of a change. Where that fails, the old certificate stays in use.
func (s *Server) ReloadTLS() (err error) {
	var done []*listen.TLS
	for _, l := range s.listeners {
		if l.tls != nil && !slices.Contains(done, l.tls) {
			done, err = append(done, l.tls), errors.Join(err, l.tls.Reload())
		}
	}
	return err
}
