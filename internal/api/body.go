package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// bodyBytesMax bounds every request body but a message or a definitions file.
const bodyBytesMax = 1 << 20

// largeBodiesMax is how many bodies beyond that may be in memory at once, from
// administrators and as many from others.
const largeBodiesMax = 1

// A largeBody is a request type with a bound of its own.
type largeBody interface {
	// bytesMax fails for a caller who could not use the body.
	bytesMax(*call) (int64, error)
}

// A strictBody is one of Kancil's own, in which a misspelt key would do harm.
type strictBody interface{ strict() }

// stallTimeout is how long a large body may keep its turn and send nothing.
const stallTimeout = 15 * time.Second

type unstalled struct {
	io.ReadCloser
	control *http.ResponseController
}

func (u unstalled) Read(p []byte) (int, error) {
	_ = u.control.SetReadDeadline(time.Now().Add(stallTimeout)) // a broken socket fails the read
	n, err := u.ReadCloser.Read(p)
	if err == io.EOF {
		_ = u.control.SetReadDeadline(time.Time{}) // or it would cancel the work that follows
	}
	return n, err
}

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
		turns := c.largeBodies
		if c.is(administrators) {
			turns = c.administrativeBodies
		}
		r.Body = unstalled{r.Body, http.NewResponseController(c.response)}
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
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
		delete(given, f.name)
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
	if _, strict := into.Interface().(strictBody); strict && len(given) > 0 {
		return badRequest("unknown key %.64q", slices.Min(slices.Collect(maps.Keys(given))))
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
