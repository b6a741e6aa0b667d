package api

import (
	"errors"
	"net/http"
	"net/url"
	"reflect"
	"slices"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/cluster"
	"github.com/kancilmq/kancil/internal/flush"
)

// A call is one request that is being served.
type call struct {
	*Server
	request  *http.Request
	response http.ResponseWriter
	route    *route
	path     map[string]string // the route's parameters
	query    url.Values
	history  history
	user     broker.User
	tags     []string

	answering bool // the status has been sent

	// These are for a cluster.
	fromPeer  bool
	inquiry   string // what that node asks; empty if it forwards its client's request
	share     share  // of a merged list
	status    *cluster.Status
	responses []*http.Response // of other nodes, which are still open
}

// finish answers with no body, unless there is an error to pass on.
func (c *call) finish(status int, err error) error {
	if err == nil {
		c.response.WriteHeader(status)
	}
	return err
}

func (c *call) begin(status int) {
	if !c.answering {
		c.answering = true
		c.response.Header().Set("Content-Type", "application/json")
		c.response.WriteHeader(status)
	}
}

var errClientGone = &failure{http.StatusBadRequest, "bad_request", "the client has gone"}

// Write sends part of a JSON body, with the status 200 if none has been sent.
func (c *call) Write(p []byte) (int, error) {
	c.begin(http.StatusOK)
	n, err := c.response.Write(p)
	if err != nil {
		return n, errors.Join(errClientGone, err) // a failure, so that it is not logged
	}
	return n, nil
}

func reply[T any](c *call, status int, value T, wanted columns) error {
	e := newEncoder()
	if e.encode(reflect.ValueOf(&value).Elem(), wanted); e.err == nil {
		c.begin(status)
	}
	return e.sendTo(c)
}

// vhost returns the one in the path.
func (c *call) vhost() (*catalog.VHost, error) {
	if v := c.catalog.VHost(c.path["vhost"]); v != nil {
		return v, nil
	}
	return nil, errNotFound
}

// vhosts returns the one in the path or, if the route has none, all that the user may see.
func (c *call) vhosts() ([]*catalog.VHost, error) {
	if _, named := c.path["vhost"]; named {
		v, err := c.vhost()
		return []*catalog.VHost{v}, err
	}
	return slices.DeleteFunc(c.catalog.VHosts(), func(v *catalog.VHost) bool { return !c.sees(v) }), nil
}

// inSession works in the path's vhost, with the user's permissions.
func (c *call) inSession(work func(*broker.Session) error) error {
	v, err := c.vhost()
	if err != nil {
		return err
	}
	var due flush.List
	defer due.Run()
	s, err := c.broker.NewSession(c.user, v.Name(), &due)
	if err != nil {
		return err
	}
	defer s.Close()
	return work(s)
}

// document returns the one with the same identifying fields as like.
func document[D catalog.Document](c *call, like D) (D, error) {
	d, found := catalog.Get(c.catalog, like)
	if !found {
		return d, errNotFound
	}
	return d, nil
}

func (c *call) remove(like catalog.Document) error {
	found, err := c.catalog.Remove(like)
	if err == nil && !found {
		return errNotFound
	}
	return err
}

// removeAll removes those of some documents that exist.
func (c *call) removeAll(documents []catalog.Document) error {
	for _, d := range documents {
		if _, err := c.catalog.Remove(d); err != nil {
			return err
		}
	}
	return nil
}

// documentsIn returns the documents of a kind that are in c.vhosts.
func documentsIn[D catalog.Document](c *call, vhostOf func(D) string) ([]D, error) {
	return inVHosts(c, catalog.All[D](c.catalog), vhostOf)
}

// inVHosts filters a slice in place, to what is in c.vhosts.
func inVHosts[T any](c *call, all []T, vhostOf func(T) string) ([]T, error) {
	vhosts, err := c.vhosts()
	if err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for _, v := range vhosts {
		names[v.Name()] = true
	}
	return keep(all, func(item T) bool { return names[vhostOf(item)] }), nil
}

// keep filters a slice in place.
func keep[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(all, func(item T) bool { return !wanted(item) })
}

// each converts a slice. The result is never nil, which JSON would write as null.
func each[From, To any](all []From, convert func(From) To) []To {
	converted := make([]To, len(all))
	for i, item := range all {
		converted[i] = convert(item)
	}
	return converted
}
