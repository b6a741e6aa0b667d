package ctl

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kancilmq/kancil/internal/config"
	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
	"github.com/kancilmq/kancil/internal/settings"
)

// partitionsMax keeps a slip of the finger from making a million streams.
const partitionsMax = 1000

// The parts of a super stream, as the API and definitions spell them.
type (
	declaration struct {
		Name       string `json:"name"`
		Type       string `json:"type"`
		Durable    bool   `json:"durable"`
		AutoDelete bool   `json:"auto_delete"`
		Arguments  fields `json:"arguments"`
	}
	partitionBinding struct {
		Source      string `json:"source"`
		Destination string `json:"destination"`
		Kind        string `json:"destination_type"`
		Key         string `json:"routing_key"`
		Arguments   struct {
			Order *int `json:"x-stream-partition-order"`
		} `json:"arguments"`
	}
	superStream struct {
		Exchanges []declaration      `json:"exchanges"`
		Queues    []declaration      `json:"queues"`
		Bindings  []partitionBinding `json:"bindings"`
	}
)

const superStreamArgument = "x-super-stream"

// addSuperStream is one import, so that no key is ever hashed over a part of the partitions.
func addSuperStream(c *call) error {
	keys, err := c.partitionKeys()
	if err != nil {
		return err
	}
	arguments, err := c.streamArguments()
	if err != nil {
		return err
	}
	name := c.args[0]
	layout := superStream{Exchanges: []declaration{{Name: name, Type: "direct", Durable: true, Arguments: fields{superStreamArgument: format.JSON(true)}}}}
	for order, key := range keys {
		binding := partitionBinding{Source: name, Destination: name + "-" + key, Kind: "queue", Key: key}
		binding.Arguments.Order = &order
		layout.Bindings = append(layout.Bindings, binding)
		layout.Queues = append(layout.Queues, declaration{Name: binding.Destination, Type: string(settings.Stream), Durable: true, Arguments: arguments})
	}
	if err := c.checkUnused("exchanges", name); err != nil {
		return err
	}
	// A queue with the super stream's own name would get its consumers.
	for _, queue := range append([]declaration{{Name: name}}, layout.Queues...) {
		if err := c.checkUnused("queues", queue.Name); err != nil {
			return err
		}
	}
	body, err := json.Marshal(layout)
	if err == nil {
		_, err = c.client.Do(c.ctx, api.Request{Method: http.MethodPost, Path: api.Path{"definitions", c.vhost()}, Body: body})
	}
	return err
}

// checkUnused is needed because an import passes over what exists.
func (c *call) checkUnused(collection, name string) error {
	err := c.client.Call(c.ctx, http.MethodGet, api.Path{collection, c.vhost(), name})
	switch {
	case err == nil:
		return fail(exitSoftware, "Error:\nThe {0} '{1}' exists already", strings.TrimSuffix(collection, "s"), name)
	case api.NotFound(err):
		return nil
	}
	return err
}

func (c *call) partitionKeys() (keys []string, err error) {
	count, err := c.number("partitions", 3, 1)
	switch {
	case err != nil:
		return nil, err
	case c.has("binding-keys") && c.has("partitions"):
		return nil, c.command.misuse(c.tool, "Give either --partitions or --binding-keys.")
	case c.has("binding-keys"):
		for key := range strings.SplitSeq(c.options["binding-keys"], ",") {
			if key = strings.TrimSpace(key); key == "" || slices.Contains(keys, key) {
				return nil, c.command.misuse(c.tool, "--binding-keys has an empty or a repeated key.")
			}
			keys = append(keys, key)
		}
	default:
		for n := range min(count, partitionsMax+1) {
			keys = append(keys, strconv.Itoa(n))
		}
	}
	if len(keys) > partitionsMax {
		return nil, c.command.misuse(c.tool, "A super stream can have at most {0} partitions.", strconv.Itoa(partitionsMax))
	}
	return keys, nil
}

func (c *call) streamArguments() (fields, error) {
	arguments := fields{settings.QueueType: format.JSON(settings.Stream)}
	for _, option := range []string{"max-length-bytes", "stream-max-segment-size-bytes"} {
		if text := c.given(option); text != nil {
			bytes, ok := config.ParseDiskSize(*text)
			if !ok {
				return nil, c.command.misuse(c.tool, "--{0} cannot be '{1}'.", option, *text)
			}
			arguments["x-"+option] = format.JSON(bytes)
		}
	}
	if text := c.given("max-age"); text != nil {
		age := ageOf(*text)
		if p, err := settings.ParseTime(age); err != nil || p.Kind != settings.AtAge {
			return nil, c.command.misuse(c.tool, "--max-age cannot be '{0}'.", *text)
		}
		arguments["x-max-age"] = format.JSON(age)
	}
	return arguments, nil
}

var isoDuration = regexp.MustCompile(`^P(?:(\d{1,9})Y)?(?:(\d{1,9})M)?(?:(\d{1,9})W)?(?:(\d{1,9})D)?(?:T(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,9})S)?)?$`)

// ageOf turns an ISO 8601 duration into seconds, and leaves all else as it is.
func ageOf(text string) string {
	parts := isoDuration.FindStringSubmatch(text)
	if parts == nil {
		return text
	}
	const day = 86400
	var seconds int64
	for i, unit := range []int64{365 * day, 30 * day, 7 * day, day, 3600, 60, 1} {
		n, _ := strconv.ParseInt(parts[i+1], 10, 64) // 0 for a part that is left out
		seconds += n * unit
	}
	return strconv.FormatInt(seconds, 10) + "s"
}

// partitions returns those of the super stream that the first argument names, in order.
func (c *call) partitions() (streams []string, found bool, err error) {
	path := api.Path{"exchanges", c.vhost(), c.args[0]}
	exchange, err := api.Get[declaration](c.ctx, c.client, path)
	if api.NotFound(err) || err == nil && exchange.Arguments.text(superStreamArgument) != "true" {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	bindings, err := api.Get[[]partitionBinding](c.ctx, c.client, append(path, "bindings", "source"))
	bindings = slices.DeleteFunc(bindings, func(b partitionBinding) bool { return b.Kind != "queue" || b.Arguments.Order == nil })
	slices.SortFunc(bindings, func(a, b partitionBinding) int { return cmp.Compare(*a.Arguments.Order, *b.Arguments.Order) })
	for _, b := range bindings {
		if !slices.Contains(streams, b.Destination) {
			streams = append(streams, b.Destination)
		}
	}
	return streams, true, err
}

// deleteSuperStream takes the exchange last, so that a second run can finish the work.
func deleteSuperStream(c *call) error {
	streams, found, err := c.partitions()
	if err != nil {
		return err
	}
	if !found {
		return c.missing("super stream")
	}
	for _, stream := range streams {
		if err := c.ensureGone("queues", c.vhost(), stream); err != nil {
			return err
		}
	}
	return c.ensureGone("exchanges", c.vhost(), c.args[0])
}
