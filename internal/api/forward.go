package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/kancilmq/kancil/internal/broker"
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

// persist repeats an attempt until it is done, or for as long as a change of leader takes.
func (c *call) persist(attempt func() (done bool, err error)) (done bool, err error) {
	for deadline := time.Now().Add(leaderPatience); ; {
		if done, err = attempt(); done || time.Now().After(deadline) {
			return done, err
		}
		select {
		case <-time.After(retryPause):
		case <-c.request.Context().Done():
			return true, c.request.Context().Err()
		}
	}
}

// atQueue has the node that runs the path's queue serve an endpoint. If none does,
// this one serves it with what it knows.
func (e endpoint) atQueue() endpoint {
	serve := e.serve
	e.serve = func(c *call) error {
		if c.node == nil {
			return serve(c)
		}
		done, err := c.persist(func() (bool, error) {
			q := c.queueOrHolder()
			if q == nil {
				return true, serve(c)
			}
			node, found := c.node.Locate(q.Home())
			switch _, runs := c.broker.View(q); {
			case runs && node == c.options.Node:
				return true, serve(c)
			case c.fromPeer:
				return true, errNotHere
			case !found || node == c.options.Node:
				return false, nil
			}
			err := c.forward(node)
			return !c.mayRepeat(err), err
		})
		if !done {
			return serve(c)
		}
		return err
	}
	return e
}

// awaitLeaders fails if one of some queues stays down. The broker would wait for it
// far longer than a person or a script does.
func (c *call) awaitLeaders(queues ...*catalog.Queue) error {
	_, err := c.persist(func() (bool, error) {
		for _, q := range queues {
			if q == nil {
				continue
			}
			if _, found := c.node.Locate(q.Home()); !found {
				return false, unavailable(fmt.Sprintf("%s is down: a majority of its replicas is down or out of reach", q))
			}
		}
		return true, nil
	})
	return err
}

// unlessDown is for an endpoint that any node can serve while the path's queue has a leader.
func (e endpoint) unlessDown() endpoint {
	serve := e.serve
	e.serve = func(c *call) error {
		if c.node != nil {
			if err := c.awaitLeaders(c.queueOrHolder()); err != nil {
				return err
			}
		}
		return serve(c)
	}
	return e
}

// publishUnlessDown publishes if the durable queues that a message goes to have
// leaders, and waits for its confirm for only as long as they do.
func (c *call) publishUnlessDown(s *broker.Session, m broker.Message) (routed bool, err error) {
	ctx, cancel := context.WithCancelCause(c.request.Context())
	defer cancel(nil)
	if c.node == nil {
		return s.PublishNow(ctx, m)
	}
	route, _ := s.Explain(string(m.Exchange), m.RoutingKey, &m.Properties) // publishing reports what is wrong
	queues := keep(each(route.Queues, s.VHost().Find), func(q *catalog.Queue) bool { return q != nil && q.Lasts() })
	if err := c.awaitLeaders(queues...); err != nil {
		return false, err
	}
	go func() {
		for ctx.Err() == nil {
			changed := c.node.Changed()
			if f := failureOf(c.awaitLeaders(queues...)); f != nil {
				cancel(unavailable(f.Reason + "; the message may still arrive"))
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}()
	return s.PublishNow(ctx, m)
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
