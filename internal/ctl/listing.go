package ctl

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

// named is any object of the API's, by its name alone.
type named struct {
	Name string `json:"name"`
}

// column is a column of rabbitmqctl's, and the field of the API's that fills it.
type column struct {
	name  string
	field string // "outer.inner" for a nested one
	style format.Style
}

// plain returns the columns, parted by spaces, that the API has under the same name.
func plain(names string) (columns []column) {
	for name := range strings.FieldsSeq(names) {
		columns = append(columns, column{name, name, format.Plain})
	}
	return columns
}

func columnNames(columns []column) (names []string) {
	for _, c := range columns {
		names = append(names, c.name)
	}
	return names
}

func chooseColumns(all []column, args []string) (chosen []column, unknown []string) {
	for name := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(args, " "), ",", " ")) {
		is := func(c column) bool { return c.name == name }
		if i := slices.IndexFunc(all, is); i < 0 {
			unknown = append(unknown, name)
		} else if !slices.ContainsFunc(chosen, is) {
			chosen = append(chosen, all[i])
		}
	}
	return chosen, unknown
}

func (f fields) at(field string) json.RawMessage {
	outer, inner, nested := strings.Cut(field, ".")
	if !nested {
		return f[outer]
	}
	var object fields
	_ = json.Unmarshal(f[outer], &object) // anything but an object has no fields
	return object[inner]
}

func (f fields) text(field string) string { return format.Plain(f.at(field)).Text }

// columns returns those that the user chose, or else the usual ones.
func (c *call) columns(usual string) []column {
	chosen, _ := chooseColumns(c.command.columns, c.args)
	if len(chosen) == 0 {
		chosen, _ = chooseColumns(c.command.columns, []string{usual})
	}
	return chosen
}

// fetch asks only for the fields that the columns need, and for extra.
func (c *call) fetch(path api.Path, columns []column, extra ...string) ([]fields, error) {
	for _, column := range columns {
		outer, _, _ := strings.Cut(column.field, ".")
		extra = append(extra, outer)
	}
	slices.Sort(extra)
	return api.Get[[]fields](c.ctx, c.client, path, slices.Compact(extra)...)
}

// list shows one of the API's lists.
func (c *call) list(columns []column, path ...string) error {
	objects, err := c.fetch(path, columns)
	if err == nil {
		c.table(columns, objects)
	}
	return err
}

func (c *call) table(columns []column, objects []fields) {
	table := format.Table{Columns: columnNames(columns)}
	for _, object := range objects {
		row := make([]format.Cell, len(columns))
		for i, column := range columns {
			row[i] = column.style(object.at(column.field))
		}
		table.Rows = append(table.Rows, row)
	}
	if c.json() && len(objects) == 0 {
		c.print("[]")
		return
	}
	c.print(table.Render(c.formatter, !c.has("silent") && !c.has("no-table-headers"))...)
}

// lister is the run of a command that shows the chosen columns of a collection.
func lister(collection, usual string) func(*call) error {
	return func(c *call) error {
		if c.command.inVhost {
			return c.list(c.columns(usual), collection, c.vhost())
		}
		return c.list(c.columns(usual), collection)
	}
}
