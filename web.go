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

func (w *web) serve(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler: http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
			w.mu.RLock()
			defer w.mu.RUnlock()
			if w.finished {
				panic(http.ErrAbortHandler)
			}
			handler.ServeHTTP(response, request)
		}),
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
