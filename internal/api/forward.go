package api

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
)

const (
	// leaderPatience is how long a request waits for its queue to have a leader.
	leaderPatience = 1800 * time.Millisecond
	retryPause     = 25 * time.Millisecond
)

// forward has another node answer the client. The body can be read again afterwards.
func (c *call) forward(node string) error {
	body, err := readAll(http.MaxBytesReader(c.response, c.request.Body, bodyBytesMax))
	if err != nil {
		return err
	}
	c.request.Body = io.NopCloser(bytes.NewReader(body))
	response, err := c.send(node, "", body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.ContentLength == 0 {
		return c.finish(response.StatusCode, nil)
	}
	c.begin(response.StatusCode)
	if _, err := io.Copy(c, response.Body); err != nil {
		return errors.Join(unanswered(node), err)
	}
	return nil
}

// atQueue has the node that runs the path's queue serve an endpoint. If none does,
// this one serves it with what it knows.
func (e endpoint) atQueue() endpoint {
	serve := e.serve
	e.serve = func(c *call) error {
		for deadline := time.Now().Add(leaderPatience); c.node != nil && time.Now().Before(deadline); c.status = nil {
			q := c.queueOrHolder()
			if q == nil {
				break
			}
			node, _ := c.node.Locate(q.Home())
			if _, runs := c.broker.View(q); runs && node == c.options.Node {
				break
			}
			if c.fromPeer {
				return errNotHere
			}
			if node != "" && node != c.options.Node {
				if err := c.forward(node); !c.mayRepeat(err) {
					return err
				}
			}
			select {
			case <-time.After(retryPause):
			case <-c.request.Context().Done():
				return c.request.Context().Err()
			}
		}
		return serve(c)
	}
	return e
}

// mayRepeat reports whether a forward has failed in a way that makes another safe.
func (c *call) mayRepeat(err error) bool {
	if err == nil || c.answering {
		return false
	}
	f := failureOf(err)
	return f == errNotHere || f != nil && f.status == http.StatusServiceUnavailable && c.request.Method != http.MethodPost
}

func (c *call) queueOrHolder() *catalog.Queue {
	v, name := c.catalog.VHost(c.path["vhost"]), c.path["queue"]
	if v == nil {
		return nil
	}
	if holder := v.Hidden(name); holder != nil && holder.Holds() != nil {
		return holder
	}
	return v.Find(catalog.CleanName(name))
}

// wherever has an endpoint served by the node that has what the path names. If none
// has, this one says so.
func (e endpoint) wherever(has func(*call) bool) endpoint {
	search := inquiry[nothing, bool]{"search", func(c *call, _ nothing) (bool, error) { return has(c), nil }}
	serve := e.serve
	e.serve = func(c *call) error {
		if c.node == nil || c.fromPeer || has(c) {
			return serve(c)
		}
		for _, found := range search.askOthers(c, false) {
			if found.value {
				return c.forward(found.node)
			}
		}
		return serve(c)
	}
	return search.on(e)
}
