package ctl

import (
	"net/http"

	"github.com/kancilmq/kancil/internal/ctl/api"
)

var permissionCommands = []command{
	{
		name: "set_permissions", params: "<user> <configure> <write> <read>", inVhost: true,
		summary: "Set the patterns of the names that a user may configure, write to and read",
		banner:  `Setting permissions for user "{0}" in vhost "{vhost}" ...`,
		run:     func(c *call) error { return c.setPermissions(c.vhost()) },
	},
	{
		name: "set_permissions_globally", params: "<user> <configure> <write> <read>",
		summary: "Set a user's permissions in every virtual host that exists now",
		banner:  `Setting permissions for user "{0}" in all virtual hosts ...`, run: setPermissionsGlobally,
	},
	{
		name: "clear_permissions", params: "<user>", inVhost: true, summary: "Shut a user out of a virtual host",
		banner: `Clearing permissions for user "{0}" in vhost "{vhost}" ...`,
		run:    func(c *call) error { return c.revoke("permissions", c.vhost(), c.args[0]) },
	},
	{
		name: "list_permissions", inVhost: true, summary: "List the permissions in a virtual host",
		banner: `Listing permissions for vhost "{vhost}" ...`,
		run: func(c *call) error {
			return c.list(plain("user configure write read"), "vhosts", c.vhost(), "permissions")
		},
	},
	{
		name: "list_user_permissions", params: "<user>", summary: "List a user's permissions",
		banner: `Listing permissions for user "{0}" ...`,
		run:    func(c *call) error { return c.listOfUser("permissions", "vhost configure write read") },
	},
	{
		name: "set_topic_permissions", params: "<user> <exchange> <write> <read>", inVhost: true,
		summary: "Set the patterns of the keys that a user may publish and bind with on a topic exchange",
		banner:  `Setting topic permissions on "{1}" for user "{0}" in vhost "{vhost}" ...`,
		run: func(c *call) error {
			return c.grant("topic-permissions", c.vhost(), permission{Exchange: &c.args[1], Write: c.args[2], Read: c.args[3]})
		},
	},
	{
		name: "clear_topic_permissions", params: "<user> [<exchange>]", inVhost: true,
		summary: "Remove a user's topic permissions, on one exchange or all", run: clearTopicPermissions,
	},
	{
		name: "list_topic_permissions", inVhost: true, summary: "List the topic permissions in a virtual host",
		banner: `Listing topic permissions for vhost "{vhost}" ...`,
		run: func(c *call) error {
			return c.list(plain("user exchange write read"), "vhosts", c.vhost(), "topic-permissions")
		},
	},
	{
		name: "list_user_topic_permissions", params: "<user>", summary: "List a user's topic permissions",
		banner: `Listing topic permissions for user "{0}" ...`,
		run: func(c *call) error {
			if !c.has("table-headers") { // rabbitmqctl gives this one list no header
				c.options["no-table-headers"] = ""
			}
			return c.listOfUser("topic-permissions", "vhost exchange write read")
		},
	},
}

// permission has Configure, or Exchange if it is a topic permission.
type permission struct {
	Configure *string `json:"configure,omitempty"`
	Exchange  *string `json:"exchange,omitempty"`
	Write     string  `json:"write"`
	Read      string  `json:"read"`
}

func (c *call) setPermissions(vhost string) error {
	return c.grant("permissions", vhost, permission{Configure: &c.args[1], Write: c.args[2], Read: c.args[3]})
}

func (c *call) grant(collection, vhost string, p permission) error {
	name := c.args[0]
	err := api.Put(c.ctx, c.client, api.Path{collection, vhost, name}, p)
	switch {
	case !api.Refused(err, http.StatusBadRequest, http.StatusNotFound):
		return err
	case c.lacks("users", name):
		return fail(exitNoUser, "Error:\nUser {0} does not exist", name)
	case c.lacks("vhosts", vhost):
		return fail(exitUnavailable, "Error:\nVirtual host {0} does not exist", vhost)
	}
	return err
}

func setPermissionsGlobally(c *call) error {
	vhosts, err := api.Get[[]named](c.ctx, c.client, api.Path{"vhosts"}, "name")
	if err != nil {
		return err
	}
	for _, vhost := range vhosts {
		if err := c.setPermissions(vhost.Name); err != nil {
			return err
		}
	}
	return nil
}

// revoke succeeds if there was nothing to revoke, but not in a misspelt vhost.
func (c *call) revoke(path ...string) error {
	if err := c.delete(path...); !api.NotFound(err) || c.lacks("vhosts", c.vhost()) {
		return err
	}
	return nil
}

func clearTopicPermissions(c *call) error {
	if len(c.args) > 1 {
		c.announce(`Clearing topic permissions on "{1}" for user "{0}" in vhost "{vhost}" ...`)
	} else {
		c.announce(`Clearing topic permissions for user "{0}" in vhost "{vhost}" ...`)
	}
	return c.revoke(append([]string{"topic-permissions", c.vhost()}, c.args...)...)
}

func (c *call) listOfUser(collection, columns string) error {
	if err := c.list(plain(columns), "users", c.args[0], collection); !api.NotFound(err) {
		return err
	}
	return noSuchUser(exitUnavailable, c.args[0])
}
