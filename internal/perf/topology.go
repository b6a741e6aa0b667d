package perf

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/wire"
)

// topology is a run's queue and exchange. It removes only what it made.
type topology struct {
	Options                 // with Queue and RoutingKey filled in
	madeQueue, madeExchange bool
}

func newTopology(options Options) *topology {
	options.Queue = cmp.Or(options.Queue, "kancil-perf-"+strings.ToLower(rand.Text()[:10]))
	options.RoutingKey = cmp.Or(options.RoutingKey, options.Queue)
	return &topology{Options: options}
}

// call runs one method on a connection of its own, which neither an earlier
// refusal nor a block on publishers affects.
func (t *topology) call(ctx context.Context, request, reply wire.Method) error {
	c, err := dial(ctx, t.URI, func(c *client.Conn) error { return c.Call(request, reply) })
	if err == nil {
		c.Close()
	}
	return err
}

func (t *topology) declare(ctx context.Context) error {
	if t.Predeclared {
		return nil
	}
	err := t.call(ctx, &wire.QueueDeclare{Queue: t.Queue, Passive: true}, &wire.QueueDeclareOk{})
	missing := client.Refused(err, wire.NotFound)
	// Declaring a queue that exists makes the broker check the arguments.
	if missing || (err == nil && len(t.QueueArguments) > 0) {
		err = t.call(ctx, &wire.QueueDeclare{Queue: t.Queue, Durable: true, Arguments: t.QueueArguments}, &wire.QueueDeclareOk{})
		t.madeQueue = missing && (err == nil || ctx.Err() != nil)
	}
	if err != nil || t.Exchange == "" {
		return err
	}
	exchange := wire.ExchangeDeclare{Exchange: t.Exchange, Type: t.ExchangeType, Durable: true, Passive: true}
	if err = t.call(ctx, &exchange, &wire.ExchangeDeclareOk{}); client.Refused(err, wire.NotFound) {
		exchange.Passive = false
		err = t.call(ctx, &exchange, &wire.ExchangeDeclareOk{})
		t.madeExchange = err == nil || ctx.Err() != nil
	}
	if err != nil {
		return err
	}
	return t.call(ctx, &wire.QueueBind{Queue: t.Queue, Exchange: t.Exchange, RoutingKey: t.RoutingKey}, &wire.QueueBindOk{})
}

func (t *topology) remove(ctx context.Context) error {
	var errs []error
	if t.madeQueue && !t.Keep {
		if err := t.call(ctx, &wire.QueueDelete{Queue: t.Queue}, &wire.QueueDeleteOk{}); err != nil {
			errs = append(errs, fmt.Errorf("queue %q is left behind: %w", t.Queue, err))
		}
	}
	if t.madeExchange && !t.Keep {
		if err := t.call(ctx, &wire.ExchangeDelete{Exchange: t.Exchange}, &wire.ExchangeDeleteOk{}); err != nil {
			errs = append(errs, fmt.Errorf("exchange %q is left behind: %w", t.Exchange, err))
		}
	}
	return errors.Join(errs...)
}
