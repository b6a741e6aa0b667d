// Package api serves the management API.
package api

import "log/slog"

// A Server serves the API of one broker.
type Server struct {
	logger *slog.Logger
	pacer  pacer
}
