package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// ErrEmptyName is returned in place of a request that an empty name would turn
// into one for another object.
var ErrEmptyName = errors.New("a name cannot be empty")

// Refusal is an answer with a status other than 2xx.
type Refusal struct {
	Status int
	Reason string // the broker's words, which may hold any character
	Body   []byte
}

func (r *Refusal) Error() string { return r.Reason }

func newRefusal(status int, body []byte) *Refusal {
	r := &Refusal{Status: status, Body: body}
	var answer struct{ Reason json.RawMessage }
	if json.Unmarshal(body, &answer) == nil && json.Unmarshal(answer.Reason, &r.Reason) != nil {
		r.Reason = string(answer.Reason) // RabbitMQ gives some reasons as arrays
	}
	if r.Reason = strings.TrimSpace(r.Reason); r.Reason == "" {
		r.Reason = fmt.Sprintf("the server replied %d %s", status, http.StatusText(status))
	}
	return r
}

// Refused reports whether err is a Refusal with one of the statuses.
func Refused(err error, statuses ...int) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && slices.Contains(statuses, refusal.Status)
}

// NotFound reports whether err is a Refusal with status 404.
func NotFound(err error) bool { return Refused(err, http.StatusNotFound) }

// Unreachable means that no whole answer came.
type Unreachable struct {
	Broker string
	Cause  error
}

func (u *Unreachable) Error() string {
	return fmt.Sprintf("cannot reach the broker %s: %v; check that it runs, or name another with --data-dir or --url", u.Broker, u.Cause)
}

func (u *Unreachable) Unwrap() error { return u.Cause }

// Absent reports whether err means that no broker answers, directly or behind a proxy.
func Absent(err error) bool {
	_, unreachable := errors.AsType[*Unreachable](err)
	return unreachable || Refused(err, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout)
}
