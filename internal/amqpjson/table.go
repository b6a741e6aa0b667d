package amqpjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/kancilmq/kancil/internal/wire"
)

// Table is a field table that is a JSON object, with its keys in order.
type Table wire.Table

// MarshalJSON writes an object, which is {} for the nil Table. Of several
// entries with one name it writes the first, the one that the broker acts on.
func (t Table) MarshalJSON() ([]byte, error) { return appendTable(nil, wire.Table(t)), nil }

func appendTable(dst []byte, t wire.Table) []byte {
	dst = append(dst, '{')
	written := map[string]bool{}
	for name, v := range t.All() {
		if written[string(name)] {
			continue
		}
		if len(written) > 0 {
			dst = append(dst, ',')
		}
		written[string(name)] = true
		dst = appendValue(append(appendText(dst, name), ':'), v)
	}
	return append(dst, '}')
}

func appendValue(dst []byte, v wire.Value) []byte {
	switch v.Kind {
	case wire.KindString, wire.KindBytes:
		return appendText(dst, v.Data)
	case wire.KindTable:
		return appendTable(dst, v.Data)
	case wire.KindArray:
		dst = append(dst, '[')
		start := len(dst)
		for item := range v.Items() {
			if len(dst) > start {
				dst = append(dst, ',')
			}
			dst = appendValue(dst, item)
		}
		return append(dst, ']')
	case wire.KindVoid:
		return append(dst, "null"...)
	case wire.KindFloat32, wire.KindFloat64:
		if f, _ := v.Float(); math.IsNaN(f) || math.IsInf(f, 0) {
			return strconv.AppendQuote(dst, v.String()) // JSON has no such number
		}
		// A headers exchange tells 1.0 from 1, so a float must still look like one.
		if text := v.String(); !strings.ContainsAny(text, ".e") {
			return append(dst, text+".0"...)
		}
	}
	return append(dst, v.String()...)
}

var errNotObject = errors.New("want a JSON object")

// UnmarshalJSON reads an object. An empty one gives the nil Table, and so do
// null and [], which is how RabbitMQ often writes an empty object.
func (t *Table) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	v, err := readValue(decoder, 1)
	switch {
	case err != nil:
		return err
	case v.Kind == wire.KindTable, v.Kind == wire.KindVoid, v.Kind == wire.KindArray && len(v.Data) == 0:
		*t = v.Data
		return nil
	}
	return errNotObject
}

func readValue(decoder *json.Decoder, depth int) (wire.Value, error) {
	token, err := decoder.Token()
	if err != nil {
		return wire.Value{}, err
	}
	switch token := token.(type) {
	case string:
		return wire.String(parseText(token)), nil
	case bool:
		return wire.Bool(token), nil
	case json.Number:
		return parseNumber(token)
	case json.Delim:
		if depth > wire.NestingMax {
			return wire.Value{}, fmt.Errorf("objects and arrays nest deeper than the limit of %d levels", wire.NestingMax)
		}
		if token == '{' {
			return readObject(decoder, depth)
		}
		return readArray(decoder, depth)
	}
	return wire.Void(), nil
}

func parseNumber(number json.Number) (wire.Value, error) {
	if strings.ContainsAny(number.String(), ".eE") {
		if f, err := number.Float64(); err == nil {
			return wire.Float(f), nil
		}
	} else if n, err := number.Int64(); err == nil {
		return wire.Int(n), nil
	}
	return wire.Value{}, fmt.Errorf("the number %.40s does not fit in 64 bits", number)
}

// readObject keeps the last value of a repeated key, as JSON's readers do.
func readObject(decoder *json.Decoder, depth int) (wire.Value, error) {
	var names []string
	values := map[string]wire.Value{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return wire.Value{}, err
		}
		name, _ := token.(string) // the decoder refuses any other key
		if name = parseText(name); len(name) > wire.ShortStringMax {
			return wire.Value{}, fmt.Errorf("the key %.40q… is longer than the limit of %d bytes", name, wire.ShortStringMax)
		}
		if _, repeated := values[name]; !repeated {
			names = append(names, name)
		}
		if values[name], err = readValue(decoder, depth+1); err != nil {
			return wire.Value{}, err
		}
	}
	var table wire.Table
	for _, name := range names {
		table = table.Append(name, values[name])
	}
	_, err := decoder.Token()
	return wire.Nested(table), err
}

func readArray(decoder *json.Decoder, depth int) (wire.Value, error) {
	var items []wire.Value
	for decoder.More() {
		item, err := readValue(decoder, depth+1)
		if err != nil {
			return wire.Value{}, err
		}
		items = append(items, item)
	}
	_, err := decoder.Token()
	return wire.Array(items...), err
}
