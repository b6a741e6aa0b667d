package cli

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"

	frames "github.com/kancilmq/kancil/internal/client"
)

const (
	uriVariable = "KANCIL_URI"
	defaultURI  = "amqp://127.0.0.1:5672"
	// uriUsage spells the default out, because the flag's own default would show
	// the environment's password in --help.
	uriUsage = "broker `URI`, amqp[s]://USER:PASSWORD@HOST:PORT/VHOST (default $" + uriVariable + ", or " + defaultURI + " as guest)"
)

// endpoint is a broker and the login for it.
type endpoint struct {
	raw string // holds the password: never print it
	uri amqp.URI
}

// resolveEndpoint takes the flag, or else the environment, or else the default.
func resolveEndpoint(flag string) (endpoint, error) {
	raw := cmp.Or(flag, os.Getenv(uriVariable), defaultURI)
	uri, err := frames.ParseURI(raw)
	if err != nil {
		return endpoint{}, fmt.Errorf("the broker's URI is not valid; %w", err)
	}
	return endpoint{raw: raw, uri: uri.URI}, nil
}

// String leaves the password out.
func (e endpoint) String() string {
	text := e.uri.Scheme + "://" + url.User(e.uri.Username).String() + "@" + net.JoinHostPort(e.uri.Host, strconv.Itoa(e.uri.Port))
	if e.uri.Vhost != "/" {
		text += "/" + url.PathEscape(e.uri.Vhost)
	}
	return text
}
