package api

import (
	"encoding/json"
	"net/http"
	"reflect"
	"strconv"
	"strings"
)

// The parts of OpenAPI 3.1 that the description uses.
type (
	description struct {
		OpenAPI    string                          `json:"openapi"`
		Info       descriptionInfo                 `json:"info"`
		Paths      map[string]map[string]operation `json:"paths"`
		Components components                      `json:"components"`
	}
	descriptionInfo struct {
		Title   string `json:"title"`
		Version string `json:"version"`
	}
	components struct {
		Schemas         schemas                   `json:"schemas"`
		SecuritySchemes map[string]securityScheme `json:"securitySchemes"`
	}
	securityScheme struct {
		Type   string `json:"type"`
		Scheme string `json:"scheme"`
	}
	operation struct {
		Summary     string                `json:"summary"`
		Description string                `json:"description"`
		Tags        []string              `json:"tags"`
		Security    []map[string][]string `json:"security"`
		Parameters  []operationParameter  `json:"parameters,omitempty"`
		RequestBody *payload              `json:"requestBody,omitempty"`
		Responses   map[string]*payload   `json:"responses"`
	}
	operationParameter struct {
		Name        string `json:"name"`
		In          string `json:"in"`
		Description string `json:"description,omitempty"`
		Required    bool   `json:"required,omitempty"`
		Schema      schema `json:"schema"`
	}
	payload struct {
		Description string               `json:"description,omitempty"`
		Content     map[string]mediaType `json:"content,omitempty"`
	}
	mediaType struct {
		Schema *schema `json:"schema"`
	}
)

func payloadOf(description string, s *schema) *payload {
	p := &payload{Description: description}
	if s != nil {
		p.Content = map[string]mediaType{"application/json": {s}}
	}
	return p
}

// describe returns the OpenAPI description of the routes.
func describe(routes []route, version string) (json.RawMessage, error) {
	d := description{
		OpenAPI:    "3.1.0",
		Info:       descriptionInfo{"Kancil management API", version},
		Paths:      map[string]map[string]operation{},
		Components: components{schemas{}, map[string]securityScheme{"basic": {"http", "basic"}}},
	}
	for _, r := range routes {
		method, path := r.split()
		if d.Paths[prefix+path] == nil {
			d.Paths[prefix+path] = map[string]operation{}
		}
		d.Paths[prefix+path][strings.ToLower(method)] = r.operation(d.Components.Schemas)
	}
	return json.Marshal(d)
}

func (r *route) operation(s schemas) operation {
	_, path := r.split()
	segments, e := strings.Split(path, "/"), &r.endpoint
	o := operation{
		Summary:     r.summary,
		Description: r.access.doc,
		Tags:        segments[1:2],
		Security:    []map[string][]string{},
		Responses:   map[string]*payload{"default": payloadOf("A failure", s.of(reflect.TypeFor[failure]()))},
	}
	if !r.access.public() {
		o.Security = append(o.Security, map[string][]string{"basic": {}})
	}
	for _, segment := range segments {
		if name, ok := parameterName(segment); ok {
			o.Parameters = append(o.Parameters, operationParameter{Name: name, In: "path", Required: true, Schema: schema{Type: "string"}})
		}
	}
	for _, q := range e.query {
		o.Parameters = append(o.Parameters, operationParameter{Name: q.name, In: "query", Description: q.doc, Schema: schema{Type: q.typ}})
	}
	if e.request != nil {
		o.RequestBody = payloadOf("", s.of(e.request))
	}
	var response *schema
	if e.response != nil {
		response = s.of(e.response)
	}
	if e.paged {
		items, page := &schema{Type: "array", Items: response}, s.object(reflect.TypeFor[pageCounts]())
		page.Properties["items"] = items
		response = &schema{OneOf: []*schema{items, page}}
	}
	for _, status := range e.statuses {
		o.Responses[strconv.Itoa(status)] = payloadOf(http.StatusText(status), response)
	}
	return o
}
