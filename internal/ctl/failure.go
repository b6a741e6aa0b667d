package ctl

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

// exitCode is from sysexits.h. Which error has which code follows rabbitmqctl,
// also where it is not consistent, because scripts test for the numbers.
type exitCode int

const (
	exitUsage       exitCode = 64
	exitData        exitCode = 65
	exitNoUser      exitCode = 67
	exitUnavailable exitCode = 69
	exitSoftware    exitCode = 70
	exitTimeout     exitCode = 75
	exitNoPerm      exitCode = 77
	exitInterrupted exitCode = 130 // a shell's code for SIGINT
)

// failure is an error whose text is ready for standard error.
type failure struct {
	code exitCode
	text string
}

func (f *failure) Error() string { return f.text }

func fail(code exitCode, template string, values ...string) *failure {
	return &failure{code, fill(template, values...)}
}

func noSuchVhost(name string) error {
	return fail(exitData, "Virtual host '{0}' does not exist", name)
}

func noSuchUser(code exitCode, name string) error {
	return fail(code, "Error:\nUser \"{0}\" does not exist", name)
}

func badArgument(template string, values ...string) error {
	return fail(exitData, "Error (argument validation): Bad argument: "+template, values...)
}

// misuse, unlike rabbitmqctl, does not repeat the arguments: one may be a password.
func (c *command) misuse(tool, template string, values ...string) error {
	return &failure{exitUsage, "Error (argument validation): " + fill(template, values...) + "\n\n" + strings.Join(c.help(tool), "\n")}
}

func (c *call) explain(err error) *failure {
	f := c.classify(err)
	if c.json() && f.text != "" && f.code != exitUsage {
		f.text = c.outcome("error", fields{"message": format.JSON(strings.TrimPrefix(f.text, "Error:\n"))})
	}
	return f
}

func (c *call) classify(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	_, refused := errors.AsType[*api.Refusal](err)
	switch {
	case errors.Is(err, context.Canceled):
		return fail(exitInterrupted, "Error: interrupted")
	case errors.Is(err, context.DeadlineExceeded):
		return fail(exitTimeout, "Error: operation {0} timed out after {1} seconds",
			c.command.name, strconv.FormatFloat(c.timeout.Seconds(), 'f', -1, 64))
	case errors.Is(err, api.ErrEmptyName):
		return fail(exitUsage, "Error (argument validation): {0}.", err.Error())
	case api.Refused(err, http.StatusUnauthorized, http.StatusForbidden):
		return fail(exitNoPerm, "Error:\nAccess refused: {0}. Check the login in the URL, and that user's tags and permissions.", err.Error())
	case refused || api.Absent(err):
		// RabbitMQ's reasons have paragraphs, but a single line break may be a name's.
		paragraphs := strings.Split(err.Error(), "\n\n")
		for i := range paragraphs {
			paragraphs[i] = fill("{0}", paragraphs[i])
		}
		return &failure{exitUnavailable, "Error:\n" + strings.Join(paragraphs, " - ")}
	}
	return fail(exitSoftware, "Error:\n{0}", err.Error())
}
