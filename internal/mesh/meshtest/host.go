package meshtest

import (
	"context"
	"net"
	"strconv"
	"syscall"
	"time"
)

const (
	network       = "meshtest"
	firstFreePort = 32768
	// backlogMax bounds the connections that wait for Accept. Further dials stall.
	backlogMax = 128
)

type addr struct {
	host string
	port int
}

func (addr) Network() string  { return network }
func (a addr) String() string { return net.JoinHostPort(a.host, strconv.Itoa(a.port)) }

func parseAddr(text string) (addr, error) {
	host, digits, err := net.SplitHostPort(text)
	if err != nil {
		return addr{}, err
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return addr{}, &net.AddrError{Err: "invalid port", Addr: text}
	}
	return addr{host, int(port)}, nil
}

// A host is one life of a machine, from power on to power off.
type host struct {
	net        *Net
	name       string
	isOff      bool
	listeners  map[int]*listener
	portsGiven int
}

func (h *host) freePortLocked() int {
	for {
		port := firstFreePort + h.portsGiven%firstFreePort
		if h.portsGiven++; h.listeners[port] == nil {
			return port
		}
	}
}

// Listen takes the host's own name, or an address for every interface. Port 0
// is a free port.
func (h *host) Listen(text string) (net.Listener, error) {
	at, err := parseAddr(text)
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	switch {
	case err != nil:
	case h.isOff:
		err = errPowerOff
	case at.host != h.name && at.host != "" && !net.ParseIP(at.host).IsUnspecified():
		err = syscall.EADDRNOTAVAIL
	case h.listeners[at.port] != nil:
		err = syscall.EADDRINUSE
	case at.port == 0:
		at.port = h.freePortLocked()
	}
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: at, Err: err}
	}
	l := &listener{host: h, addr: addr{h.name, at.port}}
	l.changed.L = &h.net.mu
	h.listeners[at.port] = l
	return l, nil
}

// Dial stalls for as long as the way is cut or the other host is off.
func (h *host) Dial(ctx context.Context, text string) (net.Conn, error) {
	to, err := parseAddr(text)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	n := h.net
	defer context.AfterFunc(ctx, n.dialled.ring)()
	n.mu.Lock()
	defer n.mu.Unlock()
	way := n.linkLocked(h.name, to.host)
	due := time.Now().Add(way.drawDelay(way.random))
	for err == nil {
		switch target := n.hosts[to.host]; {
		case h.isOff:
			err = errPowerOff
		case ctx.Err() != nil:
			err = ctx.Err()
		case !hasPassed(due):
			n.dialled.waitLocked(due, time.Time{})
		case way.isCut || target == nil:
			n.dialled.Wait()
		case target.listeners[to.port] == nil:
			err = syscall.ECONNREFUSED
		case len(target.listeners[to.port].backlog) == backlogMax:
			n.dialled.Wait()
		default:
			return target.listeners[to.port].admitLocked(h), nil
		}
	}
	return nil, &net.OpError{Op: "dial", Net: network, Addr: to, Err: err}
}
