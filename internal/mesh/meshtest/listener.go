package meshtest

import "net"

type listener struct {
	host    *host
	addr    addr
	changed signal
	backlog []*conn
	err     error // why it is closed
}

// admitLocked returns the dialler's end of a new connection.
func (l *listener) admitLocked(from *host) *conn {
	dialled, accepted := l.host.net.connectLocked(from, l)
	l.backlog = append(l.backlog, accepted)
	l.changed.Broadcast()
	return dialled
}

func (l *listener) Accept() (net.Conn, error) {
	n := l.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	for l.err == nil && len(l.backlog) == 0 {
		l.changed.Wait()
	}
	if l.err != nil {
		return nil, &net.OpError{Op: "accept", Net: network, Addr: l.addr, Err: l.err}
	}
	if len(l.backlog) == backlogMax {
		n.dialled.Broadcast()
	}
	c := l.backlog[0]
	l.backlog = l.backlog[1:]
	return c, nil
}

// Close resets the connections that Accept has not returned.
func (l *listener) Close() error {
	n := l.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if l.err != nil {
		return &net.OpError{Op: "close", Net: network, Addr: l.addr, Err: l.err}
	}
	for _, c := range l.backlog {
		c.out.finishLocked(errReset)
		c.failLocked(net.ErrClosed)
	}
	l.failLocked(net.ErrClosed)
	n.forgetLocked()
	n.dialled.Broadcast()
	return nil
}

func (l *listener) failLocked(err error) {
	delete(l.host.listeners, l.addr.port)
	l.backlog, l.err = nil, err
	l.changed.Broadcast()
}

func (l *listener) Addr() net.Addr { return l.addr }
