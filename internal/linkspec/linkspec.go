// Package linkspec reads the parameters of shovels and federation. It is the one
// place that knows their keys, bounds and defaults.
//
// Invariant: every key takes effect, is an error that names it, or is among the
// idle ones, which the broker logs. No error repeats a URI.
package linkspec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/wire"
)

// The components of the parameters.
const (
	ShovelComponent   = "shovel"
	UpstreamComponent = "federation-upstream"
	SetComponent      = "federation-upstream-set"
)

// Check reads a parameter's value, and returns what in it has no effect.
func Check(component string, value json.RawMessage) (idle []string, err error) {
	switch component {
	case ShovelComponent:
		s, err := ParseShovel(value)
		return s.Idle, err
	case UpstreamComponent:
		u, err := ParseUpstream(value)
		return u.Idle, err
	case SetComponent:
		members, err := ParseSet(value)
		for _, m := range members {
			idle = append(idle, m.Idle...)
		}
		return idle, err
	}
	return nil, fmt.Errorf("component '%s' not found", component)
}

// An AckMode says when a message leaves the source.
type AckMode string

// The modes.
const (
	OnConfirm AckMode = "on-confirm"
	OnPublish AckMode = "on-publish"
	NoAck     AckMode = "no-ack"
)

// Flow is what all links have.
type Flow struct {
	AckMode  AckMode
	Prefetch uint16 // 0 is no limit
	// ReconnectDelay is the first pause after a failure, or nil if it is not set.
	ReconnectDelay *time.Duration
}

var defaultFlow = Flow{AckMode: OnConfirm, Prefetch: 1000}

func (f *Flow) read(o *object, prefetchKeys ...string) {
	oneOf(o, &f.AckMode, "ack-mode", OnConfirm, OnPublish, NoAck)
	for _, key := range prefetchKeys {
		if n, stated := o.integer(key, 0, math.MaxUint16); stated {
			if f.Prefetch = uint16(n); f.AckMode == NoAck && n > 0 {
				o.idle = append(o.idle, key+" with no-ack")
			}
		}
	}
	const delayKey, secondsMax = "reconnect-delay", 1e6
	var seconds float64
	if take(o, &seconds, delayKey, "a number of seconds") {
		o.require(seconds >= 0 && seconds <= secondsMax, "%q must be from 0 to %d seconds", delayKey, int(secondsMax))
		f.ReconnectDelay = new(time.Duration(seconds * float64(time.Second)))
	}
}

// An object is a JSON object whose keys are taken one by one.
type object struct {
	fields map[string]json.RawMessage
	idle   []string
	err    error // the first
}

func newObject(value json.RawMessage) *object {
	o := new(object)
	if json.Unmarshal(value, &o.fields) != nil || o.fields == nil {
		o.err = errors.New("the value must be a JSON object")
	}
	return o
}

func (o *object) require(holds bool, format string, args ...any) {
	if !holds && o.err == nil {
		o.err = fmt.Errorf(format, args...)
	}
}

// finish refuses the keys that nothing has taken.
func (o *object) finish() error {
	o.require(len(o.fields) == 0, "unrecognised keys %q", slices.Sorted(maps.Keys(o.fields)))
	return o.err
}

// take decodes a key, unless it is absent or null.
func take[T any](o *object, into *T, key, want string) (stated bool) {
	value, stated := o.fields[key]
	delete(o.fields, key)
	if !stated || string(value) == "null" {
		return false
	}
	o.require(json.Unmarshal(value, into) == nil, "%q must be %s", key, want)
	return true
}

func (o *object) flag(into *bool, keys ...string) {
	for _, key := range keys {
		take(o, into, key, "true or false")
	}
}

// name returns nil if the key is absent.
func (o *object) name(key string) (name *string) {
	if take(o, &name, key, "a string") && name != nil {
		o.require(len(*name) <= wire.ShortStringMax, "%q is longer than %d bytes", key, wire.ShortStringMax)
	}
	return name
}

// text returns "" if the key is absent.
func (o *object) text(key string) string { return *cmp.Or(o.name(key), new(string)) }

func (o *object) integer(key string, least, most int64) (n int64, stated bool) {
	if stated = take(o, &n, key, "an integer"); stated {
		o.require(n >= least && n <= most, "%q must be from %d to %d", key, least, most)
	}
	return n, stated
}

func oneOf[T ~string](o *object, into *T, key string, allowed ...T) {
	var word T
	if take(o, &word, key, "a string") && word != "" {
		o.require(slices.Contains(allowed, word), "%q must be one of %q", key, allowed)
		*into = word
	}
}

// ignore accepts keys that do nothing.
func (o *object) ignore(keys ...string) {
	for _, key := range keys {
		if take(o, new(json.RawMessage), key, "JSON") {
			o.idle = append(o.idle, key)
		}
	}
}

// uris reads one URI or a list, which must be there.
func (o *object) uris(key string) (all []client.URI) {
	texts := make([]string, 1)
	if json.Unmarshal(o.fields[key], &texts[0]) == nil {
		delete(o.fields, key)
	} else if texts = nil; !take(o, &texts, key, "a URI or a list of them") || len(texts) == 0 {
		o.require(false, "%q is missing", key)
	}
	for _, text := range texts {
		uri, err := client.ParseURI(text)
		o.require(err == nil, "%q is not a valid URI: %v", key, err)
		for _, part := range uri.Idle {
			o.idle = append(o.idle, part+" in "+key)
		}
		all = append(all, uri)
	}
	return all
}
