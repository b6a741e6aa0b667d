package settings

import (
	"strconv"

	"github.com/kancilmq/kancil/internal/wire"
)

const deduplicationHeader = "x-deduplication-header"

// Deduplication says which messages are the same, and for how long.
type Deduplication struct {
	On   bool
	By   string // message_id, correlation_id or a header
	TTL  int64  // how long after its publish a key is held in any case; 0 for not at all
	Size int64  // the most keys held, in an exchange; 0 in a queue
}

// AppendKey appends a message's key, and reports whether it has one. Values of
// different types are different keys, but integers of any width are alike, and
// so are strings and byte arrays.
func (d *Deduplication) AppendKey(key []byte, p *wire.Properties) (_ []byte, ok bool) {
	v := wire.Value{Kind: wire.KindString}
	switch d.By {
	case "message_id":
		v.Data, ok = p.MessageID()
	case "correlation_id":
		v.Data, ok = p.CorrelationID()
	default:
		v, ok = p.Headers().Get(d.By)
	}
	if n, isInteger := v.Int(); isInteger {
		return strconv.AppendInt(append(key, byte(wire.KindInt64)), n, 10), true
	}
	if v.Kind == wire.KindBytes {
		v.Kind = wire.KindString
	}
	// Some clients send an empty string for a property that was not set.
	return append(append(key, byte(v.Kind)), v.Data...), ok && len(v.Data) > 0
}

// HeldFor returns how long a message's key is held after its publish.
func (d *Deduplication) HeldFor(p *wire.Properties) int64 {
	if d.Size == 0 {
		return d.TTL
	}
	if v, ok := p.Headers().Get(cacheTTL); ok {
		if millis, ok := millisOf(v); ok && millis > 0 {
			return min(millis, MillisMax)
		}
	}
	if d.TTL == 0 {
		return MillisMax // until newer keys push it out
	}
	return d.TTL
}
