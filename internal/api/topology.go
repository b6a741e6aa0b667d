package api

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
)

// These keep a picture readable, and quick to lay out.
const (
	verticesMax = 60
	edgesMax    = 200
)

// A vertex is an exchange or a queue.
type vertex struct {
	Kind string `json:"kind" enum:"exchange,queue"`
	Name string `json:"name"`
}

func exchangeVertex(name string) vertex { return vertex{"exchange", name} }
func queueVertex(name string) vertex    { return vertex{"queue", name} }

type typedVertex struct {
	vertex
	Type string `json:"type" doc:"Empty if it is named as a target and does not exist."`
}

type edge struct {
	Kind       string         `json:"kind" enum:"binding,dead_letter,alternate"`
	From       vertex         `json:"from"`
	To         vertex         `json:"to"`
	RoutingKey string         `json:"routing_key"`
	Arguments  amqpjson.Table `json:"arguments,omitempty"`
}

type topology struct {
	Vertices  []typedVertex `json:"vertices"`
	Edges     []edge        `json:"edges"`
	Truncated bool          `json:"truncated" doc:"There is more than fits. Ask for what is around one exchange or queue."`
}

var topologyParameters = []queryParameter{
	{"exchange", "string", "Keeps what leads to this exchange, and what follows from it."},
	{"queue", "string", "The same for a queue."},
}

// A sketch is a topology that is being drawn.
type sketch struct {
	topology
	vhost *catalog.VHost
	drawn map[vertex]bool
}

func (c *call) showTopology() (topology, error) {
	v, err := c.vhost()
	if err != nil {
		return topology{}, err
	}
	s := sketch{topology{Vertices: []typedVertex{}, Edges: []edge{}}, v, map[vertex]bool{}}
	focus := queueVertex(c.query.Get("queue"))
	if c.query.Has("exchange") {
		focus = exchangeVertex(c.query.Get("exchange"))
	} else if focus.Name == "" {
		s.drawAll()
		return s.topology, nil
	}
	if s.typeOf(focus) == "" {
		return topology{}, errNotFound
	}
	s.drawAround(focus)
	return s.topology, nil
}

// drawAll leaves out the built-in exchanges that nothing is bound to.
func (s *sketch) drawAll() {
	followed := map[vertex]bool{}
	for _, x := range firstByName(slices.Collect(s.vhost.Exchanges()), func(x *catalog.Exchange) string { return x.Name }) {
		if at := exchangeVertex(x.Name); s.drawFrom(at, followed) || !isBuiltIn(x.Name) {
			s.place(at)
		}
	}
	if s.Truncated {
		return
	}
	for _, q := range firstByName(slices.Collect(s.vhost.Queues()), func(q *catalog.Queue) string { return q.Name }) {
		if at := queueVertex(q.Name); s.place(at) {
			s.drawFrom(at, followed)
		}
	}
}

func isBuiltIn(exchange string) bool {
	return exchange == "" || strings.HasPrefix(exchange, "amq.")
}

// firstByName returns enough to overfill a picture.
func firstByName[T any](all []T, name func(T) string) []T {
	return sortedRange(all, func(item T) sortKey { return sortKey{Text: name(item)} }, nil, false, 0, min(len(all), 2*verticesMax))
}

func (s *sketch) drawAround(focus vertex) {
	s.place(focus)
	followed := map[vertex]bool{}
	s.drawFrom(focus, followed)
	leadingTo := map[vertex][]edge{} // what is no binding is known only at its source
	note := func(e edge, has bool) {
		if has && len(leadingTo[e.To]) <= edgesMax {
			leadingTo[e.To] = append(leadingTo[e.To], e)
		}
	}
	for q := range s.vhost.Queues() {
		note(deadLetterEdge(q))
	}
	for x := range s.vhost.Exchanges() {
		note(alternateEdge(x))
	}
	for pending, seen := []vertex{focus}, map[vertex]bool{focus: true}; len(pending) > 0; pending = pending[1:] {
		others := leadingTo[pending[0]]
		slices.SortFunc(others, func(a, b edge) int { return cmp.Compare(a.From.Name, b.From.Name) })
		for _, e := range append(s.bindingsTo(pending[0]), others...) {
			if (followed[e.From] || s.connect(e)) && !seen[e.From] {
				seen[e.From], pending = true, append(pending, e.From)
			}
		}
	}
}

// drawFrom draws all that follows from a vertex, nearest first, and reports whether there is any.
func (s *sketch) drawFrom(start vertex, followed map[vertex]bool) (leads bool) {
	for pending := []vertex{start}; len(pending) > 0; pending = pending[1:] {
		if followed[pending[0]] {
			continue
		}
		followed[pending[0]] = true
		for _, e := range s.edgesFrom(pending[0]) {
			if leads = true; s.connect(e) {
				pending = append(pending, e.To)
			}
		}
	}
	return leads
}

func (s *sketch) place(v vertex) bool {
	if !s.drawn[v] && len(s.Vertices) < verticesMax {
		s.drawn[v], s.Vertices = true, append(s.Vertices, typedVertex{v, s.typeOf(v)})
	}
	s.Truncated = s.Truncated || !s.drawn[v]
	return s.drawn[v]
}

func (s *sketch) connect(e edge) bool {
	if len(s.Edges) == edgesMax || !s.place(e.From) || !s.place(e.To) {
		s.Truncated = true
		return false
	}
	s.Edges = append(s.Edges, e)
	return true
}

// find returns what a vertex stands for. At least one of the two is nil.
func (s *sketch) find(v vertex) (*catalog.Exchange, *catalog.Queue) {
	if v == queueVertex(v.Name) {
		return nil, s.vhost.Find(v.Name)
	}
	x, _ := s.vhost.Exchange([]byte(v.Name)) // nil says the same as the error
	return x, nil
}

func (s *sketch) typeOf(v vertex) string {
	switch x, q := s.find(v); {
	case x != nil:
		return x.Kind
	case q != nil:
		return string(q.Label())
	}
	return ""
}

func (s *sketch) edgesFrom(v vertex) (edges []edge) {
	switch x, q := s.find(v); {
	case x != nil:
		if e, has := alternateEdge(x); has {
			edges = append(edges, e)
		}
		edges = append(edges, bindingEdges(x.Outgoing())...)
	case q != nil:
		if e, has := deadLetterEdge(q); has {
			edges = append(edges, e)
		}
	}
	return edges
}

func (s *sketch) bindingsTo(v vertex) []edge {
	switch x, q := s.find(v); {
	case x != nil:
		return bindingEdges(x.Incoming())
	case q != nil:
		return bindingEdges(q.Incoming())
	}
	return nil
}

func bindingEdges(specs []catalog.BindingSpec) []edge {
	return each(specs[:min(len(specs), edgesMax+1)], func(b catalog.BindingSpec) edge {
		to := queueVertex(b.Destination)
		if b.ToExchange {
			to = exchangeVertex(b.Destination)
		}
		return edge{"binding", exchangeVertex(b.Source), to, b.Key, amqpjson.Table(b.Arguments)}
	})
}

// deadLetterEdge goes straight to the queue that a key names on the default exchange.
func deadLetterEdge(q *catalog.Queue) (edge, bool) {
	p, has := deadLetterPathOf(q)
	e := edge{Kind: "dead_letter", From: queueVertex(q.Name), To: exchangeVertex(p.exchange), RoutingKey: p.key}
	if p.exchange == "" && p.hasKey {
		e.To, e.RoutingKey = queueVertex(p.key), ""
	}
	return e, has
}

func alternateEdge(x *catalog.Exchange) (edge, bool) {
	stated := layersOf(x.Arguments, x.Policies())
	name, has := stated.find(settings.AlternateExchange)
	return edge{Kind: "alternate", From: exchangeVertex(x.Name), To: exchangeVertex(string(name.Data))}, has
}
