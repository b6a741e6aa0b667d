package api

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A field is a member of a struct as JSON has it. Beside json, these tags count:
//
//	doc:"…"          its description
//	enum:"a,b"       the strings that it may hold
//	required:"true"  a request must give it
type field struct {
	name     string
	index    []int
	typ      reflect.Type
	omitZero bool
	required bool
	enum     []string
	doc      string
}

var fieldCache sync.Map // of reflect.Type to []field

// fieldsOf returns the fields of a struct, with those of embedded structs.
func fieldsOf(t reflect.Type) []field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]field)
	}
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		fields = append(fields, field{
			name:     name,
			index:    f.Index,
			typ:      f.Type,
			omitZero: options != "",
			required: f.Tag.Get("required") != "",
			enum:     strings.FieldsFunc(f.Tag.Get("enum"), func(r rune) bool { return r == ',' }),
			doc:      f.Tag.Get("doc"),
		})
	}
	fieldCache.Store(t, fields)
	return fields
}

var marshalerType = reflect.TypeFor[json.Marshaler]()

// member returns what a JSON client would find under a key of v. The result is
// not valid if it would find nothing.
func member(v reflect.Value, key string) reflect.Value {
	switch v = reflect.Indirect(v); {
	case !v.IsValid():
	case v.Type().Implements(marshalerType), v.Kind() == reflect.Map:
		var object map[string]json.RawMessage
		if data, err := json.Marshal(v.Interface()); err == nil && json.Unmarshal(data, &object) == nil && object[key] != nil {
			return reflect.ValueOf(object[key])
		}
	case v.Kind() == reflect.Struct:
		fields := fieldsOf(v.Type())
		if i := slices.IndexFunc(fields, func(f field) bool { return f.name == key }); i >= 0 {
			if found, err := v.FieldByIndexErr(fields[i].index); err == nil && (!fields[i].omitZero || !found.IsZero()) {
				return found
			}
		}
	}
	return reflect.Value{}
}
