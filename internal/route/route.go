// Package route matches messages against the bindings of one exchange. It
// holds data structures only: no locks, no I/O and no notion of a queue.
//
// Invariant: Route never writes to a router, so any number of calls may run at
// once; the caller keeps Bind and Unbind apart from all other calls. The
// result of a route follows from the set of bindings, never from the order in
// which they were made, so it is the same after a restart and on every node.
package route

import "github.com/kancilmq/kancil/internal/wire"

// The kinds of exchange.
const (
	Direct         = "direct"
	Fanout         = "fanout"
	Topic          = "topic"
	Headers        = "headers"
	ConsistentHash = "x-consistent-hash"
	ModulusHash    = "x-modulus-hash"
	Random         = "x-random"
	LocalRandom    = "x-local-random"
)

// Kinds lists the kinds that [New] accepts, but for FederationUpstream, which is not for applications.
func Kinds() []string {
	return []string{Direct, Fanout, Topic, Headers, ConsistentHash, ModulusHash, Random, LocalRandom}
}

// Message is what a router sees of a message. It also holds scratch space, so
// it belongs to one goroutine at a time, and a publisher that reuses its
// Message routes without allocating once that space has grown.
type Message struct {
	Key        []byte
	Properties *wire.Properties // nil stands for none

	words   []word
	entered idSet
	fields  fieldIndex
}

var noProperties wire.Properties

func (m *Message) properties() *wire.Properties {
	if m.Properties == nil {
		return &noProperties
	}
	return m.Properties
}

// Binding leads from an exchange to a destination. A router keeps the pointer,
// so neither the fields nor the bytes of Arguments may change while it is bound.
type Binding[D comparable] struct {
	Key         string
	Arguments   wire.Table
	Destination D
	// Name tells the destination from all others, and outlasts a restart.
	// The hash exchanges divide their keys by it.
	Name string
}

// Router holds the bindings of one exchange.
type Router[D comparable] interface {
	// Bind adds a binding, or returns a [*wire.Error] and changes nothing.
	// Bindings are told apart by address; weeding out equal ones is up to the caller.
	Bind(*Binding[D]) error
	// Unbind removes a binding, if that very one is bound.
	Unbind(*Binding[D])
	// Route appends the destinations of m to into, in no particular order.
	// A destination that matches in several ways may appear several times.
	Route(m *Message, into []D) []D
	// KeyOnly reports whether a route depends on the key alone, so that the
	// caller may remember it until the next Bind or Unbind.
	KeyOnly() bool
}

// New returns an empty router for an exchange of the given kind, or a
// [*wire.Error]. It does not keep the exchange's arguments.
func New[D comparable](kind string, arguments wire.Table) (Router[D], error) {
	switch kind {
	case Direct:
		if IsSuperStream(kind, arguments) {
			return &partitioned[D]{direct: direct[D]{}, taps: direct[D]{}}, nil
		}
		return direct[D]{}, nil
	case Fanout:
		return &fanout[D]{}, nil
	case Topic:
		return &topic[D]{}, nil
	case Headers:
		return &headers[D]{}, nil
	case ConsistentHash:
		return newConsistentHash[D](arguments)
	case ModulusHash:
		return &modulusHash[D]{}, nil
	case Random:
		return &random[D]{}, nil
	case LocalRandom:
		return &localRandom[D]{}, nil
	case FederationUpstream:
		return newFederationUpstream[D](arguments)
	}
	return nil, refuse("unknown exchange type '%s'", kind)
}

func refuse(format string, args ...any) error {
	return wire.Errorf(wire.PreconditionFailed, format, args...)
}

// erlangBinary quotes s as RabbitMQ's error texts do.
func erlangBinary(s string) string {
	if s == "" {
		return "<<>>"
	}
	return `<<"` + s + `">>`
}
