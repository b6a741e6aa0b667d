package ctl

import (
	"slices"
	"strings"
	"time"
)

// command is a row of a tool's table.
type command struct {
	name string
	// params is the syntax of the arguments, from which their number is checked
	// and they are completed: "<user> [<tag>...]".
	params  string
	options []option
	columns []column // what a <column> may be
	summary string
	// banner is announced before run; see call.expand for its placeholders.
	banner  string
	timeout time.Duration // without --timeout; 0 is none
	inVhost bool          // acts in the vhost that -p names
	offline bool          // needs no broker
	waits   bool          // the broker need not be there yet
	run     func(*call) error
}

// option is a flag, which takes a value if value names one.
type option struct {
	long, short string
	value       string
	summary     string
}

var globalOptions = []option{
	{"data-dir", "", "<folder>", "reach the broker that runs in this folder (default $KANCIL_DATA_DIR, or the per-user folder)"},
	{"url", "", "<url>", "reach the broker at http[s]://USER:PASSWORD@HOST:PORT (default $KANCIL_URL)"},
	{"vhost", "p", "<vhost>", "act in this virtual host (default /)"},
	{"quiet", "q", "", "leave out informational lines"},
	{"silent", "s", "", "leave out informational lines and table headers"},
	{"no-table-headers", "", "", "leave out table headers"},
	{"table-headers", "", "", "show table headers, which is the default"},
	{"formatter", "", "<formatter>", "table, json, csv or pretty_table"},
	{"timeout", "t", "<seconds>", "give up after this long"},
	{"node", "n", "<node>", "refuse to act unless the broker reached is this node, or is on its host"},
	{"longnames", "l", "", "has no effect"},
	{"erlang-cookie", "", "<cookie>", "has no effect"},
	{"help", "?", "", "show help"},
}

func findOption(options []option, word string) (option, bool) {
	i := slices.IndexFunc(options, func(o option) bool {
		return word == "--"+o.long || (o.short != "" && word == "-"+o.short)
	})
	if i < 0 {
		return option{}, false
	}
	return options[i], true
}

// param returns the name of the argument at index, or "" if there is none.
func (c *command) param(index int) string {
	params := strings.Fields(c.params)
	if strings.Contains(c.params, "...") {
		index = min(index, len(params)-1)
	}
	if index >= len(params) {
		return ""
	}
	return strings.Trim(params[index], "[<>].")
}

func (c *command) requiredCount() int {
	return len(strings.Fields(c.params)) - strings.Count(c.params, "[")
}

func (c *command) takesPassword() bool { return strings.Contains(c.params, "<password>") }
