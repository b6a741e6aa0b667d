package ctl

import (
	"encoding/json"
	"slices"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

var valueColumn = column{"value", "value", format.Document}

var parameterCommands = []command{
	{
		name: "set_parameter", params: "<component> <name> <value>", inVhost: true, summary: "Set a parameter to a JSON value",
		banner: `Setting runtime parameter "{1}" for component "{0}" to "{2}" in vhost "{vhost}" ...`,
		run: func(c *call) error {
			return c.setParameter(c.args[2], "parameters", c.args[0], c.vhost(), c.args[1])
		},
	},
	{
		name: "clear_parameter", params: "<component> <name>", inVhost: true, summary: "Delete a parameter",
		banner: `Clearing runtime parameter "{1}" for component "{0}" on vhost "{vhost}" ...`,
		run:    func(c *call) error { return c.clearParameter("parameters", c.args[0], c.vhost(), c.args[1]) },
	},
	{
		name: "list_parameters", inVhost: true, summary: "List the parameters of a virtual host",
		banner: `Listing runtime parameters for vhost "{vhost}" ...`, run: listParameters,
	},
	{
		name: "set_global_parameter", params: "<name> <value>", summary: "Set a global parameter to a JSON value",
		banner: `Setting global runtime parameter "{0}" to "{1}" ...`,
		run:    func(c *call) error { return c.setParameter(c.args[1], "global-parameters", c.args[0]) },
	},
	{
		name: "clear_global_parameter", params: "<name>", summary: "Delete a global parameter",
		banner: `Clearing global runtime parameter "{0}" ...`,
		run:    func(c *call) error { return c.clearParameter("global-parameters", c.args[0]) },
	},
	{
		name: "list_global_parameters", summary: "List global parameters",
		banner: "Listing global runtime parameters ...",
		run:    func(c *call) error { return c.list(append(plain("name"), valueColumn), "global-parameters") },
	},
	{
		name: "set_cluster_name", params: "<name>", summary: "Set the name that clients are told",
		banner: "Setting cluster name to {0} ...",
		run:    func(c *call) error { return api.Put(c.ctx, c.client, api.Path{"cluster-name"}, named{c.args[0]}) },
	},
}

func parseDocument[T any](text string) (document T, err error) {
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		return document, fail(exitUnavailable, "Error:\nCould not parse JSON document: {0}", err.Error())
	}
	return document, nil
}

func (c *call) setParameter(text string, path ...string) error {
	value, err := parseDocument[json.RawMessage](text)
	if err != nil {
		return err
	}
	return api.Put(c.ctx, c.client, path, fields{"value": value})
}

func noSuchParameter() error { return fail(exitUnavailable, "Error:\nParameter does not exist") }

func (c *call) clearParameter(path ...string) error {
	if err := c.delete(path...); !api.NotFound(err) {
		return err
	}
	return noSuchParameter()
}

// listParameters filters here, since the API lists by vhost only within a component.
func listParameters(c *call) error {
	columns := append(plain("component name"), valueColumn)
	parameters, err := c.fetch(api.Path{"parameters"}, columns, "vhost")
	if err != nil {
		return err
	}
	parameters = slices.DeleteFunc(parameters, func(p fields) bool { return p.text("vhost") != c.vhost() })
	if len(parameters) == 0 && c.lacks("vhosts", c.vhost()) {
		return noSuchVhost(c.vhost())
	}
	c.table(columns, parameters)
	return nil
}
