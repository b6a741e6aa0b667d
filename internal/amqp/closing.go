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

// setDeadline sets both deadlines, unless that would undo an interruption.
func (c *connection) setDeadline(at time.Time) {
	c.deadlines.Lock()
	defer c.deadlines.Unlock()
	if c.phase > running || !c.server.isClosing() {
		_ = c.socket.SetDeadline(at) // a broken socket fails its next read
	}
}

// interrupt makes the reader notice that the server is closing. Any goroutine
// may call it.
func (c *connection) interrupt() {
	c.deadlines.Lock()
	defer c.deadlines.Unlock()
	_ = c.socket.SetReadDeadline(time.Now())
	_ = c.socket.SetWriteDeadline(time.Now().Add(closeTimeout))
}

// shutDown closes the connection with 320, after the confirms that are owed.
// Messages and acks that the client sent before it heard are still taken.
func (c *connection) shutDown() {
	c.phase = draining
	for _, ch := range c.channels {
		ch.cancelAll()
	}
	_ = c.session.Sync() // a failure is told by nacks
	method := closeMethod(wire.Errorf(wire.ConnectionForced, "broker forced connection closure with reason 'shutdown'"), 0)
	c.out.sendLast(&method)
	c.setDeadline(time.Now().Add(closeTimeout))
}

// release lets go of all that the connection holds in the broker.
func (c *connection) release() {
	c.closeChannels(slices.Collect(maps.Values(c.channels))...)
	clear(c.channels)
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
