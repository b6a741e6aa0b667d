package metrics

import (
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/stats"
)

var figureHelp = [stats.Figures]string{
	stats.Publish:           "Messages that clients published.",
	stats.Route:             "Copies of published messages that were sent on to queues.",
	stats.PublishConfirming: "Messages published on channels in confirm mode.",
	stats.Confirm:           "Published messages that were acked or nacked.",
	stats.ReturnUnroutable:  "Mandatory messages that reached no queue and went back.",
	stats.DropUnroutable:    "Messages that reached no queue and were not mandatory.",
	stats.Enqueue:           "Messages that entered a queue, dead letters included.",
	stats.Deliver:           "Deliveries to consumers that acknowledge.",
	stats.DeliverNoAck:      "Deliveries to no-ack consumers.",
	stats.Get:               "Messages taken by basic.get, to be acknowledged.",
	stats.GetNoAck:          "Messages taken by basic.get with no-ack.",
	stats.GetEmpty:          "Times that basic.get found no message.",
	stats.Redeliver:         "Deliveries flagged as redelivered.",
	stats.Ack:               "Deliveries that were acknowledged.",
	stats.BytesIn:           "Bytes of AMQP frames read.",
	stats.BytesOut:          "Bytes of AMQP frames written.",
}

// A suffixed is a figure with the end of its name in RabbitMQ.
type suffixed struct {
	suffix string
	figure stats.Figure
}

var (
	publishing = []suffixed{
		{"messages_published_total", stats.Publish},
		{"messages_unroutable_returned_total", stats.ReturnUnroutable},
		{"messages_unroutable_dropped_total", stats.DropUnroutable},
	}
	delivering = []suffixed{
		{"messages_delivered_ack_total", stats.Deliver}, {"messages_delivered_total", stats.DeliverNoAck},
		{"get_ack_total", stats.Get}, {"get_total", stats.GetNoAck}, {"get_empty_total", stats.GetEmpty},
		{"messages_redelivered_total", stats.Redeliver}, {"messages_acked_total", stats.Ack},
	}
	global = []suffixed{
		{"received_total", stats.Publish}, {"received_confirm_total", stats.PublishConfirming},
		{"routed_total", stats.Route}, {"confirmed_total", stats.Confirm},
		{"unroutable_returned_total", stats.ReturnUnroutable}, {"unroutable_dropped_total", stats.DropUnroutable},
		{"delivered_consume_manual_ack_total", stats.Deliver}, {"delivered_consume_auto_ack_total", stats.DeliverNoAck},
		{"delivered_get_manual_ack_total", stats.Get}, {"delivered_get_auto_ack_total", stats.GetNoAck},
		{"get_empty_total", stats.GetEmpty}, {"redelivered_total", stats.Redeliver}, {"acknowledged_total", stats.Ack},
	}
)

func counters[T any](prefix, groups string, meter func(*T) *stats.Meter, figures []suffixed) (columns []column[T]) {
	for _, f := range figures {
		columns = append(columns, counter(prefix+f.suffix, groups, meter, f.figure))
	}
	return columns
}

const eventHelp = "Things out of the ordinary that happened to messages, by kind."

// eventNames are the values of the label "event".
var eventNames = [broker.EventKinds]string{
	broker.Duplicate:        "duplicate",
	broker.Poison:           "poison_dropped",
	broker.Timeout:          "consumer_timeout",
	broker.Unreadable:       "unreadable",
	broker.Gap:              "stream_gap",
	broker.Abandoned:        "letter_abandoned",
	broker.LetterUnroutable: "letter_unroutable",
	broker.LetterRefused:    "letter_refused",
	broker.LetterCycled:     "letter_cycled",
	broker.LetterKept:       "letter_kept",
	broker.DeadRejected:     "dead_lettered_rejected",
	broker.DeadExpired:      "dead_lettered_expired",
	broker.DeadOverflowed:   "dead_lettered_maxlen",
	broker.DeadPoisoned:     "dead_lettered_delivery_limit",
}

type eventCounts = [broker.EventKinds]uint64

func eventColumns[T any](name, groups string, counts func(*T) *eventCounts) (columns []column[T]) {
	for event, label := range eventNames {
		columns = append(columns, column[T]{name: name, help: eventHelp, groups: groups, labels: `,event="` + label + `"`, sparse: true,
			value: func(object *T) int64 { return int64(counts(object)[event]) }})
	}
	return columns
}
