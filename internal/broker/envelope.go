package broker

import (
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// An envelope is a message that is ready to be staged.
type envelope struct {
	store.Draft
	expiration int64  // in milliseconds, plus one; 0 for none
	withBCC    []byte // the properties for holders, which have yet to route by that header
}

// seal completes an envelope from its properties, which must have been checked.
func (e *envelope) seal(p *wire.Properties, hasBCC bool) {
	if text, ok := p.Expiration(); ok {
		millis, _ := parseExpiration(text)
		e.expiration = millis + 1
	}
	if hasBCC {
		e.withBCC, e.Properties = e.Properties, withoutBCC(p)
	}
}

// stamp starts the message's time.
func (e *envelope) stamp(now int64) {
	e.PublishedMillis, e.Extra = now, store.Extra{}
	if e.expiration != 0 {
		e.Extra.Expires = now + e.expiration - 1
	}
}

func withoutBCC(p *wire.Properties) []byte {
	return p.AppendWithHeaders(nil, p.Headers().Without("BCC"))
}
