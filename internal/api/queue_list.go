package api

import (
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/stats"
)

// A queueRow repeats what the default order needs, to spare sorting a pointer.
type queueRow struct {
	vhost            int // its place among the vhosts
	name             string
	definition       *catalog.Queue
	broker.QueueView // zero if the queue is down
}

func (r queueRow) place() place { return placeOf(r.definition.VHost().Name(), r.name) }

func (r queueRow) down() bool { return r.QueueView == broker.QueueView{} }

func (r queueRow) state() string {
	switch {
	case r.down():
		return "down"
	case r.definition.Paused():
		return "paused"
	}
	return "running"
}

// rowOf is that of any queue, whether or not this node runs it.
func (c *call) rowOf(vhost int, q *catalog.Queue) queueRow {
	view, _ := c.broker.View(q)
	return queueRow{vhost, q.Name, q, view}
}

// sharedQueuesIn returns this node's share of a cluster's queues.
func (c *call) sharedQueuesIn(vhosts []*catalog.VHost) (rows []queueRow) {
	for i, v := range vhosts {
		for q := range v.Queues() {
			if c.share.covers(q.Home()) {
				rows = append(rows, c.rowOf(i, q))
			}
		}
	}
	return rows
}

// queuesIn returns the queues of some vhosts that this node runs.
func (c *call) queuesIn(vhosts ...*catalog.VHost) []queueRow {
	places, count := map[*catalog.VHost]int{}, 0
	for i, v := range vhosts {
		places[v], count = i, count+v.QueueCount()
	}
	rows := make([]queueRow, 0, count)
	for _, view := range c.broker.Views() {
		q := view.Definition()
		if place, wanted := places[q.VHost()]; wanted {
			rows = append(rows, queueRow{place, q.Name, q, view})
		}
	}
	return rows
}

func (c *call) listQueues() (l listing[queueRow, queue], err error) {
	vhosts, err := c.vhosts()
	if err != nil {
		return l, err
	}
	if c.node == nil {
		l.rows = c.queuesIn(vhosts...)
	} else {
		l.rows = c.sharedQueuesIn(vhosts)
	}
	l.order = func(a, b queueRow) int {
		if a.vhost != b.vhost {
			return a.vhost - b.vhost
		}
		return strings.Compare(a.name, b.name)
	}
	l.name = func(r queueRow) string { return r.name }
	l.item = c.queueItem
	l.key = queueKey
	return l, nil
}

var (
	queueTexts = map[string]func(queueRow) string{
		"name":   func(r queueRow) string { return r.name },
		"vhost":  func(r queueRow) string { return r.definition.VHost().Name() },
		"type":   func(r queueRow) string { return string(r.definition.Label()) },
		"state":  queueRow.state,
		"policy": func(r queueRow) string { return namesOf(r.definition.Policies()).Policy },
	}
	queueCounts = map[string]func(shard.Status) int{
		"messages":                func(s shard.Status) int { return s.Ready + s.Unacked + s.Waiting },
		"messages_ready":          func(s shard.Status) int { return s.Ready },
		"messages_unacknowledged": func(s shard.Status) int { return s.Unacked },
		"messages_delayed":        func(s shard.Status) int { return s.Waiting },
		"consumers":               func(s shard.Status) int { return s.Consumers },
	}
	queueRates = map[string][]stats.Figure{
		"messages_details.rate":                  allMessages,
		"messages_ready_details.rate":            {stats.Ready},
		"message_stats.publish_details.rate":     {stats.Enqueue},
		"message_stats.deliver_get_details.rate": allDeliveries,
		"message_stats.redeliver_details.rate":   {stats.Redeliver},
		"message_stats.ack_details.rate":         {stats.Ack},
	}
)

// queueKey knows the fields by which a console sorts.
func queueKey(field string) func(queueRow) sortKey {
	switch text, count, figures := queueTexts[field], queueCounts[field], queueRates[field]; {
	case text != nil:
		return func(r queueRow) sortKey { return sortKey{Text: text(r)} }
	case count != nil:
		return func(r queueRow) sortKey {
			if r.down() {
				return absentKey
			}
			return sortKey{Number: float64(count(r.Status()))}
		}
	case figures != nil:
		now := time.Now()
		return func(r queueRow) (key sortKey) {
			if r.down() {
				return absentKey
			}
			if !r.Meter().Still(now) {
				key.Number = readings{r.Meter().Read()}.rate(figures...)
			}
			return key
		}
	}
	return nil
}
