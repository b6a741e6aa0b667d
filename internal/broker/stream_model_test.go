package broker

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/wire"
)

// The model of streams does not say which member gets a message, or at which
// instant retention acts. It says whether what the broker did is allowed, and
// whether the broker may now rest.

const (
	// retentionLateMillis is how long a message may outstay a limit.
	retentionLateMillis = 400
	streamRetryMillis   = 300
)

type modelStream struct {
	name             string
	maxAge, maxBytes int64 // 0 for none
	unique           bool
	keyMillis        int64

	entries []modelEntry // by offset, from 0
	first   int
	safe    int // the offsets before it were confirmed or delivered
	groups  map[string]*modelCursor
	readers []*modelCursor
	gap     bounds // of its readers together
}

type modelEntry struct {
	id          int
	at, bytes   int64
	colour, key string
}

type bounds struct{ least, most int }

func (b bounds) has(n int) bool { return b.least <= n && n <= b.most }

// cursorRules are a consumer's arguments. A group keeps its filter and single.
type cursorRules struct {
	colour             string
	unfiltered, single bool
	retries, letters   bool
	limit              int64
}

// A modelCursor is a group, or a reader if it has no name.
type modelCursor struct {
	stream *modelStream
	name   string
	cursorRules
	members  []*member // those that are attached, in order of arrival
	everyone []*member // and those that have left

	from    int
	owed    map[int]*owing
	changed map[int]int64 // when each offset was last settled
	gap     *bounds
	reached int  // the highest offset delivered from the stream since one last came back
	vague   bool // a first delivery may be flagged as a repeat
}

type owing struct {
	holder     *member
	seen       bool
	deliveries uint32
	copied     bool // for a retry, so retention cannot take it
	due        int64
}

// A modelLetter is a dead letter that has yet to arrive.
type modelLetter struct {
	id     int
	reason string
	cursor *modelCursor
	offset int
}

func (s *modelStream) arguments() wire.Table {
	var a arguments
	a.text(settings.QueueType, "stream")
	if s.maxAge > 0 {
		a.text("x-max-age", fmt.Sprint(s.maxAge/1000, "s"))
	}
	if s.maxBytes > 0 {
		a.number("x-max-length-bytes", s.maxBytes)
	}
	if s.unique {
		a.flag("x-message-deduplication")
		a.text("x-deduplicate-by", "key")
		a.number("x-cache-ttl", s.keyMillis)
	}
	return a.Table
}

func (c *modelCursor) arguments() (a arguments) {
	if c.name != "" {
		a.text("x-stream-group", c.name)
	}
	if c.colour != "" {
		a.text("x-stream-filter", c.colour)
	}
	if c.unfiltered {
		a.flag("x-stream-match-unfiltered")
	}
	if c.single {
		a.flag(settings.SingleActive)
	}
	if c.retries {
		a.number("x-delayed-retry-min", streamRetryMillis)
	}
	if c.limit != settings.None {
		a.number("x-delivery-limit", c.limit)
	}
	if c.letters {
		a.Table = append(a.Table, toQueue("dead")...)
	}
	return a
}

func (s *modelStream) cursors() []*modelCursor {
	all := slices.Clone(s.readers)
	for _, name := range slices.Sorted(maps.Keys(s.groups)) {
		all = append(all, s.groups[name])
	}
	return all
}

func (s *modelStream) add(e modelEntry) {
	for offset, earlier := range s.entries {
		if s.unique && e.key != "" && earlier.key == e.key && (s.keyMillis == 0 && offset >= s.first || earlier.at+s.keyMillis > e.at) {
			return
		}
	}
	s.entries = append(s.entries, e)
	for _, c := range s.cursors() {
		if c.wants(e) {
			c.owed[len(s.entries)-1] = &owing{}
		}
	}
}

// since returns the first offset that was published at a time or later.
func (s *modelStream) since(millis int64) int {
	if i := slices.IndexFunc(s.entries, func(e modelEntry) bool { return e.at >= millis }); i >= 0 {
		return i
	}
	return len(s.entries)
}

// retained returns the first offset that the limits left at a time.
func (s *modelStream) retained(millis int64) (first int) {
	if end := s.since(millis + 1); s.maxBytes > 0 && end > 0 {
		first = end - 1
		for bytes := s.entries[first].bytes; first > 0 && bytes+s.entries[first-1].bytes <= s.maxBytes; first-- {
			bytes += s.entries[first-1].bytes
		}
	}
	if s.maxAge > 0 {
		first = max(first, s.since(millis-s.maxAge+1))
	}
	return first
}

// trim follows the broker's retention, if that was right.
func (s *modelStream) trim(first int, now int64) error {
	if allowed := (bounds{max(s.first, s.retained(now-retentionLateMillis)), s.retained(now)}); !allowed.has(first) {
		return fmt.Errorf("%s starts at %d, want %v", s.name, first, allowed)
	}
	for _, c := range s.cursors() {
		for offset := max(s.first, c.from); offset < first; offset++ {
			if o := c.owed[offset]; o != nil && !o.copied {
				delete(c.owed, offset)
				c.gap.least++
				c.gap.most++
			} else if !c.wants(s.entries[offset]) {
				c.gap.most++ // unless the cursor had passed over it
			}
		}
	}
	s.first = first
	return nil
}

func (c *modelCursor) String() string {
	return fmt.Sprintf("%s/%q %+v", c.stream.name, c.name, c.cursorRules)
}

func (c *modelCursor) wants(e modelEntry) bool {
	return c.colour == "" || e.colour == c.colour || e.colour == "" && c.unfiltered
}

func (c *modelCursor) place(from int) {
	c.from, c.owed, c.changed = from, map[int]*owing{}, map[int]int64{}
	for offset := from; offset < len(c.stream.entries); offset++ {
		if c.wants(c.stream.entries[offset]) {
			c.owed[offset] = &owing{}
		}
	}
	c.reached = -1
}

func (c *modelCursor) deliver(m *member, offset int, r *received) error {
	o := c.owed[offset]
	switch {
	case o == nil || o.holder != nil:
		return fmt.Errorf("it is not ready: %+v", o)
	case r.atMillis < o.due:
		return fmt.Errorf("its retry is %d ms early", o.due-r.atMillis)
	case r.deliveries != o.deliveries:
		return fmt.Errorf("its count is %d, want %d", r.deliveries, o.deliveries)
	case r.redelivered != o.seen && (o.seen || !c.vague):
		return fmt.Errorf("redelivered is %v", r.redelivered)
	case m.load() >= m.prefetch:
		return fmt.Errorf("it passes a prefetch of %d", m.prefetch)
	case !slices.Contains(c.members, m) || c.single && (m != c.members[0] || c.heldByOther(m)):
		return errors.New("it went to a member whose turn it is not")
	}
	if o.holder, o.seen = m, true; !o.copied {
		c.reached = max(c.reached, offset)
	}
	return nil
}

// heldByOther counts what retention has taken too, since its holder has yet to settle it.
func (c *modelCursor) heldByOther(m *member) bool {
	return slices.ContainsFunc(c.everyone, func(other *member) bool { return other != m && other.load() > 0 })
}

// settle returns the reason, if the message becomes a dead letter.
func (c *modelCursor) settle(offset int, outcome shard.Outcome, now int64) (reason string) {
	o := c.owed[offset]
	if o == nil {
		return "" // retention has taken it
	}
	o.holder, c.changed[offset] = nil, now
	counted := outcome != shard.Released && (c.retries || c.limit != settings.None)
	switch {
	case outcome == shard.Accepted || c.name == "":
	case outcome == shard.Rejected:
		reason = "rejected"
	case counted && c.limit != settings.None && int64(o.deliveries) >= c.limit:
		reason = "delivery_limit"
	default:
		if c.reached = -1; counted {
			o.deliveries++
		}
		if counted && c.retries {
			o.copied, o.due = true, now+streamRetryMillis
		}
		return ""
	}
	if delete(c.owed, offset); !c.letters {
		return ""
	}
	return reason
}

// checkAtRest fails if a message has been overtaken, or waits for a member that could have it.
func (c *modelCursor) checkAtRest(now int64) error {
	takers := c.members
	if c.single && len(takers) > 0 {
		if takers = takers[:1]; c.heldByOther(takers[0]) {
			takers = nil
		}
	}
	hungry := slices.ContainsFunc(takers, func(m *member) bool { return m.load() < m.prefetch })
	for _, o := range c.owed {
		hungry = hungry && (!c.single || o.holder != nil || o.due+grainMillis <= now) // nothing passes a retry
	}
	for offset, o := range c.owed {
		switch {
		case o.holder != nil || o.due+grainMillis > now:
		case hungry:
			return fmt.Errorf("%v leaves offset %d undelivered", c, offset)
		case !o.copied && offset < c.reached:
			return fmt.Errorf("%v delivered offset %d ahead of %d", c, c.reached, offset)
		}
	}
	return nil
}

func (c *modelCursor) checkFigures(g GroupInfo, now int64) error {
	var pending bounds
	offset := len(c.stream.entries)
	for at, o := range c.owed {
		if o.holder != nil || o.due > now {
			pending.least++
		}
		if o.holder != nil || o.due+grainMillis > now {
			pending.most++
		}
		if !o.copied {
			offset = min(offset, at)
		}
	}
	exact := c.colour == "" // a filter leaves others' messages until it comes to them
	if total := g.Lag + g.Pending; !pending.has(g.Pending) || total < len(c.owed) || int(g.Offset) > offset ||
		exact && (total != len(c.owed) || int(g.Offset) != offset) {
		return fmt.Errorf("%v has offset %d, lag %d and %d pending; want offset %d, %d in all and %v pending", c, g.Offset, g.Lag, g.Pending, offset, len(c.owed), pending)
	}
	if gap := int(g.View.Events()[Gap]); !c.gap.has(gap) {
		return fmt.Errorf("%v counts a gap of %d, want %v", c, gap, *c.gap)
	}
	return nil
}
