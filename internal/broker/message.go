package broker

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// InlineBytesMax is the size above which a body should be written to a
// store.Body as it arrives, and not be gathered in memory.
const InlineBytesMax = 128 << 10

// A Message is what a client publishes. Its slices are borrowed.
type Message struct {
	Exchange   []byte
	RoutingKey []byte
	Properties wire.Properties
	Body       []byte
	Large      *store.Body // in place of Body
	Mandatory  bool
}

// NewBody starts a large body. The caller releases it after publishing.
func (s *Session) NewBody(persistent bool) *store.Body { return s.broker.shard.NewBody(persistent) }

func refuse(format string, args ...any) error {
	return wire.Errorf(wire.PreconditionFailed, format, args...)
}

// checkProperties applies RabbitMQ's rules to the properties that it reads.
func (s *Session) checkProperties(p *wire.Properties) error {
	if user, ok := p.UserID(); ok && string(user) != s.user.name && !s.user.owner && !slices.Contains(s.broker.Tags(s.user), "impersonator") {
		return refuse("user_id property set to '%s' but authenticated user was '%s'", user, s.user.name)
	}
	return checkExpiration(p)
}

func checkExpiration(p *wire.Properties) error {
	if text, ok := p.Expiration(); ok {
		if _, reason := parseExpiration(text); reason != "" {
			return refuse("invalid expiration '%s': %s", text, reason)
		}
	}
	return nil
}

// parseExpiration returns milliseconds, or what is wrong in RabbitMQ's words.
func parseExpiration(text []byte) (millis int64, reason string) {
	digits := text
	if len(text) > 0 && (text[0] == '+' || text[0] == '-') {
		digits = text[1:]
	}
	rest := bytes.TrimLeft(digits, "0123456789")
	switch {
	case len(rest) == len(digits):
		return 0, "no_integer"
	case len(rest) > 0:
		return 0, "{leftover_string," + strconv.Quote(string(rest)) + "}"
	}
	millis, _ = strconv.ParseInt(string(text), 10, 64) // out of range gives the nearest bound
	switch {
	case millis < 0:
		return 0, "{value_negative," + string(text) + "}"
	case millis > settings.MillisMax:
		return 0, "{value_too_large," + string(text) + "}"
	}
	return millis, ""
}

// appendCopyKeys adds the routing keys in the CC and BCC headers.
func appendCopyKeys(keys [][]byte, headers wire.Table) (all [][]byte, hasBCC bool, err error) {
	for name, value := range headers.All() {
		if string(name) != "CC" && string(name) != "BCC" {
			continue
		}
		if value.Kind != wire.KindArray {
			return keys, false, refuse("invalid message: {unacceptable_type_in_header,%q,%s}", name, value.Kind)
		}
		hasBCC = hasBCC || string(name) == "BCC"
		for item := range value.Items() {
			if item.Kind == wire.KindString {
				keys = append(keys, item.Data)
			}
		}
	}
	return keys, hasBCC, nil
}

// WithDeliveryCount returns stored properties with the header x-delivery-count.
func WithDeliveryCount(properties []byte, deliveries uint32) []byte {
	const header = "x-delivery-count"
	var p wire.Properties
	_ = p.Parse(properties) // they were checked on arrival
	return p.AppendWithHeaders(nil, p.Headers().Without(header).Append(header, wire.Int(int64(deliveries))))
}
