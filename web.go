package kancil

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/kancilmq/kancil/internal/api"
	"github.com/kancilmq/kancil/internal/cluster"
)

// webConnectionsMax is for each listener, and comes out of the reserved descriptors.
const webConnectionsMax = 256

// web is the broker's HTTP servers.
type web struct {
	logger  *slog.Logger
	servers []*http.Server
	workers sync.WaitGroup

	mu       sync.RWMutex // held shared by each handler, so that close can wait for them
	finished bool
}

// guard returns a handler that finish waits for, and then disables.
func (w *web) guard(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		w.mu.RLock()
		defer w.mu.RUnlock()
		if w.finished {
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(response, request)
	})
}

// servePeers answers a cluster's other nodes, on a server that is not ours to close.
// The function that it returns breaks off their requests and waits for them.
func servePeers(node *cluster.Node, handler http.Handler) (stop func()) {
	if node == nil {
		return func() {}
	}
	var w web
	stopped, breakOff := context.WithCancel(context.Background())
	node.Handle(api.PeerPrefix, w.guard(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		ctx, cancel := context.WithCancel(request.Context())
		var watching sync.WaitGroup
		defer watching.Wait()
		defer cancel()
		watching.Go(func() {
			select {
			case <-ctx.Done():
			case <-stopped.Done():
				cancel()
				_ = http.NewResponseController(response).SetWriteDeadline(time.Now()) // a broken socket fails the write too
			}
		})
		handler.ServeHTTP(response, request.WithContext(ctx))
	})))
	return func() {
		breakOff()
		w.finish()
	}
}

func (w *web) serve(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler:           w.guard(handler),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       5 * time.Minute,
		WriteTimeout:      10 * time.Minute,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(w.logger.Handler(), slog.LevelWarn),
	}
	w.servers = append(w.servers, server)
	w.workers.Go(func() {
		if err := server.Serve(netutil.LimitListener(listener, min(webConnectionsMax, descriptorsMax()/32))); !errors.Is(err, http.ErrServerClosed) {
			w.logger.Error("an HTTP listener has stopped", "addr", listener.Addr().String(), "error", err)
		}
	})
}

// close gives requests a moment to finish, and returns once none can reach the broker.
func (w *web) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, server := range w.servers {
		if server.Shutdown(ctx) != nil {
			_ = server.Close() // its listener is closed already
		}
	}
	w.workers.Wait()
	w.finish()
}

// finish is close without ceasing to listen.
func (w *web) finish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.finished = true
}
