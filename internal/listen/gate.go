package listen

import (
	"container/list"
	"context"
	"errors"
	"net"
	"sync"
)

var errCrowdedOut = errors.New("too many handshakes are under way, and this was the oldest")

// A Gate decides which connections a listener returns.
type Gate struct {
	// Greet runs in a goroutine for each connection, and must bound its own time.
	// It returns the peer's address even with an error.
	Greet func(*net.TCPConn) (conn net.Conn, peer net.Addr, err error)
	// Refused is told of each greeting that fails while the listener is open.
	Refused func(peer net.Addr, cause error)
	// PendingMax bounds the connections that Accept has not returned; 0 is no
	// bound. One more drops the oldest, so that silent clients cannot fill the gate.
	PendingMax int
}

// Guard takes over a TCP listener.
func (g Gate) Guard(tcp net.Listener) net.Listener {
	l := &listener{Listener: tcp, gate: g, ready: make(chan accepted)}
	l.open, l.stop = context.WithCancel(context.Background())
	l.workers.Go(l.acceptAll)
	return l
}

type listener struct {
	net.Listener
	gate    Gate
	ready   chan accepted
	open    context.Context // done after Close
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex // guards pending
	pending list.List  // of context.CancelFunc, oldest first
}

type accepted struct {
	conn net.Conn
	err  error
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case a := <-l.ready:
		return a.conn, a.err
	case <-l.open.Done():
		return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.Addr(), Err: net.ErrClosed}
	}
}

// Close also drops the connections that Accept has not returned yet.
func (l *listener) Close() error {
	l.stop()
	err := l.Listener.Close()
	l.workers.Wait()
	return err
}

func (l *listener) acceptAll() {
	for l.open.Err() == nil {
		socket, err := l.Listener.Accept()
		if err != nil {
			l.deliver(l.open, accepted{err: err}) // the caller's back-off paces this loop
			continue
		}
		wanted, leave := l.enter()
		l.workers.Go(func() {
			defer leave()
			l.admit(wanted, socket.(*net.TCPConn))
		})
	}
}

func (l *listener) deliver(wanted context.Context, a accepted) bool {
	if wanted.Err() != nil {
		return false
	}
	select {
	case l.ready <- a:
		return true
	case <-wanted.Done():
		return false
	}
}

// enter takes a place among the pending connections. wanted ends when the place
// is lost or the listener closes.
func (l *listener) enter() (wanted context.Context, leave func()) {
	wanted, drop := context.WithCancel(l.open)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.gate.PendingMax > 0 && l.pending.Len() == l.gate.PendingMax {
		l.pending.Remove(l.pending.Front()).(context.CancelFunc)()
	}
	place := l.pending.PushBack(drop)
	return wanted, func() {
		drop()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.pending.Remove(place) // does nothing the second time
	}
}

func (l *listener) admit(wanted context.Context, tcp *net.TCPConn) {
	keep := context.AfterFunc(wanted, func() { _ = tcp.Close() })
	conn, peer, err := l.gate.Greet(tcp)
	if keep() && err == nil && l.deliver(wanted, accepted{conn: conn}) {
		return
	}
	if wanted.Err() != nil {
		err = errCrowdedOut
	}
	if l.open.Err() == nil {
		l.gate.Refused(peer, err)
	}
	_ = tcp.Close() // it has nothing to lose
}
