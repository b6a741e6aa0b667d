package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kancilmq/kancil/internal/perf"
	"github.com/kancilmq/kancil/internal/wire"
)

// perfOptions are RabbitMQ PerfTest's flags, with its short forms.
type perfOptions struct {
	perf.Options
	uri             string
	seconds         float64
	intervalSeconds float64
	messageFlags    []string
	queueArguments  []string
	quorumQueue     bool
	autoDelete      string // not a bool, because PerfTest's users write --auto-delete false
}

func newPerfCommand() *cobra.Command {
	var o perfOptions
	cmd := &cobra.Command{
		Use:   "perf",
		Short: "Measure a broker's throughput and latency",
		Long: `Measure the throughput and latency of any AMQP 0-9-1 broker.

The flags are RabbitMQ PerfTest's. Rates, windows and counts apply to each
producer or consumer. Without --time or a count it runs until it is interrupted.`,
		Example: `  kancil perf --time 10 --autoack
  kancil perf --time 10 --flag persistent --confirm 1000 --qos 1000 --size 1000
  kancil perf --time 10 --rate 5000`,
		Args: noArguments,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&o.uri, "uri", "h", "", uriUsage)
	flags.Float64VarP(&o.seconds, "time", "z", 0, "stop after this many `seconds`")
	flags.Float64VarP(&o.intervalSeconds, "interval", "i", 1, "`seconds` between lines of output")
	flags.IntVarP(&o.Producers, "producers", "x", 1, "number of producers, each on its own connection")
	flags.IntVarP(&o.Consumers, "consumers", "y", 1, "number of consumers, each on its own connection")
	flags.Float64VarP(&o.Rate, "rate", "r", 0, "messages a second (default no limit)")
	flags.IntVarP(&o.BodyBytes, "size", "s", perf.BodyBytesMin, "body size in `bytes`")
	flags.StringSliceVarP(&o.messageFlags, "flag", "f", nil, "`persistent` or mandatory; may be repeated")
	flags.IntVarP(&o.ConfirmWindow, "confirm", "c", 0, "use confirms, with at most this many outstanding")
	flags.Int64VarP(&o.ProducerMessages, "pmessages", "C", 0, "stop a producer after this many messages")
	flags.Uint16VarP(&o.Prefetch, "qos", "q", 0, "prefetch count (default no limit)")
	flags.BoolVarP(&o.AutoAck, "autoack", "a", false, "consume without acknowledgements")
	flags.IntVarP(&o.MultiAckEvery, "multi-ack-every", "A", 0, "acknowledge this many messages at once")
	flags.Int64VarP(&o.ConsumerMessages, "cmessages", "D", 0, "stop a consumer after this many messages")
	flags.StringVarP(&o.Queue, "queue", "u", "", "queue to use, created if missing (default a new one)")
	flags.StringSliceVar(&o.queueArguments, "queue-args", nil, "the queue's arguments, as `NAME=VALUE,...`")
	flags.BoolVar(&o.quorumQueue, "quorum-queue", false, "use a quorum queue")
	flags.StringVarP(&o.Exchange, "exchange", "e", "", "publish through this exchange, created if missing")
	flags.StringVarP(&o.ExchangeType, "type", "t", "direct", "type of the exchange, if it is created")
	flags.StringVarP(&o.RoutingKey, "routing-key", "k", "", "routing and binding key (default the queue's name)")
	flags.BoolVarP(&o.Predeclared, "predeclared", "p", false, "declare and bind nothing")
	flags.StringVar(&o.autoDelete, "auto-delete", "true", "`true` deletes a queue or exchange that the run created; false keeps it")
	flags.Bool("help", false, "help for perf") // cobra's own would claim -h
	return cmd
}

// resolve fills in the rest of o.Options.
func (o *perfOptions) resolve(given func(flag string) bool) error {
	target, err := resolveEndpoint(o.uri)
	if err != nil {
		return err
	}
	o.URI = target.uri
	o.Duration = time.Duration(o.seconds * float64(time.Second))
	o.Interval = time.Duration(o.intervalSeconds * float64(time.Second))
	// PerfTest writes "no limit" and "no confirms" as -1.
	if o.Rate == -1 {
		o.Rate = 0
	} else if o.Rate == 0 && given("rate") {
		return errors.New("--rate 0 would publish nothing; leave it out for no limit, or give --producers 0")
	}
	if o.ConfirmWindow == -1 {
		o.ConfirmWindow = 0
	}
	if given("type") && o.Exchange == "" {
		return errors.New("--type needs --exchange")
	}
	autoDelete, err := strconv.ParseBool(o.autoDelete)
	if err != nil {
		return errors.New("--auto-delete takes true or false")
	}
	if o.Keep = !autoDelete; o.Keep && o.Queue == "" {
		return errors.New("--auto-delete false needs --queue, so that the queue can be found again")
	}
	for _, flag := range o.messageFlags {
		switch flag {
		case "persistent":
			o.Persistent = true
		case "mandatory":
			o.Mandatory = true
		default:
			return fmt.Errorf("--flag takes persistent or mandatory, not %q", flag)
		}
	}
	if o.quorumQueue {
		o.queueArguments = append(o.queueArguments, "x-queue-type=quorum")
	}
	for _, argument := range o.queueArguments {
		name, text, found := strings.Cut(argument, "=")
		if !found {
			return errors.New("--queue-args takes NAME=VALUE, as in x-max-length=1000")
		}
		o.QueueArguments = o.QueueArguments.Append(name, guessValue(text))
	}
	return nil
}

func guessValue(text string) wire.Value {
	if number, err := strconv.ParseInt(text, 10, 64); err == nil {
		return wire.Int(number)
	}
	if text == "true" || text == "false" {
		return wire.Bool(text == "true")
	}
	return wire.String(text)
}

func (o *perfOptions) run(cmd *cobra.Command, _ []string) error {
	if err := o.resolve(cmd.Flags().Changed); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	table := newPerfTable(cmd.OutOrStdout(), o.Options)
	total, err := perf.Run(ctx, o.Options, func(sample perf.Sample) {
		if table.printRow(sample); table.err != nil {
			stop()
		}
	})
	if total.Length > 0 {
		table.printSummary(total)
	}
	return errors.Join(err, table.err)
}
