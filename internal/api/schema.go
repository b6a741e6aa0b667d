package api

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/amqpjson"
)

// A schema is the part of JSON Schema that describes this API's types.
type schema struct {
	Ref                  string             `json:"$ref,omitempty"`
	Type                 string             `json:"type,omitempty"`
	Format               string             `json:"format,omitempty"`
	Description          string             `json:"description,omitempty"`
	Enum                 []string           `json:"enum,omitempty"`
	Items                *schema            `json:"items,omitempty"`
	Properties           map[string]*schema `json:"properties,omitempty"`
	AdditionalProperties *schema            `json:"additionalProperties,omitempty"`
	Required             []string           `json:"required,omitempty"`
	OneOf                []*schema          `json:"oneOf,omitempty"`
}

// ownSchemas are for the types whose JSON does not follow from their kind.
var ownSchemas = map[reflect.Type]schema{
	reflect.TypeFor[amqpjson.Table]():      {Type: "object"},
	reflect.TypeFor[amqpjson.Properties](): {Type: "object"},
	reflect.TypeFor[json.RawMessage]():     {},
	reflect.TypeFor[position]():            {OneOf: []*schema{{Type: "integer"}, {Type: "string"}}},
	reflect.TypeFor[time.Time]():           {Type: "string", Format: "date-time"},
	reflect.TypeFor[[]byte]():              {Type: "string", Format: "byte"},
}

func jsonType(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case zero.CanInt(), zero.CanUint():
		return "integer"
	case zero.CanFloat():
		return "number"
	case t.Kind() == reflect.Bool:
		return "boolean"
	case t.Kind() == reflect.String:
		return "string"
	case t.Kind() == reflect.Slice:
		return "array"
	}
	return "object"
}

// schemas holds the schema of each struct, by its name in the description.
type schemas map[string]*schema

// of returns a new schema for t, which refers to s for each struct.
func (s schemas) of(t reflect.Type) *schema {
	if own, ok := ownSchemas[t]; ok {
		return &own
	}
	switch t.Kind() {
	case reflect.Pointer:
		return s.of(t.Elem())
	case reflect.Slice:
		return &schema{Type: "array", Items: s.of(t.Elem())}
	case reflect.Map:
		return &schema{Type: "object", AdditionalProperties: s.of(t.Elem())}
	case reflect.Struct:
		name := t.Name()
		if name == "" {
			return s.object(t)
		}
		if path := t.PkgPath(); path != reflect.TypeFor[schema]().PkgPath() {
			name = path[strings.LastIndexByte(path, '/')+1:] + name // two packages may both have a Queue
		}
		name = strings.ToUpper(name[:1]) + name[1:]
		if _, known := s[name]; !known {
			s[name] = nil // so that a type which holds itself ends here
			s[name] = s.object(t)
		}
		return &schema{Ref: "#/components/schemas/" + name}
	}
	return &schema{Type: jsonType(t)}
}

func (s schemas) object(t reflect.Type) *schema {
	object := &schema{Type: "object", Properties: map[string]*schema{}}
	for _, f := range fieldsOf(t) {
		property := s.of(f.typ)
		if f.typ.Kind() == reflect.Pointer && !f.omitZero {
			property = &schema{OneOf: []*schema{property, {Type: "null"}}}
		}
		property.Description, property.Enum = f.doc, f.enum
		object.Properties[f.name] = property
		if f.required {
			object.Required = append(object.Required, f.name)
		}
	}
	return object
}
