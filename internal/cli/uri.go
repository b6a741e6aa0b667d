package cli

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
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
	uri, err := amqp.ParseURI(raw)
	// The parser's errors quote the URI, so they are not passed on.
	if err != nil || !hasWholeAuthority(raw) {
		return endpoint{}, errors.New("the broker's URI is not valid; write amqp://USER:PASSWORD@HOST:PORT/VHOST, " +
			"and percent-encode any of / ? # @ % or a space in the user, password or vhost")
	}
	return endpoint{raw: raw, uri: uri}, nil
}

// hasWholeAuthority is false if a bare / ? or # cut the password short, which
// would make its pieces the port and the vhost.
func hasWholeAuthority(raw string) bool {
	_, rest, found := strings.Cut(raw, "://")
	end := strings.IndexAny(rest, "/?#")
	return found && (end < 0 || !strings.Contains(rest[end:], "@"))
}

// String leaves the password out.
func (e endpoint) String() string {
	text := e.uri.Scheme + "://" + url.User(e.uri.Username).String() + "@" + net.JoinHostPort(e.uri.Host, strconv.Itoa(e.uri.Port))
	if e.uri.Vhost != "/" {
		text += "/" + url.PathEscape(e.uri.Vhost)
	}
	return text
}
