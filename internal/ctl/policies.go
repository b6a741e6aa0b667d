package ctl

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

var policyOptions = []option{
	{"priority", "", "<number>", "of the policies that match, the highest applies (default 0)"},
	{"apply-to", "", "<kind>", "queues, classic_queues, quorum_queues, streams, exchanges or all (default all)"},
}

var policyColumns = slices.Concat(plain("vhost name pattern apply-to"),
	[]column{{"definition", "definition", format.Document}}, plain("priority"))

var policyCommands = []command{
	{
		name: "set_policy", params: "<name> <pattern> <definition>", options: policyOptions, inVhost: true,
		summary: "Create or replace a policy",
		run:     func(c *call) error { return c.setPolicy("policies", "policy") },
	},
	{
		name: "clear_policy", params: "<name>", inVhost: true, summary: "Delete a policy",
		banner: `Clearing policy "{0}" on vhost "{vhost}" ...`,
		run:    func(c *call) error { return c.clearParameter("policies", c.vhost(), c.args[0]) },
	},
	{
		name: "list_policies", inVhost: true, summary: "List policies",
		banner: `Listing policies for vhost "{vhost}" ...`,
		run:    func(c *call) error { return c.list(policyColumns, "policies", c.vhost()) },
	},
	{
		name: "set_operator_policy", params: "<name> <pattern> <definition>", options: policyOptions, inVhost: true,
		summary: "Create or replace an operator policy",
		run:     func(c *call) error { return c.setPolicy("operator-policies", "operator policy override") },
	},
	{
		name: "clear_operator_policy", params: "<name>", inVhost: true, summary: "Delete an operator policy",
		banner: `Clearing operator policy "{0}" on vhost "{vhost}" ...`,
		run:    func(c *call) error { return c.clearParameter("operator-policies", c.vhost(), c.args[0]) },
	},
	{
		name: "list_operator_policies", inVhost: true, summary: "List operator policies",
		banner: `Listing operator policy overrides for vhost "{vhost}" ...`,
		run:    func(c *call) error { return c.list(policyColumns, "operator-policies", c.vhost()) },
	},
}

type policy struct {
	Pattern    string          `json:"pattern"`
	Definition json.RawMessage `json:"definition"`
	Priority   int             `json:"priority"`
	ApplyTo    string          `json:"apply-to"`
}

func (c *call) setPolicy(collection, noun string) error {
	priority, err := c.number("priority", 0, math.MinInt)
	if err != nil {
		return err
	}
	c.announce("Setting "+noun+` "{0}" for pattern "{1}" to "{2}" with priority "{3}" for vhost "{vhost}" ...`,
		c.args[0], c.args[1], c.args[2], strconv.Itoa(priority))
	definition, err := parseDocument[json.RawMessage](c.args[2])
	if err != nil {
		return err
	}
	return api.Put(c.ctx, c.client, api.Path{collection, c.vhost(), c.args[0]},
		policy{c.args[1], definition, priority, cmp.Or(c.options["apply-to"], "all")})
}
