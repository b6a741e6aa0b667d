package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"
)

const (
	connectTimeout = 30 * time.Second
	// finishTimeout is how long a command may still wait for the broker after a
	// signal, or when it closes its connection.
	finishTimeout = 5 * time.Second
)

// client is the connection of publish and consume, with one channel.
type client struct {
	connection *amqp.Connection
	channel    *amqp.Channel
	closed     <-chan *amqp.Error // why channel closed

	done     chan struct{} // closed to stop watchers
	watchers sync.WaitGroup
}

// connect logs in. Once the command's context ends, the broker has
// finishTimeout to answer before the socket is closed under any waiting call.
func connect(cmd *cobra.Command, uriFlag string) (*client, error) {
	target, err := resolveEndpoint(uriFlag)
	if err != nil {
		return nil, err
	}
	c := &client{done: make(chan struct{})}
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName(cmd.CommandPath())
	timeout := connectTimeout
	if target.uri.ConnectionTimeout > 0 {
		timeout = time.Duration(target.uri.ConnectionTimeout) * time.Millisecond
	}
	c.connection, err = amqp.DialConfig(target.raw, amqp.Config{
		Properties: properties,
		Dial: func(network, addr string) (net.Conn, error) {
			socket, err := (&net.Dialer{Timeout: timeout}).DialContext(cmd.Context(), network, addr)
			if err != nil {
				return nil, fmt.Errorf("%w; start a broker with kancil serve, or name one with --uri", err)
			}
			c.watchers.Go(func() { c.closeWhenOverdue(cmd.Context(), socket) })
			return socket, socket.SetDeadline(time.Now().Add(timeout)) // the library clears it after the handshake
		},
	})
	if err != nil {
		close(c.done)
		c.watchers.Wait()
		return nil, fmt.Errorf("cannot connect to %s: %w", target, explain(err))
	}
	blockings := c.connection.NotifyBlocked(make(chan amqp.Blocking, 1))
	c.watchers.Go(func() {
		for blocking := range blockings {
			if blocking.Active {
				warn(cmd, "waiting, because the broker blocks publishers: "+blocking.Reason)
			}
		}
	})
	if err := c.openChannel(); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *client) closeWhenOverdue(ctx context.Context, socket net.Conn) {
	select {
	case <-c.done:
	case <-ctx.Done():
		select {
		case <-c.done:
		case <-time.After(finishTimeout):
		}
	}
	_ = socket.Close() // the library has usually closed it already
}

func (c *client) openChannel() error {
	channel, err := c.connection.Channel()
	if err != nil {
		return fmt.Errorf("cannot open a channel: %w", explain(err))
	}
	c.channel, c.closed = channel, channel.NotifyClose(make(chan *amqp.Error, 1))
	return nil
}

// close reports nothing: confirms, or the channel's own close, have already
// decided whether the command succeeded.
func (c *client) close() {
	_ = c.connection.CloseDeadline(time.Now().Add(finishTimeout))
	close(c.done)
	c.watchers.Wait()
}

// ensureQueue declares a durable queue, unless one of that name exists with
// whatever type and arguments.
func (c *client) ensureQueue(name string, arguments amqp.Table) error {
	_, err := c.channel.QueueDeclarePassive(name, false, false, false, false, nil)
	if isNotFound(err) {
		if err := c.openChannel(); err != nil { // the refusal closed the last one
			return err
		}
		_, err = c.channel.QueueDeclare(name, true, false, false, false, arguments)
	}
	if err != nil {
		return fmt.Errorf("cannot declare queue %q: %w", name, explain(err))
	}
	return nil
}

// closeReason returns why the broker or the network closed the channel, which
// says more than the error of the call that ran into it; or else fallback.
func (c *client) closeReason(fallback error) error {
	if c.channel.IsClosed() {
		if reason := <-c.closed; reason != nil {
			return explain(reason)
		}
	}
	return explain(fallback)
}

func isNotFound(err error) bool {
	refusal, ok := errors.AsType[*amqp.Error](err)
	return ok && refusal.Code == amqp.NotFound
}

// explain rewords the library's `Exception (404) Reason: "..."`.
func explain(err error) error {
	failure, ok := errors.AsType[*amqp.Error](err)
	switch {
	case !ok:
		return err
	case failure.Server:
		return fmt.Errorf("the broker replied %d %s", failure.Code, failure.Reason)
	case failure.Code == amqp.FrameError: // the library's code for a socket error
		return fmt.Errorf("the connection was lost: %s", failure.Reason)
	default:
		return errors.New(failure.Reason)
	}
}
