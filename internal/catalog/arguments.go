package catalog

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/kancilmq/kancil/internal/wire"
)

// The labels that a queue may have. Both run on the same engine.
const (
	Classic = "classic"
	Quorum  = "quorum"
)

const argQueueType = "x-queue-type"

// MillisMax is the longest time that an argument or a property may state.
const MillisMax = 315_360_000_000

// A check returns what is wrong with a value, in RabbitMQ's words, or "".
type check func(wire.Value) string

// queueArguments are the arguments that count when declares are compared.
var queueArguments = []struct {
	name  string
	check check
}{
	{"x-expires", integer(1, MillisMax, "value_too_large")},
	{"x-message-ttl", integer(0, MillisMax, "value_too_large")},
	{"x-dead-letter-exchange", text},
	{"x-dead-letter-routing-key", text},
	{"x-max-length", integer(0, math.MaxInt64, "")},
	{"x-max-length-bytes", integer(0, math.MaxInt64, "")},
	{"x-max-priority", integer(0, 255, "max_value_exceeded")},
	{"x-overflow", oneOf("invalid_overflow", "drop-head", "reject-publish", "reject-publish-dlx")},
	{"x-queue-mode", oneOf(`"unsupported queue mode '%s'"`, "default", "lazy")},
	{"x-queue-version", queueVersion},
	{"x-single-active-consumer", boolean},
	{"x-queue-master-locator", text},
	{"x-queue-leader-locator", text},
}

var checkQueueType = oneOf(`"unsupported queue type '%s'"`, Classic, Quorum)

func integer(least, most int64, tooLarge string) check {
	return func(v wire.Value) string {
		switch n, ok := v.Int(); {
		case !ok:
			return fmt.Sprintf(`"expected integer, got %s"`, v.Kind)
		case n < least && n == 0:
			return "{value_zero,0}"
		case n < least:
			return fmt.Sprintf("{value_negative,%d}", n)
		case n > most:
			return fmt.Sprintf("{%s,%d}", tooLarge, n)
		}
		return ""
	}
}

func ofKind(v wire.Value, kind wire.Kind) string {
	if v.Kind != kind {
		return fmt.Sprintf("{unacceptable_type,%s}", v.Kind)
	}
	return ""
}

func text(v wire.Value) string    { return ofKind(v, wire.KindString) }
func boolean(v wire.Value) string { return ofKind(v, wire.KindBool) }

func oneOf(complaint string, allowed ...string) check {
	return func(v wire.Value) string {
		if v.Kind != wire.KindString || slices.Contains(allowed, string(v.Data)) {
			return text(v)
		}
		return string(bytes.Replace([]byte(complaint), []byte("%s"), v.Data, 1))
	}
}

func queueVersion(v wire.Value) string {
	if n, ok := v.Int(); ok && n != 1 && n != 2 {
		return fmt.Sprintf(`"unsupported queue version '%d'"`, n)
	}
	return integer(1, 2, "")(v)
}

func invalidArgument(r fmt.Stringer, name, reason string) error {
	return wire.Errorf(wire.PreconditionFailed, "invalid arg '%s' for %s: %s", name, r, reason)
}

func checkArgument(r fmt.Stringer, arguments wire.Table, name string, check check) error {
	if v, ok := arguments.Get(name); ok {
		if reason := check(v); reason != "" {
			return invalidArgument(r, name, reason)
		}
	}
	return nil
}

func checkQueueArguments(r resource, arguments wire.Table) error {
	if len(arguments) == 0 {
		return nil
	}
	exchange, hasExchange := arguments.Get("x-dead-letter-exchange")
	if hasExchange && exchange.Kind != wire.KindString {
		return wrongType(r, "x-dead-letter-exchange", exchange)
	}
	if _, hasKey := arguments.Get("x-dead-letter-routing-key"); hasKey && !hasExchange {
		return invalidArgument(r, "x-dead-letter-routing-key", "routing_key_but_no_dlx_defined")
	}
	for _, a := range queueArguments {
		if err := checkArgument(r, arguments, a.name, a.check); err != nil {
			return err
		}
	}
	return checkArgument(r, arguments, argQueueType, checkQueueType)
}

// CheckConsumerArguments checks the arguments of a consumer of the queue.
func (q *Queue) CheckConsumerArguments(arguments wire.Table) error {
	return checkArgument(q, arguments, "x-priority", integer(math.MinInt64, math.MaxInt64, ""))
}

func sameQueueArguments(r resource, received, current wire.Table) error {
	if bytes.Equal(received, current) {
		return nil
	}
	if err := checkQueueArguments(r, received); err != nil {
		return err
	}
	if err := sameField(r, argQueueType, label(received), label(current)); err != nil {
		return err
	}
	for _, a := range queueArguments {
		if err := sameArgument(r, a.name, received, current); err != nil {
			return err
		}
	}
	return nil
}

func label(arguments wire.Table) string {
	if v, ok := arguments.Get(argQueueType); ok {
		return string(v.Data)
	}
	return Classic
}

// Label returns Classic or Quorum.
func (q *Queue) Label() string { return label(q.Arguments) }

// IdleArguments returns the names of the queue's arguments that do nothing.
func (q *Queue) IdleArguments() []string {
	var names []string
	for name := range q.Arguments.All() {
		if string(name) != argQueueType {
			names = append(names, string(name))
		}
	}
	return names
}
