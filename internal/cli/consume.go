package cli

import (
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"

	"github.com/kancilmq/kancil/internal/settings"
)

type consumeOptions struct {
	uri         string
	queue       string
	exchange    string
	routingKeys []string
	declare     bool
	json        bool
	raw         bool
	count       uint64
	idle        time.Duration
	untilEmpty  bool
	prefetch    uint16
	offset      string
	group       string

	streamArguments amqp.Table // nil unless the flags are for a stream
}

const positionUsage = "an offset, first, last, next, an age such as 1h, or an RFC 3339 time"

func newConsumeCommand() *cobra.Command {
	var o consumeOptions
	cmd := &cobra.Command{
		Use:   "consume",
		Short: "Write a queue's messages to standard output",
		Long: `Write a queue's messages to standard output, one a line.

A message is acknowledged only after it was written. Without --count, --idle or
--until-empty the command runs until it is interrupted.`,
		Example: `  kancil consume --queue jobs --declare
  kancil consume --queue jobs --until-empty --json > saved.jsonl
  kancil consume --queue images --count 1 --raw > cat.png
  kancil consume --exchange amq.topic --routing-key 'log.#'
  kancil consume --queue events --offset first --idle 1s
  kancil consume --queue events --group billing`,
		Args: noArguments,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.uri, "uri", "", uriUsage)
	flags.StringVarP(&o.queue, "queue", "q", "", "take messages from this queue")
	flags.BoolVar(&o.declare, "declare", false, "create --queue, durable, if it does not exist (a stream, with --offset or --group), and bind it to any --exchange")
	flags.StringVarP(&o.exchange, "exchange", "e", "", "bind to this exchange; without --queue, through a temporary queue")
	flags.StringArrayVarP(&o.routingKeys, "routing-key", "k", nil, "bind with this `key`; may be repeated (default #)")
	flags.StringVar(&o.offset, "offset", "", "read a stream from this `position`: "+positionUsage+" (default next)")
	flags.StringVar(&o.group, "group", "", "share a stream with the group of this `name`, from where it left off; --offset places a new one")
	flags.BoolVar(&o.json, "json", false, "write one JSON object a line, with properties and headers")
	flags.BoolVar(&o.raw, "raw", false, "write bodies with nothing between them")
	flags.Uint64VarP(&o.count, "count", "n", 0, "stop after this many messages")
	flags.DurationVar(&o.idle, "idle", 0, "stop when no message has come for this long, such as 5s")
	flags.BoolVar(&o.untilEmpty, "until-empty", false, "stop when the queue has no message ready")
	flags.Uint16Var(&o.prefetch, "prefetch", 500, "hold at most this many unacknowledged messages")
	return cmd
}

func (o *consumeOptions) check(given func(flag string) bool) error {
	switch {
	case o.queue == "" && o.exchange == "":
		return errors.New("say what to consume, with --queue or --exchange")
	case o.queue == "" && o.declare:
		return errors.New("--declare needs --queue")
	case o.queue != "" && o.exchange != "" && !o.declare:
		return errors.New("--queue with --exchange makes a lasting binding; add --declare if you want one")
	case o.exchange == "" && len(o.routingKeys) > 0:
		return errors.New("--routing-key needs --exchange")
	case o.json && o.raw:
		return errors.New("give either --json or --raw")
	case given("count") && o.count == 0:
		return errors.New("--count must be at least 1; leave it out for no limit")
	case given("idle") && o.idle <= 0:
		return errors.New("--idle must be above zero; to stop without waiting, use --until-empty")
	case o.prefetch == 0:
		return errors.New("--prefetch must be at least 1")
	}
	return o.checkStream(given)
}

func (o *consumeOptions) checkStream(given func(flag string) bool) error {
	switch {
	case !given("offset") && !given("group"):
		return nil
	case o.queue == "":
		return errors.New("--offset and --group need --queue, with the name of a stream")
	case o.untilEmpty:
		return errors.New("reading does not empty a stream; in place of --until-empty, use --idle or --count")
	case given("group") && o.group == "":
		return errors.New("--group needs a name")
	}
	o.streamArguments = amqp.Table{}
	if given("group") {
		o.streamArguments[settings.StreamGroup] = o.group
	}
	if !given("offset") {
		return nil
	}
	switch from, err := settings.ParsePosition(o.offset); {
	case err != nil:
		return fmt.Errorf("--offset: %w", err)
	case from.Kind == settings.AtOffset:
		o.streamArguments[settings.StreamOffset] = from.Value
	case from.Kind == settings.AtTime:
		o.streamArguments[settings.StreamOffset] = time.UnixMilli(from.Value)
	default:
		o.streamArguments[settings.StreamOffset] = o.offset
	}
	return nil
}

func (o *consumeOptions) run(cmd *cobra.Command, _ []string) error {
	if err := o.check(cmd.Flags().Changed); err != nil {
		return err
	}
	c, err := connect(cmd, o.uri)
	if err != nil {
		return err
	}
	defer c.close()
	if err := o.prepareQueue(c); err != nil {
		return err
	}

	// A write to a full pipe cannot be interrupted, so after a signal it is left
	// behind. Its messages are not acknowledged.
	result := make(chan error, 1)
	go func() { result <- consumeAll(cmd.Context(), c, *o, newOutput(cmd, o.json, o.raw)) }()
	select {
	case err := <-result:
		return err
	case <-cmd.Context().Done():
	}
	select {
	case err := <-result:
		return err
	case <-time.After(finishTimeout):
		return errors.New("interrupted while the output or the broker was stalled; unacknowledged messages return to the queue")
	}
}

// prepareQueue declares and binds what the flags ask for, and leaves the
// queue's name in o.queue.
func (o *consumeOptions) prepareQueue(c *client) error {
	if o.declare {
		var arguments amqp.Table
		if o.streamArguments != nil {
			arguments = amqp.Table{settings.QueueType: string(settings.Stream)}
		}
		if err := c.ensureQueue(o.queue, arguments); err != nil {
			return err
		}
	}
	if o.exchange == "" {
		return nil
	}
	if o.queue == "" {
		queue, err := c.channel.QueueDeclare("", false, false, true, false, nil)
		if err != nil {
			return fmt.Errorf("cannot declare a temporary queue: %w", explain(err))
		}
		o.queue = queue.Name
	}
	if len(o.routingKeys) == 0 {
		o.routingKeys = []string{"#"}
	}
	for _, key := range o.routingKeys {
		if err := c.channel.QueueBind(o.queue, key, o.exchange, false, nil); err != nil {
			return fmt.Errorf("cannot bind to exchange %q: %w", o.exchange, explain(err))
		}
	}
	return nil
}
