// Package api calls the management HTTP API, over the control socket or the network.
//
// Invariant: a name is exactly one segment of a path, whatever it holds, and no
// error shows the password of a URL.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/control"
)

const connectTimeout = 30 * time.Second

// Client calls one broker.
type Client struct {
	// Requests go straight to the transport: a redirect, if followed, could aim
	// a DELETE at another object.
	transport *http.Transport
	root      string        // what precedes /api, without the login
	host      string        // empty for the socket
	dataDir   string        // empty for the network
	login     *url.Userinfo // nil acts as the socket's owner
}

func overSocket(dataDir string) *Client {
	return &Client{root: "http://localhost", dataDir: dataDir, transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return control.Dial(ctx, dataDir) },
	}}
}

func overNetwork(raw string) (*Client, error) {
	u, err := parseURL(raw)
	if err != nil {
		return nil, err
	}
	c := &Client{host: u.Hostname(), login: u.User, transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout,
	}}
	if c.login == nil {
		c.login = url.UserPassword("guest", "guest")
	}
	c.root = u.Scheme + "://" + u.Host + strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/api")
	return c, nil
}

// Close closes the connections that are kept for further calls.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Host returns the host in the broker's URL, or "" for the control socket.
func (c *Client) Host() string { return c.host }

// As returns a client of the same broker that logs in as another user.
func (c *Client) As(user, password string) *Client {
	other := *c
	other.login = url.UserPassword(user, password)
	return &other
}

// Path is what follows /api, in segments that are not yet escaped.
type Path []string

func (p Path) escape() string {
	var text strings.Builder
	for _, segment := range p {
		escaped := url.PathEscape(segment)
		if segment == "." || segment == ".." {
			escaped = strings.ReplaceAll(segment, ".", "%2E")
		}
		text.WriteString("/" + escaped)
	}
	return text.String()
}

// Request is one call.
type Request struct {
	Method string
	Path   Path
	Query  url.Values
	Body   []byte // JSON
	Reason string // why a connection is closed
}

// Do returns the body of a 2xx answer.
func (c *Client) Do(ctx context.Context, r Request) ([]byte, error) {
	if slices.Contains(r.Path, "") {
		return nil, ErrEmptyName
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, c.root+"/api"+r.Path.escape(), bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = r.Query.Encode()
	request.Header.Set("Content-Type", "application/json")
	if r.Reason != "" {
		request.Header.Set("X-Reason", r.Reason)
	}
	if c.login != nil {
		password, _ := c.login.Password()
		request.SetBasicAuth(c.login.Username(), password)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, c.unreachable(ctx, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, c.unreachable(ctx, err)
	}
	if response.StatusCode/100 != 2 {
		return nil, newRefusal(response.StatusCode, body)
	}
	return body, nil
}

func (c *Client) unreachable(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if failure, ok := errors.AsType[*net.OpError](cause); ok {
		cause = failure.Err // the rest repeats the address
	}
	if c.dataDir != "" {
		return &Unreachable{fmt.Sprintf("in data directory %q", c.dataDir), cause}
	}
	return &Unreachable{"at " + c.root, cause}
}

// Gone reports whether the broker has stopped. One that is stopping may answer
// no request while it still holds its data, so the socket itself is tried.
func (c *Client) Gone(ctx context.Context) bool {
	if c.dataDir == "" {
		return Absent(c.Call(ctx, http.MethodGet, Path{"whoami"}))
	}
	conn, err := control.Dial(ctx, c.dataDir)
	if err != nil {
		return ctx.Err() == nil
	}
	_ = conn.Close() // nothing was written
	return false
}

// Call makes a request that has no body, and drops the answer's.
func (c *Client) Call(ctx context.Context, method string, path Path) error {
	_, err := c.Do(ctx, Request{Method: method, Path: path})
	return err
}

// Fetch makes a request and decodes the answer.
func Fetch[T any](ctx context.Context, c *Client, r Request) (T, error) {
	var value T
	body, err := c.Do(ctx, r)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(body, &value); err != nil {
		return value, fmt.Errorf("the answer to /api%s is not the management API's: %w", r.Path.escape(), err)
	}
	return value, nil
}

// Get fetches an object or a list; given columns, only those fields of it.
func Get[T any](ctx context.Context, c *Client, path Path, columns ...string) (T, error) {
	r := Request{Method: http.MethodGet, Path: path}
	if len(columns) > 0 {
		r.Query = url.Values{"columns": {strings.Join(columns, ",")}}
	}
	return Fetch[T](ctx, c, r)
}

// Put creates or replaces an object.
func Put[T any](ctx context.Context, c *Client, path Path, value T) error {
	body, err := json.Marshal(value)
	if err == nil {
		_, err = c.Do(ctx, Request{Method: http.MethodPut, Path: path, Body: body})
	}
	return err
}
