package ctl

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/kancilmq/kancil/internal/ctl/api"
)

var definitionOptions = []option{{"format", "", "json", "the only format"}}

var definitionCommands = []command{
	{
		name: "export_definitions", params: "<file>", options: definitionOptions,
		summary: "Write all definitions to a file, or with - to standard output", run: exportDefinitions,
	},
	{
		name: "import_definitions", params: "[<file>]", options: definitionOptions,
		summary: "Import definitions from a file, or from standard input", run: importDefinitions,
	},
}

func (c *call) checkFormat() error {
	if c.has("format") && !strings.EqualFold(c.options["format"], "json") {
		return badArgument("definitions can only be in JSON")
	}
	return nil
}

func exportDefinitions(c *call) error {
	if err := c.checkFormat(); err != nil {
		return err
	}
	file := c.args[0]
	if _, err := os.Stat(filepath.Dir(file)); errors.Is(err, fs.ErrNotExist) {
		return badArgument("Directory {0} does not exist", filepath.Dir(file))
	}
	if file != "-" {
		c.announce(`Exporting definitions in JSON to a file at "{0}" ...`)
	}
	// The whole answer comes first, so that a failure spares the last export.
	definitions, err := c.client.Do(c.ctx, api.Request{Method: http.MethodGet, Path: api.Path{"definitions"}})
	if err != nil {
		return err
	}
	if file == "-" {
		c.print(strings.TrimSpace(string(definitions)))
		return nil
	}
	return os.WriteFile(file, definitions, 0o600) // it holds password hashes
}

func importDefinitions(c *call) error {
	if err := c.checkFormat(); err != nil {
		return err
	}
	definitions, err := c.readDefinitions()
	if err != nil {
		return err
	}
	_, err = c.client.Do(c.ctx, api.Request{Method: http.MethodPost, Path: api.Path{"definitions"}, Body: definitions})
	if api.Refused(err, http.StatusBadRequest) {
		return &failure{exitData, c.classify(err).text}
	} else if err != nil {
		return err
	}
	c.announce("Successfully imported the definitions.")
	return nil
}

func (c *call) readDefinitions() ([]byte, error) {
	if len(c.args) == 0 || c.args[0] == "-" {
		c.announce("Importing definitions in JSON from standard input ...")
		return interruptibly(c.ctx, func() ([]byte, error) { return io.ReadAll(c.process.Stdin) })
	}
	definitions, err := os.ReadFile(c.args[0])
	if errors.Is(err, fs.ErrNotExist) {
		return nil, badArgument("File {0} does not exist", c.args[0])
	} else if err != nil {
		return nil, badArgument("{0}", err.Error())
	}
	c.announce(`Importing definitions in JSON from a file at "{0}" ...`)
	return definitions, nil
}
