package broker

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kancilmq/kancil/internal/catalog"
)

// A model is a plain reference for what a broker holds: maps, slices and search.
type model struct {
	exchanges map[string]modelExchange
	queues    map[string]*modelQueue
	bindings  map[modelBinding]bool
}

type modelExchange struct {
	kind       string
	durable    bool
	autoDelete bool
	alternate  string
}

type modelBinding struct {
	source, destination, key string
	toExchange               bool
}

func (b modelBinding) spec() catalog.BindingSpec {
	return catalog.BindingSpec{Source: b.source, Destination: b.destination, ToExchange: b.toExchange, Key: b.key}
}

type modelQueue struct {
	durable  bool
	quorum   bool
	messages []modelMessage
}

type modelMessage struct {
	id         int
	persistent bool
	held       bool
	delivered  bool
}

func newModel() *model {
	return &model{map[string]modelExchange{}, map[string]*modelQueue{}, map[modelBinding]bool{}}
}

func (m *model) clone() *model {
	c := &model{maps.Clone(m.exchanges), map[string]*modelQueue{}, maps.Clone(m.bindings)}
	for name, q := range m.queues {
		c.queues[name] = &modelQueue{q.durable, q.quorum, slices.Clone(q.messages)}
	}
	return c
}

// restarted returns what outlasts a restart.
func (m *model) restarted() *model {
	c := m.clone()
	maps.DeleteFunc(c.exchanges, func(_ string, x modelExchange) bool { return !x.durable })
	maps.DeleteFunc(c.queues, func(_ string, q *modelQueue) bool { return !q.durable })
	maps.DeleteFunc(c.bindings, func(b modelBinding, _ bool) bool { return !c.hasEnds(b) })
	for _, q := range c.queues {
		q.messages = slices.DeleteFunc(q.messages, func(msg modelMessage) bool { return !msg.persistent && !q.quorum })
		for i := range q.messages {
			q.messages[i].held = false
		}
	}
	return c
}

func (m *model) hasEnds(b modelBinding) bool {
	_, source := m.exchanges[b.source]
	_, exchange := m.exchanges[b.destination]
	return source && (b.toExchange && exchange || !b.toExchange && m.queues[b.destination] != nil)
}

// unbind removes bindings, and the auto-delete exchanges that this leaves unused.
func (m *model) unbind(doomed func(modelBinding) bool) {
	var sources []string
	for b := range m.bindings {
		if doomed(b) {
			delete(m.bindings, b)
			sources = append(sources, b.source)
		}
	}
	for _, name := range sources {
		used := slices.ContainsFunc(slices.Collect(maps.Keys(m.bindings)), func(b modelBinding) bool { return b.source == name })
		if m.exchanges[name].autoDelete && !used {
			m.deleteExchange(name)
		}
	}
}

func (m *model) deleteExchange(name string) {
	delete(m.exchanges, name)
	m.unbind(func(b modelBinding) bool { return !m.hasEnds(b) })
}

func (m *model) deleteQueue(name string) {
	delete(m.queues, name)
	m.unbind(func(b modelBinding) bool { return !m.hasEnds(b) })
}

var topicPatterns = map[string]*regexp.Regexp{}

func init() {
	words := strings.NewReplacer(".#", `(\.[^.]*)*`, ".*", `\.[^.]*`, ".", `\.`)
	for _, key := range bindingKeys {
		topicPatterns[key] = regexp.MustCompile("^" + words.Replace("."+key) + "$")
	}
}

func matches(kind, pattern, key string) bool {
	return kind == "fanout" || kind == "direct" && pattern == key || kind == "topic" && topicPatterns[pattern].MatchString("."+key)
}

// route returns the sorted names of the queues that a message reaches.
func (m *model) route(exchange string, keys ...string) []string {
	found, seen := map[string]bool{}, map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		x, exists := m.exchanges[name]
		if !exists || seen[name] {
			return
		}
		seen[name] = true
		matched := false
		for b := range m.bindings {
			if b.source == name && slices.ContainsFunc(keys, func(key string) bool { return matches(x.kind, b.key, key) }) {
				if matched = true; b.toExchange {
					visit(b.destination)
				} else {
					found[b.destination] = true
				}
			}
		}
		if !matched {
			visit(x.alternate)
		}
	}
	visit(exchange)
	for _, key := range keys {
		if exchange == "" && m.queues[key] != nil {
			found[key] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}

func (q *modelQueue) ready() (n int) {
	for _, msg := range q.messages {
		if !msg.held {
			n++
		}
	}
	return n
}

// take hands out the first ready message, as it was before.
func (q *modelQueue) take(noAck bool) (modelMessage, bool) {
	i := slices.IndexFunc(q.messages, func(msg modelMessage) bool { return !msg.held })
	if i < 0 {
		return modelMessage{}, false
	}
	taken := q.messages[i]
	if q.messages[i].held, q.messages[i].delivered = true, true; noAck {
		q.messages = slices.Delete(q.messages, i, i+1)
	}
	return taken, true
}

func (q *modelQueue) settle(id int, requeue bool) {
	i := slices.IndexFunc(q.messages, func(msg modelMessage) bool { return msg.id == id })
	if q.messages[i].held = false; !requeue {
		q.messages = slices.Delete(q.messages, i, i+1)
	}
}
