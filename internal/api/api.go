// Package api serves RabbitMQ's management API, and Kancil's additions to it.
//
// Invariant: the table in routes.go is the only way in. The mux, the access
// checks and the OpenAPI description are all made from it. Beyond who may call
// what, handlers hold no rules: they translate between JSON and the broker.
package api

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/cluster"
	"github.com/kancilmq/kancil/internal/link"
	"github.com/kancilmq/kancil/internal/pace"
	"github.com/kancilmq/kancil/internal/stats"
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
	Node      string // its name
	Version   string
	Listeners []Listener
	Links     *link.Manager
	Shutdown  func() // asks for one, and does not wait

	PathPrefix string            // empty, or with a slash at the start only
	Headers    map[string]string // for every response

	SessionTimeout time.Duration // how long a login to the console lasts

	DataDir         string
	MemoryBytes     int64 // the budget
	DiskFreeLimit   int64
	MaxMessageBytes int64
	DescriptorsMax  int
}

// busyRate is the messages a second, in and out, from which listing is paced.
const busyRate = 1000

// A Server serves the API of one broker.
type Server struct {
	options     Options
	broker      *broker.Broker
	catalog     *catalog.Catalog
	node        *cluster.Node // nil on a single node
	started     time.Time
	mux         mux
	origins     http.CrossOriginProtection
	description func() (json.RawMessage, error)
	pacer       *pace.Pacer

	// These hold a token for each large body that is in memory.
	largeBodies, administrativeBodies chan struct{}
}

// New returns the API of a broker.
func New(b *broker.Broker, options Options) *Server {
	s := &Server{
		options:              options,
		broker:               b,
		catalog:              b.Catalog(),
		node:                 b.Cluster(),
		started:              time.Now(),
		mux:                  newMux(routes),
		description:          sync.OnceValues(func() (json.RawMessage, error) { return describe(routes, options.Version) }),
		largeBodies:          make(chan struct{}, largeBodiesMax),
		administrativeBodies: make(chan struct{}, largeBodiesMax),
	}
	s.pacer = pace.New(func() bool {
		return readings{s.catalog.Meter.ReadSum()}.rate(stats.Publish, stats.Deliver, stats.DeliverNoAck) >= busyRate
	}, runtime.GOMAXPROCS(0))
	return s
}

// Pacer returns the pacer of lists, whose share other work on all objects is to come out of.
func (s *Server) Pacer() *pace.Pacer { return s.pacer }

// Handler serves the console, and the API to clients that must log in.
func (s *Server) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.serve(w, r, func(c *call) error {
			if c.serveConsole() {
				return nil
			}
			return c.dispatch(false)
		})
	})
}

// OwnerHandler serves the socket that only the broker's owner can open. A
// request with no login may do everything there, and paths have no prefix.
func (s *Server) OwnerHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.serve(w, r, func(c *call) error { return c.dispatch(true) })
	})
}

// ForMonitors keeps another handler to the users who may see the whole node.
func (s *Server) ForMonitors(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.serve(w, r, func(c *call) error {
			c.route = &route{pattern: "metrics", access: monitors}
			err := c.admit(false)
			if err == nil {
				next.ServeHTTP(w, r)
			}
			return err
		})
	})
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, work func(*call) error) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	for name, value := range s.options.Headers {
		w.Header().Set(name, value)
	}
	c := &call{Server: s, request: r, response: w, query: r.URL.Query()}
	err := work(c)
	if err == nil {
		for _, response := range c.responses { // otherwise the end of the request closes them
			hangUp(response)
		}
		return
	}
	f := failureOf(err)
	if f == nil {
		if r.Context().Err() == nil {
			c.logFailure(err)
		}
		f = &failure{http.StatusInternalServerError, "internal_server_error", "see the broker's log"}
	}
	if c.answering || errors.Is(err, r.Context().Err()) {
		panic(http.ErrAbortHandler) // too late for a status, so only a broken connection can tell
	}
	_ = reply(c, f.status, f, nil) // two strings always encode
}

func (c *call) dispatch(fromOwner bool) (err error) {
	base := c.options.PathPrefix + prefix
	if fromOwner {
		base = prefix
	}
	var allowed []string
	switch c.route, c.path, allowed = c.mux.find(c.request, base); {
	case len(allowed) > 0:
		c.response.Header().Set("Allow", strings.Join(allowed, ", "))
		return &failure{http.StatusMethodNotAllowed, "method_not_allowed", "this path takes " + strings.Join(allowed, ", ")}
	case c.route == nil:
		return errNotFound
	case c.origins.Check(c.request) != nil:
		return &failure{http.StatusForbidden, "forbidden", "a page from another origin may not change anything"}
	}
	if err := c.admit(fromOwner); err != nil {
		return err
	}
	if c.history, err = parseHistory(c.query); err != nil {
		return err
	}
	return c.route.endpoint.serve(c)
}

func (c *call) logFailure(err error) {
	c.options.Logger.Error("an HTTP request has failed", "route", c.route.pattern, "error", err)
}
