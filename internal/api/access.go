package api

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/password"
)

// An access says who may call a route. In any vhost that the path names, all but
// administrators also need a permission, however narrow.
type access struct {
	tags    []string // any one will do; nil needs no login
	refusal string   // RabbitMQ's reason for those who have none of them
	watched bool     // monitors see every vhost too
	doc     string
}

const refusalForObject = "User not authorised to access object"

var (
	anyone   = access{doc: "Needs no login."}
	managers = access{
		tags: []string{"administrator", "monitoring", "policymaker", "management"}, refusal: "Not management user",
		doc: "Needs the tag management, policymaker, monitoring or administrator. Only administrators see a vhost in which they have no permission.",
	}
	watchers = access{
		tags: managers.tags, watched: true,
		doc: "Needs the tag management, policymaker, monitoring or administrator. The last two see every vhost.",
	}
	policymakers = access{
		tags: []string{"administrator", "policymaker"}, refusal: refusalForObject,
		doc: "Needs the tag administrator, or policymaker and a permission in the vhost.",
	}
	monitors       = access{tags: []string{"administrator", "monitoring"}, refusal: "Not monitor user", doc: "Needs the tag monitoring or administrator."}
	administrators = access{tags: []string{"administrator"}, refusal: "Not administrator user", doc: "Needs the tag administrator."}
)

func (a *access) public() bool { return a.tags == nil }

// is reports whether the user has one of the tags that an access asks for.
func (c *call) is(a access) bool {
	return slices.ContainsFunc(c.tags, func(tag string) bool { return slices.Contains(a.tags, tag) })
}

func (c *call) require(a access) error {
	if !c.is(a) {
		return unauthorised(a.refusal)
	}
	return nil
}

// requireSelfOr passes for what belongs to the user, and otherwise asks for a tag.
func (c *call) requireSelfOr(a access, owner string) error {
	if owner != c.user.Name() && !c.is(a) {
		return unauthorised(refusalForObject)
	}
	return nil
}

func (c *call) sees(v *catalog.VHost) bool {
	return c.is(administrators) || c.route.access.watched && c.is(monitors) || c.user.Grant(v).Admitted()
}

// admit logs the user in and applies the route's access.
func (c *call) admit(fromOwner bool) (err error) {
	if c.route.access.public() {
		return nil
	}
	if c.user, err = c.login(fromOwner); err != nil {
		return err
	}
	c.tags = c.broker.Tags(c.user)
	for _, a := range []access{managers, c.route.access} {
		if err := c.require(a); err != nil {
			return err
		}
	}
	if v := c.catalog.VHost(c.path["vhost"]); v != nil && !c.sees(v) {
		return unauthorised("User not authorised to access virtual host")
	}
	return nil
}

func (c *call) login(fromOwner bool) (broker.User, error) {
	if c.fromPeer {
		return c.loginFromPeer()
	}
	r := c.request
	if _, stated := r.Header["Authorization"]; fromOwner && !stated {
		return broker.Owner, nil
	}
	if _, inSession := r.Header[sessionHeader]; inSession {
		return c.resumeSession() // with no challenge, to which a browser would answer with its own dialog
	}
	user, err := broker.User{}, errLoginFailed
	if name, secret, ok := r.BasicAuth(); ok {
		user, err = c.checkLogin(name, []byte(secret), fromOwner || isLocal(r))
	}
	if errors.Is(err, errLoginFailed) || errors.Is(err, errNotLocal) {
		c.response.Header().Set("WWW-Authenticate", `Basic realm="Kancil", charset="UTF-8"`)
	}
	return user, err
}

var (
	errLoginFailed = unauthorised("Login failed")
	errNotLocal    = unauthorised("User can only log in via localhost")
)

// checkLogin logs why a login is refused, and tells the client less.
func (c *call) checkLogin(name string, secret []byte, local bool) (broker.User, error) {
	if c.node != nil && !c.node.Joined() {
		return broker.User{}, unavailable("this node has no users until it has joined its cluster; " +
			"/api/health/checks/ready-to-serve-clients says what it is waiting for")
	}
	user, err := c.broker.Login(c.request.Context(), name, secret, local)
	refusal := errLoginFailed
	if errors.Is(err, broker.ErrNotLoopback) {
		refusal = errNotLocal
	} else if !errors.Is(err, password.ErrWrong) {
		return user, err
	}
	c.options.Logger.Warn("refused an HTTP login", "user", name[:min(len(name), 255)], "peer", c.request.RemoteAddr, "error", err)
	return broker.User{}, refusal
}

// proxyHeaders start the names, in lower case, of headers that proxies add.
var proxyHeaders = []string{
	"forwarded", "via", "x-forwarded", "x-original-", "x-real-ip", "x-client-ip", "x-cluster-client-ip", "x-envoy-",
	"client-ip", "true-client-ip", "cf-connecting-ip", "fastly-client-ip", "fly-client-ip",
}

// isLocal reports whether a request comes from this machine. A loopback peer is
// not enough: it may be a proxy, or a browser running another site's page,
// perhaps under a name that has been pointed at 127.0.0.1.
func isLocal(r *http.Request) bool {
	for name := range r.Header {
		name = strings.ToLower(name)
		if slices.ContainsFunc(proxyHeaders, func(start string) bool { return strings.HasPrefix(name, start) }) {
			return false
		}
	}
	for _, origin := range r.Header["Origin"] {
		if u, err := url.Parse(origin); err != nil || !isLoopback(u.Host) {
			return false
		}
	}
	return isLoopback(r.RemoteAddr) && isLoopback(r.Host)
}

func isLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	ip, _ := netip.ParseAddr(host) // the zero Addr is not loopback
	return ip.Unmap().IsLoopback() || strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}
