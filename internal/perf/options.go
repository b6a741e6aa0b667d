package perf

import (
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/internal/wire"
)

// Options describe a run. Rates, windows and counts are for each producer or
// consumer, and 0 means no limit. Errors name them by PerfTest's flags.
type Options struct {
	URI      amqp.URI
	Duration time.Duration
	Interval time.Duration // between samples

	Queue          string // empty for a new one; all consumers share it
	QueueArguments wire.Table
	Exchange       string // empty for the default exchange
	ExchangeType   string
	RoutingKey     string // empty for the queue's name
	Predeclared    bool   // declare and bind nothing
	Keep           bool   // leave the queue and exchange that the run made

	Producers        int
	Rate             float64 // messages a second
	BodyBytes        int
	ConfirmWindow    int // unconfirmed messages; 0 turns confirms off
	Persistent       bool
	Mandatory        bool
	ProducerMessages int64

	Consumers        int
	Prefetch         uint16
	AutoAck          bool
	MultiAckEvery    int
	ConsumerMessages int64
}

// A body starts with
//
//	run id (4) | nanoseconds from the run's start to when it was due (8)
//
// The id keeps messages of other runs out of the latencies.
const (
	runIDBytes = 4
	// BodyBytesMin is the smallest body, as in PerfTest.
	BodyBytesMin = runIDBytes + 8
	bodyBytesMax = 512 << 20
)

func (o *Options) validate() error {
	switch {
	case o.Producers < 0 || o.Consumers < 0 || o.Producers+o.Consumers == 0:
		return errors.New("give at least one of --producers and --consumers, and neither below 0")
	case o.BodyBytes < BodyBytesMin || o.BodyBytes > bodyBytesMax:
		return fmt.Errorf("--size must be from %d, which holds the time of sending, to %d", BodyBytesMin, bodyBytesMax)
	case o.Rate != 0 && !(o.Rate >= 0.001 && o.Rate <= 1e9):
		return errors.New("--rate must be from 0.001 to 1000000000; leave it out for no limit")
	case o.Duration < 0 || o.ConfirmWindow < 0 || o.MultiAckEvery < 0 || o.ProducerMessages < 0 || o.ConsumerMessages < 0:
		return errors.New("--time, --confirm, --multi-ack-every, --pmessages and --cmessages cannot be negative")
	case o.Interval <= 0:
		return errors.New("--interval must be above 0")
	case o.AutoAck && (o.Prefetch > 0 || o.MultiAckEvery > 0):
		return errors.New("--qos and --multi-ack-every do nothing with --autoack; leave one side out")
	case o.Prefetch > 0 && o.MultiAckEvery > int(o.Prefetch):
		return errors.New("--multi-ack-every above --qos would stall the consumers; lower it")
	case o.Producers == 0 && o.ProducerMessages > 0:
		return errors.New("--pmessages needs --producers")
	case o.Consumers == 0 && o.ConsumerMessages > 0:
		return errors.New("--cmessages needs --consumers")
	case o.Predeclared && o.Queue == "" && (o.Consumers > 0 || o.Exchange == ""):
		return errors.New("--predeclared needs --queue")
	case o.Predeclared && len(o.QueueArguments) > 0:
		return errors.New("--queue-args and --quorum-queue do nothing with --predeclared; leave one side out")
	case o.Exchange == "" && o.RoutingKey != "":
		return errors.New("--routing-key needs --exchange")
	case max(len(o.Queue), len(o.Exchange), len(o.RoutingKey)) > wire.ShortStringMax:
		return fmt.Errorf("--queue, --exchange and --routing-key hold at most %d bytes", wire.ShortStringMax)
	}
	return nil
}
