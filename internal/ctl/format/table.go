package format

import (
	"slices"
	"strings"

	"github.com/rivo/uniseg"
)

// Formatter is a value of --formatter.
type Formatter string

// The formatters.
const (
	Tabs   Formatter = "table"
	AsJSON Formatter = "json"
	CSV    Formatter = "csv"
	Pretty Formatter = "pretty_table"
)

// Formatters lists them all.
var Formatters = []Formatter{Tabs, AsJSON, CSV, Pretty}

// Table is the result of a list command.
type Table struct {
	Columns []string
	Rows    [][]Cell
}

// Render returns the table's lines. As in rabbitmqctl, a table without rows has
// no header either.
func (t Table) Render(formatter Formatter, header bool) []string {
	if formatter == AsJSON {
		return t.jsonLines()
	}
	if len(t.Rows) == 0 {
		return nil
	}
	var grid [][]string
	if header {
		grid = append(grid, t.Columns)
	}
	for _, row := range t.Rows {
		texts := make([]string, len(row))
		for i, cell := range row {
			texts[i] = Escape(cell.Text)
		}
		grid = append(grid, texts)
	}
	if formatter == Pretty {
		return boxed(grid, header)
	}
	lines := make([]string, len(grid))
	for i, texts := range grid {
		lines[i] = strings.Join(texts, "\t")
		if formatter == CSV { // every field is quoted, which encoding/csv cannot do
			lines[i] = `"` + strings.NewReplacer(`"`, `""`, "\t", `","`).Replace(lines[i]) + `"`
		}
	}
	return lines
}

// jsonLines keeps rabbitmqctl's layout, a row a line, since scripts grep it.
func (t Table) jsonLines() []string {
	keys := make([]string, len(t.Columns))
	for i, column := range t.Columns {
		keys[i] = string(JSON(column)) + ":"
	}
	lines, open := []string{"["}, "{"
	for _, row := range t.Rows {
		fields := make([]string, len(row))
		for i, cell := range row {
			fields[i] = keys[i] + string(JSON(cell.JSON))
		}
		lines, open = append(lines, open+strings.Join(fields, ",")+"}"), ",{"
	}
	return append(lines, "]")
}

func boxed(grid [][]string, header bool) []string {
	widths := make([]int, len(grid[0]))
	for _, texts := range grid {
		for i, text := range texts {
			widths[i] = max(widths[i], uniseg.StringWidth(text))
		}
	}
	rule := func(left, middle, right string) string {
		bars := make([]string, len(widths))
		for i, width := range widths {
			bars[i] = strings.Repeat("─", width+2)
		}
		return left + strings.Join(bars, middle) + right
	}
	lines := []string{rule("┌", "┬", "┐")}
	for _, texts := range grid {
		line := "│"
		for i, text := range texts {
			line += " " + text + strings.Repeat(" ", widths[i]-uniseg.StringWidth(text)) + " │"
		}
		lines = append(lines, line)
	}
	if header {
		lines = slices.Insert(lines, 2, rule("├", "┼", "┤"))
	}
	return append(lines, rule("└", "┴", "┘"))
}
