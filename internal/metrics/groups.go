package metrics

import (
	"slices"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/settings"
)

// A streamGroup is a consumer group at a moment.
type streamGroup struct {
	broker.GroupInfo
	members int
	events  eventCounts
}

const streamGroupFamily = "stream_group_metrics"

var streamGroups = table[streamGroup]{
	label: func(dst []byte, g *streamGroup) []byte {
		stream := g.View.Definition()
		return appendLabel(appendLabel(appendLabel(dst, "vhost", stream.VHost().Name()), "queue", stream.Name), "group", g.Name)
	},
	columns: slices.Concat([]column[streamGroup]{
		{name: "kancil_stream_group_offset", help: "The first offset that a group has neither settled nor sent to wait for a retry.", groups: streamGroupFamily,
			value: func(g *streamGroup) int64 { return int64(g.Offset) }},
		level("kancil_stream_group_lag", streamGroupFamily, "Messages yet to be delivered to a group, or to be delivered again.", func(g *streamGroup) int64 { return int64(g.Lag) }),
		level("kancil_stream_group_pending", streamGroupFamily, "A group's messages that are unacknowledged or wait for a retry.", func(g *streamGroup) int64 { return int64(g.Pending) }),
		level("kancil_stream_group_members", streamGroupFamily, "Consumers in groups.", func(g *streamGroup) int64 { return int64(g.members) }),
	},
		eventColumns("kancil_stream_group_events_total", streamGroupFamily, func(g *streamGroup) *eventCounts { return &g.events }),
	),
}

func (c *scrape) writeStreamGroups() error {
	return streamGroups.write(c, func(yield func(*streamGroup) bool) {
		for _, v := range c.wantedVHosts() {
			for definition := range v.Queues() {
				if definition.Label() != settings.Stream {
					continue
				}
				view, ok := c.broker.View(definition)
				if !ok {
					continue
				}
				for _, g := range view.Groups() {
					if !yield(&streamGroup{g, g.View.Status().Consumers, g.View.Events()}) {
						return
					}
				}
			}
		}
	})
}
