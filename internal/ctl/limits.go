package ctl

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

var limitCommands = []command{
	{
		name: "set_vhost_limits", params: "<definition>", inVhost: true,
		summary: `Replace a virtual host's limits, as in {"max-connections": 100, "max-queues": 500}`,
		banner:  `Setting vhost limits to "{0}" for vhost "{vhost}" ...`, run: setVhostLimits,
	},
	{
		name: "clear_vhost_limits", inVhost: true, summary: "Remove a virtual host's limits",
		banner: `Clearing vhost "{vhost}" limits ...`, run: clearVhostLimits,
	},
	{
		name: "list_vhost_limits", inVhost: true, options: []option{{"global", "", "", "of every virtual host"}},
		summary: "Show a virtual host's limits",
		run:     func(c *call) error { return c.listLimits(limited{"vhost", c.vhost()}) },
	},
	{
		name: "set_user_limits", params: "<user> <definition>",
		summary: `Set a user's limits, as in {"max-connections": 10, "max-channels": 100}`,
		banner:  `Setting user limits to "{1}" for user "{0}" ...`,
		run: func(c *call) error {
			_, _, err := c.setLimits(limited{"user", c.args[0]}, c.args[1])
			return err
		},
	},
	{
		name: "clear_user_limits", params: "<user> <limit>",
		summary: "Remove a user's max-connections, max-channels or all", run: clearUserLimits,
	},
	{
		name: "list_user_limits", summary: "Show a user's limits",
		options: []option{{"user", "", "<user>", "of this user (default guest)"}, {"global", "", "", "of every user"}},
		run:     func(c *call) error { return c.listLimits(limited{"user", *cmp.Or(c.given("user"), new("guest"))}) },
	},
}

// limited is a user or a vhost.
type limited struct{ kind, name string }

func (l limited) path(limit ...string) api.Path {
	return append(api.Path{l.kind + "-limits", l.name}, limit...)
}

type limits map[string]int64

func (l limits) names() []string { return slices.Sorted(maps.Keys(l)) }

func (c *call) limitsOf(owner limited) (limits, error) {
	entries, err := api.Get[[]struct{ Value limits }](c.ctx, c.client, owner.path())
	if api.NotFound(err) && owner.kind == "user" {
		return nil, noSuchUser(exitUnavailable, owner.name)
	}
	all := limits{}
	for _, entry := range entries {
		maps.Copy(all, entry.Value)
	}
	return all, err
}

func (c *call) setLimits(owner limited, definition string) (before, wanted limits, err error) {
	if wanted, err = parseDocument[limits](definition); err != nil {
		return nil, nil, err
	}
	if before, err = c.limitsOf(owner); err != nil {
		return nil, nil, err
	}
	for _, name := range wanted.names() {
		if err := api.Put(c.ctx, c.client, owner.path(name), fields{"value": format.JSON(wanted[name])}); err != nil {
			return nil, nil, err
		}
	}
	return before, wanted, nil
}

func (c *call) removeLimits(owner limited, names []string) error {
	for _, name := range names {
		if err := c.ensureGone(owner.path(name)...); err != nil {
			return err
		}
	}
	return nil
}

// setVhostLimits removes the limits that are not named, which set_user_limits does not.
func setVhostLimits(c *call) error {
	owner := limited{"vhost", c.vhost()}
	stale, wanted, err := c.setLimits(owner, c.args[0])
	if err != nil {
		return err
	}
	for name := range wanted {
		delete(stale, name)
	}
	return c.removeLimits(owner, stale.names())
}

func clearVhostLimits(c *call) error {
	owner := limited{"vhost", c.vhost()}
	current, err := c.limitsOf(owner)
	if err != nil {
		return err
	}
	if len(current) == 0 {
		return noSuchParameter()
	}
	return c.removeLimits(owner, current.names())
}

func clearUserLimits(c *call) error {
	owner, all := limited{"user", c.args[0]}, c.args[1] == "all"
	if all {
		c.announce(`Clearing all limits for user "{0}" ...`)
	} else {
		c.announce(`Clearing "{1}" limit for user "{0}" ...`)
	}
	current, err := c.limitsOf(owner)
	if err != nil {
		return err
	}
	return c.removeLimits(owner, slices.DeleteFunc(current.names(), func(name string) bool { return !all && name != c.args[1] }))
}

func (c *call) listLimits(owner limited) error {
	if c.has("global") {
		c.announce("Listing limits for all {0}s ...", owner.kind)
		return c.list(append(plain(owner.kind), column{"limits", "value", format.Document}), owner.kind+"-limits")
	}
	c.announce(`Listing limits for {0} "{1}" ...`, owner.kind, owner.name)
	current, err := c.limitsOf(owner)
	if err != nil {
		return err
	}
	text := string(format.JSON(current))
	if len(current) == 0 && owner.kind == "vhost" && !c.json() {
		text = ""
	}
	c.succeed(fields{"value": format.JSON(text)}, text)
	return nil
}
