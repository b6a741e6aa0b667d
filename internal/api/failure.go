package api

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/password"
	"github.com/kancilmq/kancil/internal/wire"
)

// A failure is an error as the client is told of it.
type failure struct {
	status int
	Kind   string `json:"error"`
	Reason string `json:"reason"`
}

func (f *failure) Error() string { return f.Kind + ": " + f.Reason }

var errNotFound = &failure{http.StatusNotFound, "Object Not Found", "Not Found"}

func badRequest(format string, args ...any) error {
	return &failure{http.StatusBadRequest, "bad_request", fmt.Sprintf(format, args...)}
}

func unavailable(reason string) *failure {
	return &failure{http.StatusServiceUnavailable, "service_unavailable", reason}
}

// unauthorised is a 401 even for a user who has logged in, as in RabbitMQ.
func unauthorised(reason string) error {
	return &failure{http.StatusUnauthorized, "not_authorised", reason}
}

// failureOf gives the broker's refusals, which carry AMQP's codes, a status.
// It returns nil for an error that is not meant for clients.
func failureOf(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	switch {
	case errors.Is(err, password.ErrBusy), errors.Is(err, broker.ErrBlocked):
		return unavailable(err.Error())
	case errors.Is(err, broker.ErrRedriving):
		return &failure{http.StatusConflict, "conflict", err.Error()}
	}
	refusal, ok := errors.AsType[*wire.Error](err)
	if !ok {
		return nil
	}
	switch refusal.Code {
	case wire.NotFound:
		return &failure{http.StatusNotFound, "not_found", refusal.Detail}
	case wire.AccessRefused, wire.NotAllowed:
		return &failure{http.StatusUnauthorized, "not_authorised", refusal.Detail}
	case wire.ConnectionForced, wire.ResourceError:
		return unavailable(refusal.Detail)
	case wire.InternalError:
		return &failure{http.StatusInternalServerError, "internal_server_error", refusal.Detail}
	default:
		return &failure{http.StatusBadRequest, "bad_request", refusal.Detail}
	}
}

// hasCode reports whether err is a refusal by the broker with a reply code.
func hasCode(err error, code wire.ReplyCode) bool {
	refusal, ok := errors.AsType[*wire.Error](err)
	return ok && refusal.Code == code
}
