package settings

import (
	"math"

	"github.com/kancilmq/kancil/internal/wire"
)

// Consumer is what a consumer's arguments come to.
type Consumer struct {
	Priority int64
	Timeout  int64 // None leaves it to the queue, and 0 turns it off
}

var consumerKeys = []key[Consumer]{
	{name: "x-priority", set: func(c *Consumer, v wire.Value) string { return integer(&c.Priority, v, math.MinInt64, math.MaxInt64) }},
	{name: consumerTimeout, set: func(c *Consumer, v wire.Value) string { return integer(&c.Timeout, v, 0, MillisMax) }},
}

// ForConsumer resolves a consumer's arguments.
func ForConsumer(arguments wire.Table) (Consumer, *Error) {
	c := Consumer{Timeout: None}
	err := apply(consumerKeys, arguments, &c)
	return c, err
}

// IdleConsumerArguments returns those of a consumer's arguments that do nothing.
func IdleConsumerArguments(arguments wire.Table) []string { return idle(consumerKeys, arguments) }
