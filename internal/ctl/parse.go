package ctl

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

// invocation is a parsed command line.
type invocation struct {
	command   *command // nil only for the tool's own help
	args      []string
	options   map[string]string // by long name
	help      bool
	formatter format.Formatter
	timeout   time.Duration
}

func (in *invocation) has(option string) bool {
	_, given := in.options[option]
	return given
}

// given returns an option's value, or nil.
func (in *invocation) given(option string) *string {
	if value, given := in.options[option]; given {
		return &value
	}
	return nil
}

// vhost keeps an empty -p, as from an unset variable, from meaning "/".
func (in *invocation) vhost() string { return *cmp.Or(in.given("vhost"), new("/")) }

func (in *invocation) target() api.Flags {
	return api.Flags{URL: in.given("url"), DataDir: in.given("data-dir")}
}

// scanned is a command line split into options and other words.
type scanned struct {
	words   []string
	options map[string]string
	unknown []string
	pending *option // came last, without its value
}

// scan is not pflag's, which would read a negative number as flags, and a
// password such as -pw as a vhost.
func scan(args []string, known []option) scanned {
	s := scanned{options: map[string]string{}}
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		o, found := findOption(known, name)
		_, notNumber := strconv.ParseFloat(arg, 64)
		switch {
		case s.pending != nil:
			s.options[s.pending.long], s.pending = arg, nil
		case arg == "--":
			s.words = append(s.words, args[i+1:]...)
			return s
		case arg == "-" || !strings.HasPrefix(arg, "-") || notNumber == nil:
			s.words = append(s.words, arg)
		case !found || (joined && o.value == "" && value != "true" && value != "false"):
			s.unknown = append(s.unknown, name)
		case o.value != "" && !joined:
			s.pending = &o
		case o.value == "" && value == "false":
			delete(s.options, o.long)
		default:
			s.options[o.long] = value
		}
	}
	return s
}

// scan finds the command first, since its own options may come before it.
func (t Tool) scan(args []string) (scanned, *command) {
	known := slices.Clone(globalOptions)
	for _, c := range t.commands() {
		known = append(known, c.options...)
	}
	s := scan(args, known)
	if len(s.words) == 0 {
		return s, nil
	}
	c := t.find(s.words[0])
	if c == nil {
		return s, nil
	}
	return scan(args, slices.Concat(globalOptions, c.options)), c
}

func (t Tool) parse(args []string) (invocation, error) {
	s, c := t.scan(args)
	in := invocation{command: c, options: s.options}
	in.help = in.has("help")
	if len(s.words) > 0 && s.words[0] == "help" {
		if in.help, s.words = true, s.words[1:]; len(s.words) > 0 {
			in.command = t.find(s.words[0])
		}
	}
	switch {
	case in.command == nil && len(s.unknown) > 0:
		// The word taken for a command may be that option's value, and a secret.
		return in, fail(exitUsage, "Error (argument validation): Invalid options: {0}\nSee '{1} help'.", s.unknown[0], t.name)
	case in.command == nil && len(s.words) > 0:
		return in, t.unknownCommand(s.words[0])
	case in.help:
		return in, nil
	case c == nil:
		return in, &failure{exitUsage, strings.Join(t.help(nil), "\n")}
	case len(s.unknown) > 0 && c.takesPassword():
		return in, c.misuse(t.name, "Invalid options for this command. Put -- before a password that starts with a dash.")
	case len(s.unknown) > 0:
		return in, c.misuse(t.name, "Invalid options for this command: {0}", strings.Join(s.unknown, " "))
	case s.pending != nil:
		return in, c.misuse(t.name, "--{0} needs a value.", s.pending.long)
	}
	in.args = s.words[1:]
	return in, in.check(t.name)
}

func (in *invocation) check(tool string) error {
	c := in.command
	switch n := len(in.args); {
	case n < c.requiredCount():
		return c.misuse(tool, "not enough arguments.")
	case n > 0 && c.param(n-1) == "":
		return c.misuse(tool, "too many arguments.")
	}
	if _, unknown := chooseColumns(c.columns, in.args); c.param(0) == "column" && len(unknown) > 0 {
		return c.misuse(tool, "Info key(s) {0} are not supported", strings.Join(unknown, ","))
	}
	in.formatter = format.Formatter(cmp.Or(in.options["formatter"], string(format.Tabs)))
	if !slices.Contains(format.Formatters, in.formatter) {
		return c.misuse(tool, "--formatter takes table, json, csv or pretty_table.")
	}
	switch text, given := in.options["timeout"]; {
	case !given:
		in.timeout = c.timeout
	case text != "infinity" && text != "-1":
		seconds, err := strconv.ParseFloat(text, 64)
		if valid := err == nil && seconds >= 0 && seconds < math.MaxInt32; !valid {
			return c.misuse(tool, "--timeout takes a number of seconds, or infinity.")
		}
		in.timeout = time.Duration(seconds * float64(time.Second))
	}
	return nil
}

// number returns an option that is an integer, or fallback if it was not given.
func (c *call) number(option string, fallback, least int) (int, error) {
	if !c.has(option) {
		return fallback, nil
	}
	n, err := strconv.Atoi(c.options[option])
	if err != nil || n < least {
		return 0, c.command.misuse(c.tool, "--{0} cannot be '{1}'.", option, c.options[option])
	}
	return n, nil
}
