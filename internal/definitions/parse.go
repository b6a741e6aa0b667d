package definitions

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/password"
)

// A Hasher hashes the password of a user who is given with a plain one.
type Hasher func(plain []byte) (password.Hash, error)

// Parse reads a file from RabbitMQ 3 or 4, or from Export. If into is not empty,
// everything goes into that vhost, whichever it names, and users, vhosts,
// permissions and global parameters are passed over, as in RabbitMQ.
//
// What is wrong with the file is a *catalog.EntryError, and the rest of the
// checking is left to the import. The hasher's password.ErrBusy is returned as it is.
func Parse(data []byte, into string, hash Hasher) (catalog.Definitions, error) {
	sections, err := readSections(data)
	if err != nil {
		return catalog.Definitions{}, err
	}
	p := &parser{sections: sections, into: into, hash: hash}
	if into == "" {
		readEach(p, "users", p.user)
		readEach(p, "vhosts", p.vhost)
		readEach(p, "permissions", p.permission)
		readEach(p, "topic_permissions", p.topicPermission)
		readEach(p, "global_parameters", p.globalParameter)
	}
	readEach(p, "parameters", p.parameter)
	readEach(p, "policies", p.policy)
	readEach(p, "queues", p.queue)
	readEach(p, "exchanges", p.exchange)
	readEach(p, "bindings", p.binding)
	if p.err != nil {
		return catalog.Definitions{}, p.err
	}
	return p.found, nil
}

type parser struct {
	sections map[string]json.RawMessage
	into     string
	hash     Hasher
	found    catalog.Definitions
	err      error // the first
}

func readSections(data []byte) (sections map[string]json.RawMessage, err error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, catalog.Blame("the definitions", errors.New("this is not text; save it as UTF-8"))
	}
	err = json.Unmarshal(text, &sections)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		// Its own message quotes a character, which may be part of a secret.
		before := text[:max(syntax.Offset-1, 0)]
		line, column := bytes.Count(before, []byte("\n"))+1, len(before)-bytes.LastIndexByte(before, '\n')
		return nil, catalog.Blame(fmt.Sprintf("line %d, column %d", line, column), errors.New("this is not valid JSON"))
	}
	if sections == nil {
		return nil, catalog.Blame("the definitions", errors.New("want a JSON object"))
	}
	return sections, nil
}

// readEach passes on the entries of a section, if the file has it.
func readEach[E any](p *parser, section string, add func(E) error) {
	data, present := p.sections[section]
	if p.err != nil || !present {
		return
	}
	var entries []json.RawMessage
	if err := decode(data, &entries); err != nil {
		p.err = catalog.Blame(section, err)
		return
	}
	for i, data := range entries {
		var entry E
		if p.err = decode(data, &entry); p.err == nil {
			p.err = add(entry)
		}
		if p.err == nil {
			continue
		}
		if !errors.Is(p.err, password.ErrBusy) {
			p.err = catalog.Blame(describe(section, i, data), p.err)
		}
		return
	}
}

// describe names an entry that may be malformed.
func describe(section string, index int, data []byte) string {
	var entry struct{ Name, User, Destination string }
	_ = json.Unmarshal(data, &entry) // whatever can be read will do
	place := fmt.Sprintf("entry %d of %s", index+1, section)
	if name := cmp.Or(entry.Name, entry.User, entry.Destination); name != "" {
		return fmt.Sprintf("%s ('%.255s')", place, name)
	}
	return place
}

// decode is json.Unmarshal with errors that speak of JSON and quote no value.
func decode[T any](data []byte, into *T) error {
	err := json.Unmarshal(data, into)
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	want := "a string"
	switch wrong.Type.Kind() {
	case reflect.Bool:
		want = "true or false"
	case reflect.Int64:
		want = "an integer"
	case reflect.Slice:
		want = "an array"
	case reflect.Struct:
		want = "an object"
	}
	if key := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]; key != "" {
		return fmt.Errorf("%q must be %s", key, want)
	}
	return fmt.Errorf("it must be %s", want)
}
