package ctl

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

// call is one run of a command.
type call struct {
	invocation
	ctx     context.Context
	process Process
	tool    string
	client  *api.Client // nil for an offline command
	broker  identity    // set by identify

	printed  bool
	writeErr error
}

// fields is a JSON object of the API's, or of a command's output.
type fields map[string]json.RawMessage

var placeholder = regexp.MustCompile(`\{\w+\}`)

// fill puts values, escaped, in place of {0}, {1} and so on.
func fill(template string, values ...string) string {
	return fillNamed(template, nil, values)
}

func fillNamed(template string, named map[string]string, values []string) string {
	return placeholder.ReplaceAllStringFunc(template, func(match string) string {
		name := match[1 : len(match)-1]
		value := named[name]
		if i, err := strconv.Atoi(name); err == nil && i < len(values) {
			value = values[i]
		}
		return format.Escape(format.HidePasswords(value))
	})
}

// expand is fill with {vhost}, {node}, {product} and {tool}. Without values,
// the numbers stand for the command's arguments.
func (c *call) expand(template string, values ...string) string {
	if len(values) == 0 {
		values = c.args
	}
	named := map[string]string{"vhost": c.vhost(), "node": c.broker.Node, "product": c.broker.Product, "tool": c.tool}
	return fillNamed(template, named, values)
}

func (c *call) json() bool { return c.formatter == format.AsJSON }

// print writes lines that are already escaped.
func (c *call) print(lines ...string) {
	c.printed = true
	if len(lines) > 0 && c.writeErr == nil {
		_, c.writeErr = io.WriteString(c.process.Stdout, strings.Join(lines, "\n")+"\n")
	}
}

// announce writes an informational line, unless a program is to read the output.
func (c *call) announce(template string, values ...string) {
	if !c.has("quiet") && !c.has("silent") && !c.json() && c.formatter != format.CSV {
		c.print(c.expand(template, values...))
	}
}

// say writes a result that is a sentence.
func (c *call) say(template string, values ...string) {
	text := c.expand(template, values...)
	c.report(fields{"message": format.JSON(text)}, text)
}

// report writes a result, as the formatter asks.
func (c *call) report(object fields, lines ...string) {
	if c.json() {
		lines = []string{string(format.JSON(object))}
	}
	c.print(lines...)
}

// outcome adds the fields by which rabbitmqctl's JSON tells how a command went.
func (c *call) outcome(result string, object fields) string {
	object["result"] = format.JSON(result)
	if c.broker.Node != "" {
		object["node"] = format.JSON(c.broker.Node)
	}
	return string(format.JSON(object))
}

// succeed is report, with the outcome's fields.
func (c *call) succeed(object fields, lines ...string) {
	if c.json() {
		lines = []string{c.outcome("ok", object)}
	}
	c.print(lines...)
}

func (c *call) delete(path ...string) error {
	return c.client.Call(c.ctx, http.MethodDelete, path)
}

// ensureGone is delete, for what rabbitmqctl does not mind finding absent.
func (c *call) ensureGone(path ...string) error {
	if err := c.delete(path...); !api.NotFound(err) {
		return err
	}
	return nil
}

// lacks reports whether the broker says that an object does not exist. The API's
// refusals do not tell which of several objects is missing, but exit codes do.
func (c *call) lacks(path ...string) bool {
	return api.NotFound(c.client.Call(c.ctx, http.MethodGet, path))
}
