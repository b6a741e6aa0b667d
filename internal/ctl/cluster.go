package ctl

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

var clusterCommands = []command{
	{
		name: "join_cluster", params: "<address>", summary: "Make this node, which must have no data, join the cluster that has a node at HOST:PORT",
		banner: "Clustering node {node} with {0}", timeout: 5 * time.Minute, run: joinCluster,
	},
	{
		name: "forget_cluster_node", params: "<node>", summary: "Remove a node that is down or drained from the cluster",
		banner: "Removing node {0} from the cluster", run: func(c *call) error { return c.delete("nodes", c.args[0]) },
	},
	drainCommand, reviveCommand,
	{
		name: "recover_cluster", params: "<node> [<node>...]", summary: "Go on without a majority of nodes that are lost for good, and without what only they had",
		options: []option{{"yes", "y", "", "do not ask for a confirmation"}}, run: recoverCluster,
	},
	{
		name: "await_online_nodes", params: "<count>", summary: "Wait until so many nodes of the cluster are up", timeout: 5 * time.Minute,
		banner: "Will wait for at least {0} nodes to join the cluster of {node}.", run: awaitOnlineNodes,
	},
}

var (
	drainCommand = command{
		name: "drain", params: "[<node>]", summary: "Have a node, by default this one, close its clients and hand over what it leads",
		run: maintain(http.MethodPut, "Will put node {0} into maintenance mode. The node will no longer serve any client traffic!"),
	}
	reviveCommand = command{
		name: "revive", params: "[<node>]", summary: "Have a drained node, by default this one, serve clients again",
		run: maintain(http.MethodDelete, "Will put node {0} back into regular operating mode. The node will again serve client traffic."),
	}
)

func maintain(method, banner string) func(*call) error {
	return func(c *call) error {
		node := c.broker.Node
		if len(c.args) > 0 {
			node = c.args[0]
		}
		c.announce(banner, node)
		return c.client.Call(c.ctx, method, api.Path{"nodes", node, "drain"})
	}
}

func joinCluster(c *call) error {
	body := format.JSON(map[string]string{"address": c.args[0]})
	if _, err := c.client.Do(c.ctx, api.Request{Method: http.MethodPost, Path: api.Path{"cluster", "join"}, Body: body}); err != nil {
		return err
	}
	return awaitStartup(c)
}

const recoveryWarning = `This removes {0} from the cluster for good, and goes on with the replicas that are left.
Confirmed messages and definitions that only those nodes had are lost, a shard with no replica left
is emptied, and acknowledged messages may come again. If one of them can be started, do that instead.
Never start them again with their data.`

func recoverCluster(c *call) error {
	lost := strings.Join(c.args, ", ")
	if c.has("yes") {
		c.announce(recoveryWarning, lost)
	} else if err := c.confirm(fill(recoveryWarning, lost)); err != nil {
		return err
	}
	body := format.JSON(map[string][]string{"lost": c.args})
	done, err := api.Fetch[struct{ Restarted, Emptied []string }](c.ctx, c.client, api.Request{Method: http.MethodPost, Path: api.Path{"cluster", "recover"}, Body: body})
	if err != nil {
		return err
	}
	var p page
	p.section("Restarted from the fullest replica that was left", done.Restarted...)
	p.section("Emptied, since no replica was left", done.Emptied...)
	c.succeed(fields{"restarted": format.JSON(done.Restarted), "emptied": format.JSON(done.Emptied)}, p...)
	return nil
}

func awaitOnlineNodes(c *call) error {
	wanted, err := strconv.Atoi(c.args[0])
	if err != nil || wanted < 1 {
		return badArgument("the count must be a number from 1")
	}
	return c.await(func() (string, error) {
		nodes, err := api.Get[[]node](c.ctx, c.client, api.Path{"nodes"}, "running")
		online := len(slices.DeleteFunc(nodes, func(n node) bool { return !n.Running }))
		if err != nil || online >= wanted {
			return "", err
		}
		return "Nodes online: " + strconv.Itoa(online), nil
	})
}
