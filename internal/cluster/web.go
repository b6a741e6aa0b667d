package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/wal"
)

// web is HTTP between the members, for requests that have an answer. The host of a
// URL is a member's number.
type web struct {
	mux       *http.ServeMux
	server    *http.Server
	transport *http.Transport
	arrivals  chan net.Conn
	closed    chan struct{}
	shut      func()

	mu     sync.Mutex
	guests []guest
}

func (w *web) init(n *Node) {
	w.mux, w.arrivals, w.closed = http.NewServeMux(), make(chan net.Conn), make(chan struct{})
	w.shut = sync.OnceFunc(func() { close(w.closed) })
	w.server = &http.Server{
		Handler:     w,
		BaseContext: func(net.Listener) context.Context { return n.ctx },
		ErrorLog:    slog.NewLogLogger(n.options.Logger.Handler(), slog.LevelDebug),
	}
	w.transport = &http.Transport{
		MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute, DisableCompression: true,
		DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
			host, _, _ := net.SplitHostPort(addr)
			id, _ := strconv.ParseUint(host, 10, 16) // 0 is no node
			return n.dial(ctx, NodeID(id), hello{Purpose: forHTTP})
		},
	}
	renewCall.register(n)
	amendCall.register(n)
	decideCall.register(n)
	handle(n, awaitPath, func(ctx context.Context, index wal.Index) (catalog.Answer, error) {
		return catalog.Answer{Index: index}, n.catalog.AwaitApplied(ctx, index)
	})
	handle(n, overrulePath, n.overrule)
}

func (w *web) serve() { _ = w.server.Serve((*arrivals)(w)) } // it ends only by close

func (w *web) take(conn net.Conn) {
	select {
	case w.arrivals <- conn:
	case <-w.closed:
		_ = conn.Close() // nothing was written
	}
}

func (w *web) close() {
	w.shut()
	_ = w.server.Close() // its listener cannot fail
	w.transport.CloseIdleConnections()
}

// arrivals is the web as its server sees it.
type arrivals web

func (a *arrivals) Accept() (net.Conn, error) {
	select {
	case conn := <-a.arrivals:
		return conn, nil
	case <-a.closed:
		return nil, net.ErrClosed
	}
}

func (a *arrivals) Close() error { a.shut(); return nil }
func (*arrivals) Addr() net.Addr { return &net.TCPAddr{} }

func handle[Request, Answer any](n *Node, path string, serve func(context.Context, Request) (Answer, error)) {
	n.web.mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		var request Request
		var answer Answer
		body, err := io.ReadAll(r.Body) // to its end, from which on the context follows the connection
		if err == nil {
			err = json.Unmarshal(body, &request)
		}
		if err == nil {
			answer, err = serve(r.Context(), request)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_ = json.NewEncoder(w).Encode(answer) // the caller finds out
	})
}

func post[Request, Answer any](ctx context.Context, n *Node, to NodeID, path string, request Request) (answer Answer, err error) {
	body, _ := json.Marshal(request) // plain fields always encode
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("http://%d%s", to, path), bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	response, err := n.web.transport.RoundTrip(r)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return answer, err
	}
	if response.StatusCode != http.StatusOK {
		return answer, refusal(bytes.TrimSpace(body))
	}
	return answer, json.Unmarshal(body, &answer)
}

// Handle serves the other members' requests for the paths under a prefix, which
// ends in a slash, as they are. Only members can make them.
func (n *Node) Handle(prefix string, handler http.Handler) {
	n.web.mu.Lock()
	defer n.web.mu.Unlock()
	n.web.guests = append(n.web.guests, guest{prefix, handler})
}

type guest struct {
	prefix  string
	handler http.Handler
}

// ServeHTTP passes guests their paths without cleaning them, as a mux would.
func (w *web) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	handler := http.Handler(w.mux)
	w.mu.Lock()
	for _, g := range w.guests {
		if strings.HasPrefix(r.URL.Path, g.prefix) {
			handler = g.handler
		}
	}
	w.mu.Unlock()
	handler.ServeHTTP(response, r)
}

// Transport returns the way to the handlers of the member with a name. It ignores
// a URL's scheme and host, and fails at once if that node is down.
func (n *Node) Transport(name string) http.RoundTripper { return transportTo{n, name} }

type transportTo struct {
	node *Node
	name string
}

func (t transportTo) RoundTrip(r *http.Request) (*http.Response, error) {
	var to NodeID
	t.node.mu.Lock()
	for _, p := range t.node.peers {
		if p.name == t.name && p.online {
			to = p.id
		}
	}
	t.node.mu.Unlock()
	if to == 0 {
		return nil, fmt.Errorf("node %s is down", t.name)
	}
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host = "http", strconv.Itoa(int(to))
	return t.node.web.transport.RoundTrip(r)
}
