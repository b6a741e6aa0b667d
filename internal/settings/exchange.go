package settings

import (
	"math"
	"strconv"
	"strings"

	"github.com/kancilmq/kancil/internal/wire"
)

// The kinds of exchange that hold messages back before routing them.
const (
	DelayedExchange      = "x-delayed-message"
	DeduplicatedExchange = "x-message-deduplication"
)

// DelayedType is the argument that says how a delayed exchange routes.
const DelayedType = "x-delayed-type"

// DelayHeader is the header that asks a delayed exchange to wait.
const DelayHeader = "x-delay"

// Exchange is what an exchange's kind and arguments come to.
type Exchange struct {
	Routing string // the kind of its router
	Holder  Queue  // its hidden queue, unless Holder.Relay is NoRelay
}

var delayedKeys = []key[Exchange]{
	{name: DelayedType, set: func(x *Exchange, v wire.Value) string { return text(&x.Routing, v) }},
}

var deduplicatedKeys = []key[Exchange]{
	{name: cacheSize, set: func(x *Exchange, v wire.Value) string {
		return integer(&x.Holder.Deduplication.Size, fromText(v), 1, math.MaxInt64)
	}},
	{name: cacheTTL, set: func(x *Exchange, v wire.Value) string {
		return integer(&x.Holder.Deduplication.TTL, fromText(v), 1, MillisMax)
	}},
	// Keys are as durable as the exchange.
	{name: "x-cache-persistence", idle: true, set: func(_ *Exchange, v wire.Value) string {
		return oneOf(new(string), v, `"expected memory or disk, got '%s'"`, "memory", "disk")
	}},
}

// Those that the catalog and the routers read for themselves.
var routingKeys = []key[Exchange]{
	{name: AlternateExchange}, {name: "hash-header"}, {name: "hash-property"}, {name: "x-super-stream"},
	{name: "x-max-hops"}, {name: "x-downstream-name"}, {name: "x-downstream-vhost"},
}

// fromText reads an integer written as a string, as the plug-in allowed.
func fromText(v wire.Value) wire.Value {
	if n, err := strconv.ParseInt(string(v.Data), 10, 64); err == nil && v.Kind == wire.KindString {
		return wire.Int(n)
	}
	return v
}

func exchangeKeys(kind string) []key[Exchange] {
	switch kind {
	case DelayedExchange:
		return delayedKeys
	case DeduplicatedExchange:
		return deduplicatedKeys
	}
	return nil
}

// ForExchange resolves an exchange's kind and arguments.
func ForExchange(kind string, arguments wire.Table) (Exchange, *Error) {
	x := Exchange{Routing: kind, Holder: DefaultQueue()}
	keys := exchangeKeys(kind)
	if keys == nil {
		return x, nil
	}
	if _, stated := arguments.Get(keys[0].name); !stated {
		return x, &Error{Name: keys[0].name, Reason: `"this type of exchange needs it"`}
	}
	if x.Holder.Relay = RelayLater; kind == DeduplicatedExchange {
		x.Routing, x.Holder.Relay, x.Holder.Deduplication.On = "fanout", RelayNow, true
	}
	err := apply(keys, arguments, &x)
	return x, err
}

// ComparedExchangeArguments returns the arguments in which two declares of an
// exchange of one kind must agree.
func ComparedExchangeArguments(kind string) []string {
	names := []string{routingKeys[0].name}
	for _, k := range exchangeKeys(kind) {
		if !k.idle {
			names = append(names, k.name)
		}
	}
	return names
}

// IdleExchangeArguments returns those of an exchange's arguments that do nothing.
func IdleExchangeArguments(kind string, arguments wire.Table) []string {
	return idle(append(exchangeKeys(kind), routingKeys...), arguments)
}

// millisOf reads a number, or one written as a string. It rounds up, and gives
// MillisMax+1 for anything larger.
func millisOf(v wire.Value) (int64, bool) {
	n, ok := numberOf(v)
	if text, isText := v.Bytes(); isText {
		var err error
		n, err = strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
		ok = err == nil
	}
	if !ok || math.IsNaN(n) {
		return 0, false
	}
	return int64(math.Ceil(max(-1, min(n, MillisMax+1)))), true
}

// Delay returns how long a message asks a delayed exchange to wait, or 0.
func Delay(p *wire.Properties) int64 {
	v, _ := p.Headers().Get(DelayHeader)
	millis, _ := millisOf(v)
	return max(0, millis)
}
