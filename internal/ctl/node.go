package ctl

import (
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/ctl/api"
)

const pollInterval = 50 * time.Millisecond

var nodeCommands = []command{
	{name: "await_startup", summary: "Wait until the broker takes clients", waits: true, timeout: 5 * time.Minute, run: awaitStartup},
	{
		name: "wait", params: "[<pidfile>]", options: []option{{"pid", "P", "<pid>", "has no effect"}},
		summary: "The same as await_startup; the pid file is not read", waits: true, timeout: 5 * time.Minute, run: awaitStartup,
	},
	{
		name: "shutdown", summary: "Stop the broker, and wait until it has stopped", timeout: 2 * time.Minute,
		options: []option{{"no-wait", "", "", "return once the broker has been told"}, {"wait", "", "", "wait, which is the default"}},
		banner:  "Shutting down {product} node {node} ...", run: shutdown,
	},
	{
		name: "stop", params: "[<pidfile>]", summary: "The same as shutdown; the pid file is not read", timeout: 2 * time.Minute,
		banner: "Stopping and halting node {node} ...", run: shutdown,
	},
}

// identity is the part of the overview that banners need.
type identity struct {
	Node    string `json:"node"`
	Product string `json:"product_name"`
}

// identify asks who the broker is, and so finds out early that there is none.
func (c *call) identify() (err error) {
	if c.broker, err = api.Get[identity](c.ctx, c.client, api.Path{"overview"}, "node", "product_name"); err != nil {
		return err
	}
	hostname, _ := os.Hostname() // without one, the other names still count
	wanted := c.options["node"]
	anotherMember := wanted != "" && wanted != c.broker.Node && c.client.Call(c.ctx, http.MethodGet, api.Path{"nodes", wanted}) == nil
	if anotherMember || !namesNode(wanted, c.broker.Node, c.client.Host(), hostname) {
		return fail(exitUnavailable, "Error: unable to perform an operation on node '{0}', since the broker reached is '{1}'. "+
			"Name another broker with --url or --data-dir.", wanted, c.broker.Node)
	}
	return nil
}

// namesNode reports whether -n can mean the broker that was reached. Scripts say
// rabbit@HOST whatever that broker is called, so only the host counts; but a
// command that was meant for another host must not act on this one.
func namesNode(wanted, node, urlHost, hostname string) bool {
	_, host, hasHost := strings.Cut(wanted, "@")
	_, nodeHost, _ := strings.Cut(node, "@")
	hosts := []string{nodeHost, urlHost}
	if slices.Contains([]string{"", "localhost", "127.0.0.1", "::1"}, urlHost) {
		hosts = append(hosts, "localhost", "127.0.0.1", hostname)
	}
	host = strings.ToLower(host)
	return !hasHost || slices.ContainsFunc(hosts, func(known string) bool {
		known = strings.ToLower(known) // either may be the other's short name
		return known != "" && (strings.HasPrefix(host+".", known+".") || strings.HasPrefix(known, host+"."))
	})
}

func (c *call) sleep(duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
}

// await polls until a check finds nothing lacking. A timeout says what last was.
func (c *call) await(check func() (lacking string, err error)) error {
	for last := ""; ; {
		lacking, err := check()
		if api.Absent(err) {
			lacking = err.Error()
		}
		if lacking != "" {
			last = lacking
			if err = c.sleep(pollInterval); err == nil {
				continue
			}
		}
		if last != "" && errors.Is(err, context.DeadlineExceeded) {
			return fail(exitTimeout, "{0}\n{1}", c.classify(err).text, last)
		}
		return err
	}
}

// refusal returns why the node takes no clients, or "" if it does.
func (c *call) refusal() (string, error) {
	findings, err := c.probe("ready-to-serve-clients")
	if api.NotFound(err) { // an older RabbitMQ, which answers only once it does
		return "", nil
	}
	return findings.text("reason"), err
}

func awaitStartup(c *call) error {
	return c.await(func() (string, error) {
		// A node that is joining has no users yet, and this check needs no login.
		if refusal, err := c.refusal(); refusal != "" || err != nil {
			return refusal, err
		}
		return "", c.identify()
	})
}

func shutdown(c *call) error {
	if err := c.client.Call(c.ctx, http.MethodPost, api.Path{"shutdown"}); err != nil || c.has("no-wait") {
		return err
	}
	c.client.Close() // a graceful stop need not wait for this connection
	for !c.client.Gone(c.ctx) {
		if err := c.sleep(pollInterval); err != nil {
			return err
		}
	}
	c.announce("{product} node {node} successfully shut down")
	return nil
}
