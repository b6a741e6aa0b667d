// Package definitions reads and writes RabbitMQ's definitions files.
//
// Invariant: what Export writes, Parse reads back as the same definitions, and no
// error repeats a password, a hash or the value of a parameter.
package definitions

import (
	"encoding/json"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/settings"
)

// The components of parameters that are documents of their own here.
const (
	vhostLimits    = "vhost-limits"
	operatorPolicy = "operator_policy"
)

// The values of destination_type.
const (
	toQueue    = "queue"
	toExchange = "exchange"
)

// These types are the entries of a file. A field that is omitted when zero is
// either only read, or a vhost, which the file of one vhost leaves out.

type user struct {
	Name             string         `json:"name"`
	Password         string         `json:"password,omitzero"`
	PasswordHash     string         `json:"password_hash"`
	HashingAlgorithm string         `json:"hashing_algorithm"`
	Tags             amqpjson.Tags  `json:"tags"`
	Limits           amqpjson.Table `json:"limits"`
}

// A vhost has its metadata in either place, by the release that wrote it.
type vhost struct {
	Name string `json:"name"`
	metadata
	Metadata metadata       `json:"metadata"`
	Limits   amqpjson.Table `json:"limits,omitzero"`
}

type metadata struct {
	Description      string         `json:"description"`
	Tags             amqpjson.Tags  `json:"tags"`
	DefaultQueueType settings.Label `json:"default_queue_type,omitzero"`
	Protected        bool           `json:"protected_from_deletion,omitzero"`
}

type parameter struct {
	VHost     string          `json:"vhost,omitzero"`
	Component string          `json:"component,omitzero"`
	Name      string          `json:"name"`
	Value     json.RawMessage `json:"value"`
	MadeBy    string          `json:"made_by,omitzero"` // Kancil's own
}

type policy struct {
	VHost string `json:"vhost,omitzero"`
	Name  string `json:"name"`
	rule
}

// A rule is also the value of an operator policy's parameter.
type rule struct {
	Pattern    *string        `json:"pattern"`
	ApplyTo    string         `json:"apply-to"`
	Definition amqpjson.Table `json:"definition"`
	Priority   int64          `json:"priority"`
}

type queue struct {
	Name       amqpjson.Text  `json:"name"`
	VHost      string         `json:"vhost,omitzero"`
	Type       settings.Label `json:"type,omitzero"`
	Durable    *bool          `json:"durable"`
	AutoDelete bool           `json:"auto_delete"`
	Arguments  amqpjson.Table `json:"arguments"`
}

type exchange struct {
	Name       amqpjson.Text  `json:"name"`
	VHost      string         `json:"vhost,omitzero"`
	Type       string         `json:"type"`
	Durable    *bool          `json:"durable"`
	AutoDelete bool           `json:"auto_delete"`
	Internal   bool           `json:"internal"`
	Arguments  amqpjson.Table `json:"arguments"`
}

type binding struct {
	Source          amqpjson.Text  `json:"source"`
	VHost           string         `json:"vhost,omitzero"`
	Destination     amqpjson.Text  `json:"destination"`
	DestinationType string         `json:"destination_type"`
	RoutingKey      amqpjson.Text  `json:"routing_key"`
	Arguments       amqpjson.Table `json:"arguments"`
}
