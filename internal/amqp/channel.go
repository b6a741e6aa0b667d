package amqp

import (
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/wire"
)

var errUnimplemented = wire.Errorf(wire.CommandInvalid, "unimplemented method")

type channel struct {
	*connection
	number  uint16
	inBatch bool // it is in connection.touched

	lastQueue     string // what an empty queue name stands for
	publishing    *publishing
	window        shard.Window
	windowChanged bool
	sharing       bool // it has had a subscription with a window of its own
	acks          int  // in the batch
	meter         stats.Meter

	// The reader changes these under output.mu.
	prefetch    int // for new consumers
	confirming  bool
	transaction *transaction

	// Guarded by output.mu. Only the reader changes closed.
	closed        bool
	lastTag       uint64
	unacked       unacked
	subscriptions map[string]*subscription
	timedOut      map[shard.QueueID]*subscription // their auto-delete queues last as long as the channel
}

func (ch *channel) touch() {
	if !ch.inBatch {
		ch.inBatch = true
		ch.touched = append(ch.touched, ch)
	}
}

func (ch *channel) reply(method wire.Method, noWait bool) {
	if !noWait {
		ch.out.send(ch.number, method, &ch.due)
	}
}

// handleFrame returns the method to blame with an error.
func (ch *channel) handleFrame(f *wire.Frame) (wire.MethodID, error) {
	if p := ch.publishing; p != nil && p.expects != wire.FrameMethod && f.Type != wire.FrameHeartbeat {
		return wire.IDBasicPublish, ch.handleContent(f)
	}
	if f.Type != wire.FrameMethod {
		if ch.closed {
			return 0, nil
		}
		return 0, errNotMethod
	}
	id, args, err := wire.SplitMethod(f.Payload)
	switch {
	case err != nil:
		return 0, err
	case ch.closed:
		ch.handleWhileClosing(id)
		return id, nil
	}

	// These come in runs and join the batch of the read.
	if id == wire.IDBasicPublish {
		return id, ch.beginMessage(args)
	}
	if settlement, err := ch.handleSettlement(id, args); settlement {
		return id, err
	}

	// The others must see its effects.
	_, method, err := decode(f.Payload)
	if err != nil {
		return id, err
	}
	if ch.endBatch(); ch.phase != running && (id != wire.IDChannelClose || ch.phase != draining) {
		return id, nil
	}
	ch.awaitRoom()
	return id, ch.handleMethod(method)
}

// handleWhileClosing waits for the client to hear of an error. Closes may cross.
func (ch *channel) handleWhileClosing(id wire.MethodID) {
	switch id {
	case wire.IDChannelClose:
		ch.reply(&wire.ChannelCloseOk{}, false)
	case wire.IDChannelCloseOk:
		ch.forget()
	}
}

func (ch *channel) handleMethod(method wire.Method) error {
	switch m := method.(type) {
	case *wire.ChannelOpen:
		return wire.Errorf(wire.ChannelError, "second 'channel.open' seen")
	case *wire.ChannelClose:
		ch.close()
		ch.forget()
		ch.reply(&wire.ChannelCloseOk{}, false)
	case *wire.ChannelFlow:
		if !m.Active {
			return wire.Errorf(wire.NotImplemented, "active=false")
		}
		ch.reply(&wire.ChannelFlowOk{Active: true}, false)
	case *wire.AccessRequest:
		ch.reply(&wire.AccessRequestOk{Ticket: 1}, false)

	case *wire.ExchangeDeclare:
		return ch.declareExchange(m)
	case *wire.ExchangeDelete:
		return ch.answer(ch.session.DeleteExchange(m.Exchange, m.IfUnused), &wire.ExchangeDeleteOk{}, m.NoWait)
	case *wire.ExchangeBind:
		spec := exchangeBinding(m.Source, m.Destination, m.RoutingKey, m.Arguments)
		return ch.answer(ch.session.Bind(spec), &wire.ExchangeBindOk{}, m.NoWait)
	case *wire.ExchangeUnbind:
		spec := exchangeBinding(m.Source, m.Destination, m.RoutingKey, m.Arguments)
		return ch.answer(ch.session.Unbind(spec), &wire.ExchangeUnbindOk{}, m.NoWait)

	case *wire.QueueDeclare:
		return ch.declareQueue(m)
	case *wire.QueueBind:
		return ch.answer(ch.withBinding(ch.session.Bind, m.Exchange, m.Queue, m.RoutingKey, m.Arguments), &wire.QueueBindOk{}, m.NoWait)
	case *wire.QueueUnbind:
		return ch.answer(ch.withBinding(ch.session.Unbind, m.Exchange, m.Queue, m.RoutingKey, m.Arguments), &wire.QueueUnbindOk{}, false)
	case *wire.QueuePurge:
		return ch.purgeQueue(m)
	case *wire.QueueDelete:
		return ch.deleteQueue(m)

	case *wire.BasicQos:
		return ch.setQos(m)
	case *wire.BasicConsume:
		return ch.consume(m)
	case *wire.BasicCancel:
		return ch.answer(ch.cancel(m.ConsumerTag), &wire.BasicCancelOk{ConsumerTag: m.ConsumerTag}, m.NoWait)
	case *wire.BasicCancelOk: // some clients answer the broker's own cancel
	case *wire.BasicGet:
		return ch.get(m)
	case *wire.BasicRecover:
		return ch.recover(m.Requeue, false)
	case *wire.BasicRecoverAsync:
		return ch.recover(m.Requeue, true)

	case *wire.ConfirmSelect:
		return ch.answer(ch.selectConfirms(), &wire.ConfirmSelectOk{}, m.NoWait)
	case *wire.TxSelect:
		return ch.answer(ch.selectTransactions(), &wire.TxSelectOk{}, false)
	case *wire.TxCommit:
		return ch.answer(ch.commit(), &wire.TxCommitOk{}, false)
	case *wire.TxRollback:
		return ch.answer(ch.rollback(), &wire.TxRollbackOk{}, false)
	default:
		return errUnimplemented
	}
	return nil
}

// answer replies unless there was an error, which it returns.
func (ch *channel) answer(err error, method wire.Method, noWait bool) error {
	if err == nil {
		ch.reply(method, noWait)
	}
	return err
}

// fail closes the channel, or the connection if the error calls for that.
func (ch *channel) fail(err error, id wire.MethodID) {
	reply := asReply(err)
	if reply.Code.ClosesConnection() && ch.phase == running {
		ch.connection.fail(err, id)
		return
	}
	ch.server.options.Logger.Info("closing a channel", ch.logAttrs("channel", ch.number, "reply", reply.Text())...)
	ch.close()
	method := wire.ChannelClose(closeMethod(reply, id))
	ch.reply(&method, false)
}

// close ends the channel's work. Nothing but its closing is sent on it afterwards.
func (ch *channel) close() { ch.closeChannels(ch) }

// closeChannels requeues before it cancels, so that a single active consumer's
// successor gets the messages in order.
func (c *connection) closeChannels(channels ...*channel) {
	c.endBatch()
	for _, ch := range channels {
		ch.abandon() // all of them first, or one channel would get another's messages
	}
	c.endBatch()
	for _, ch := range channels {
		ch.cancelAll()
		ch.requeueAll(shard.Released) // what was being dealt meanwhile
	}
	c.endBatch()
}

// abandon drops what is half done, and has the batch requeue all deliveries.
func (ch *channel) abandon() {
	if ch.publishing != nil {
		ch.publishing.reset()
		ch.account()
	}
	if ch.transaction != nil {
		_ = ch.rollback() // it fails only without a transaction
	}
	ch.show(func() { ch.closed, ch.transaction = true, nil })
	if ch.server.isClosing() {
		ch.requeueAll(shard.Released)
	} else {
		ch.requeueAll(shard.Failed)
	}
}

// forget frees the channel's number.
func (ch *channel) forget() {
	ch.show(func() { delete(ch.channels, ch.number) })
	ch.session.CloseChannels(1)
	ch.recent = nil
}

func (ch *channel) publisher() *broker.Publisher { return ch.startPublishing().publisher }
