package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"
)

type publishOptions struct {
	uri        string
	queue      string
	exchange   string
	routingKey string
	declare    bool
	file       string
	json       bool
	mandatory  bool
	transient  bool
	ttl        time.Duration
	headers    []string
	properties amqp.Publishing

	given func(flag string) bool
}

func newPublishCommand() *cobra.Command {
	var o publishOptions
	cmd := &cobra.Command{
		Use:   "publish [MESSAGE]",
		Short: "Publish an argument, a file, or each line of standard input",
		Long: `Publish MESSAGE, or a file, or else each line of standard input as a message.

Messages are persistent and mandatory. The exit status is 0 only if the broker
routed and confirmed every one.`,
		Example: `  kancil publish --queue jobs --declare hello
  kancil publish --exchange amq.topic --routing-key log.app < app.log
  kancil publish --queue images --file cat.png --content-type image/png
  kancil publish --queue jobs --json < saved.jsonl`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return errors.New("give one MESSAGE, in quotes if it has spaces; name its queue with --queue")
			}
			return nil
		},
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	o.given = flags.Changed
	flags.StringVar(&o.uri, "uri", "", uriUsage)
	flags.StringVarP(&o.queue, "queue", "q", "", "publish straight to this queue")
	flags.BoolVar(&o.declare, "declare", false, "create --queue, durable, if it does not exist")
	flags.StringVarP(&o.exchange, "exchange", "e", "", "publish to this exchange")
	flags.StringVarP(&o.routingKey, "routing-key", "k", "", "publish with this routing key")
	flags.StringVarP(&o.file, "file", "f", "", "publish this whole file as one message; - is standard input")
	flags.BoolVar(&o.json, "json", false, "read one JSON object a line, as consume --json writes them")
	flags.BoolVar(&o.mandatory, "mandatory", true, "fail if a message reaches no queue")
	flags.BoolVar(&o.transient, "transient", false, "let the broker lose the messages when it restarts")
	flags.StringArrayVarP(&o.headers, "header", "H", nil, "add a header, `NAME=TEXT` or NAME:=JSON; may be repeated")
	flags.StringVar(&o.properties.ContentType, "content-type", "", "set the content type")
	flags.StringVar(&o.properties.ContentEncoding, "content-encoding", "", "set the content encoding")
	flags.StringVar(&o.properties.CorrelationId, "correlation-id", "", "set the correlation id")
	flags.StringVar(&o.properties.ReplyTo, "reply-to", "", "set the queue for replies")
	flags.StringVar(&o.properties.MessageId, "message-id", "", "set the message id")
	flags.StringVar(&o.properties.Type, "type", "", "set the message type")
	flags.StringVar(&o.properties.AppId, "app-id", "", "set the application id")
	flags.Uint8Var(&o.properties.Priority, "priority", 0, "set the priority")
	flags.DurationVar(&o.ttl, "ttl", 0, "set the expiration, such as 90s")
	return cmd
}

func (o *publishOptions) run(cmd *cobra.Command, args []string) error {
	if err := o.prepare(args); err != nil {
		return err
	}
	source := cmd.InOrStdin()
	if len(args) == 1 {
		source = strings.NewReader(args[0])
	} else if o.file != "" && o.file != "-" {
		file, err := os.Open(o.file)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }() // only read
		source = file
	}
	messages := lineInput(source, o.json)
	if !o.json && (len(args) == 1 || o.file != "") {
		messages = wholeInput(source)
	}

	c, err := connect(cmd, o.uri)
	if err != nil {
		return err
	}
	defer c.close()
	if o.declare {
		if err := c.ensureQueue(o.queue, nil); err != nil {
			return err
		}
	}
	return publishAll(cmd.Context(), c, o.mandatory, func(yield func(message, error) bool) {
		for m, err := range messages {
			if err == nil {
				err = o.applyTo(&m)
			}
			if !yield(m, err) {
				return
			}
		}
	})
}

// prepare checks the flags, and gathers the headers and the expiration into
// o.properties.
func (o *publishOptions) prepare(args []string) error {
	routed := o.given("exchange") || o.given("routing-key")
	switch {
	case o.queue != "" && routed:
		return errors.New("give either --queue, or --exchange and --routing-key")
	case o.queue == "" && !routed && !o.json:
		return errors.New("say where to publish, with --queue, or --exchange and --routing-key")
	case o.queue == "" && o.declare:
		return errors.New("--declare needs --queue")
	case o.given("file") && (o.file == "" || len(args) > 0):
		return errors.New("give either MESSAGE, or --file with a file's name")
	case o.ttl < 0:
		return errors.New("--ttl cannot be negative")
	}
	if o.given("ttl") {
		o.properties.Expiration = strconv.FormatInt(o.ttl.Milliseconds(), 10)
	}
	o.properties.Headers = amqp.Table{}
	for _, header := range o.headers {
		if err := addHeader(o.properties.Headers, header); err != nil {
			return fmt.Errorf("--header: %w", err)
		}
	}
	return nil
}

func addHeader(headers amqp.Table, header string) error {
	name, text, found := strings.Cut(header, "=")
	name, isJSON := strings.CutSuffix(name, ":")
	if !found || name == "" {
		return errors.New("write NAME=TEXT, or NAME:=JSON for another type, as in attempts:=3")
	}
	headers[name] = text
	if isJSON {
		data, err := decodeAs[json.RawMessage]([]byte(text))
		if err == nil {
			headers[name], err = fieldFromJSON(data)
		}
		if err != nil {
			return fmt.Errorf("%s: %w; after := comes a JSON value, after = plain text", name, err)
		}
	}
	return checkHeaderName(name)
}

// applyTo lets the flags override what a JSON line says.
func (o *publishOptions) applyTo(m *message) error {
	if o.queue != "" {
		m.exchange, m.routingKey = "", o.queue
	}
	if o.given("exchange") {
		m.exchange = o.exchange
	}
	if o.given("routing-key") {
		m.routingKey = o.routingKey
	}
	if m.exchange == "" && m.routingKey == "" {
		return errors.New("there is no exchange or routing key; give one, or --queue")
	}
	if o.transient {
		m.DeliveryMode = amqp.Transient
	}
	if o.given("priority") {
		m.Priority = o.properties.Priority
	}
	m.ContentType = cmp.Or(o.properties.ContentType, m.ContentType)
	m.ContentEncoding = cmp.Or(o.properties.ContentEncoding, m.ContentEncoding)
	m.CorrelationId = cmp.Or(o.properties.CorrelationId, m.CorrelationId)
	m.ReplyTo = cmp.Or(o.properties.ReplyTo, m.ReplyTo)
	m.Expiration = cmp.Or(o.properties.Expiration, m.Expiration)
	m.MessageId = cmp.Or(o.properties.MessageId, m.MessageId)
	m.Type = cmp.Or(o.properties.Type, m.Type)
	m.AppId = cmp.Or(o.properties.AppId, m.AppId)
	if m.Headers == nil {
		m.Headers = o.properties.Headers
	} else {
		maps.Copy(m.Headers, o.properties.Headers)
	}
	return m.validate()
}
