package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
)

// AMQP's field values in JSON. A string, boolean, null, array, table, 64-bit
// integer or fractional 64-bit float is the plain JSON value. Any other is an
// object with one key that names its type: {"$int32": 7}.
//
// Values are `any` here because amqp.Table's are.

// jsonString is a string that need not be UTF-8, such as a binary correlation
// id. Then it is written as {"$string": BASE64}.
type jsonString string

// MarshalJSON implements json.Marshaler.
func (s jsonString) MarshalJSON() ([]byte, error) {
	return marshalUnescaped(fieldToJSON(string(s)))
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *jsonString) UnmarshalJSON(data []byte) error {
	value, err := fieldFromJSON(data)
	if err != nil || value == nil {
		return err
	}
	text, ok := value.(string)
	if !ok {
		return fmt.Errorf("%.40s must be a string", data)
	}
	*s = jsonString(text)
	return nil
}

// jsonTable is a message's headers.
type jsonTable amqp.Table

// MarshalJSON implements json.Marshaler.
func (t jsonTable) MarshalJSON() ([]byte, error) {
	return marshalUnescaped(tableToJSON(amqp.Table(t)))
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *jsonTable) UnmarshalJSON(data []byte) error {
	table, err := tableFromJSON(data)
	*t = jsonTable(table)
	return err
}

// marshalUnescaped is json.Marshal, but leaves <, > and & readable.
func marshalUnescaped(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return out.Bytes(), err
}

type jsonDecimal struct {
	Scale uint8 `json:"scale"`
	Value int32 `json:"value"`
}

func tagged[T any](tag string, value T) map[string]T {
	return map[string]T{tag: value}
}

// soleTag returns the key of an object that has the form of a tagged value.
func soleTag[T any](object map[string]T) (tag string, ok bool) {
	for key := range object {
		return key, len(object) == 1 && strings.HasPrefix(key, "$")
	}
	return "", false
}

func tableToJSON(table amqp.Table) map[string]any {
	object := make(map[string]any, len(table))
	for name, value := range table {
		object[name] = fieldToJSON(value)
	}
	return object
}

func fieldToJSON(value any) any {
	switch v := value.(type) {
	case string:
		if !utf8.ValidString(v) {
			return tagged("$string", []byte(v))
		}
	case int8, uint8, int16, uint16, int32, uint32:
		return tagged(fmt.Sprintf("$%T", v), v)
	case float32:
		return tagged("$float32", strconv.FormatFloat(float64(v), 'g', -1, 32))
	case float64:
		// A whole one would read back as an integer, and JSON has no NaN or infinity.
		if v == math.Trunc(v) || math.IsNaN(v) {
			return tagged("$float64", strconv.FormatFloat(v, 'g', -1, 64))
		}
	case []byte:
		return tagged("$bytes", append([]byte{}, v...))
	case time.Time:
		return tagged("$timestamp", v.Unix())
	case amqp.Decimal:
		return tagged("$decimal", jsonDecimal(v))
	case []any:
		array := make([]any, len(v))
		for i, element := range v {
			array[i] = fieldToJSON(element)
		}
		return array
	case amqp.Table:
		if _, ok := soleTag(v); ok {
			return tagged("$table", tableToJSON(v))
		}
		return tableToJSON(v)
	}
	return value
}

func decodeAs[T any](data []byte) (T, error) {
	var value T
	err := decodeStrictly(data, &value)
	return value, err
}

func tableFromJSON(data []byte) (amqp.Table, error) {
	object, err := decodeAs[map[string]json.RawMessage](data)
	if err != nil {
		return nil, err
	}
	return tableFromObject(object)
}

func tableFromObject(object map[string]json.RawMessage) (amqp.Table, error) {
	table := make(amqp.Table, len(object))
	for name, data := range object {
		if err := checkHeaderName(name); err != nil {
			return nil, err
		}
		value, err := fieldFromJSON(data)
		if err != nil {
			return nil, fmt.Errorf("header %q: %w", name, err)
		}
		table[name] = value
	}
	return table, nil
}

// fieldFromJSON takes one valid JSON value with no space around it.
func fieldFromJSON(data []byte) (any, error) {
	switch data[0] {
	case '"', 't', 'f', 'n':
		var value any
		err := json.Unmarshal(data, &value)
		return value, err
	case '[':
		elements, err := decodeAs[[]json.RawMessage](data)
		array := make([]any, len(elements))
		for i := 0; err == nil && i < len(elements); i++ {
			array[i], err = fieldFromJSON(elements[i])
		}
		return array, err
	case '{':
		object, err := decodeAs[map[string]json.RawMessage](data)
		if err != nil {
			return nil, err
		}
		if tag, ok := soleTag(object); ok {
			return taggedFromJSON(tag, object[tag])
		}
		return tableFromObject(object)
	}
	if bytes.ContainsAny(data, ".eE") {
		return decodeAs[float64](data)
	}
	return decodeAs[int64](data)
}

func taggedFromJSON(tag string, data []byte) (any, error) {
	switch tag {
	case "$int8":
		return decodeAs[int8](data)
	case "$uint8":
		return decodeAs[uint8](data)
	case "$int16":
		return decodeAs[int16](data)
	case "$uint16":
		return decodeAs[uint16](data)
	case "$int32":
		return decodeAs[int32](data)
	case "$uint32":
		return decodeAs[uint32](data)
	case "$float32":
		number, err := strconv.ParseFloat(strings.Trim(string(data), `"`), 32)
		return float32(number), err
	case "$float64":
		return strconv.ParseFloat(strings.Trim(string(data), `"`), 64)
	case "$bytes":
		return decodeAs[[]byte](data)
	case "$string":
		text, err := decodeAs[[]byte](data)
		return string(text), err
	case "$timestamp":
		seconds, err := decodeAs[int64](data)
		return time.Unix(seconds, 0), err
	case "$decimal":
		decimal, err := decodeAs[jsonDecimal](data)
		return amqp.Decimal(decimal), err
	case "$table":
		return tableFromJSON(data)
	}
	return nil, fmt.Errorf(`%s is not a type (for a table with that one key, write {"$table":{...}})`, tag)
}
