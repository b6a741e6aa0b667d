package ctl

import (
	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
	"github.com/kancilmq/kancil/internal/settings"
)

var streamCommands = []command{
	{
		name: "add_super_stream", params: "<name>", inVhost: true, summary: "Create a stream in partitions", run: addSuperStream,
		options: []option{
			{"partitions", "", "<number>", "how many (default 3)"},
			{"binding-keys", "", "<keys>", "instead, a partition for each of these keys, parted by commas"},
			{"max-age", "", "<age>", "keep messages this long: 7D, or ISO 8601's P7D"},
			{"max-length-bytes", "", "<size>", "keep this much in each partition, such as 20GB"},
			{"stream-max-segment-size-bytes", "", "<size>", "is declared, and has no effect"},
			{"leader-locator", "", "<locator>", "has no effect"},
			{"initial-cluster-size", "", "<number>", "has no effect"},
		},
		banner: "Adding super stream '{0}' in vhost '{vhost}' ...",
	},
	{
		name: "delete_super_stream", params: "<name>", inVhost: true, summary: "Delete a super stream with its partitions",
		banner: "Deleting super stream '{0}' in vhost '{vhost}' ...", run: deleteSuperStream,
	},
	{
		name: "list_stream_groups", params: "<queue>", inVhost: true, summary: "List the consumer groups of a stream or a super stream",
		banner: "Listing groups of stream '{0}' in vhost '{vhost}' ...", run: listStreamGroups,
	},
	{
		name: "seek_stream_group", params: "<queue> <group> <offset>", inVhost: true,
		summary: "Move or make a group: at an offset, first, last, next, an age or an RFC 3339 time",
		banner:  "Moving group '{1}' of stream '{0}' in vhost '{vhost}' to {2} ...", run: seekStreamGroup,
	},
	{
		name: "delete_stream_group", params: "<queue> <group>", inVhost: true, summary: "Delete a group, and cancel its members",
		banner: "Deleting group '{1}' of stream '{0}' in vhost '{vhost}' ...", run: deleteStreamGroup,
	},
}

// streams returns the stream that the first argument names, or a super stream's partitions.
func (c *call) streams() ([]string, error) {
	queue, err := api.Get[fields](c.ctx, c.client, api.Path{"queues", c.vhost(), c.args[0]}, "type")
	if api.NotFound(err) {
		partitions, found, err := c.partitions()
		if err == nil && !found {
			err = c.missing("stream")
		}
		return partitions, err
	}
	if err == nil && queue.text("type") != string(settings.Stream) {
		err = fail(exitData, "Error:\nQueue '{0}' is not a stream", c.args[0])
	}
	return c.args[:1], err
}

func (c *call) missing(noun string) error {
	if c.lacks("vhosts", c.vhost()) {
		return noSuchVhost(c.vhost())
	}
	return fail(exitData, "Error:\nThere is no "+noun+" '{0}' in vhost '{1}'", c.args[0], c.vhost())
}

var groupColumns = append(plain("stream name offset lag pending"), column{"members", "members", format.Count})

func listStreamGroups(c *call) error {
	streams, err := c.streams()
	if err != nil {
		return err
	}
	var all []fields
	for _, stream := range streams {
		groups, err := c.fetch(api.Path{"queues", c.vhost(), stream, "groups"}, groupColumns[1:])
		if err != nil {
			return err
		}
		for _, group := range groups {
			group["stream"] = format.JSON(stream)
		}
		all = append(all, groups...)
	}
	c.table(groupColumns, all)
	return nil
}

func seekStreamGroup(c *call) error {
	if _, err := settings.ParsePosition(c.args[2]); err != nil {
		return badArgument("{0}", err.Error())
	}
	streams, err := c.streams()
	for i := 0; err == nil && i < len(streams); i++ {
		err = api.Put(c.ctx, c.client, api.Path{"queues", c.vhost(), streams[i], "groups", c.args[1]}, fields{"offset": format.JSON(c.args[2])})
	}
	return err
}

func deleteStreamGroup(c *call) error {
	streams, err := c.streams()
	if err != nil {
		return err
	}
	found := false
	for _, stream := range streams {
		err := c.delete("queues", c.vhost(), stream, "groups", c.args[1])
		if err != nil && !api.NotFound(err) {
			return err
		}
		found = found || err == nil
	}
	if !found {
		return fail(exitData, "Error:\nStream '{0}' has no group '{1}'", c.args...)
	}
	return nil
}
