// Package migrate copies definitions and moves messages from one broker to
// another, each of which may be Kancil or RabbitMQ.
//
// Invariant: making a plan changes nothing. Applying one takes a message from the
// source only once the target has confirmed it, and a stream is copied from where
// its copy ends, so a run may be cut short at any moment and made again.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/wire"
)

// An Address says how to reach a broker.
type Address struct {
	URL      string // of its management API, with the login
	Password string // for a URL that has none
	AMQP     string // a URI in place of the listener that the API names, or ""
}

// A broker is the source or the target.
type broker struct {
	flag string // that names it
	api  *api.Client
	uri  client.URI
	user string
	tags []string
	overview
}

type overview struct {
	Product       string                  `json:"product_name"`
	Version       string                  `json:"product_version"`
	ClusterName   string                  `json:"cluster_name"`
	Node          string                  `json:"node"`
	Listeners     []listener              `json:"listeners"`
	ExchangeTypes []struct{ Name string } `json:"exchange_types"`
}

type listener struct {
	Node, Protocol string
	Port           int
}

func (b *broker) isKancil() bool { return b.Product == "Kancil" }

func (b *broker) String() string {
	return fmt.Sprintf("%s %s (%s) at %s", cmp.Or(b.Product, "RabbitMQ"), b.Version, b.ClusterName, b.uri)
}

func connect(ctx context.Context, flag string, address Address) (*broker, error) {
	b := &broker{flag: flag}
	if err := b.connect(ctx, address); err != nil {
		b.close()
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return b, nil
}

func (b *broker) close() {
	if b.api != nil {
		b.api.Close()
	}
}

func (b *broker) connect(ctx context.Context, address Address) (err error) {
	if b.api, err = api.Open(api.Flags{URL: &address.URL}, os.Getenv); err != nil {
		return err
	}
	u, _ := url.Parse(address.URL) // Open has checked it
	password, _ := u.User.Password()
	b.user, password = cmp.Or(u.User.Username(), "guest"), cmp.Or(password, address.Password, "guest")
	b.api = b.api.As(b.user, password)

	me, err := api.Get[struct{ Tags amqpjson.Tags }](ctx, b.api, api.Path{"whoami"})
	switch b.tags = me.Tags; {
	case api.Refused(err, http.StatusUnauthorized):
		return fmt.Errorf("user %q cannot log in: %w", b.user, err)
	case err != nil:
		return err
	case !slices.Contains(b.tags, "administrator"):
		return fmt.Errorf("user %q needs the tag administrator", b.user)
	}
	if b.overview, err = api.Get[overview](ctx, b.api, api.Path{"overview"}); err != nil {
		return err
	}
	if b.uri, err = client.ParseURI(cmp.Or(address.AMQP, b.listenerURI(u))); err != nil {
		return fmt.Errorf("it has no AMQP listener, or %s-amqp is not valid; %w", b.flag, err)
	}
	b.uri.Username, b.uri.Password, b.uri.Vhost, b.uri.Local = b.user, password, "/", false

	// A vhost is refused only after the login has passed.
	if err := b.visit(ctx, "/", nil); err != nil && !client.Refused(err, wire.NotAllowed) {
		return b.explain(err)
	}
	return nil
}

func (b *broker) explain(err error) error {
	return fmt.Errorf("%s: %w; if its AMQP port is elsewhere, give that with %s-amqp", b.uri, err, b.flag)
}

// listenerURI prefers TLS if the API has it. It returns "" if there is no listener.
func (b *broker) listenerURI(management *url.URL) string {
	protocols := []string{"amqp", "amqp/ssl"}
	if management.Scheme == "https" {
		slices.Reverse(protocols)
	}
	for _, protocol := range protocols {
		for _, l := range b.Listeners {
			if l.Protocol == protocol && l.Node == b.Node {
				scheme := map[string]string{"amqp": "amqp", "amqp/ssl": "amqps"}[protocol]
				return scheme + "://" + net.JoinHostPort(management.Hostname(), strconv.Itoa(l.Port))
			}
		}
	}
	return ""
}

func (b *broker) dial(ctx context.Context, vhost string, setUp func(*client.Conn) error) (*client.Conn, error) {
	uri := b.uri
	uri.Vhost = vhost
	return client.Dialer{Name: "kancil migrate", Heartbeat: 10 * time.Second}.Dial(ctx, uri, setUp)
}

// visit makes some calls on a connection of their own.
func (b *broker) visit(ctx context.Context, vhost string, calls func(*client.Conn) error) error {
	c, err := b.dial(ctx, vhost, calls)
	if err == nil {
		c.Close()
	}
	return err
}

// checkApart makes sure that the AMQP port is that of this broker's API, and not
// of the other's. With ports mapped by a container it may well not be.
func (b *broker) checkApart(ctx context.Context, other *broker, vhost string) error {
	return b.visit(ctx, vhost, func(c *client.Conn) error {
		var probe wire.QueueDeclareOk
		if err := c.Call(&wire.QueueDeclare{Exclusive: true}, &probe); client.Refused(err, wire.PreconditionFailed) {
			return errNoProbe
		} else if err != nil {
			return err
		}
		path := api.Path{"queues", vhost, probe.Queue}
		if err := b.api.Call(ctx, http.MethodGet, path); api.NotFound(err) {
			return b.explain(errors.New("this is another broker than the one with the API"))
		} else if err != nil {
			return err
		}
		if other.api.Call(ctx, http.MethodGet, path) == nil {
			return errors.New("--from and --to are the same broker, or nodes of one cluster")
		}
		return nil
	})
}

var errNoProbe = errors.New("max-queues leaves no room for the queue by which the brokers are told apart; raise it by one")

type rights struct {
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

var allRights = rights{".*", ".*", ".*"}

// borrow gives the user every right in a vhost, and returns what undoes that, or nil.
func (b *broker) borrow(ctx context.Context, vhost string) (giveBack func(context.Context) error, err error) {
	path := api.Path{"permissions", vhost, b.user}
	had, err := api.Get[rights](ctx, b.api, path)
	hadNone := api.NotFound(err)
	if had == allRights || err != nil && !hadNone {
		return nil, err
	}
	return func(ctx context.Context) (err error) {
		if hadNone {
			err = b.api.Call(ctx, http.MethodDelete, path)
		} else {
			err = api.Put(ctx, b.api, path, had)
		}
		if err != nil && !api.NotFound(err) {
			return fmt.Errorf("%s: user %q keeps every right in vhost %q: %w", b.flag, b.user, vhost, err)
		}
		return nil
	}, api.Put(ctx, b.api, path, allRights)
}
