package ctl

import (
	"github.com/kancilmq/kancil/internal/ctl/api"
)

var vhostOptions = []option{
	{"description", "", "<text>", "what the virtual host is for"},
	{"tags", "", "<tags>", "labels, parted by commas"},
	{"default-queue-type", "", "<type>", "classic, quorum or stream"},
}

var vhostCommands = []command{
	{
		name: "add_vhost", params: "<name>", options: vhostOptions, summary: "Create a virtual host",
		banner: `Adding vhost "{0}" ...`,
		run:    func(c *call) error { return c.putVhost(true) },
	},
	{
		name: "update_vhost_metadata", params: "<vhost>", options: vhostOptions,
		summary: "Change a virtual host's description, tags or default queue type",
		banner:  `Updating metadata of vhost "{0}" ...`,
		run:     func(c *call) error { return c.putVhost(false) },
	},
	{
		name: "delete_vhost", params: "<vhost>", summary: "Delete a virtual host and all that is in it",
		banner: `Deleting vhost "{0}" ...`,
		run: func(c *call) error {
			if err := c.delete("vhosts", c.args[0]); !api.NotFound(err) {
				return err
			}
			return noSuchVhost(c.args[0])
		},
	},
	{
		name: "list_vhosts", params: "[<column>...]", summary: "List virtual hosts",
		columns: plain("name description tags default_queue_type tracing protected_from_deletion cluster_state"),
		banner:  "Listing vhosts ...", run: lister("vhosts", "name"),
	},
}

type vhostMetadata struct {
	Description      string   `json:"description"`
	Tags             []string `json:"tags,omitzero"`
	DefaultQueueType string   `json:"default_queue_type,omitempty"`
}

// putVhost reads the vhost first, because PUT resets what is left out.
func (c *call) putVhost(mayCreate bool) error {
	path := api.Path{"vhosts", c.args[0]}
	old, err := api.Get[struct {
		vhostMetadata
		InheritsType bool `json:"inherits_queue_type"`
	}](c.ctx, c.client, path)
	switch {
	case api.NotFound(err) && !mayCreate:
		return noSuchVhost(c.args[0])
	case err != nil && !api.NotFound(err):
		return err
	}
	v := old.vhostMetadata
	if old.InheritsType {
		v.DefaultQueueType = ""
	}
	if c.has("description") {
		v.Description = c.options["description"]
	}
	if c.has("tags") {
		v.Tags = splitList(c.options["tags"])
	}
	if c.has("default-queue-type") {
		v.DefaultQueueType = c.options["default-queue-type"]
	}
	return api.Put(c.ctx, c.client, path, v)
}
