package metrics

import (
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/stats"
)

// A registry would hold some hundred bytes for each series, and a queue has a
// dozen. So the figures of objects are kept in a table, and written from there.

// A column is one series of each object of type T. Neighbours with one name are
// one family.
type column[T any] struct {
	name, help string
	groups     string // those of the detailed form that have it, with spaces between
	labels     string // more of them, each after a comma
	value      func(*T) int64
	thousandth bool // is the unit of value
	sparse     bool // an object for which it is 0 has no series

	// In the aggregated form a column is folded from its values, or is a figure
	// of the broker's meter. With neither it is left out.
	fold  func(a, b int64) int64
	total *stats.Figure
}

func sum(a, b int64) int64     { return a + b }
func highest(a, b int64) int64 { return max(a, b) }

func level[T any](name, groups, help string, value func(*T) int64) column[T] {
	return column[T]{name: name, help: help, groups: groups, value: value, fold: sum}
}

// counter appears for an object once it has counted, as in RabbitMQ.
func counter[T any](name, groups string, meter func(*T) *stats.Meter, figure stats.Figure) column[T] {
	return column[T]{name: name, help: figureHelp[figure], groups: groups, sparse: true, total: &figure,
		value: func(object *T) int64 { return meter(object).Count(figure) }}
}

// A table is the objects of one kind.
type table[T any] struct {
	columns []column[T]
	label   func(dst []byte, object *T) []byte
}

// filled is a column with its values.
type filled[T any] struct {
	column[T]
	folded int64
	values tape // a row's number and its value, unless that is 0
}

func (col *filled[T]) add(row int, value int64) {
	if value != 0 {
		var record [2 * binary.MaxVarintLen64]byte
		col.values.add(binary.AppendVarint(binary.AppendUvarint(record[:0], uint64(row)), value))
	}
}

// nextValue returns a row of -1 after the last.
func nextValue(values *reel) (row int, value int64) {
	record := values.next()
	if record == nil {
		return -1, 0
	}
	number, n := binary.Uvarint(record)
	value, _ = binary.Varint(record[n:])
	return int(number), value
}

// objectsPerStint is about a millisecond's reading.
const objectsPerStint = 2048

func (t *table[T]) choose(c *scrape) (chosen []filled[T]) {
	for _, col := range t.columns {
		switch {
		case c.form == aggregated && col.fold == nil && col.total == nil:
		case c.form != detailed:
			chosen = append(chosen, filled[T]{column: col})
		case slices.ContainsFunc(strings.Fields(col.groups), func(group string) bool { return slices.Contains(c.groups, group) }):
			col.name = strings.Replace(col.name, "_", "_detailed_", 1)
			chosen = append(chosen, filled[T]{column: col})
		}
	}
	return chosen
}

// write reads each object once, since the format wants a family's series together.
func (t *table[T]) write(c *scrape, objects iter.Seq[*T]) error {
	columns := t.choose(c)
	if columns == nil {
		return nil
	}
	var names tape
	defer func() {
		names.release()
		for i := range columns {
			columns[i].values.release()
		}
	}()
	var labels []byte
	seen := 0
	for object := range objects {
		if c.form != aggregated {
			labels = t.label(labels[:0], object)
			names.add(labels)
		}
		for i := range columns {
			switch col := &columns[i]; {
			case c.form != aggregated:
				col.add(seen, col.value(object))
			case col.fold != nil:
				col.folded = col.fold(col.folded, col.value(object))
			}
		}
		if seen++; seen%objectsPerStint == 0 {
			if err := c.stint.Pause(func() error { return nil }); err != nil {
				return err
			}
		}
	}
	family := ""
	for i := range columns {
		col := &columns[i]
		if c.form != aggregated && (seen == 0 || col.sparse && col.values == nil) {
			continue
		}
		if col.name != family {
			family = col.name
			fmt.Fprintf(c.out, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", col.name, col.help, kindOf(col.name))
		}
		if err := col.write(c, names); err != nil {
			return err
		}
	}
	return nil
}

func isCounter(name string) bool { return strings.HasSuffix(name, "_total") }

func kindOf(name string) string {
	if isCounter(name) {
		return "counter"
	}
	return "gauge"
}

func (col *filled[T]) write(c *scrape, names tape) error {
	if c.form == aggregated {
		if col.total != nil {
			col.folded = c.totals[*col.total]
		}
		_, err := c.out.Write(col.appendValue([]byte(col.name+" "), col.folded))
		return err
	}
	line, end := []byte(col.name+"{"), col.labels+"} "
	start, rows, values := len(line), reel{rest: names}, reel{rest: col.values}
	dueRow, dueValue := nextValue(&values)
	for row, labels := 0, rows.next(); labels != nil; row, labels = row+1, rows.next() {
		var value int64
		if row == dueRow {
			value = dueValue
			dueRow, dueValue = nextValue(&values)
		} else if col.sparse {
			continue
		}
		line = col.appendValue(append(append(line[:start], labels...), end...), value)
		if _, err := c.out.Write(line); err != nil {
			return err
		}
	}
	return nil
}

func (col *column[T]) appendValue(line []byte, value int64) []byte {
	switch {
	case value == 0:
		return append(line, "0\n"...)
	case col.thousandth:
		return append(strconv.AppendFloat(line, float64(value)/1000, 'f', -1, 64), '\n')
	}
	return append(strconv.AppendInt(line, value, 10), '\n')
}

var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// appendLabel writes a name that is not UTF-8 as the management API does.
func appendLabel(dst []byte, label, value string) []byte {
	if len(dst) > 0 {
		dst = append(dst, ',')
	}
	dst = append(append(dst, label...), `="`...)
	return append(append(dst, escapes.Replace(amqpjson.UTF8(value))...), '"')
}
