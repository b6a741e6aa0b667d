package linkspec

import (
	"encoding/json"
	"fmt"
	"math"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/wire"
)

// An End is a shovel's source or its destination.
type End struct {
	URIs        []client.URI
	Queue       string
	Arguments   wire.Table // for the queue, if it must be declared
	Predeclared bool
	// Exchange and Key are nil if they are not set. At the destination, each
	// message then keeps its own.
	Exchange, Key *string
}

// The values of Shovel.DeleteAfter that are not a count.
const (
	Never       = -1
	QueueLength = -2
)

// A Shovel is the value of a shovel parameter.
type Shovel struct {
	Flow
	Source, Destination End
	ConsumerArguments   wire.Table
	DeleteAfter         int64

	ForwardHeaders, TimestampHeader bool
	Properties                      []byte // encoded; they replace a message's own

	// Unsupported is why it cannot run. It is valid all the same, so that a
	// file of definitions that has it can be imported.
	Unsupported string
	Idle        []string
}

// ParseShovel reads a shovel. Of a key and its older alias, the key wins.
func ParseShovel(value json.RawMessage) (Shovel, error) {
	o := newObject(value)
	s := Shovel{Flow: defaultFlow, DeleteAfter: Never}
	for _, key := range []string{"src-protocol", "dest-protocol"} {
		var protocol string
		if oneOf(o, &protocol, key, "amqp091", "local", "amqp10"); protocol == "amqp10" {
			s.Unsupported = fmt.Sprintf("%s is amqp10, and Kancil speaks only AMQP 0-9-1", key)
			return s, o.err
		}
	}
	s.read(o, "prefetch-count", "src-prefetch-count")
	s.Source.read(o, "src-")
	s.Destination.read(o, "dest-")
	o.require(s.Source.Queue != "" || s.Source.Exchange != nil, `give "src-queue" or "src-exchange"`)
	o.require(s.Source.Queue != "" || s.Source.Exchange == nil || *s.Source.Exchange != "", `"src-exchange" cannot be the default exchange`)
	take(o, (*amqpjson.Table)(&s.ConsumerArguments), "src-consumer-args", "an object")
	s.readDeleteAfter(o, "delete-after")
	s.readDeleteAfter(o, "src-delete-after")
	o.require(s.AckMode != NoAck || s.DeleteAfter == Never, `"src-delete-after" cannot count with "ack-mode" no-ack, which would lose the messages beyond the count`)
	o.flag(&s.ForwardHeaders, "add-forward-headers", "dest-add-forward-headers")
	o.flag(&s.TimestampHeader, "add-timestamp-header", "dest-add-timestamp-header")
	s.readProperties(o, "publish-properties")
	s.readProperties(o, "dest-publish-properties")
	o.ignore("internal", "internal_owner")
	s.Idle = o.idle
	return s, o.finish()
}

func (e *End) read(o *object, prefix string) {
	e.URIs, e.Queue = o.uris(prefix+"uri"), o.text(prefix+"queue")
	e.Exchange, e.Key = o.name(prefix+"exchange"), o.name(prefix+"exchange-key")
	take(o, (*amqpjson.Table)(&e.Arguments), prefix+"queue-args", "an object")
	o.flag(&e.Predeclared, prefix+"predeclared")
	o.require(e.Queue == "" || e.Exchange == nil, `give "%squeue" or "%[1]sexchange", not both`, prefix)
	if e.Queue != "" && e.Key != nil {
		e.Key, o.idle = nil, append(o.idle, prefix+"exchange-key")
	}
	if len(e.Arguments) > 0 && (e.Queue == "" || e.Predeclared) {
		o.idle = append(o.idle, prefix+"queue-args")
	}
}

func (s *Shovel) readDeleteAfter(o *object, key string) {
	var word string
	if json.Unmarshal(o.fields[key], &word) != nil {
		if n, stated := o.integer(key, 0, math.MaxInt64); stated {
			s.DeleteAfter = n
		}
		return
	}
	if oneOf(o, &word, key, "never", "queue-length"); word == "queue-length" {
		s.DeleteAfter = QueueLength
	} else if word == "never" {
		s.DeleteAfter = Never
	}
}

func (s *Shovel) readProperties(o *object, key string) {
	var text json.RawMessage
	if !take(o, &text, key, "an object") {
		return
	}
	var properties amqpjson.Properties
	err := properties.UnmarshalJSON(text)
	o.require(err == nil, "%q: %v", key, err)

	// What does not come back was not the name of a property.
	var given, known map[string]json.RawMessage
	back, _ := properties.MarshalJSON()
	if json.Unmarshal(text, &given) == nil && json.Unmarshal(back, &known) == nil {
		for name, value := range given {
			o.require(known[name] != nil || string(value) == "null", "%q: %q is not a property", key, name)
		}
	}
	if s.Properties = nil; len(known) > 0 {
		s.Properties = properties
	}
}
