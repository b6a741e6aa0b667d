package amqp

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/wire"
)

// closeTimeout is how long a client gets to take its last frames and to answer.
const closeTimeout = 3 * time.Second

// asReply returns the reply for an error.
func asReply(err error) *wire.Error {
	if reply, ok := errors.AsType[*wire.Error](err); ok {
		return reply
	}
	return wire.Errorf(wire.InternalError, "%v", err)
}

func closeMethod(reply *wire.Error, id wire.MethodID) wire.ConnectionClose {
	return wire.ConnectionClose{ReplyCode: reply.Code, ReplyText: reply.Text(), ClassID: id.Class(), MethodID: id.Method()}
}

// fail closes the connection because of a method, or of none if id is 0.
func (c *connection) fail(err error, id wire.MethodID) {
	if c.phase == running && c.parked.frames != nil {
		c.outlastAlarm()
	}
	if c.phase > running {
		return
	}
	reply := asReply(err)
	c.server.options.Logger.Warn("closing a connection", c.logAttrs("reply", reply.Text())...)
	c.phase = closing
	c.release()
	method := closeMethod(reply, id)
	c.out.sendLast(&method)
	c.setDeadline(time.Now().Add(closeTimeout))
}

// drop ends a connection without a word, as RabbitMQ does in a bad handshake.
func (c *connection) drop(reason string, details ...any) {
	c.server.options.Logger.Warn("dropping a connection: "+reason, c.logAttrs(details...)...)
	c.phase = finished
}

// linger ends the output and lets the client hang up first. Closing a socket
// that still receives resets it, which fails the client's writes and can take
// the last reply from it.
func (c *connection) linger() {
	c.phase = lingering
	c.out.closeWrite()
	c.setDeadline(time.Now().Add(closeTimeout))
}

// setDeadline sets both deadlines, unless that would undo an interruption.
func (c *connection) setDeadline(at time.Time) {
	c.deadlines.Lock()
	defer c.deadlines.Unlock()
	if c.leaving = c.phase > running; c.leaving || c.closeReason.Load() == nil {
		_ = c.socket.SetDeadline(at) // a broken socket fails its next read
	}
}

// Nudge implements broker.Client. It makes the reader look around.
func (c *connection) Nudge() {
	select {
	case c.nudges <- struct{}{}:
	default:
	}
	c.deadlines.Lock()
	defer c.deadlines.Unlock()
	if c.leaving {
		return
	}
	if _ = c.socket.SetReadDeadline(time.Now()); c.closeReason.Load() != nil {
		_ = c.socket.SetWriteDeadline(time.Now().Add(closeTimeout))
	}
}

// Close implements broker.Client.
func (c *connection) Close(reason *wire.Error) {
	c.closeReason.CompareAndSwap(nil, reason)
	c.Nudge()
}

// shutDown closes the connection, after the confirms that are owed. Messages and
// acks that the client sent before it heard are still taken, if it may send them.
func (c *connection) shutDown(reason *wire.Error) {
	if c.unpark(); c.phase != running {
		return
	}
	if !c.server.isClosing() {
		c.server.options.Logger.Info("closing a connection", c.logAttrs("reply", reason.Text())...)
	}
	c.phase = draining
	for _, ch := range c.channels {
		ch.cancelAll()
	}
	_ = c.session.Sync() // a failure is told by nacks
	method := closeMethod(reason, 0)
	c.out.sendLast(&method)
	c.setDeadline(time.Now().Add(closeTimeout))
}

// release lets go of all that the connection holds in the broker.
func (c *connection) release() {
	c.closeChannels(slices.Collect(maps.Values(c.channels))...)
	c.show(func() { clear(c.channels) })
	c.dropParked()
	c.recent = nil
	if c.session != nil {
		c.session.Close()
		c.session = nil
	}
	c.due.Run()
}

func (c *connection) finish() {
	c.release()
	c.pulse.stop()
	c.setDeadline(time.Now().Add(closeTimeout))
	c.out.finish()
	c.in.release()
	_ = c.socket.Close() // the output has been written, or cannot be
}
