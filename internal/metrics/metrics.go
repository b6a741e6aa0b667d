// Package metrics serves Prometheus, under RabbitMQ's names and labels.
//
// Invariant: every figure is measured, a counter that sums objects keeps the part
// of those that have gone, and a scrape holds a few dozen bytes for each object.
package metrics

import (
	"bufio"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/link"
	"github.com/kancilmq/kancil/internal/pace"
	"github.com/kancilmq/kancil/internal/stats"
)

const (
	// namingScrapesMax bounds the scrapes that hold the names of all objects.
	namingScrapesMax = 2
	// stallMax is how long one of those may keep its place while it reads nothing.
	stallMax   = 10 * time.Second
	chunkBytes = 256 << 10
)

// Options describe the node.
type Options struct {
	Logger        *slog.Logger
	Node, Version string
	PerObject     bool // /metrics answers as /metrics/per-object does
	Pacer         *pace.Pacer
	Links         *link.Manager

	MemoryBytes   int64 // the budget
	DiskFreeLimit int64
}

// An endpoint is a form of the metrics, named as in the label rabbitmq_endpoint.
type endpoint string

const (
	aggregated endpoint = "aggregated"
	perObject  endpoint = "per-object"
	detailed   endpoint = "detailed"
)

type server struct {
	broker  *broker.Broker
	options Options
	started time.Time
	process *prometheus.Registry
	naming  chan struct{} // has a token for each scrape that names objects
}

// New returns the handler of /metrics, /metrics/per-object and /metrics/detailed.
func New(b *broker.Broker, options Options) http.Handler {
	s := &server{broker: b, options: options, started: time.Now(), process: processRegistry(), naming: make(chan struct{}, namingScrapesMax)}
	usual := aggregated
	if options.PerObject {
		usual = perObject
	}
	mux := http.NewServeMux()
	for path, form := range map[string]endpoint{"": usual, "/{$}": usual, "/per-object": perObject, "/detailed": detailed} {
		mux.HandleFunc("GET /metrics"+path, func(w http.ResponseWriter, r *http.Request) {
			if err := s.serve(w, r, form); err != nil {
				options.Logger.Warn("a scrape of the metrics was cut short", "endpoint", form, "peer", r.RemoteAddr, "error", err)
				panic(http.ErrAbortHandler) // so that half a scrape is not taken for a whole one
			}
		})
	}
	return mux
}

// A scrape is one request.
type scrape struct {
	*server
	form           endpoint
	groups, vhosts []string // asked for, in the detailed form
	totals         stats.Values
	stint          *pace.Stint
	response       http.ResponseWriter
	out            *bufio.Writer
}

func (s *server) serve(w http.ResponseWriter, r *http.Request, form endpoint) (err error) {
	if form != aggregated {
		select {
		case s.naming <- struct{}{}:
			defer func() { <-s.naming }()
		case <-r.Context().Done():
			return r.Context().Err()
		}
	}
	c := &scrape{server: s, form: form, response: w}
	if form == detailed {
		c.groups, c.vhosts = r.URL.Query()["family"], r.URL.Query()["vhost"]
	}
	if c.stint, err = s.options.Pacer.Begin(r.Context()); err != nil {
		return err
	}
	defer c.stint.End()
	c.out, c.totals = bufio.NewWriterSize(c, chunkBytes), s.broker.Catalog().Meter.ReadSum().Values

	// Never compressed, which would cost more than all the rest.
	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	for _, write := range []func() error{c.writeNode, c.writeQueues, c.writeStreamGroups, c.writeExchanges, c.writeConnections, c.writeChannels, c.writeLinks} {
		if err := write(); err != nil {
			return err
		}
	}
	return c.out.Flush()
}

// Write sends a chunk, and then gives way to messages.
func (c *scrape) Write(chunk []byte) (n int, err error) {
	err = c.stint.Pause(func() (err error) {
		_ = http.NewResponseController(c.response).SetWriteDeadline(time.Now().Add(stallMax)) // a broken socket fails the write
		n, err = c.response.Write(chunk)
		return err
	})
	return n, err
}

func (c *scrape) wantsVHost(name string) bool {
	return c.vhosts == nil || slices.Contains(c.vhosts, name)
}
