package api

import (
	"slices"
	"time"
	"unicode/utf8"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/wire"
)

type queue struct {
	Name       string         `json:"name"`
	VHost      string         `json:"vhost"`
	Node       string         `json:"node,omitempty" doc:"The one that runs it."`
	Type       settings.Label `json:"type" enum:"classic,quorum,stream"`
	State      string         `json:"state" enum:"running,paused,down" doc:"One that is down has no node, and none of the figures."`
	Durable    bool           `json:"durable"`
	AutoDelete bool           `json:"auto_delete"`
	Exclusive  bool           `json:"exclusive"`
	Arguments  amqpjson.Table `json:"arguments"`
	appliedPolicies
	PolicyDefinition amqpjson.Table `json:"effective_policy_definition"`
	replication
	*queueFigures
}

type queueFigures struct {
	Consumers   int     `json:"consumers"`
	Utilisation float64 `json:"consumer_utilisation" doc:"The recent share of time in which a consumer could have taken a message at once."`
	Capacity    float64 `json:"consumer_capacity" doc:"The same as consumer_utilisation."`
	lengths
	Letters      int      `json:"messages_dlx" doc:"Dead letters that are on their way to other queues."`
	Bytes        int64    `json:"message_bytes"`
	ReadyBytes   int64    `json:"message_bytes_ready"`
	UnackedBytes int64    `json:"message_bytes_unacknowledged"`
	OldestAge    *float64 `json:"oldest_message_age,omitempty" doc:"Seconds since the oldest message came."`
	FirstOffset  *uint64  `json:"first_offset,omitempty" doc:"Of a stream, that of its oldest message."`
	NextOffset   *uint64  `json:"next_offset,omitempty" doc:"Of a stream, the one that its next message gets."`

	Stats  *queueStats `json:"message_stats,omitempty" doc:"Absent until something has happened."`
	Events queueEvents `json:"events,omitzero" doc:"What has befallen messages since the broker started. Zeros are left out."`
}

type appliedPolicies struct {
	Policy         string `json:"policy,omitempty"`
	OperatorPolicy string `json:"operator_policy,omitempty"`
}

func namesOf(p catalog.Policies) (names appliedPolicies) {
	if p.Ordinary != nil {
		names.Policy = p.Ordinary.Name
	}
	if p.Operator != nil {
		names.OperatorPolicy = p.Operator.Name
	}
	return names
}

type queueStats struct {
	Publish     int64   `json:"publish" doc:"Messages that came in, dead letters included."`
	PublishRate details `json:"publish_details"`
	deliveryStats
}

type queueEvents struct {
	Duplicates       uint64 `json:"duplicates_dropped,omitempty"`
	Poison           uint64 `json:"delivery_limit_dropped,omitempty" doc:"Past the limit, with no dead-letter exchange."`
	Timeouts         uint64 `json:"consumer_timeouts,omitempty"`
	Unreadable       uint64 `json:"unreadable,omitempty"`
	DeadRejected     uint64 `json:"dead_lettered_rejected,omitempty"`
	DeadExpired      uint64 `json:"dead_lettered_expired,omitempty"`
	DeadOverflowed   uint64 `json:"dead_lettered_maxlen,omitempty"`
	DeadPoisoned     uint64 `json:"dead_lettered_delivery_limit,omitempty"`
	LetterUnroutable uint64 `json:"letters_unroutable,omitempty" doc:"Dead or delayed messages dropped because they reached no queue."`
	LetterRefused    uint64 `json:"letters_refused,omitempty" doc:"Dropped because a full queue refused them."`
	LetterCycled     uint64 `json:"letters_cycled,omitempty" doc:"Dropped for a queue in which they had already died."`
	LetterKept       uint64 `json:"letters_kept,omitempty" doc:"Kept to be tried again."`
	Abandoned        uint64 `json:"letters_abandoned,omitempty" doc:"Kept ones that were dropped because their source was deleted."`
	Gaps             uint64 `json:"retention_gaps,omitempty" doc:"Messages that retention removed before a stream's reader, or the group, had settled them."`
}

func eventsOf(view broker.QueueView) queueEvents {
	n := view.Events()
	return queueEvents{
		n[broker.Duplicate], n[broker.Poison], n[broker.Timeout], n[broker.Unreadable],
		n[broker.DeadRejected], n[broker.DeadExpired], n[broker.DeadOverflowed], n[broker.DeadPoisoned],
		n[broker.LetterUnroutable], n[broker.LetterRefused], n[broker.LetterCycled], n[broker.LetterKept],
		n[broker.Abandoned], n[broker.Gap],
	}
}

func (c *call) queueItem(r queueRow) queue {
	q, view := r.definition, r.QueueView
	policies := q.Policies()
	item := queue{
		Name: q.Name, VHost: q.VHost().Name(), Type: q.Label(), State: r.state(),
		Durable: q.Durable, AutoDelete: q.AutoDelete, Exclusive: q.Owner != 0, Arguments: amqpjson.Table(q.Arguments),
		appliedPolicies: namesOf(policies), PolicyDefinition: amqpjson.Table(policies.Definition()),
	}
	if _, stated := q.Arguments.Get(settings.QueueType); !stated { // RabbitMQ 4 always spells it out
		item.Arguments = amqpjson.Table(slices.Clip(q.Arguments).Append(settings.QueueType, wire.String(string(item.Type))))
	}
	if !r.down() {
		item.Node = c.options.Node
	}
	if c.node != nil {
		item.replication = c.replicationOf(q.Home())
		item.Leader = item.Node
	}
	if r.down() {
		return item
	}
	item.queueFigures = new(queueFigures)
	d, meter := view.Detail(), readings{view.Meter().Read()}
	item.Consumers, item.Utilisation, item.Capacity = d.Consumers, d.Utilisation, d.Utilisation
	item.Letters, item.Bytes, item.ReadyBytes, item.UnackedBytes = d.Letters, d.Bytes, d.ReadyBytes, d.UnackedBytes
	item.lengths, item.Events = meter.lengths(c.history), eventsOf(view)
	if item.Type == settings.Stream {
		first, next := view.Offsets()
		item.FirstOffset, item.NextOffset = &first, &next
	}
	if d.Oldest != 0 {
		item.OldestAge = new(max(0, float64(time.Now().UnixMilli()-d.Oldest)/1000))
	}
	if meter.count(stats.Enqueue, stats.GetEmpty)+meter.count(allDeliveries...) > 0 {
		item.Stats = &queueStats{deliveryStats: meter.deliveryStats(c.history)}
		item.Stats.Publish, item.Stats.PublishRate = meter.figure(c.history.messages, stats.Enqueue)
	}
	return item
}

type queueDetail struct {
	queue
	ConsumerDetails   []consumer       `json:"consumer_details,omitzero"`
	ExclusiveConsumer *string          `json:"exclusive_consumer_tag"`
	Owner             *connectionBrief `json:"owner_pid_details,omitempty" doc:"The connection that an exclusive queue belongs to."`
}

// queue returns the one in the path.
func (c *call) queue() (*catalog.Queue, error) {
	v, err := c.vhost()
	if err != nil {
		return nil, err
	}
	if q := v.Find(c.path["queue"]); q != nil {
		return q, nil
	}
	return nil, errNotFound
}

// queueRow returns that of the queue in the path, which may be down.
func (c *call) queueRow() (r queueRow, err error) {
	q, err := c.queue()
	if err != nil {
		return r, err
	}
	if r = c.rowOf(0, q); r.down() && c.node == nil {
		return r, errNotFound // it is being deleted
	}
	return r, nil
}

func (c *call) queueView() (broker.QueueView, error) {
	r, err := c.queueRow()
	if err == nil && r.down() {
		err = broker.ErrElsewhere
	}
	return r.QueueView, err
}

func (c *call) showQueue() (detail queueDetail, err error) {
	view, err := c.queueRow()
	if err != nil {
		return detail, err
	}
	if detail.queue = c.queueItem(view); view.down() {
		return detail, nil
	}
	detail.ConsumerDetails = each(view.Consumers(), c.consumerItem)
	for _, consumer := range detail.ConsumerDetails {
		if consumer.Exclusive {
			detail.ExclusiveConsumer = &consumer.Tag
		}
	}
	if owner := view.Owner(); owner != nil && owner.Client() != nil {
		detail.Owner = new(briefOf(owner.Client().Describe()))
	}
	return detail, nil
}

type queueDeclaration struct {
	Durable    looseBool      `json:"durable"`
	AutoDelete looseBool      `json:"auto_delete"`
	Arguments  amqpjson.Table `json:"arguments"`
}

// checkNewName refuses a name that a JSON list could not show, and one that
// would ask for a generated name.
func checkNewName(name string) error {
	if !utf8.ValidString(name) || name != "" && catalog.CleanName(name) == "" {
		return badRequest("a name must be UTF-8, and more than line breaks")
	}
	return nil
}

func (c *call) putQueue(d queueDeclaration) (created bool, err error) {
	spec := catalog.QueueSpec{Name: c.path["queue"], Durable: bool(d.Durable), AutoDelete: bool(d.AutoDelete), Arguments: wire.Table(d.Arguments)}
	if err := checkNewName(spec.Name); err != nil {
		return false, err
	}
	err = c.inSession(func(s *broker.Session) error {
		status, err := s.DeclareQueue(spec, false)
		created = status.Created
		return err
	})
	return created, err
}

var (
	ifUnused = queryParameter{"if-unused", "boolean", "Refuses if it has consumers, or bindings from it."}
	ifEmpty  = queryParameter{"if-empty", "boolean", "Refuses if it has messages."}
)

func (c *call) asks(p queryParameter) bool { return c.query.Get(p.name) == "true" }

// onQueue works on the path's queue. Unlike AMQP, the API fails on a missing one.
func (c *call) onQueue(work func(s *broker.Session, name string) error) error {
	q, err := c.queue()
	if err != nil {
		return err
	}
	return c.inSession(func(s *broker.Session) error { return work(s, q.Name) })
}

func (c *call) deleteQueue() error {
	return c.onQueue(func(s *broker.Session, name string) error {
		_, err := s.DeleteQueue(name, c.asks(ifUnused), c.asks(ifEmpty))
		return err
	})
}

func (c *call) purgeQueue() error {
	return c.onQueue(func(s *broker.Session, name string) error {
		_, err := s.PurgeQueue(name)
		return err
	})
}

func setPaused(paused bool) func(*call) error {
	return func(c *call) error {
		return c.onQueue(func(s *broker.Session, name string) error { return s.SetPaused(name, paused) })
	}
}
