package ctl

import (
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

var connectionCommands = []command{
	{
		name: "list_connections", params: "[<column>...]", summary: "List connections",
		columns: append(plain(`name user vhost state host port peer_host peer_port auth_mechanism connected_at
			channels channel_max frame_max timeout container_id recv_cnt recv_oct send_cnt send_oct send_pend
			ssl ssl_protocol ssl_cipher ssl_hash ssl_key_exchange peer_cert_subject peer_cert_issuer peer_cert_validity`),
			column{"pid", "name", pid},
			column{"protocol", "protocol", protocolVersion},
			column{"client_properties", "client_properties", format.Arguments}),
		banner: "Listing connections ...", run: lister("connections", "user peer_host peer_port state"),
	},
	{
		name: "list_channels", params: "[<column>...]", summary: "List channels",
		columns: append(plain(`name number user vhost transactional confirm consumer_count prefetch_count
			messages_unacknowledged messages_unconfirmed messages_uncommitted acks_uncommitted`),
			column{"pid", "name", pid},
			column{"connection", "connection_details.name", pid}),
		banner: "Listing channels ...", run: lister("channels", "pid user consumer_count messages_unacknowledged"),
	},
	{
		name: "list_consumers", params: "[<column>...]", inVhost: true, summary: "List consumers",
		columns: append(plain("consumer_tag ack_required prefetch_count active activity_status"),
			column{"queue_name", "queue.name", format.Plain},
			column{"channel_pid", "channel_details.name", pid},
			argumentsColumn),
		banner: "Listing consumers in vhost {vhost} ...",
		run:    lister("consumers", "queue_name channel_pid consumer_tag ack_required prefetch_count active arguments"),
	},
	{
		name: "close_connection", params: "<connection> <reason>", summary: "Close the connection with this pid or name",
		banner: "Closing connection {0}, reason: {1}...", run: closeConnection,
	},
	{
		name: "close_all_connections", params: "<reason>", inVhost: true,
		options: []option{
			{"global", "", "", "those of this node, in every virtual host"},
			{"limit", "", "<number>", "close at most this many"},
			{"per-connection-delay", "", "<ms>", "wait this long between two"},
		},
		summary: "Close the connections to a virtual host", run: closeAllConnections,
	},
	{
		name: "close_all_user_connections", params: "<user> <reason>", summary: "Close a user's connections",
		banner: "Closing connections of user {0}, reason: {1}...",
		run: func(c *call) error {
			found, err := c.connections(func(conn connection) bool { return conn.User == c.args[0] })
			if err != nil {
				return err
			}
			return c.closeEach(found, c.args[1], 0)
		},
	},
}

var pidSpelling = strings.NewReplacer(" -> ", "-", " (", ".", ")", "", " ", "_")

// pidOf stands in for an Erlang process id. Like one it has no spaces, since
// scripts split a list of them into words.
func pidOf(name string) string { return "<" + pidSpelling.Replace(name) + ">" }

func pid(name json.RawMessage) format.Cell {
	if text := format.Plain(name).Text; text != "" {
		return format.Text(pidOf(text))
	}
	return format.Text("")
}

func protocolVersion(value json.RawMessage) format.Cell {
	cell := format.Plain(value)
	if cell.Text == "AMQP 0-9-1" {
		return format.Cell{Text: "{0,9,1}", JSON: json.RawMessage("[0,9,1]")}
	}
	return cell
}

type connection struct{ Name, User, Vhost, Node string }

func (c *call) connections(match func(connection) bool) ([]connection, error) {
	all, err := api.Get[[]connection](c.ctx, c.client, api.Path{"connections"}, "name", "user", "vhost", "node")
	return slices.DeleteFunc(all, func(conn connection) bool { return !match(conn) }), err
}

func (c *call) closeEach(connections []connection, reason string, delay time.Duration) error {
	for i, conn := range connections {
		if i > 0 {
			if err := c.sleep(delay); err != nil {
				return err
			}
		}
		request := api.Request{Method: http.MethodDelete, Path: api.Path{"connections", conn.Name}, Reason: format.Escape(reason)}
		if _, err := c.client.Do(c.ctx, request); err != nil && !api.NotFound(err) { // it may have closed by itself
			return err
		}
	}
	return nil
}

func closeConnection(c *call) error {
	id := c.args[0]
	found, err := c.connections(func(conn connection) bool { return conn.Name == id || pidOf(conn.Name) == id })
	if err != nil {
		return err
	}
	// As in rabbitmqctl, the pid of a connection that has closed is no error.
	if len(found) == 0 && !strings.HasPrefix(id, "<") {
		return badArgument("there is no connection '{0}'; see list_connections pid", id)
	}
	return c.closeEach(found, c.args[1], 0)
}

func closeAllConnections(c *call) error {
	limit, err := c.number("limit", 0, 0)
	if err != nil {
		return err
	}
	delayMillis, err := c.number("per-connection-delay", 0, 0)
	if err != nil {
		return err
	}
	match := func(conn connection) bool { return conn.Node == c.broker.Node }
	switch {
	case c.has("global"):
		c.announce("Closing all connections to node {node} (across all vhosts), reason: {0}...")
	case limit > 0:
		c.announce("Closing {1} connections in vhost {vhost}, reason: {0}...", c.args[0], strconv.Itoa(limit))
	default:
		c.announce("Closing all connections in vhost {vhost}, reason: {0}...")
	}
	if !c.has("global") {
		match = func(conn connection) bool { return conn.Vhost == c.vhost() }
	}
	found, err := c.connections(match)
	if err != nil {
		return err
	}
	if limit > 0 {
		found = found[:min(limit, len(found))]
	}
	if err := c.closeEach(found, c.args[0], time.Duration(min(delayMillis, math.MaxInt32))*time.Millisecond); err != nil {
		return err
	}
	c.say("Closed {0} connections", strconv.Itoa(len(found)))
	return nil
}
