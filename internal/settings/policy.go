package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kancilmq/kancil/internal/wire"
)

// AlternateExchange is the one argument whose policy key is its whole name.
const AlternateExchange = "alternate-exchange"

// idlePolicyKeys are RabbitMQ's, and have nothing to do here.
var idlePolicyKeys = []string{
	"ha-mode", "ha-params", "ha-sync-mode", "ha-sync-batch-size", "ha-promote-on-shutdown", "ha-promote-on-failure",
	"max-in-memory-length", "max-in-memory-bytes", "target-group-size", "initial-cluster-size",
	"stream-filter-size-bytes",
}

// limits are the settings of which the lowest value wins, wherever it is set.
var limits = []string{
	"x-expires", "x-message-ttl", "x-max-length", "x-max-length-bytes", deliveryLimit, maxAge,
}

func argumentOf(policyKey string) string {
	if policyKey == AlternateExchange {
		return policyKey
	}
	return "x-" + policyKey
}

func find[T any](keys []key[T], name string) *key[T] {
	if i := slices.IndexFunc(keys, func(k key[T]) bool { return k.name == name }); i >= 0 {
		return &keys[i]
	}
	return nil
}

// CheckPolicy checks the definition of a policy, and returns the keys in it that do nothing.
func CheckPolicy(definition wire.Table) (idle []string, err error) {
	for key, v := range definition.All() {
		name, reason := argumentOf(string(key)), ""
		// Whatever a key depends on may be an argument of the queue.
		q := Queue{DeadLetter: DeadLetter{On: true}}
		switch k := find(queueKeys, name); {
		case slices.Contains(idlePolicyKeys, string(key)):
			idle = append(idle, string(key))
		case slices.Contains(federationKeys, string(key)):
		case name == AlternateExchange:
			reason = text(new(string), v)
		case name == cacheSize:
			reason = find(deduplicatedKeys, name).set(new(Exchange), v)
		case k == nil || name == QueueType:
			return nil, fmt.Errorf("%q is not a recognised policy setting", key)
		default:
			if reason = k.set(&q, v); k.idle {
				idle = append(idle, string(key))
			}
		}
		if reason != "" {
			return nil, fmt.Errorf("%s is not a valid value of %q: %s", v, key, strings.Trim(reason, `"`))
		}
	}
	return idle, checkFederation(definition)
}

// overlay returns the entries of both tables. Where both have a name, the upper
// one wins, unless it is a limit and the lower one is tighter.
func overlay(upper, lower wire.Table, argument func(string) string) (both wire.Table) {
	for name, v := range upper.All() {
		other, stated := lower.Get(string(name))
		if stated && slices.Contains(limits, argument(string(name))) && tighter(other, v) {
			v = other
		}
		both = both.Append(string(name), v)
	}
	for name, v := range lower.All() {
		if _, stated := upper.Get(string(name)); !stated {
			both = both.Append(string(name), v)
		}
	}
	return both
}

func tighter(a, b wire.Value) bool {
	size := func(v wire.Value) uint64 {
		n, isInteger := v.Int()
		if !isInteger {
			n, _ = parseAge(string(v.Data))
		}
		return uint64(n) // None is the loosest
	}
	return size(a) < size(b)
}

// Combine returns what a policy's and an operator policy's definitions come to.
func Combine(policy, operator wire.Table) wire.Table { return overlay(operator, policy, argumentOf) }

// Effective returns the arguments that an object runs by. Its own beat a policy,
// and an operator policy beats both, except that the lowest of a limit wins.
func Effective(arguments, policy, operator wire.Table) wire.Table {
	if len(policy) == 0 && len(operator) == 0 {
		return arguments
	}
	same := func(name string) string { return name }
	return overlay(asArguments(operator), overlay(arguments, asArguments(policy), same), same)
}

func asArguments(definition wire.Table) (arguments wire.Table) {
	for key, v := range definition.All() {
		arguments = arguments.Append(argumentOf(string(key)), v)
	}
	return arguments
}

// IdleOnQueue returns the keys of a policy's definition that could set something
// on a queue, and do not on one with these effective arguments.
func IdleOnQueue(label Label, effective, definition wire.Table) (keys []string) {
	idle := IdleQueueArguments(effective)
	_, deadLetters := effective.Get(DeadLetterExchange)
	for key, v := range definition.All() {
		name := argumentOf(string(key))
		if k := find(queueKeys, name); k != nil && !k.idle &&
			(slices.Contains(idle, name) || name == deadLetterKey && !deadLetters || Unfit(label, wire.Table{}.Append(name, v)) != "") {
			keys = append(keys, string(key))
		}
	}
	return keys
}
