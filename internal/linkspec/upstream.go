package linkspec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/settings"
)

// An Upstream is the value of a federation-upstream parameter.
type Upstream struct {
	Flow
	URIs        []client.URI
	TrustUserID bool

	// For exchanges.
	Exchange      string // "" is the downstream's name
	MaxHops       int64
	Expires, TTL  int64 // of the queue upstream, in milliseconds, or settings.None
	QueueType     settings.Label
	KeepResources bool

	// For queues.
	Queue       string // "" is the downstream's name
	ConsumerTag string

	Idle []string
}

// ParseUpstream reads an upstream.
func ParseUpstream(value json.RawMessage) (Upstream, error) {
	o := newObject(value)
	u := Upstream{Flow: defaultFlow, URIs: o.uris("uri"), MaxHops: 1, Expires: settings.None, TTL: settings.None, QueueType: settings.Classic}
	u.read(o)
	return u, o.finish()
}

func (u *Upstream) read(o *object) {
	u.Flow.read(o, "prefetch-count")
	o.flag(&u.TrustUserID, "trust-user-id")
	u.Exchange, u.Queue = cmp.Or(o.text("exchange"), u.Exchange), cmp.Or(o.text("queue"), u.Queue)
	u.ConsumerTag = cmp.Or(o.text("consumer-tag"), u.ConsumerTag)

	// Tools write 0 for what their user left out.
	if n, _ := o.integer("max-hops", 0, math.MaxInt16); n > 0 {
		u.MaxHops = n
	}
	if n, _ := o.integer("expires", 0, settings.MillisMax); n > 0 {
		u.Expires = n
	}
	if n, stated := o.integer("message-ttl", 0, settings.MillisMax); stated {
		u.TTL = n
	}
	oneOf(o, &u.QueueType, "queue-type", settings.Classic, settings.Quorum)
	var cleanUp string
	if oneOf(o, &cleanUp, "resource-cleanup-mode", "default", "never"); cleanUp != "" {
		u.KeepResources = cleanUp == "never"
	}
	o.ignore("bind-nowait", "channel-use-mode", "ha-policy")
	u.Idle = o.idle
}

// A Member is one entry of a federation-upstream-set parameter.
type Member struct {
	Upstream string
	Renames  bool // it chooses the exchange or the queue upstream
	Idle     []string

	entry json.RawMessage
}

// ParseSet reads a set of upstreams.
func ParseSet(value json.RawMessage) (members []Member, err error) {
	var entries []json.RawMessage
	if json.Unmarshal(value, &entries) != nil {
		return nil, errors.New("the value must be a JSON array")
	}
	for i, entry := range entries {
		o := newObject(entry)
		name := o.text("upstream")
		o.require(name != "", `"upstream" is missing`)
		var own Upstream
		own.read(o)
		if err := o.finish(); err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
		members = append(members, Member{name, own.Exchange != "" || own.Queue != "", own.Idle, entry})
	}
	return members, nil
}

// Over returns an upstream with the member's own keys in place of its.
func (m Member) Over(u Upstream) Upstream {
	if m.entry != nil {
		u.read(newObject(m.entry))
	}
	return u
}
