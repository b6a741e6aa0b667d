package ctl

import (
	"slices"

	"github.com/kancilmq/kancil/internal/ctl/api"
)

var linkCommands = []command{
	{
		name: "shovel_status", summary: "List the shovels of all virtual hosts",
		banner: "Listing shovels ...",
		run: func(c *call) error {
			return c.list(plain("vhost name state node src_uri src_queue src_exchange dest_uri dest_queue dest_exchange forwarded pending reason"), "shovels")
		},
	},
	{
		name: "restart_shovel", params: "<name>", inVhost: true, summary: "Have a shovel connect anew",
		banner: `Restarting dynamic shovel "{0}" in virtual host "{vhost}" ...`,
		run:    func(c *call) error { return c.actOnShovel("restart") },
	},
	{
		name: "delete_shovel", params: "<name>", inVhost: true, summary: "Delete a shovel",
		banner: `Deleting shovel "{0}" in virtual host "{vhost}" ...`,
		run:    func(c *call) error { return c.actOnShovel() },
	},
	{
		name: "federation_status", summary: "List the federation links of all virtual hosts",
		options: []option{{"only-down", "", "", "only those that have failed"}},
		banner:  "Listing federation links ...", run: listFederationLinks,
	},
	{
		name: "restart_federation_link", params: "<link_id>", summary: "Have a federation link connect anew",
		banner: "Restarting federation link {0} ...", run: restartFederationLink,
	},
}

func (c *call) actOnShovel(action ...string) error {
	if err := c.delete(append([]string{"shovels", "vhost", c.vhost(), c.args[0]}, action...)...); !api.NotFound(err) {
		return err
	}
	return fail(exitSoftware, "Error:\nShovel with name '{0}' was not found in virtual host '{1}'", c.args[0], c.vhost())
}

func listFederationLinks(c *call) error {
	columns := plain("id vhost type exchange queue upstream status node uri forwarded pending error")
	if c.has("only-down") {
		return c.list(columns, "federation-links", "state", "down")
	}
	return c.list(columns, "federation-links")
}

func restartFederationLink(c *call) error {
	links, err := c.fetch(api.Path{"federation-links"}, plain("id vhost node"))
	if err != nil {
		return err
	}
	i := slices.IndexFunc(links, func(l fields) bool { return l.text("id") == c.args[0] })
	if i < 0 {
		return fail(exitSoftware, "Error:\nLink with the given ID was not found")
	}
	return c.delete("federation-links", "vhost", links[i].text("vhost"), c.args[0], links[i].text("node"), "restart")
}
