package ctl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// help describes a command, or the tool if c is nil.
func (t Tool) help(c *command) []string {
	if c != nil {
		return append(c.help(t.name), "", "See '"+t.name+" help' for the options of every command.")
	}
	lines := []string{"Usage", "", t.name + " [<options>] <command> [<arguments>]"}
	for _, g := range t.groups {
		lines = append(lines, "", g.title+":", "")
		for _, c := range g.commands {
			lines = append(lines, fmt.Sprintf("   %-34s%s", c.name, c.summary))
		}
	}
	lines = append(append(lines, "", "Options:", ""), describeOptions(globalOptions)...)
	return append(lines, "", "See '"+t.name+" help <command>' for a command's arguments.")
}

func (c *command) help(tool string) []string {
	syntax := tool + " " + c.name
	if c.inVhost {
		syntax += " [--vhost <vhost>]"
	}
	for _, o := range c.options {
		syntax += " [" + strings.TrimSpace("--"+o.long+" "+o.value) + "]"
	}
	lines := []string{"Usage", "", strings.TrimSpace(syntax + " " + c.params), "", c.summary + "."}
	if len(c.options) > 0 {
		lines = append(append(lines, ""), describeOptions(c.options)...)
	}
	if c.param(0) == "column" {
		lines = append(lines, "", "Columns: "+strings.Join(columnNames(c.columns), ", "))
	}
	return lines
}

func describeOptions(options []option) (lines []string) {
	for _, o := range options {
		syntax := "--" + o.long + " " + o.value
		if o.short != "" {
			syntax = "-" + o.short + ", " + syntax
		}
		lines = append(lines, fmt.Sprintf("   %-34s%s", syntax, o.summary))
	}
	return lines
}

func (t Tool) unknownCommand(name string) error {
	// Cobra knows how to find near misses.
	finder := &cobra.Command{SuggestionsMinimumDistance: 2}
	for _, c := range t.commands() {
		finder.AddCommand(&cobra.Command{Use: c.name, Run: func(*cobra.Command, []string) {}})
	}
	if near := finder.SuggestionsFor(name); len(near) > 0 {
		excess := func(other string) int { return max(len(other)-len(name), len(name)-len(other)) }
		nearest := slices.MinFunc(near, func(a, b string) int { return excess(a) - excess(b) })
		return fail(exitUsage, "Command '{0}' not found.\nDid you mean '{1}'?", name, nearest)
	}
	return fail(exitUsage, "Command '{0}' not found.\nSee '{1} help' for the commands.", name, t.name)
}
