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

// largeBodiesMax is how many bodies beyond that may be in memory at once.
const largeBodiesMax = 2

// A largeBody is a request type with a bound of its own.
type largeBody interface{ bytesMax(*call) int64 }

// readAll reads from the request's body, which the caller has bounded.
func readAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(r)
	if err == nil {
		return data, nil
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, &failure{http.StatusRequestEntityTooLarge, "payload_too_large",
			fmt.Sprintf("the request body is larger than the limit of %d bytes", tooLarge.Limit)}
	}
	return nil, badRequest("cannot read the request body: %v", err)
}

// reading bounds the request's body for some work that reads and uses it. Large
// bodies take turns, so that memory does not grow with the number of clients.
func (c *call) reading(limit int64, work func() error) error {
	r := c.request
	r.Body = http.MaxBytesReader(c.response, r.Body, limit)
	if limit > bodyBytesMax && (r.ContentLength < 0 || r.ContentLength > bodyBytesMax) {
		select {
		case c.largeBodies <- struct{}{}:
			defer func() { <-c.largeBodies }()
		case <-r.Context().Done():
			return r.Context().Err()
		}
	}
	return work()
}

// decodeObject fills a struct. No data at all is an empty object, and unknown
// keys are ignored, both as in RabbitMQ. It goes field by field so that an error
// can name its key; none repeats a string, which may be a password.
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
