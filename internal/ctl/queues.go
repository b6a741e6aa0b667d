package ctl

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

var argumentsColumn = column{"arguments", "arguments", format.Arguments}

var queueColumns = append(plain(`name type state durable auto_delete exclusive policy operator_policy
	messages messages_ready messages_unacknowledged messages_persistent
	messages_ram messages_ready_ram messages_unacknowledged_ram
	message_bytes message_bytes_ready message_bytes_unacknowledged message_bytes_ram message_bytes_persistent
	head_message_timestamp consumers consumer_utilisation consumer_capacity
	exclusive_consumer_tag exclusive_consumer_pid memory members online pid`),
	argumentsColumn,
	column{"effective_policy_definition", "effective_policy_definition", format.Policy},
	column{"leader", "node", format.Plain},
	column{"owner_pid", "owner_pid_details.name", pid},
	column{"disk_reads", "message_stats.disk_reads", format.Plain},
	column{"disk_writes", "message_stats.disk_writes", format.Plain},
)

var queueCommands = []command{
	{
		name: "list_queues", params: "[<column>...]", columns: queueColumns, inVhost: true, timeout: time.Minute,
		options: []option{
			{"online", "", "", "only queues that are available"},
			{"offline", "", "", "only queues that are not"},
			{"local", "", "", "only queues whose leader is this node"},
		},
		summary: "List queues", run: listQueues,
	},
	{
		name: "list_exchanges", params: "[<column>...]", inVhost: true, summary: "List exchanges",
		columns: append(plain("name type durable auto_delete internal policy"), argumentsColumn),
		banner:  "Listing exchanges for vhost {vhost} ...", run: lister("exchanges", "name type"),
	},
	{
		name: "list_bindings", params: "[<column>...]", inVhost: true, summary: "List bindings",
		columns: []column{
			{"source_name", "source", format.Plain},
			{"source_kind", "source", format.Constant("exchange")},
			{"destination_name", "destination", format.Plain},
			{"destination_kind", "destination_type", format.Plain},
			{"routing_key", "routing_key", format.Plain},
			argumentsColumn,
		},
		banner: "Listing bindings for vhost {vhost}...",
		run:    lister("bindings", "source_name source_kind destination_name destination_kind routing_key arguments"),
	},
	{
		name: "purge_queue", params: "<queue>", inVhost: true, summary: "Delete a queue's ready messages",
		banner: "Purging queue '{0}' in vhost '{vhost}' ...", run: onQueue(http.MethodDelete, "contents"),
	},
	{
		name: "delete_queue", params: "<queue>", inVhost: true, summary: "Delete a queue", run: deleteQueue,
		options: []option{{"if-empty", "e", "", "only if it has no messages"}, {"if-unused", "u", "", "only if it has no consumers"}},
	},
	{
		name: "pause_queue", params: "<queue>", inVhost: true, summary: "Stop a queue's deliveries",
		banner: "Pausing queue '{0}' in vhost '{vhost}' ...", run: onQueue(http.MethodPut, "pause"),
	},
	{
		name: "resume_queue", params: "<queue>", inVhost: true, summary: "Restart a queue's deliveries",
		banner: "Resuming queue '{0}' in vhost '{vhost}' ...", run: onQueue(http.MethodPut, "resume"),
	},
}

func listQueues(c *call) error {
	if c.timeout > 0 {
		c.announce("Timeout: {0} seconds ...", strconv.FormatFloat(c.timeout.Seconds(), 'f', 1, 64))
	}
	c.announce("Listing queues for vhost {vhost} ...")
	columns := c.columns("name messages")
	queues, err := c.fetch(api.Path{"queues", c.vhost()}, columns, "state", "node")
	if err != nil {
		return err
	}
	c.table(columns, slices.DeleteFunc(queues, func(q fields) bool {
		down := slices.Contains([]string{"down", "crashed", "stopped"}, q.text("state"))
		return (c.has("online") != c.has("offline") && down == c.has("online")) ||
			(c.has("local") && q.text("node") != c.broker.Node)
	}))
	return nil
}

func onQueue(method, action string) func(*call) error {
	return func(c *call) error {
		err := c.client.Call(c.ctx, method, api.Path{"queues", c.vhost(), c.args[0], action})
		if api.NotFound(err) && c.lacks("queues", c.vhost(), c.args[0]) {
			return fail(exitData, "Object (queue, stream, exchange, etc) was not found")
		}
		return err
	}
}

func deleteQueue(c *call) error {
	query, conditions := url.Values{}, []string{}
	for _, state := range []string{"empty", "unused"} {
		if c.has("if-" + state) {
			query.Set("if-"+state, "true")
			conditions = append(conditions, "if queue is "+state+" ")
		}
	}
	c.announce("Deleting queue '{0}' on vhost '{vhost}' " + strings.Join(conditions, "and ") + "...")
	// DELETE does not say how many messages went.
	path := api.Path{"queues", c.vhost(), c.args[0]}
	queue, err := api.Get[struct {
		Ready int64 `json:"messages_ready"`
	}](c.ctx, c.client, path)
	if err == nil {
		_, err = c.client.Do(c.ctx, api.Request{Method: http.MethodDelete, Path: path, Query: query})
	}
	if api.NotFound(err) {
		return fail(exitUsage, "Error:\nNo such queue was found")
	} else if err != nil {
		return err
	}
	c.say("Queue was successfully deleted with {0} ready messages", strconv.FormatInt(queue.Ready, 10))
	return nil
}
