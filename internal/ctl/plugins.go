package ctl

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kancilmq/kancil/internal/ctl/format"
)

// builtIn are RabbitMQ's plugins whose work Kancil always does.
var builtIn = []string{
	"rabbitmq_auth_mechanism_ssl",
	"rabbitmq_consistent_hash_exchange",
	"rabbitmq_delayed_message_exchange",
	"rabbitmq_exchange_federation",
	"rabbitmq_federation",
	"rabbitmq_federation_management",
	"rabbitmq_federation_prometheus",
	"rabbitmq_management",
	"rabbitmq_management_agent",
	"rabbitmq_message_deduplication",
	"rabbitmq_prometheus",
	"rabbitmq_queue_federation",
	"rabbitmq_random_exchange",
	"rabbitmq_shovel",
	"rabbitmq_shovel_management",
	"rabbitmq_shovel_prometheus",
	"rabbitmq_web_dispatch",
}

// BuiltInPlugins returns the names of those.
func BuiltInPlugins() []string { return slices.Clone(builtIn) }

var (
	pluginModes = []option{{"offline", "", "", "has no effect"}, {"online", "", "", "has no effect"}}
	allPlugins  = option{"all", "", "", "every built-in plugin"}
)

var pluginCommands = []command{
	{
		name: "enable", params: "[<plugin>...]", options: append([]option{allPlugins}, pluginModes...), offline: true,
		summary: "Succeed if the plugins are built in", run: enablePlugins,
	},
	{
		name: "disable", params: "[<plugin>...]", options: append([]option{allPlugins}, pluginModes...), offline: true,
		summary: "Say what to do instead, since what is built in stays", run: disablePlugins,
	},
	{
		name: "is_enabled", params: "<plugin> [<plugin>...]", options: pluginModes, offline: true,
		summary: "Fail unless the plugins are built in", run: arePluginsEnabled,
	},
	{
		name: "list", params: "[<pattern>]", offline: true, summary: "List the built-in plugins", run: listPlugins,
		options: []option{
			{"minimal", "m", "", "show only names"},
			{"verbose", "v", "", "has no effect"},
			{"enabled", "E", "", "has no effect: all are enabled"},
			{"implicitly-enabled", "e", "", "has no effect: all are enabled"},
		},
	},
}

// plugins sorts the plugins named into those that are built in and the rest.
func (c *call) plugins() (present, absent []string, err error) {
	if len(c.args) == 0 && !c.has("all") {
		return nil, nil, c.command.misuse(c.tool, "not enough arguments.")
	}
	if c.has("all") {
		present = slices.Clone(builtIn)
	}
	for _, name := range c.args {
		if slices.Contains(builtIn, name) {
			present = append(present, name)
		} else {
			absent = append(absent, name)
		}
	}
	return present, absent, nil
}

func enablePlugins(c *call) error {
	present, absent, err := c.plugins()
	if err != nil {
		return err
	}
	if len(absent) > 0 {
		return fail(exitSoftware, "Error:\n{:plugins_not_found, [:{0}]}\nKancil loads no plugins; '{1} list' shows what is built in.",
			strings.Join(absent, ", :"), c.tool)
	}
	c.announce("The following plugins are built in, and always enabled:\n  " + strings.Join(present, "\n  "))
	c.announce("Plugin configuration unchanged.")
	return nil
}

// disablePlugins fails for what is built in, so that a script that means to
// close a port does not believe that it has.
func disablePlugins(c *call) error {
	present, _, err := c.plugins()
	if err != nil {
		return err
	}
	if len(present) == 0 {
		c.announce("Plugin configuration unchanged.")
		return nil
	}
	return fail(exitSoftware, "Error:\nWhat is built in cannot be disabled: {0}\n"+
		"To keep the management API or the metrics private, give kancil serve a loopback --http-addr or --metrics-addr. "+
		"The rest does nothing until a client or the configuration asks for it.", strings.Join(present, ", "))
}

func arePluginsEnabled(c *call) error {
	present, absent, err := c.plugins()
	switch {
	case err != nil:
		return err
	case len(absent) > 0:
		return fail(exitUnavailable, "Error:\nPlugin {0} is not enabled. Built in are: {1}", absent[0], strings.Join(builtIn, ", "))
	case len(present) > 1:
		return c.pass("Plugins {0} are enabled", strings.Join(present, ", "))
	}
	return c.pass("Plugin {0} is enabled")
}

func listPlugins(c *call) error {
	text := ".*"
	if len(c.args) > 0 {
		text = c.args[0]
	}
	pattern, err := regexp.Compile(text)
	if err != nil {
		return badArgument("{0}", err.Error())
	}
	c.announce(`Listing plugins with pattern "{0}" ...`, text)
	if !c.has("minimal") {
		c.announce(" Configured: E = enabled\n | Status: * = built in\n |/")
	}
	var lines []string
	objects, version := []fields{}, format.JSON(c.process.Version)
	for _, name := range builtIn {
		if !pattern.MatchString(name) {
			continue
		}
		objects = append(objects, fields{
			"name": format.JSON(name), "enabled": format.JSON("enabled"), "running": format.JSON(true),
			"version": version, "running_version": version,
		})
		if !c.has("minimal") {
			name = fmt.Sprintf("[E*] %-33s %s", name, c.process.Version)
		}
		lines = append(lines, name)
	}
	c.report(fields{"plugins": format.JSON(objects)}, lines...)
	return nil
}
