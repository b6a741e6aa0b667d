package ctl

import (
	"cmp"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

// A Kancil broker answers only once it has started, so an answer settles these. As
// in RabbitMQ, a node runs while it is drained; await_startup is the test of service.
const isRunning = "{product} on node {node} is fully booted and running"

var checkCommands = []command{
	{
		name: "check_running", summary: "Fail unless the broker runs",
		banner: "Checking if {product} is running on node {node} ...", run: saying(isRunning),
	},
	{
		name: "is_running", summary: "Say that the broker runs",
		banner: "Asking node {node} for its status ...", run: saying(isRunning),
	},
	{
		name: "check_local_alarms", summary: "Fail if this node has an alarm",
		banner: "Asking node {node} to report any local resource alarms ...",
		run:    alarmCheck("local-alarms", "Node {node} reported no local alarms"),
	},
	{
		name: "check_alarms", summary: "Fail if any node has an alarm",
		banner: "Asking node {node} to report any local resource alarms ...", run: alarmCheck("alarms", noAlarms),
	},
	{
		name: "alarms", summary: "Show the alarms in effect",
		banner: "Asking node {node} to report any known resource alarms ...", run: showAlarms,
	},
	{
		name: "check_port_connectivity", summary: "Fail unless every listener accepts a connection",
		options: []option{{"address", "", "<address>", "connect to this address"}}, timeout: 30 * time.Second,
		banner: "Testing TCP connections to all active listeners on node {node} ...", run: checkPortConnectivity,
	},
	{
		name: "check_port_listener", params: "<port>", summary: "Fail unless the node listens on a port",
		banner: "Asking node {node} if there's an active listener on port {0} ...", run: listenerCheck("port"),
	},
	{
		name: "check_protocol_listener", params: "<protocol>", summary: "Fail unless the node listens for a protocol",
		banner: "Asking node {node} if there's an active listener for protocol {0} ...", run: listenerCheck("protocol"),
	},
	{
		name: "check_virtual_hosts", summary: "Fail unless every virtual host runs",
		banner: "Checking if all vhosts are running on node {node} ...",
		run:    func(c *call) error { return c.check("Node {node} reported all vhosts as running", "virtual-hosts") },
	},
	{
		name: "check_certificate_expiration", summary: "Fail if a listener's certificate expires soon",
		options: []option{{"within", "", "<number>", "how soon (default 4)"}, {"unit", "", "<unit>", "days, weeks, months or years (default weeks)"}},
		banner:  "Checking certificate expiration for all certificates on node {node} ...", run: checkCertificates,
	},
	{
		name: "check_if_node_is_quorum_critical", summary: "Fail if stopping this node would cost a queue its quorum",
		banner: "Checking if node {node} is critical for quorum of any queues/streams ...",
		run: func(c *call) error {
			return c.check("Node {node} reported no queues/streams with minimum quorum", "node-is-quorum-critical")
		},
	},
	{
		name: "listeners", summary: "Show the node's listeners",
		banner: "Asking node {node} to report its protocol listeners ...",
		run: func(c *call) error {
			listeners, err := c.listeners()
			if err == nil {
				c.succeed(fields{"listeners": format.JSON(listenerObjects(listeners))}, each(listeners, listener.String)...)
			}
			return err
		},
	},
	{
		name: "server_version", summary: "Show the version that the broker reports as RabbitMQ's",
		banner: "Asking node {node} for its RabbitMQ version...",
		run: func(c *call) error {
			o, err := c.overview()
			if err == nil {
				c.succeed(fields{"value": format.JSON(o.RabbitMQVersion)}, format.Escape(o.RabbitMQVersion))
			}
			return err
		},
	},
}

// probe runs a health check. If it fails, findings is the broker's answer.
func (c *call) probe(check ...string) (findings fields, err error) {
	err = c.client.Call(c.ctx, http.MethodGet, append(api.Path{"health", "checks"}, check...))
	refusal, ok := errors.AsType[*api.Refusal](err)
	if ok && refusal.Status == http.StatusServiceUnavailable &&
		json.Unmarshal(refusal.Body, &findings) == nil && findings.text("status") == "failed" {
		return findings, nil
	}
	return nil, err
}

// pass ends a check that passed, of which -s leaves only the exit code.
func (c *call) pass(template string, values ...string) error {
	if c.json() || !c.has("silent") {
		c.succeed(fields{}, c.expand(template, values...))
	}
	return nil
}

func (c *call) check(passed string, check ...string) error {
	findings, err := c.probe(check...)
	if err != nil {
		return err
	}
	if findings == nil {
		return c.pass(passed)
	}
	reason := findings.text("reason")
	delete(findings, "reason")
	delete(findings, "status")
	return fail(exitUnavailable, "Error:\n{0}\n{1}", reason, string(format.JSON(findings)))
}

func checkCertificates(c *call) error {
	within, err := c.number("within", 4, 0)
	if err != nil {
		return err
	}
	count, unit := strconv.Itoa(within), strings.ToLower(cmp.Or(c.options["unit"], "weeks"))
	if !slices.Contains([]string{"days", "weeks", "months", "years"}, unit) {
		return badArgument("--unit takes days, weeks, months or years")
	}
	return c.check("No certificates are expiring within "+count+" "+unit+".", "certificate-expiration", count, unit)
}

func listenerCheck(kind string) func(*call) error {
	return func(c *call) error {
		findings, err := c.probe(kind+"-listener", c.args[0])
		if err != nil {
			return err
		}
		if findings == nil {
			return c.pass("A listener for " + kind + " {0} is running on node {node}.")
		}
		return fail(exitUnavailable, "Error:\nNo listener for {0} {1} is active on node {2}. Found listeners for the following {0}s: {3}",
			kind, c.args[0], c.broker.Node, strings.Trim(findings.text(kind+"s"), "[]"))
	}
}

func (c *call) listeners() ([]listener, error) {
	o, err := c.overview()
	return listenersOn(o.Listeners, c.broker.Node), err
}

func checkPortConnectivity(c *call) error {
	listeners, err := c.listeners()
	if err != nil {
		return err
	}
	slices.SortStableFunc(listeners, func(a, b listener) int { return a.Port - b.Port })
	ports := each(listeners, func(l listener) string { return strconv.Itoa(l.Port) })
	for i, l := range listeners {
		host := strings.Trim(l.Address, "[]")
		if net.ParseIP(host).IsUnspecified() {
			host = "localhost"
		}
		address := net.JoinHostPort(cmp.Or(c.options["address"], c.client.Host(), host), ports[i])
		c.announce("Will connect to {0}", address)
		conn, err := new(net.Dialer).DialContext(c.ctx, "tcp", address)
		if err != nil {
			return fail(exitUnavailable, "Error:\nConnection to a listener of node {0} failed: {1}", c.broker.Node, err.Error())
		}
		_ = conn.Close() // nothing was written
	}
	return c.pass("Successfully connected to ports {0} on node {node}", strings.Join(slices.Compact(ports), ", "))
}
