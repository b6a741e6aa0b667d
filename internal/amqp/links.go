package amqp

import (
	"net"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/wire"
)

// A vouchedConn is the server's end of a connection within the process.
type vouchedConn struct {
	net.Conn
	user        broker.User // whatever login is sent
	peer, local pipeAddr
}

type pipeAddr string

func (pipeAddr) Network() string  { return "pipe" }
func (a pipeAddr) String() string { return string(a) }

func (c *vouchedConn) RemoteAddr() net.Addr { return c.peer }
func (c *vouchedConn) LocalAddr() net.Addr  { return c.local }

// DialAs returns a connection that uses no socket and acts as a user, whatever
// login is sent on it. Operators see it as "peer -> local", which must be unique.
func (s *Server) DialAs(user broker.User, peer, local string) net.Conn {
	theirs, ours := net.Pipe()
	s.ServeConn(&vouchedConn{ours, user, pipeAddr(peer), pipeAddr(local)})
	return theirs
}

// inspectQueue is a passive declare, with Kancil's additions.
func (ch *channel) inspectQueue(m *wire.QueueDeclare) (broker.QueueStatus, error) {
	status, err := ch.session.InspectQueue(m.Queue)
	if _, asked := m.Arguments.Get(wire.DemandArgument); asked && status.Sated {
		status.Consumers = 0
	}
	if _, asked := m.Arguments.Get(wire.RestoreArgument); asked && err == nil {
		err = ch.publisher().RestoreTo(status.Name)
	}
	return status, err
}
