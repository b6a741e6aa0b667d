package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// bodyBytesMax bounds every request body but a message or a definitions file.
const bodyBytesMax = 1 << 20

// A largeBody is a request type with a bound of its own.
type largeBody interface{ bytesMax(*call) int64 }

// readAll reads from the request's body, which the caller has bounded.
func readAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(r)
	return data, readFailure(err)
}

func readFailure(err error) error {
	if err == nil {
		return nil
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return &failure{http.StatusRequestEntityTooLarge, "payload_too_large",
			fmt.Sprintf("the request body is larger than the limit of %d bytes", tooLarge.Limit)}
	}
	return badRequest("cannot read the request body: %v", err)
}

// readBody returns the request's JSON object as the struct B. No body at all
// is an empty object, and keys that B lacks are ignored, both as in RabbitMQ.
func readBody[B any](c *call) (body B, err error) {
	limit := int64(bodyBytesMax)
	if large, ok := any(body).(largeBody); ok {
		limit = large.bytesMax(c)
	}
	data, err := readAll(http.MaxBytesReader(c.response, c.request.Body, limit))
	if err == nil {
		err = decodeObject(data, reflect.ValueOf(&body).Elem())
	}
	return body, err
}

// decodeObject goes field by field so that an error can name its key. No error
// repeats a string, which may be a password.
func decodeObject(data []byte, into reflect.Value) error {
	var given map[string]json.RawMessage
	// Editors and shells on Windows start a file with a byte order mark.
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF"))); len(data) > 0 {
		if json.Unmarshal(data, &given) != nil {
			return badRequest("not_json")
		}
	}
	for _, f := range fieldsOf(into.Type()) {
		raw := given[f.name]
		if raw == nil || string(raw) == "null" {
			if f.required {
				return badRequest("the request body lacks %q", f.name)
			}
			continue
		}
		v := into.FieldByIndex(f.index)
		if err := json.Unmarshal(raw, v.Addr().Interface()); err != nil {
			if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
				return badRequest("%q: want a JSON %s", f.name, jsonType(wrong.Type))
			}
			return badRequest("%q: %v", f.name, err)
		}
		if len(f.enum) > 0 && !slices.Contains(f.enum, v.String()) {
			return badRequest("%q: want one of %s", f.name, strings.Join(f.enum, ", "))
		}
	}
	return nil
}

// A looseBool may come in quotes, as forms and rabbitmqadmin send it.
type looseBool bool

func (b *looseBool) UnmarshalJSON(data []byte) error {
	text := string(bytes.Trim(data, `"`))
	if text != "true" && text != "false" {
		return errors.New("want true or false")
	}
	*b = text == "true"
	return nil
}

// A looseInt may come in quotes too.
type looseInt int64

func (n *looseInt) UnmarshalJSON(data []byte) error {
	parsed, err := strconv.ParseInt(string(bytes.Trim(data, `"`)), 10, 64)
	if err != nil {
		return errors.New("want an integer")
	}
	*n = looseInt(parsed)
	return nil
}
