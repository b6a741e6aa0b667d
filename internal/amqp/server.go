// Package amqp serves AMQP 0-9-1 connections, as RabbitMQ speaks the protocol.
//
// Each connection has one goroutine, its reader. It takes all that the socket
// holds, handles every frame in it, hands the resulting batches to the broker,
// and only then writes: to its own socket and to those of the consumers that it
// fed. A second goroutine exists only while a socket is slow to take its output.
//
// Invariant: whatever a client sends, the worst outcome is an error on its own
// channel or connection, and memory is taken only for bytes that have arrived.
//
// State belongs to the reader unless it is marked as guarded by output.mu. That
// lock is taken under a queue's, so the broker is never called while it is held.
package amqp

import (
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/config"
	"github.com/kancilmq/kancil/internal/wire"
)

// Options are the limits of a server.
type Options struct {
	MaxMessageBytes  int64
	Heartbeat        time.Duration
	ChannelMax       uint16 // 0 for no limit
	FrameMax         uint32
	HandshakeTimeout time.Duration
	ConnectionsMax   int   // those in their handshake included
	ParkedBytes      int64 // that blocked connections together are read on for
	ConsumersMax     int   // on a channel; 0 for no limit
	Mechanisms       []string
	CertLogin        config.CertLogin
	Version          string // announced to clients
	Logger           *slog.Logger
}

// A Server serves one broker on any number of listeners.
type Server struct {
	broker      *broker.Broker
	options     Options
	workers     sync.WaitGroup
	closing     chan struct{}
	parkedBytes atomic.Int64

	mu          sync.Mutex // guards the rest, and the closing of closing
	listeners   []net.Listener
	connections map[*connection]struct{}
	refusedAt   time.Time // when that was last logged
}

// NewServer returns a server with no listeners.
func NewServer(b *broker.Broker, options Options) *Server {
	return &Server{
		broker:      b,
		options:     options,
		closing:     make(chan struct{}),
		connections: map[*connection]struct{}{},
	}
}

// Serve accepts connections in the background. Close closes the listener.
func (s *Server) Serve(listener net.Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, listener)
	s.workers.Go(func() { s.accept(listener) })
}

func (s *Server) accept(listener net.Listener) {
	const shortestPause, longestPause = 5 * time.Millisecond, time.Second
	for pause := shortestPause; ; {
		socket, err := listener.Accept()
		if err == nil {
			s.ServeConn(socket)
			pause = shortestPause
			continue
		}
		if errors.Is(err, net.ErrClosed) {
			return
		}
		s.options.Logger.Error("cannot accept a connection", "listener", listener.Addr().String(), "error", err)
		select {
		case <-s.closing:
			return
		case <-time.After(pause):
			pause = min(2*pause, longestPause)
		}
	}
}

// ServeConn serves one connection in the background, and closes it afterwards.
func (s *Server) ServeConn(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosing() {
		_ = socket.Close() // nothing was written
		return
	}
	if len(s.connections) >= s.options.ConnectionsMax {
		if time.Since(s.refusedAt) > 10*time.Second {
			s.refusedAt = time.Now()
			s.options.Logger.Error("refusing connections; close some, or raise the limit on open files", "limit", s.options.ConnectionsMax)
		}
		_ = socket.Close()
		return
	}
	c := newConnection(s, socket)
	s.connections[c] = struct{}{}
	s.workers.Go(func() {
		c.run()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.connections, c)
	})
}

func (s *Server) isClosing() bool {
	select {
	case <-s.closing:
		return true
	default:
		return false
	}
}

// Close stops listening, closes every connection with 320 and waits for them.
func (s *Server) Close() {
	s.broker.BeginShutdown()
	s.mu.Lock()
	close(s.closing)
	for _, listener := range s.listeners {
		_ = listener.Close() // it has nothing to lose
	}
	for c := range s.connections {
		c.Close(wire.Errorf(wire.ConnectionForced, "broker forced connection closure with reason 'shutdown'"))
	}
	s.mu.Unlock()
	s.workers.Wait()
}
