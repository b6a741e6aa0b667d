package settings

import (
	"slices"
	"strings"

	"github.com/kancilmq/kancil/internal/wire"
)

// The headers and arguments of streams that others refer to.
const (
	StreamOffset = "x-stream-offset"
	filterHeader = "x-stream-filter-value"
	maxAge       = "x-max-age"
	StreamGroup  = "x-stream-group"
	tracking     = "x-stream-automatic-offset-tracking"
)

// Retention says how much of its past a stream keeps.
type Retention struct{ MaxAge, MaxBytes int64 }

// streamArguments are those of the queue arguments that a stream takes.
var streamArguments = []string{
	QueueType, maxAge, "x-max-length-bytes", "x-stream-max-segment-size-bytes", consumerTimeout,
	"x-message-deduplication", "x-deduplicate-by", cacheTTL, "x-queue-master-locator", "x-queue-leader-locator",
}

// asStream keeps what concerns a stream, since a policy may set anything.
func (q *Queue) asStream() Queue {
	s := DefaultQueue()
	s.Label, s.ConsumerTimeout, s.Deduplication = Stream, q.ConsumerTimeout, q.Deduplication
	s.Retention = Retention{q.Retention.MaxAge, q.MaxLengthBytes}
	return s
}

// Unfit returns the first of a queue's own arguments that is not for its label.
func Unfit(label Label, arguments wire.Table) (name string) {
	for key := range arguments.All() {
		name = string(key)
		if label == Stream && find(queueKeys, name) != nil && !slices.Contains(streamArguments, name) || label != Stream && name == maxAge {
			return name
		}
	}
	return ""
}

func age(into *int64, v wire.Value) string {
	millis, ok := parseAge(string(v.Data))
	switch {
	case v.Kind != wire.KindString:
		return unacceptable(v)
	case !ok:
		return "invalid_max_age"
	}
	*into = millis
	return ""
}

// A Filter chooses messages by their x-stream-filter-value. The zero value takes all.
type Filter struct {
	values     string // each as a long string of a field array
	Unfiltered bool   // also take those without the header
}

// Matcher returns a test of a message's headers, or nil if the filter takes all.
func (f Filter) Matcher() func(headers wire.Table) bool {
	if f.values == "" {
		return nil
	}
	wanted := map[string]bool{}
	for v := range (wire.Value{Kind: wire.KindArray, Data: []byte(f.values)}).Items() {
		wanted[string(v.Data)] = true
	}
	return func(headers wire.Table) bool {
		v, _ := headers.Get(filterHeader)
		if text, has := v.Bytes(); has {
			return wanted[string(text)]
		}
		return f.Unfiltered
	}
}

func setFilter(q *Queue, v wire.Value) string {
	const wrong = `"expected a string, or an array of some"`
	if v.Kind == wire.KindString {
		v = wire.Array(v)
	}
	for item := range v.Items() {
		if item.Kind != wire.KindString {
			return wrong
		}
	}
	if v.Kind != wire.KindArray || len(v.Data) == 0 {
		return wrong
	}
	q.Filter.values = string(v.Data)
	return ""
}

var filterKeys = []key[Queue]{
	{name: "x-stream-filter", set: setFilter},
	{name: "x-stream-match-unfiltered", set: func(q *Queue, v wire.Value) string { return boolean(&q.Filter.Unfiltered, v) }},
}

// groupKeys are the consumer arguments that are rules of its group.
var groupKeys = slices.Concat(filterKeys, slices.DeleteFunc(slices.Clone(queueKeys), func(k key[Queue]) bool {
	return !strings.HasPrefix(k.name, "x-dead-letter-") && !strings.HasPrefix(k.name, "x-delayed-retry-") &&
		k.name != deliveryLimit && k.name != SingleActive
}))

// A Reader is what the arguments of a stream's consumer come to.
type Reader struct {
	From  Position
	Group string // empty for a consumer on its own
	Rules Queue

	tracked bool
}

var readerKeys = []key[Reader]{
	{name: StreamOffset, set: func(r *Reader, v wire.Value) string {
		var ok bool
		if r.From, ok = PositionOf(v); !ok {
			return `"expected first, last, next, an offset, a timestamp or an age such as 1h"`
		}
		return ""
	}},
	{name: StreamGroup, set: func(r *Reader, v wire.Value) string {
		if reason := text(&r.Group, v); reason != "" || r.Group != "" {
			return reason
		}
		return `"a group needs a name"`
	}},
	{name: tracking, set: func(r *Reader, v wire.Value) string {
		if text, isText := v.Bytes(); isText && (string(text) == "true" || string(text) == "false") { // as LavinMQ allows
			v = wire.Bool(string(text) == "true")
		}
		return boolean(&r.tracked, v)
	}},
}

// ForReader resolves the arguments of a stream's consumer, given the tag that
// its client chose, if any.
func ForReader(arguments wire.Table, tag string) (r Reader, err *Error) {
	if err := apply(readerKeys, arguments, &r); err != nil {
		return r, err
	}
	if r.tracked && r.Group == "" {
		if r.Group = tag; tag == "" {
			return r, &Error{Name: tracking, Reason: `"it needs a consumer tag that stays the same"`}
		}
	}
	r.Rules = DefaultQueue()
	return r, apply(r.ruleKeys(), arguments, &r.Rules)
}

func (r *Reader) ruleKeys() []key[Queue] {
	if r.Group == "" {
		return filterKeys
	}
	return groupKeys
}

// IdleArguments returns those of the reader's arguments that do nothing.
func (r *Reader) IdleArguments(arguments wire.Table) []string {
	return slices.DeleteFunc(IdleConsumerArguments(arguments), func(name string) bool {
		return find(readerKeys, name) != nil || find(r.ruleKeys(), name) != nil
	})
}

// StreamOnly returns the first of a consumer's arguments that only a stream takes.
func StreamOnly(arguments wire.Table) (name string) {
	for key := range arguments.All() {
		if find(readerKeys, string(key)) != nil || find(filterKeys, string(key)) != nil {
			return string(key)
		}
	}
	return ""
}

// GroupArguments returns those of a member's arguments that are rules of its group.
func GroupArguments(arguments wire.Table) (rules wire.Table) {
	for _, k := range groupKeys {
		if v, ok := arguments.Get(k.name); ok {
			rules = rules.Append(k.name, v)
		}
	}
	return rules
}

// ForGroup resolves what GroupArguments returned.
func ForGroup(arguments wire.Table) Queue {
	q := DefaultQueue()
	_ = apply(groupKeys, arguments, &q) // ForReader has checked them
	return q
}
