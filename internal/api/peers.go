package api

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/cluster"
)

// A node asks another by repeating its client's request, in that user's name, so
// the route's access applies there as here. With no inquiry the answer is the
// client's. With one, the body and the answer are gob, for the asking node.
const (
	// PeerPrefix starts the paths that PeerHandler serves.
	PeerPrefix = prefix + "/"

	userHeader    = "X-Kancil-User" // asOwner, or asUser and an escaped name
	inquiryHeader = "X-Kancil-Inquiry"
	nodeHeader    = "X-Kancil-Node" // in an answer; a node that is starting has no API yet
	reasonHeader  = "X-Reason"

	asOwner = "owner"
	asUser  = "user:"
)

// PeerHandler serves the other members of a cluster, and believes what they say
// of a user. It must be reachable by them alone.
func (s *Server) PeerHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(nodeHeader, s.options.Node)
		s.serve(w, r, func(c *call) error {
			c.fromPeer, c.inquiry = true, r.Header.Get(inquiryHeader)
			return c.dispatch(true)
		})
	})
}

func (c *call) loginFromPeer() (broker.User, error) {
	stated := c.request.Header.Get(userHeader)
	if stated == asOwner {
		return broker.Owner, nil
	}
	escaped, isUser := strings.CutPrefix(stated, asUser)
	if name, err := url.PathUnescape(escaped); isUser && err == nil {
		if user, err := c.broker.LoginExternal(name, true); err == nil { // the first node has judged where it came from
			return user, nil
		}
	}
	return broker.User{}, errLoginFailed
}

// peers returns the other members that are up.
func (c *call) peers() (names []string) {
	if c.node == nil {
		return nil
	}
	for _, n := range c.clusterStatus().Nodes {
		if n.Online && n.Name != c.options.Node {
			names = append(names, n.Name)
		}
	}
	return names
}

// clusterStatus is read once for each request.
func (c *call) clusterStatus() *cluster.Status {
	if c.status == nil {
		c.status = new(c.node.Status())
	}
	return c.status
}

// whileUp returns a context that ends with the request, or once a node is down. So
// a frozen node holds up nothing for long, and a busy one is waited for.
func (c *call) whileUp(name string) context.Context {
	ctx, cancel := context.WithCancel(c.request.Context())
	go func() {
		defer cancel()
		for ctx.Err() == nil {
			changed := c.node.Changed()
			if !slices.ContainsFunc(c.node.Status().Nodes, func(n cluster.NodeStatus) bool { return n.Name == name && n.Online }) {
				return
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}()
	return ctx
}

// errNotHere is the answer of a node that has not taken up a request, which may be sent again.
var errNotHere = &failure{http.StatusMisdirectedRequest, "misdirected", "another node must answer this"}

func unanswered(node string) error {
	return unavailable(fmt.Sprintf("node %s has stopped answering; try again", node))
}

// send repeats the request to a node.
func (c *call) send(node, inquiry string, body []byte) (*http.Response, error) {
	method, path := c.route.split()
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if name, isParameter := parameterName(segment); isParameter {
			segments[i] = url.PathEscape(c.path[name])
		}
	}
	target := "http://peer" + prefix + strings.Join(segments, "/") + "?" + c.query.Encode()
	r, err := http.NewRequestWithContext(c.whileUp(node), method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	user := asOwner
	if c.user != broker.Owner {
		user = asUser + url.PathEscape(c.user.Name())
	}
	r.Header = http.Header{userHeader: {user}, inquiryHeader: {inquiry}, reasonHeader: c.request.Header[reasonHeader]}
	response, err := c.node.Transport(node).RoundTrip(r)
	switch {
	case err != nil:
		return nil, errors.Join(unanswered(node), err)
	case response.StatusCode == errNotHere.status, response.Header.Get(nodeHeader) == "":
		hangUp(response)
		return nil, errNotHere
	}
	return response, nil
}

// hangUp reads to the end, so that the connection can be used again.
func hangUp(response *http.Response) {
	_, _ = io.Copy(io.Discard, response.Body) // all that was wanted has been read
	_ = response.Body.Close()
}

// An answer is a node's, of which the first value has been read.
type answer[A any] struct {
	node  string
	value A
	rest  *gob.Decoder
}

// inquire puts a question to all the other nodes at once, and leaves out those that
// give no answer. What follows the first value can be read until the request ends.
func inquire[Q, A any](c *call, inquiry string, questionFor func(node string) Q) []answer[A] {
	nodes := c.peers()
	answers, responses := make([]answer[A], len(nodes)), make([]*http.Response, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		question := questionFor(node)
		asking.Go(func() {
			var body bytes.Buffer
			err := gob.NewEncoder(&body).Encode(question)
			if err == nil {
				responses[i], err = c.send(node, inquiry, body.Bytes())
			}
			if err == nil && responses[i].StatusCode != http.StatusOK {
				err = errors.New(responses[i].Status)
			}
			if err == nil {
				answers[i] = answer[A]{node: node, rest: gob.NewDecoder(responses[i].Body)}
				err = answers[i].rest.Decode(&answers[i].value)
			}
			if err != nil {
				answers[i].rest = nil
				c.options.Logger.Debug("a node is left out of an answer", "node", node, "route", c.route.pattern, "error", err)
			}
		})
	}
	asking.Wait()
	c.responses = append(c.responses, keep(responses, func(r *http.Response) bool { return r != nil })...)
	return keep(answers, func(a answer[A]) bool { return a.rest != nil })
}

// questionOf returns what another node has asked.
func questionOf[Q any](c *call) (question Q, err error) {
	data, err := readAll(c.request.Body)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&question)
	}
	return question, err
}

// An inquiry is a question that each node answers about itself.
type inquiry[Q, A any] struct {
	name   string
	answer func(*call, Q) (A, error)
}

// nothing is the question of an inquiry for which the request says all.
type nothing bool

// askOthers returns the answers of the other nodes that are up.
func (i inquiry[Q, A]) askOthers(c *call, question Q) []answer[A] {
	return inquire[Q, A](c, i.name, func(string) Q { return question })
}

// askAll returns this node's answer, and then those.
func (i inquiry[Q, A]) askAll(c *call, question Q) ([]A, error) {
	own, err := i.answer(c, question)
	if err != nil {
		return nil, err
	}
	all := []A{own}
	for _, other := range i.askOthers(c, question) {
		all = append(all, other.value)
	}
	return all, nil
}

// on has an endpoint answer the inquiry.
func (i inquiry[Q, A]) on(e endpoint) endpoint {
	serve := e.serve
	e.serve = func(c *call) error {
		if c.inquiry != i.name {
			return serve(c)
		}
		question, err := questionOf[Q](c)
		if err != nil {
			return err
		}
		value, err := i.answer(c, question)
		if err != nil {
			return err
		}
		return gob.NewEncoder(c).Encode(value)
	}
	return e
}
