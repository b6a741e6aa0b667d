package api

import (
	"net/http"
	"reflect"
	"slices"
)

// An endpoint is a handler with what the OpenAPI description says of it. The
// functions below derive both from one typed function, so they cannot disagree.
type endpoint struct {
	serve    func(*call) error
	request  reflect.Type // nil if there is no body
	response reflect.Type // likewise
	statuses []int        // those that are not a failure
	query    []queryParameter
	paged    bool // the response is an array of that type, or a page of them
}

type queryParameter struct{ name, typ, doc string }

// with documents more query parameters.
func (e endpoint) with(parameters ...queryParameter) endpoint {
	e.query = slices.Concat(e.query, parameters)
	return e
}

var columnsParameter = queryParameter{"columns", "string", "The fields to return, separated by commas. A dot reaches into an object."}

// show answers 200 with a value.
func show[T any](get func(*call) (T, error)) endpoint {
	return endpoint{
		response: reflect.TypeFor[T](),
		statuses: []int{http.StatusOK},
		query:    []queryParameter{columnsParameter},
		serve: func(c *call) error {
			wanted, err := parseColumns(c.query.Get("columns"))
			if err != nil {
				return err
			}
			value, err := get(c)
			if err != nil {
				return err
			}
			return reply(c, http.StatusOK, value, wanted)
		},
	}
}

// ask takes a body, and answers with a value.
func ask[B, T any](status int, answer func(*call, B) (T, error)) endpoint {
	return withBody([]int{status}, reflect.TypeFor[T](), func(c *call, body B) error {
		value, err := answer(c, body)
		if err != nil {
			return err
		}
		return reply(c, status, value, nil)
	})
}

// put takes a body, and answers 201 if it made something and 204 if not.
func put[B any](set func(*call, B) (created bool, err error)) endpoint {
	return withBody([]int{http.StatusCreated, http.StatusNoContent}, nil, func(c *call, body B) error {
		created, err := set(c, body)
		if created {
			return c.finish(http.StatusCreated, err)
		}
		return c.finish(http.StatusNoContent, err)
	})
}

// submit takes a body, and answers with a status alone.
func submit[B any](status int, take func(*call, B) error) endpoint {
	return withBody([]int{status}, nil, func(c *call, body B) error { return c.finish(status, take(c, body)) })
}

// act takes no body, and answers with a status alone.
func act(status int, do func(*call) error) endpoint {
	return endpoint{statuses: []int{status}, serve: func(c *call) error { return c.finish(status, do(c)) }}
}

func withBody[B any](statuses []int, response reflect.Type, serve func(*call, B) error) endpoint {
	return endpoint{request: reflect.TypeFor[B](), response: response, statuses: statuses, serve: func(c *call) error {
		var body B
		limit := int64(bodyBytesMax)
		if large, ok := any(body).(largeBody); ok {
			var err error
			if limit, err = large.bytesMax(c); err != nil {
				return err
			}
		}
		return c.reading(limit, func() error {
			data, err := readAll(c.request.Body)
			if err != nil {
				return err
			}
			if err := decodeObject(data, reflect.ValueOf(&body).Elem()); err != nil {
				return err
			}
			return serve(c, body)
		})
	}}
}
