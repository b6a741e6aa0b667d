package metrics

import (
	"math"
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/stats"
)

// A queue is one at a moment.
type queue struct {
	shard.Detail
	definition *catalog.Queue
	label      settings.Label
	meter      *stats.Meter
	events     eventCounts
	ageMillis  int64
}

// The groups of the detailed form.
const (
	queueCoarse    = "queue_coarse_metrics"
	queueConsumers = "queue_consumer_count"
	queueFine      = "queue_metrics"
	queueDelivery  = "queue_delivery_metrics"
)

func queueMeter(q *queue) *stats.Meter { return q.meter }

func utilisation(q *queue) int64 { return int64(math.Round(q.Utilisation * 1000)) }

const utilisationHelp = "Recent share of time in which consumers could have taken a message at once."

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}

func queueInfo(label settings.Label) column[queue] {
	return column[queue]{name: "rabbitmq_queue_info", help: "The type of a queue.", sparse: true,
		groups: queueCoarse + " " + queueConsumers + " " + queueFine,
		labels: `,queue_type="rabbit_` + string(label) + `_queue",membership="leader"`,
		value:  func(q *queue) int64 { return oneIf(q.label == label) }}
}

var queues = table[queue]{
	label: func(dst []byte, q *queue) []byte {
		return appendLabel(appendLabel(dst, "vhost", q.definition.VHost().Name()), "queue", q.definition.Name)
	},
	columns: slices.Concat([]column[queue]{
		level("rabbitmq_queue_messages_ready", queueCoarse, "Messages that a consumer could be given.", func(q *queue) int64 { return int64(q.Ready) }),
		level("rabbitmq_queue_messages_unacked", queueCoarse, "Deliveries not yet settled.", func(q *queue) int64 { return int64(q.Unacked) }),
		level("rabbitmq_queue_messages", queueCoarse, "Ready, unacknowledged and waiting messages.", func(q *queue) int64 { return int64(q.Ready + q.Unacked + q.Waiting) }),
		level("rabbitmq_queue_consumers", queueConsumers+" "+queueFine, "Consumers of queues.", func(q *queue) int64 { return int64(q.Consumers) }),
		level("rabbitmq_queue_messages_bytes", queueFine, "Size of all bodies.", func(q *queue) int64 { return q.Bytes }),
		level("rabbitmq_queue_messages_ready_bytes", queueFine, "Size of the ready bodies.", func(q *queue) int64 { return q.ReadyBytes }),
		level("rabbitmq_queue_messages_unacked_bytes", queueFine, "Size of the unacknowledged bodies.", func(q *queue) int64 { return q.UnackedBytes }),
		{name: "rabbitmq_queue_consumer_utilisation", help: utilisationHelp, groups: queueFine, value: utilisation, thousandth: true, fold: sum},
		{name: "rabbitmq_queue_consumer_capacity", help: utilisationHelp, groups: queueFine, value: utilisation, thousandth: true},
		queueInfo(settings.Classic), queueInfo(settings.Quorum), queueInfo(settings.Stream),

		{name: "kancil_queue_oldest_message_age_seconds", help: "How long ago the oldest message was published; 0 without one.", groups: queueFine,
			value: func(q *queue) int64 { return q.ageMillis }, thousandth: true, fold: highest},
		level("kancil_queue_messages_waiting", queueFine, "Messages that wait for a retry.", func(q *queue) int64 { return int64(q.Waiting) }),
		{name: "kancil_queue_dead_letters_pending", help: "Dead letters on their way to other queues.", groups: queueFine,
			value: func(q *queue) int64 { return int64(q.Letters) }, sparse: true, fold: sum},
		{name: "kancil_queue_paused", help: "Queues whose deliveries an operator has stopped.", groups: queueFine,
			value: func(q *queue) int64 { return oneIf(q.definition.Paused()) }, sparse: true, fold: sum},

		counter("rabbitmq_queue_messages_published_total", "channel_queue_exchange_metrics", queueMeter, stats.Enqueue),
	},
		counters("rabbitmq_queue_", queueDelivery, queueMeter, delivering),
		eventColumns("kancil_queue_events_total", queueFine, func(q *queue) *eventCounts { return &q.events }),
	),
}

// look fills q, unless the queue has just been deleted.
func (c *scrape) look(definition *catalog.Queue, q *queue) bool {
	view, ok := c.broker.View(definition)
	if !ok {
		return false
	}
	*q = queue{Detail: view.Detail(), definition: definition, meter: view.Meter()}
	if c.form != aggregated {
		q.label, q.events = definition.Label(), view.Events()
	}
	if q.Oldest != 0 {
		q.ageMillis = max(time.Now().UnixMilli()-q.Oldest, 0)
	}
	return !q.Deleted
}

func (c *scrape) writeQueues() error {
	return queues.write(c, func(yield func(*queue) bool) {
		var q queue
		for _, v := range c.wantedVHosts() {
			for definition := range v.Queues() {
				if c.look(definition, &q) && !yield(&q) {
					return
				}
			}
		}
	})
}

func (c *scrape) wantedVHosts() []*catalog.VHost {
	return slices.DeleteFunc(c.broker.Catalog().VHosts(), func(v *catalog.VHost) bool { return !c.wantsVHost(v.Name()) })
}
