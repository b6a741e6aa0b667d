package format

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Cell is one value of a table. Text is not yet escaped.
type Cell struct {
	Text string
	JSON json.RawMessage
}

// Style makes a cell of a JSON value, which is empty if the field was absent.
type Style func(value json.RawMessage) Cell

// Text returns the cell of a string.
func Text(text string) Cell { return Cell{text, JSON(text)} }

// Constant shows the same text, whatever the value.
func Constant(text string) Style {
	return func(json.RawMessage) Cell { return Text(text) }
}

// Plain shows a string bare, a list as [a, b] and an object as [{key, value}].
func Plain(value json.RawMessage) Cell {
	if len(value) == 0 || string(value) == "null" {
		return Text("")
	}
	switch value[0] {
	case '"':
		return Text(decode[string](value))
	case '[':
		return Cell{list(elements(value, Plain), ", ").Text, value}
	case '{':
		return pairs(value, "{", ", ")
	}
	return Cell{string(value), value}
}

// Policy shows a policy's definition, whose keys are Erlang binaries.
func Policy(value json.RawMessage) Cell { return pairs(value, `{<<"`, `">>, `) }

// Document shows a value as JSON text, without the passwords in its URIs.
func Document(value json.RawMessage) Cell {
	if len(value) == 0 {
		return Text("")
	}
	return Text(HidePasswords(string(JSON(value))))
}

// Arguments shows an AMQP field table: [{"key",value}] as text, and
// [["key","type",value]] as JSON.
func Arguments(value json.RawMessage) Cell {
	return list(members(value, func(key string, member json.RawMessage) Cell {
		cell, name := fieldValue(member), JSON(key)
		return Cell{"{" + string(name) + "," + cell.Text + "}", JSON([]json.RawMessage{name, JSON(fieldType(member)), cell.JSON})}
	}), ",")
}

// Count shows the length of an array.
func Count(value json.RawMessage) Cell { return Plain(JSON(len(decode[[]json.RawMessage](value)))) }

func fieldValue(value json.RawMessage) Cell {
	switch value[0] {
	case '{':
		return Arguments(value)
	case '[':
		return list(elements(value, fieldValue), ",")
	case '"':
		value = JSON(decode[string](value))
	}
	return Cell{string(value), value}
}

// fieldType guesses, since the API's JSON has lost the AMQP type.
func fieldType(value json.RawMessage) string {
	switch value[0] {
	case '"':
		return "longstr"
	case '{':
		return "table"
	case '[':
		return "array"
	case 't', 'f':
		return "bool"
	case 'n':
		return "void"
	}
	if strings.ContainsAny(string(value), ".eE") {
		return "double"
	}
	return "long"
}

func pairs(object json.RawMessage, beforeKey, afterKey string) Cell {
	return list(members(object, func(key string, member json.RawMessage) Cell {
		return Cell{beforeKey + key + afterKey + Plain(member).Text + "}", JSON([]json.RawMessage{JSON(key), member})}
	}), ", ")
}

func members(object json.RawMessage, show func(key string, member json.RawMessage) Cell) (cells []Cell) {
	fields := decode[map[string]json.RawMessage](object)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		cells = append(cells, show(key, fields[key]))
	}
	return cells
}

func elements(array json.RawMessage, style Style) (cells []Cell) {
	for _, element := range decode[[]json.RawMessage](array) {
		cells = append(cells, style(element))
	}
	return cells
}

func list(cells []Cell, separator string) Cell {
	texts, values := make([]string, len(cells)), make([]json.RawMessage, len(cells))
	for i, cell := range cells {
		texts[i], values[i] = cell.Text, cell.JSON
	}
	return Cell{"[" + strings.Join(texts, separator) + "]", JSON(values)}
}

// decode gives the zero value for another shape: RabbitMQ writes some empty
// objects as [], and leaves others out.
func decode[T any](value json.RawMessage) (decoded T) {
	_ = json.Unmarshal(value, &decoded)
	return decoded
}
