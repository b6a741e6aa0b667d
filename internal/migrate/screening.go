package migrate

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/linkspec"
	"github.com/kancilmq/kancil/internal/route"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wire"
)

// A screening takes out of a plan's definitions what the target would refuse,
// and says what it takes out and what will change.
type screening struct {
	*Plan
	present definitions     // at the target
	plugins []string        // of the target
	leftOut map[string]bool // "exchange" or "queue", and a place
}

// rabbitKeys are the policy keys that RabbitMQ knows, and with "x-" its queue arguments.
var rabbitKeys = []string{
	"alternate-exchange", "consumer-timeout", "dead-letter-exchange", "dead-letter-routing-key", "dead-letter-strategy", "delivery-limit",
	"expires", "initial-cluster-size", "max-age", "max-in-memory-bytes", "max-in-memory-length", "max-length", "max-length-bytes", "message-ttl",
	"overflow", "queue-leader-locator", "queue-master-locator", "queue-mode", "queue-version", "stream-filter-size-bytes",
	"stream-max-segment-size-bytes", "target-group-size",
}

// rabbitOperatorKeys are those that its operator policies take.
var rabbitOperatorKeys = []string{
	"delivery-limit", "expires", "max-in-memory-bytes", "max-in-memory-length", "max-length", "max-length-bytes", "message-ttl",
	"overflow", "queue-version", "target-group-size",
}

// rabbitArguments are its queue arguments that no policy sets.
var rabbitArguments = []string{"max-priority", "queue-type", "single-active-consumer", "quorum-initial-group-size", "internal-purpose"}

func (s *screening) screen() {
	d := s.definitions
	d.keep("users", s.user)
	d.keep("global_parameters", s.globalParameter)
	d.keep("parameters", s.parameter)
	d.keep("policies", func(e entry) bool { return s.policy(e, e.place(), rabbitKeys) })
	d.keep("exchanges", s.exchange)
	d.keep("queues", s.queueEntry)
	d.keep("bindings", func(e entry) bool {
		vhost := e.text("vhost")
		return !s.leftOut["exchange"+placeOf(vhost, e.text("source"))] && !s.leftOut[e.text("destination_type")+placeOf(vhost, e.text("destination"))]
	})
	s.compare("exchanges", "type", "durable", "auto_delete", "internal")
	s.compare("queues", "durable", "auto_delete")
	if !s.to.isKancil() && len(s.queues) > 0 {
		s.changes.add("Moved messages arrive through the default exchange, with their queue's name as routing key, and CC becomes x-original-cc")
		if !slices.Contains(s.to.tags, "impersonator") {
			s.losses.add(fmt.Sprintf("A message with another user's user_id stops its queue's move, unless %q gets the tag impersonator at the target", s.to.user))
		}
	}
}

func (s *screening) user(e entry) bool {
	name := e.text("name")
	if name == s.to.user {
		s.changes.add("The login for the target keeps the password and the tags that it has there", strconv.Quote(name))
		return false
	}
	if slices.ContainsFunc(s.present["users"], func(p entry) bool {
		return p.text("name") == name && p.text("password_hash") != e.text("password_hash")
	}) {
		s.changes.add("Users that the target has get the source's password and tags", strconv.Quote(name))
	}
	if !s.to.isKancil() && strings.Contains(e.text("hashing_algorithm"), "bcrypt") {
		s.losses.add("RabbitMQ cannot check a bcrypt hash, so these users need a new password", strconv.Quote(name))
	}
	return true
}

// globalParameter keeps the brokers' identities apart. Under one name, their
// federation links would take each other's queues upstream.
func (s *screening) globalParameter(e entry) bool {
	if e.text("name") == "cluster_name" {
		s.changes.add("The target keeps its own cluster name")
	}
	return !slices.Contains([]string{"cluster_name", "internal_cluster_id", "imported_definition_hash_value"}, e.text("name"))
}

func (s *screening) federates() bool {
	return slices.ContainsFunc(s.plugins, func(name string) bool { return strings.Contains(name, "_federation") })
}

func (s *screening) parameter(e entry) bool {
	component := e.text("component")
	subject := component + " " + e.place()
	switch component {
	case "vhost-limits":
		return true
	case "operator_policy":
		rule := field[entry](e, "value")
		defer set(e, "value", rule)
		return s.policy(rule, subject, rabbitOperatorKeys)
	}
	idle, err := linkspec.Check(component, e["value"])
	if shovel, _ := linkspec.ParseShovel(e["value"]); component == linkspec.ShovelComponent && shovel.Unsupported != "" {
		err = errors.New(shovel.Unsupported)
	}
	shovels := slices.ContainsFunc(s.plugins, func(name string) bool { return strings.HasPrefix(name, "rabbitmq_shovel") })
	switch {
	case s.to.isKancil() && err != nil:
		s.losses.add(fmt.Sprintf("Left out: %v", err), subject)
		return false
	case component == linkspec.ShovelComponent && !shovels, strings.HasPrefix(component, linkspec.UpstreamComponent) && !s.federates():
		s.losses.add("Left out, since the target lacks the plugin", subject)
		return false
	case s.to.isKancil() && len(idle) > 0:
		s.changes.add("These settings have no effect: "+strings.Join(idle, ", "), subject)
	}
	if s.to.isKancil() && e.text("made_by") == "" && hasLocalEnd(component, e["value"]) {
		s.changes.add("The source does not say who made these links, so their ends in Kancil have every right, until a user sets their parameters again", subject)
	}
	s.changes.add("Links start at the target at once, while the source's still run; one that reads an exchange elsewhere then gets each message for both", subject)
	return true
}

func hasLocalEnd(component string, value json.RawMessage) bool {
	if component != linkspec.ShovelComponent {
		return component == linkspec.UpstreamComponent
	}
	shovel, _ := linkspec.ParseShovel(value) // the caller has checked it
	return slices.ContainsFunc(slices.Concat(shovel.Source.URIs, shovel.Destination.URIs), func(uri client.URI) bool { return uri.Local })
}

// policy takes out the keys that the target would refuse. RabbitMQ knows only some.
func (s *screening) policy(rule entry, subject string, known []string) bool {
	var kept wire.Table
	for name, v := range rule.table("definition").All() {
		key := string(name)
		idle, err := settings.CheckPolicy(wire.Table{}.Append(key, v))
		mirrors := strings.HasPrefix(key, "ha-") && strings.HasPrefix(s.to.Version, "3.")
		federates := strings.HasPrefix(key, "federation-") && s.federates()
		if s.to.isKancil() && err != nil || !s.to.isKancil() && !slices.Contains(known, key) && !mirrors && !federates {
			s.losses.add(fmt.Sprintf("The policy key %s is left out, since the target would refuse it", key), subject)
			continue
		}
		if kept = kept.Append(key, v); s.to.isKancil() && len(idle) > 0 {
			s.changes.add(fmt.Sprintf("The policy key %s has no effect", key), subject)
		}
	}
	if kept == nil {
		s.losses.add("A policy with no key left is left out, so one of lower priority may apply", subject)
		return false
	}
	set(rule, "definition", amqpjson.Table(kept))
	return true
}

func (s *screening) exchange(e entry) bool {
	kind := e.text("type")
	known := slices.ContainsFunc(s.to.ExchangeTypes, func(t struct{ Name string }) bool { return t.Name == kind })
	switch {
	case !known && (kind != route.FederationUpstream || !s.federates()):
		s.losses.add(fmt.Sprintf("The target has no exchange type %s, so these are left out with their bindings", kind), e.place())
		s.leftOut["exchange"+e.place()] = true
		return false
	case kind == settings.DelayedExchange:
		s.losses.add("Messages that a delayed exchange holds move only once they are due; use --follow until then", e.place())
	case kind == settings.DeduplicatedExchange:
		s.changes.add("Deduplication starts with no keys", e.place())
	case (kind == route.ConsistentHash || kind == route.ModulusHash) && s.from.isKancil() != s.to.isKancil():
		s.changes.add("Hash exchanges spread keys differently, so drain their queues before publishing if the order of a key matters", e.place())
	case e.text("name") == "amq.rabbitmq.event" && s.to.isKancil():
		s.losses.add("Kancil publishes no events", e.place())
	}
	return true
}

func (s *screening) queueEntry(e entry) bool {
	arguments, label := e.table("arguments"), labelOf(e)
	if label == settings.Stream {
		s.changes.add("Streams are copied, not emptied. Offsets and ages start anew, consumers' positions and groups stay behind, "+
			"and each message gains the headers "+sourceHeader+" and "+offsetHeader, e.place())
	}
	if _, expires := arguments.Get("x-message-ttl"); expires {
		s.changes.add("A moved message's time to live starts anew", e.place())
	}
	if _, limited := arguments.Get("x-delivery-limit"); limited || label == settings.Quorum && !s.from.isKancil() {
		s.changes.add("Each broken connection counts as a delivery of the messages under way, and the source drops or dead-letters them "+
			"at its delivery limit; lift that first if the network is poor", e.place())
	}
	if !s.to.isKancil() {
		s.queueForRabbit(e, arguments, label)
		return true
	}
	if _, wrong := settings.ForQueue(arguments); wrong != nil {
		s.losses.add(fmt.Sprintf("Kancil refuses the value of %s, so these queues are left out with their messages", wrong.Name), e.place())
		s.leftOut["queue"+e.place()] = true
		s.queue(e.text("vhost"), string(field[amqpjson.Text](e, "name"))).err = errors.New("the target cannot have it")
		return false
	}
	for _, name := range settings.IdleQueueArguments(arguments) {
		s.changes.add(fmt.Sprintf("The queue argument %s has no effect", name), e.place())
	}
	return true
}

func (s *screening) queueForRabbit(e entry, arguments wire.Table, label settings.Label) {
	const priority = "x-max-priority"
	if _, stated := arguments.Get(priority); stated && label == settings.Quorum {
		s.losses.add("RabbitMQ's quorum queues refuse "+priority+", so it is left out", e.place())
		set(e, "arguments", amqpjson.Table(arguments.Without(priority)))
	}
	idle := settings.IdleQueueArguments(arguments)
	for name := range arguments.All() {
		key := strings.TrimPrefix(string(name), "x-")
		if !slices.Contains(rabbitKeys, key) && !slices.Contains(rabbitArguments, key) && !slices.Contains(idle, string(name)) {
			s.losses.add(fmt.Sprintf("RabbitMQ may ignore the queue argument %s", name), e.place())
		}
	}
}

// compare finds what the target has under the same name in another form.
func (s *screening) compare(section string, keys ...string) {
	present := map[string]entry{}
	for _, e := range s.present[section] {
		present[e.place()] = e
	}
	// Exports differ in whether they spell out the type.
	arguments := func(e entry) string { return string(e.table("arguments").Without(settings.QueueType).Canonical()) }
	for _, e := range s.definitions[section] {
		other, exists := present[e.place()]
		if exists && (arguments(e) != arguments(other) || (labelOf(e) == settings.Stream) != (labelOf(other) == settings.Stream) ||
			slices.ContainsFunc(keys, func(key string) bool { return string(e[key]) != string(other[key]) })) {
			s.changes.add(fmt.Sprintf("The target has these %s with other settings, and keeps those", section), e.place())
		}
	}
}
