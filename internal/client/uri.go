package client

import (
	"cmp"
	"errors"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A URI is a broker, and the login for it.
type URI struct {
	amqp.URI
	Local            bool     // it has no host
	NamesVHost       bool     // or else Vhost is the default
	Unverified       bool     // verify=verify_none: any certificate will do
	HeartbeatSeconds uint16   // 0 if it has none
	Idle             []string // the parts that have no effect
}

var errBadURI = errors.New("write amqp://USER:PASSWORD@HOST:PORT/VHOST, " +
	"and percent-encode any of / ? # @ % or a space in the user, password or vhost")

var (
	queryKeys = []string{"auth_mechanism", "connection_timeout", "heartbeat"}
	tlsKeys   = []string{"cacertfile", "certfile", "keyfile", "server_name_indication", "verify"}
)

// ParseURI reads a URI with RabbitMQ's query parameters.
func ParseURI(raw string) (URI, error) {
	// The parsers' errors quote the URI, so they are not passed on.
	known, err := amqp.ParseURI(raw)
	parts, partsErr := url.Parse(raw)
	if err != nil || partsErr != nil || !hasWholeAuthority(raw) {
		return URI{}, errBadURI
	}
	query := parts.Query()
	heartbeat, err := strconv.ParseUint(cmp.Or(query.Get("heartbeat"), "0"), 10, 16)
	if err != nil {
		return URI{}, errors.New("heartbeat must be from 0 to 65535 seconds")
	}
	u := URI{URI: known, Local: parts.Host == "", NamesVHost: len(parts.Path) > 1,
		Unverified: query.Get("verify") == "verify_none", HeartbeatSeconds: uint16(heartbeat)}
	for _, key := range slices.Sorted(maps.Keys(query)) {
		switch forTLS := slices.Contains(tlsKeys, key); {
		case forTLS && u.Scheme != "amqps":
			u.Idle = append(u.Idle, key+" without amqps")
		case !forTLS && !slices.Contains(queryKeys, key):
			u.Idle = append(u.Idle, key)
		}
	}
	if !slices.Contains([]string{"", "plain", "external"}, strings.ToLower(query.Get("auth_mechanism"))) {
		u.Idle = append(u.Idle, "auth_mechanism")
	}
	if query.Has("heartbeat") && heartbeat == 0 {
		u.Idle = append(u.Idle, "heartbeat=0")
	}
	if u.ServerName == "disable" {
		u.ServerName, u.Idle = "", append(u.Idle, "server_name_indication=disable")
	}
	if u.Local && parts.User != nil {
		u.Idle = append(u.Idle, "a login without a host")
	}
	return u, nil
}

// hasWholeAuthority is false if a bare / ? or # cut the password short, which
// would make its pieces the port and the vhost.
func hasWholeAuthority(raw string) bool {
	_, rest, found := strings.Cut(raw, "://")
	end := strings.IndexAny(rest, "/?#")
	return found && (end < 0 || !strings.Contains(rest[end:], "@"))
}

func (u URI) address() string { return net.JoinHostPort(u.Host, strconv.Itoa(u.Port)) }

// Timeout returns how long connecting and logging in may take.
func (u URI) Timeout() time.Duration {
	return cmp.Or(time.Duration(u.ConnectionTimeout)*time.Millisecond, 30*time.Second)
}

// String leaves out the login and the query.
func (u URI) String() string {
	text := u.Scheme + "://"
	if !u.Local {
		text += u.address()
	}
	if u.Vhost != "/" {
		text += "/" + url.PathEscape(u.Vhost)
	}
	return text
}
