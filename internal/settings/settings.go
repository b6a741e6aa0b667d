// Package settings turns the arguments of queues, exchanges and consumers into
// typed values. It is the one place that knows their names, bounds and defaults.
//
// Invariant: every argument is a setting that takes effect, an error that names
// it, or among the idle ones, which the broker logs. Times are milliseconds.
package settings

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/kancilmq/kancil/internal/wire"
)

// MillisMax is the longest time that an argument or a message may state.
const MillisMax = 315_360_000_000

// None is the value of a limit that is not set.
const None = -1

// An Error is an argument with a wrong value.
type Error struct {
	Name   string
	Value  wire.Value
	Reason string // in RabbitMQ's words, where it has the argument
}

// A key is one argument of a T.
type key[T any] struct {
	name string
	// set stores a value, or returns what is wrong with it.
	set func(*T, wire.Value) (reason string)
	// idle says that the argument is accepted and does nothing.
	idle bool
}

// apply sets all that it can, since a policy may clash with an argument, and
// returns the first error.
func apply[T any](keys []key[T], arguments wire.Table, into *T) (first *Error) {
	if len(arguments) == 0 {
		return nil
	}
	for _, k := range keys {
		if v, ok := arguments.Get(k.name); ok {
			if reason := k.set(into, v); reason != "" && first == nil {
				first = &Error{k.name, v, reason}
			}
		}
	}
	return first
}

func idle[T any](keys []key[T], arguments wire.Table) (names []string) {
	for name := range arguments.All() {
		if string(name) != InternalPurpose && !slices.ContainsFunc(keys, func(k key[T]) bool { return k.name == string(name) && !k.idle }) {
			names = append(names, string(name))
		}
	}
	return names
}

func integer(into *int64, v wire.Value, least, most int64) string {
	switch n, ok := v.Int(); {
	case !ok:
		return fmt.Sprintf(`"expected integer, got %s"`, v.Kind)
	case n < least && n == 0:
		return "{value_zero,0}"
	case n < least:
		return fmt.Sprintf("{value_negative,%d}", n)
	case n > most && most == MillisMax:
		return fmt.Sprintf("{value_too_large,%d}", n)
	case n > most:
		return fmt.Sprintf("{max_value_exceeded,%d}", n)
	default:
		*into = n
		return ""
	}
}

func numberOf(v wire.Value) (float64, bool) {
	if n, ok := v.Int(); ok {
		return float64(n), true
	}
	if digits, scale, ok := v.Decimal(); ok {
		return float64(digits) / math.Pow10(int(scale)), true
	}
	return v.Float()
}

func number(into *float64, v wire.Value, least, most float64) string {
	n, ok := numberOf(v)
	if within := n >= least && n <= most; !ok || !within {
		return fmt.Sprintf(`"expected a number from %v to %v, got %s %s"`, least, most, v.Kind, v)
	}
	*into = n
	return ""
}

func unacceptable(v wire.Value) string { return fmt.Sprintf("{unacceptable_type,%s}", v.Kind) }

// text takes a name, which must fit a short string.
func text(into *string, v wire.Value) string {
	switch {
	case v.Kind != wire.KindString:
		return unacceptable(v)
	case len(v.Data) > wire.ShortStringMax:
		return `"longer than 255 bytes"`
	}
	*into = string(v.Data)
	return ""
}

func boolean(into *bool, v wire.Value) string {
	value, ok := v.Bool()
	if !ok {
		return unacceptable(v)
	}
	*into = value
	return ""
}

// oneOf takes one of some words. In its complaint, %s stands for the value.
func oneOf[T ~string](into *T, v wire.Value, complaint string, allowed ...T) string {
	switch {
	case v.Kind != wire.KindString:
		return unacceptable(v)
	case !slices.Contains(allowed, T(v.Data)):
		return string(bytes.Replace([]byte(complaint), []byte("%s"), v.Data, 1))
	}
	*into = T(v.Data)
	return ""
}
