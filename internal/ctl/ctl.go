// Package ctl is rabbitmqctl, rabbitmq-diagnostics, rabbitmq-upgrade and
// rabbitmq-plugins, as clients of the management API. Each command is a row of a table.
//
// Invariant: what a user or a broker supplied is written only through fill or
// package format, so it stays text; and a password is never written.
package ctl

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/kancilmq/kancil/internal/ctl/api"
)

// Tool is one of RabbitMQ's command line tools.
type Tool struct {
	name   string
	groups []group
}

// group is a heading of the help, and its commands.
type group struct {
	title    string
	commands []command
}

var controlGroups = []group{
	{"Nodes", nodeCommands},
	{"Cluster", clusterCommands},
	{"Users", userCommands},
	{"Virtual hosts", vhostCommands},
	{"Permissions", permissionCommands},
	{"Policies", policyCommands},
	{"Parameters", parameterCommands},
	{"Shovels and federation", linkCommands},
	{"Limits", limitCommands},
	{"Queues", queueCommands},
	{"Streams", streamCommands},
	{"Connections", connectionCommands},
	{"Definitions", definitionCommands},
	{"Status", statusCommands},
}

// Control returns rabbitmqctl, which calls itself name in its messages.
func Control(name string) Tool {
	return Tool{name, slices.Concat(controlGroups, []group{{"Health checks", checkCommands}})}
}

// Linked returns the tool that a program of this name acts as.
func Linked(program string) (Tool, bool) {
	program = program[strings.LastIndexAny(program, `/\`)+1:]
	switch name := strings.TrimSuffix(strings.ToLower(program), ".exe"); name {
	case "rabbitmqctl":
		return Control(name), true
	case "rabbitmq-diagnostics":
		lists := slices.DeleteFunc(Control(name).commands(), func(c command) bool { return !strings.HasPrefix(c.name, "list_") })
		return Tool{name, []group{{"Health checks", checkCommands}, {"Status", statusCommands}, {"Lists", lists}}}, true
	case "rabbitmq-upgrade":
		return Tool{name, []group{{"Maintenance", []command{drainCommand, reviveCommand}}}}, true
	case "rabbitmq-plugins":
		return Tool{name, []group{{"Plugins", pluginCommands}}}, true
	}
	return Tool{}, false
}

func (t Tool) commands() (all []command) {
	for _, g := range t.groups {
		all = append(all, g.commands...)
	}
	return all
}

func (t Tool) find(name string) *command {
	for _, g := range t.groups {
		if i := slices.IndexFunc(g.commands, func(c command) bool { return c.name == name }); i >= 0 {
			return &g.commands[i]
		}
	}
	return nil
}

// Process is what a tool has of the world.
type Process struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Getenv         func(string) string
	Version        string
}

// Run runs the command in args and returns the exit status.
func (t Tool) Run(ctx context.Context, args []string, p Process) int {
	in, err := t.parse(args)
	c := &call{invocation: in, process: p, tool: t.name}
	switch {
	case err != nil:
	case in.help:
		c.print(t.help(in.command)...)
	default:
		err = c.run(ctx)
	}
	if err == nil {
		err = c.writeErr
	}
	if err == nil {
		return 0
	}
	f := c.explain(err)
	if f.text != "" {
		_, _ = io.WriteString(p.Stderr, f.text+"\n") // there is nowhere left to report this
	}
	return int(f.code)
}

func (c *call) run(ctx context.Context) error {
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	c.ctx = ctx
	if !c.command.offline {
		var err error
		if c.client, err = api.Open(c.target(), c.process.Getenv); err != nil {
			return &failure{exitUsage, "Error: " + err.Error()} // it quotes no input
		}
		defer c.client.Close()
	}
	if !c.command.offline && !c.command.waits {
		if err := c.identify(); err != nil {
			return err
		}
	}
	if c.command.banner != "" {
		c.announce(c.command.banner)
	}
	err := c.command.run(c)
	if _, refused := errors.AsType[*api.Refusal](err); refused && c.command.inVhost && c.lacks("vhosts", c.vhost()) {
		return noSuchVhost(c.vhost())
	}
	if err == nil && !c.printed && c.json() {
		c.print(c.outcome("ok", fields{}))
	}
	return err
}
