// Package amqpjson converts field tables, message properties and tags to and
// from the JSON of RabbitMQ's HTTP API and definition files.
//
// Invariant: whatever it writes is valid JSON that it reads back. JSON has
// fewer types than AMQP, so widths are lost, timestamps come back as integers,
// decimals as doubles and byte arrays as strings; nothing else changes.
package amqpjson

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"unicode/utf8"
)

// binaryPrefix marks a JSON string that stands for bytes which are not UTF-8.
const binaryPrefix = "Not UTF-8, base64 is: "

// Text is a name or a key, which in AMQP may be any bytes.
type Text string

// MarshalJSON writes a string that loses none of the bytes.
func (t Text) MarshalJSON() ([]byte, error) { return appendText(nil, []byte(t)), nil }

// UnmarshalText is given the contents of a JSON string.
func (t *Text) UnmarshalText(text []byte) error {
	*t = Text(parseText(string(text)))
	return nil
}

// UTF8 returns a name as valid text that no other name gives. One that happens to
// start with binaryPrefix is encoded too, or it would be read back as something else.
func UTF8(name string) string {
	if !utf8.ValidString(name) || strings.HasPrefix(name, binaryPrefix) {
		return binaryPrefix + base64.StdEncoding.EncodeToString([]byte(name))
	}
	return name
}

// appendText appends data as a JSON string.
func appendText(dst, data []byte) []byte {
	quoted, _ := json.Marshal(UTF8(string(data))) // cannot fail for a string
	return append(dst, quoted...)
}

// parseText undoes appendText's treatment of bytes that are not UTF-8.
func parseText(text string) string {
	if encoded, ok := strings.CutPrefix(text, binaryPrefix); ok {
		if data, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			return string(data)
		}
	}
	return text
}
