package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

// peekPageMax is the most messages that the API gives in one answer.
const peekPageMax = 1000

type peekOptions struct {
	queueFlags
	count, skip, truncateBytes uint64
	json, base64               bool
}

func newPeekCommand() *cobra.Command {
	var o peekOptions
	cmd := &cobra.Command{
		Use:   "peek QUEUE",
		Short: "Show a queue's messages without taking them",
		Long:  "Show a queue's messages. None is consumed, reordered or flagged as redelivered.",
		Example: `  kancil peek jobs
  kancil peek -p shop orders.dead --skip 100 --count 5 --json
  kancil peek events --offset 1200
  kancil peek events --time 15m`,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Uint64VarP(&o.count, "count", "n", 10, "show at most this many messages")
	flags.Uint64Var(&o.skip, "skip", 0, "pass over this many messages first")
	flags.String("offset", "", "in a stream, start at this `position`: "+positionUsage)
	flags.String("time", "", "in a stream, start at this RFC 3339 `time`, or at an age such as 1h")
	cmd.MarkFlagsMutuallyExclusive("offset", "time")
	flags.BoolVar(&o.json, "json", false, "write one JSON object a line")
	flags.BoolVar(&o.base64, "base64", false, "show every body in base64, not only binary ones")
	flags.Uint64Var(&o.truncateBytes, "truncate", 0, "cut bodies to this many `bytes`; 0 keeps them whole (default 1000, or 0 with --json)")
	o.attach(cmd, o.run)
	return cmd
}

func (o *peekOptions) run(cmd *cobra.Command, q managedQueue) error {
	if o.count == 0 {
		return errors.New("--count must be at least 1")
	}
	if !o.json && !cmd.Flags().Changed("truncate") {
		o.truncateBytes = 1000
	}
	next := url.Values{"skip": {strconv.FormatUint(o.skip, 10)}}
	for _, name := range []string{"offset", "time"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed {
			next.Set(name, flag.Value.String())
		}
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	for shown := uint64(0); shown < o.count; {
		wanted := min(o.count-shown, peekPageMax)
		page, err := api.Fetch[[]json.RawMessage](cmd.Context(), q.client, api.Request{
			Method: http.MethodGet, Path: q.path("messages"), Query: o.query(next, wanted),
		})
		if err != nil {
			return err
		}
		// Only an empty page is the end: the broker may cut one short to bound its size.
		if len(page) == 0 {
			if shown == 0 && !o.json {
				warn(cmd, "no messages")
			}
			break
		}
		for _, item := range page {
			shown++
			var m peekedMessage
			if err := json.Unmarshal(item, &m); err != nil {
				return fmt.Errorf("message %d is not as the API describes: %w", o.skip+shown, err)
			}
			place := fmt.Sprintf("#%d %s", o.skip+shown, m.State)
			next = url.Values{"skip": {strconv.FormatUint(o.skip+shown, 10)}}
			if m.Offset != nil { // unlike an age or the stream's start, it stays put between pages
				place, next = fmt.Sprintf("offset %d at %s", *m.Offset, m.PublishedAt), url.Values{"offset": {strconv.FormatUint(*m.Offset+1, 10)}}
			}
			_, _ = out.WriteString(o.render(place, &m, item)) // Flush reports it
		}
		if err := out.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// query completes one that says where to start.
func (o *peekOptions) query(query url.Values, count uint64) url.Values {
	query.Set("count", strconv.FormatUint(count, 10))
	query.Set("encoding", "auto")
	if o.base64 {
		query.Set("encoding", "base64")
	}
	if o.truncateBytes > 0 {
		query.Set("truncate", strconv.FormatUint(o.truncateBytes, 10))
	}
	return query
}

type peekedMessage struct {
	State       string          `json:"state"`
	DueAt       string          `json:"due_at"`
	PublishedAt string          `json:"published_at"`
	Offset      *uint64         `json:"offset"`
	Exchange    string          `json:"exchange"`
	RoutingKey  string          `json:"routing_key"`
	Redelivered bool            `json:"redelivered"`
	Properties  json.RawMessage `json:"properties"`
	Payload     string          `json:"payload"`
	Encoding    string          `json:"payload_encoding"`
	Bytes       uint64          `json:"payload_bytes"`
}

func (o *peekOptions) render(heading string, m *peekedMessage, item json.RawMessage) string {
	if o.json {
		return string(format.JSON(item)) + "\n"
	}
	if m.DueAt != "" {
		heading += " until " + m.DueAt
	}
	if m.Redelivered {
		heading += ", redelivered"
	}
	heading += fmt.Sprintf(", exchange %q, routing key %q, %d bytes", m.Exchange, m.RoutingKey, m.Bytes)
	if o.truncateBytes > 0 && m.Bytes > o.truncateBytes {
		heading += fmt.Sprintf(" (%d shown)", o.truncateBytes)
	}
	text := format.Escape(heading) + "\n"
	if properties := format.JSON(m.Properties); properties[0] == '{' && len(properties) > len("{}") {
		text += "  properties: " + string(properties) + "\n"
	}
	label := "body"
	if m.Encoding == "base64" {
		label, m.Payload = "body (base64)", strings.Join(strings.Fields(m.Payload), "")
	}
	return text + "  " + label + ": " + format.Escape(m.Payload) + "\n"
}
