// Package api serves the management API.
package api

import (
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/kancilmq/kancil/internal/broker"
)

// A Listener is one of the node's.
type Listener struct {
	Protocol          string // RabbitMQ's name for it
	Addr              net.Addr
	CertificateExpiry func() time.Time // nil without TLS
}

// Options describe the node.
type Options struct {
	Logger    *slog.Logger
	Version   string
	Listeners []Listener
	Shutdown  func() // asks for one, and does not wait

	PathPrefix string            // empty, or with a slash at the start only
	Headers    map[string]string // for every response

	DataDir         string
	MemoryBytes     int64 // the budget
	DiskFreeLimit   int64
	MaxMessageBytes int64
	DescriptorsMax  int
}

// New returns the API of a broker.
func New(_ *broker.Broker, options Options) *Server { return &Server{logger: options.Logger} }

// Handler serves clients that must log in.
func (s *Server) Handler() http.Handler { return http.NotFoundHandler() }

// OwnerHandler serves the socket that only the broker's owner can open.
func (s *Server) OwnerHandler() http.Handler { return http.NotFoundHandler() }

// A Server serves the API of one broker.
type Server struct {
	logger *slog.Logger
	pacer  pacer
}
