package api

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"slices"
	"strings"
)

// columns are the parts of an object that a client asked for; nil is all of it.
type columns []column

type column struct {
	name   string
	quoted []byte
	parts  columns
}

// columnsMax bounds the work that one request asks for on each item.
const columnsMax = 200

// parseColumns reads a list such as "name,message_stats.publish_details.rate".
func parseColumns(list string) (columns, error) {
	if strings.Count(list, ",")+strings.Count(list, ".") >= columnsMax {
		return nil, badRequest("columns has more than %d names", columnsMax)
	}
	var c columns
	for path := range strings.SplitSeq(list, ",") {
		if path = strings.TrimSpace(path); path != "" {
			c = c.with(path)
		}
	}
	return c, nil
}

func (c columns) with(path string) columns {
	name, rest, dotted := strings.Cut(path, ".")
	i := slices.IndexFunc(c, func(known column) bool { return known.name == name })
	switch {
	case i < 0:
		quoted, _ := json.Marshal(name) // cannot fail for a string
		i, c = len(c), append(c, column{name: name, quoted: quoted})
	case c[i].parts == nil:
		return c // all of it is wanted already
	}
	if dotted {
		c[i].parts = c[i].parts.with(rest)
	} else {
		c[i].parts = nil
	}
	return c
}

// An encoder gathers JSON. After an error it writes nothing that can be used.
type encoder struct {
	bytes.Buffer
	json *json.Encoder
	err  error
}

func newEncoder() *encoder {
	e := &encoder{}
	e.json = json.NewEncoder(&e.Buffer)
	e.json.SetEscapeHTML(false) // connection names hold "->", and no response is taken for HTML
	return e
}

// sendTo writes out what has been gathered.
func (e *encoder) sendTo(w io.Writer) error {
	if e.err != nil {
		return e.err
	}
	_, err := e.WriteTo(w)
	return err
}

// encode appends the wanted parts of v, or of each item if it is an array.
func (e *encoder) encode(v reflect.Value, wanted columns) {
	switch {
	case e.err != nil:
	case wanted == nil:
		if v.CanAddr() {
			v = v.Addr() // or Interface would copy it to the heap
		}
		if e.err = e.json.Encode(v.Interface()); e.err == nil {
			e.Truncate(e.Len() - len("\n"))
		}
	case v.Kind() == reflect.Slice && !v.Type().Implements(marshalerType):
		e.WriteByte('[')
		for i := range v.Len() {
			if i > 0 {
				e.WriteByte(',')
			}
			e.encode(v.Index(i), wanted)
		}
		e.WriteByte(']')
	default:
		e.WriteByte('{')
		start := e.Len()
		for _, c := range wanted {
			if part := member(v, c.name); part.IsValid() {
				if e.Len() > start {
					e.WriteByte(',')
				}
				e.Write(c.quoted)
				e.WriteByte(':')
				e.encode(part, c.parts)
			}
		}
		e.WriteByte('}')
	}
}
