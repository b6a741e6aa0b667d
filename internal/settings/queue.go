package settings

import (
	"fmt"
	"math"

	"github.com/kancilmq/kancil/internal/wire"
)

// A Label is what a queue is declared as. All run on the same engine.
type Label string

// The labels.
const (
	Classic Label = "classic"
	Quorum  Label = "quorum"
	Stream  Label = "stream"
)

// Overflow says what a full queue does with one more message.
type Overflow string

// The modes of overflow.
const (
	DropHead         Overflow = "drop-head"
	RejectPublish    Overflow = "reject-publish"
	RejectPublishDLX Overflow = "reject-publish-dlx"
)

// A Relay is the purpose of a hidden queue that holds messages for an exchange.
type Relay uint8

// The kinds of relay.
const (
	NoRelay    Relay = iota
	RelayLater       // once each message's delay has passed
	RelayNow         // unless the message is a duplicate
)

// Queue is all that can be set on a queue. Begin with DefaultQueue.
type Queue struct {
	Label           Label
	MessageTTL      int64
	Expires         int64 // how long the queue may be unused
	MaxLength       int64
	MaxLengthBytes  int64
	Overflow        Overflow
	MaxPriority     int64 // 0 without priorities
	SingleActive    bool
	DeliveryLimit   int64
	ConsumerTimeout int64 // None leaves it to the broker, and 0 turns it off
	DeadLetter      DeadLetter
	Retry           Retry
	Deduplication   Deduplication
	Relay           Relay
	Retention       Retention // of a stream
	Filter          Filter    // of a consumer or a group of a stream
	Paused          bool      // by an operator; it is no argument
}

// DeadLetter says where a queue's dead messages go.
type DeadLetter struct {
	On          bool
	Exchange    string
	HasKey      bool
	Key         string
	AtLeastOnce bool
}

// DefaultQueue returns the settings of a queue with no arguments.
func DefaultQueue() Queue {
	return Queue{
		Label: Classic, Overflow: DropHead,
		MessageTTL: None, Expires: None, MaxLength: None, MaxLengthBytes: None, DeliveryLimit: None, ConsumerTimeout: None,
		Retry:         Retry{Kind: RetryAll, Max: None},
		Retention:     Retention{None, None},
		Deduplication: Deduplication{By: deduplicationHeader},
	}
}

// CountsDeliveries reports whether messages carry x-delivery-count.
func (q *Queue) CountsDeliveries() bool {
	return q.Label == Quorum || q.DeliveryLimit != None || q.Retry.on()
}

// The arguments that others refer to.
const (
	QueueType          = "x-queue-type"
	DeadLetterExchange = "x-dead-letter-exchange"
	SingleActive       = "x-single-active-consumer"
	deadLetterKey      = "x-dead-letter-routing-key"
	deliveryLimit      = "x-delivery-limit"
	consumerTimeout    = "x-consumer-timeout"
	retryMin           = "x-delayed-retry-min"
	retryMax           = "x-delayed-retry-max"
	cacheTTL           = "x-cache-ttl"
	cacheSize          = "x-cache-size"
)

var queueKeys = []key[Queue]{
	{name: "x-expires", set: func(q *Queue, v wire.Value) string { return integer(&q.Expires, v, 1, MillisMax) }},
	{name: "x-message-ttl", set: func(q *Queue, v wire.Value) string { return integer(&q.MessageTTL, v, 0, MillisMax) }},
	{name: DeadLetterExchange, set: func(q *Queue, v wire.Value) string {
		q.DeadLetter.On = true
		return text(&q.DeadLetter.Exchange, v)
	}},
	{name: deadLetterKey, set: func(q *Queue, v wire.Value) string {
		if q.DeadLetter.HasKey = true; !q.DeadLetter.On {
			return "routing_key_but_no_dlx_defined"
		}
		return text(&q.DeadLetter.Key, v)
	}},
	{name: "x-dead-letter-strategy", set: func(q *Queue, v wire.Value) string {
		q.DeadLetter.AtLeastOnce = string(v.Data) == "at-least-once"
		return oneOf(new(string), v, "invalid_dead_letter_strategy", "at-most-once", "at-least-once")
	}},
	{name: "x-max-length", set: func(q *Queue, v wire.Value) string { return integer(&q.MaxLength, v, 0, math.MaxInt64) }},
	{name: "x-max-length-bytes", set: func(q *Queue, v wire.Value) string { return integer(&q.MaxLengthBytes, v, 0, math.MaxInt64) }},
	{name: "x-max-priority", set: func(q *Queue, v wire.Value) string { return integer(&q.MaxPriority, v, 0, 255) }},
	{name: "x-overflow", set: func(q *Queue, v wire.Value) string {
		return oneOf(&q.Overflow, v, "invalid_overflow", DropHead, RejectPublish, RejectPublishDLX)
	}},
	{name: SingleActive, set: func(q *Queue, v wire.Value) string { return boolean(&q.SingleActive, v) }},
	{name: deliveryLimit, set: func(q *Queue, v wire.Value) string { return integer(&q.DeliveryLimit, v, None, math.MaxInt32) }},
	{name: consumerTimeout, set: func(q *Queue, v wire.Value) string { return integer(&q.ConsumerTimeout, v, 0, MillisMax) }},

	{name: retryMin, set: func(q *Queue, v wire.Value) string { return integer(&q.Retry.Min, v, 0, MillisMax) }},
	{name: retryMax, set: func(q *Queue, v wire.Value) string {
		if reason := integer(&q.Retry.Max, v, 0, MillisMax); reason != "" || q.Retry.Max >= q.Retry.Min {
			return reason
		}
		return fmt.Sprintf(`"%d is less than %s"`, q.Retry.Max, retryMin)
	}},
	{name: "x-delayed-retry-type", set: func(q *Queue, v wire.Value) string {
		return oneOf(&q.Retry.Kind, v, `"expected all, failed, returned or disabled, got '%s'"`, RetryAll, RetryFailed, RetryReturned, RetryDisabled)
	}},
	{name: "x-delayed-retry-multiplier", set: func(q *Queue, v wire.Value) string { return number(&q.Retry.Multiplier, v, 1, 1000) }},
	{name: "x-delayed-retry-jitter", set: func(q *Queue, v wire.Value) string { return number(&q.Retry.JitterPercent, v, 0, 100) }},

	{name: "x-message-deduplication", set: func(q *Queue, v wire.Value) string { return boolean(&q.Deduplication.On, v) }},
	{name: "x-deduplicate-by", set: func(q *Queue, v wire.Value) string {
		if v.Kind == wire.KindString && len(v.Data) == 0 {
			return `"expected message_id, correlation_id or the name of a header"`
		}
		return text(&q.Deduplication.By, v)
	}},
	{name: cacheTTL, set: func(q *Queue, v wire.Value) string { return integer(&q.Deduplication.TTL, v, 0, MillisMax) }},

	{name: QueueType, set: func(q *Queue, v wire.Value) string {
		return oneOf(&q.Label, v, `"unsupported queue type '%s'"`, Classic, Quorum, Stream)
	}},
	{name: maxAge, set: func(q *Queue, v wire.Value) string { return age(&q.Retention.MaxAge, v) }},
	{name: "x-stream-max-segment-size-bytes", idle: true, set: func(_ *Queue, v wire.Value) string { return integer(new(int64), v, 0, math.MaxInt64) }},
	{name: "x-queue-mode", idle: true, set: func(_ *Queue, v wire.Value) string {
		return oneOf(new(string), v, `"unsupported queue mode '%s'"`, "default", "lazy")
	}},
	{name: "x-queue-version", idle: true, set: func(_ *Queue, v wire.Value) string {
		if n, ok := v.Int(); ok && n != 1 && n != 2 {
			return fmt.Sprintf(`"unsupported queue version '%d'"`, n)
		}
		return integer(new(int64), v, 1, 2)
	}},
	{name: "x-queue-master-locator", idle: true, set: func(_ *Queue, v wire.Value) string { return text(new(string), v) }},
	{name: "x-queue-leader-locator", idle: true, set: func(_ *Queue, v wire.Value) string { return text(new(string), v) }},
}

// quorumDeliveryLimit applies only where a message has somewhere to go.
const quorumDeliveryLimit = 20

// ForQueue resolves a queue's arguments.
func ForQueue(arguments wire.Table) (Queue, *Error) {
	q := DefaultQueue()
	err := apply(queueKeys, arguments, &q)
	if _, stated := arguments.Get(deliveryLimit); !stated && q.Label == Quorum && q.DeadLetter.On {
		q.DeliveryLimit = quorumDeliveryLimit
	}
	if q.Label == Stream {
		return q.asStream(), err
	}
	q.Retention.MaxAge = None
	return q, err
}

// ComparedQueueArguments returns the arguments in which two declares of a queue
// must agree, apart from its label.
func ComparedQueueArguments() (names []string) {
	for _, k := range queueKeys {
		if k.name != QueueType && k.name != consumerTimeout { // RabbitMQ lets that one differ
			names = append(names, k.name)
		}
	}
	return names
}

// IdleQueueArguments returns those of a queue's valid arguments that do nothing,
// some of them for want of another.
func IdleQueueArguments(arguments wire.Table) []string {
	names := idle(queueKeys, arguments)
	q, _ := ForQueue(arguments)
	for _, group := range []struct {
		needed bool
		names  []string
	}{
		{q.Retry.Min > 0, []string{retryMax, "x-delayed-retry-type", "x-delayed-retry-multiplier", "x-delayed-retry-jitter"}},
		{q.Deduplication.On, []string{"x-deduplicate-by", cacheTTL}},
		{q.DeadLetter.On, []string{"x-dead-letter-strategy"}},
	} {
		for _, name := range group.names {
			if _, stated := arguments.Get(name); stated && !group.needed {
				names = append(names, name)
			}
		}
	}
	return names
}
