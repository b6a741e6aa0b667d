package metrics

import (
	"fmt"
	"slices"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/stats"
)

// A connection is one at a moment.
type connection struct {
	broker.ClientInfo
	meter *stats.Meter
}

func connectionMeter(c *connection) *stats.Meter { return c.meter }

var connections = table[connection]{
	// RabbitMQ calls this label "channel" too.
	label: func(dst []byte, c *connection) []byte { return appendLabel(dst, "channel", c.Name) },
	columns: []column[connection]{
		counter("rabbitmq_connection_incoming_bytes_total", "connection_coarse_metrics", connectionMeter, stats.BytesIn),
		counter("rabbitmq_connection_outgoing_bytes_total", "connection_coarse_metrics", connectionMeter, stats.BytesOut),
		level("rabbitmq_connection_channels", "connection_metrics", "Channels of connections.", func(c *connection) int64 { return int64(c.Channels) }),
		{name: "kancil_connection_blocked", help: "Connections that wait for an alarm to end.", groups: "connection_metrics",
			value: func(c *connection) int64 { return oneIf(c.Blocked) }, sparse: true, fold: sum},
	},
}

func (c *scrape) wantedSessions() []*broker.Session {
	return slices.DeleteFunc(c.broker.Connections(), func(s *broker.Session) bool { return !c.wantsVHost(s.VHost().Name()) })
}

func (c *scrape) writeConnections() error {
	return connections.write(c, func(yield func(*connection) bool) {
		var one connection
		for _, s := range c.wantedSessions() {
			if one = (connection{s.Client().Describe(), &s.Meter}); !yield(&one) {
				return
			}
		}
	})
}

// A channel is one at a moment.
type channel struct {
	broker.ChannelInfo
	connection string
}

const (
	channelGroup      = "channel_metrics"
	channelPublishing = "channel_exchange_metrics"
)

func channelMeter(ch *channel) *stats.Meter { return ch.Meter }

var channels = table[channel]{
	label: func(dst []byte, ch *channel) []byte {
		return appendLabel(dst, "channel", fmt.Sprintf("%s (%d)", ch.connection, ch.Number))
	},
	columns: slices.Concat([]column[channel]{
		level("rabbitmq_channel_consumers", channelGroup, "Consumers on channels.", func(ch *channel) int64 { return int64(ch.Consumers) }),
		level("rabbitmq_channel_messages_unacked", channelGroup, "Deliveries not yet settled.", func(ch *channel) int64 { return int64(ch.Unacked) }),
		level("rabbitmq_channel_messages_unconfirmed", channelGroup, "Published messages not yet confirmed.", func(ch *channel) int64 { return int64(ch.Unconfirmed) }),
		level("rabbitmq_consumer_prefetch", channelGroup, "Prefetch count for each new consumer.", func(ch *channel) int64 { return int64(ch.Prefetch) }),
		level("rabbitmq_channel_prefetch", channelGroup, "Prefetch count that a channel's consumers share.", func(ch *channel) int64 { return int64(ch.GlobalPrefetch) }),
		counter("rabbitmq_channel_messages_confirmed_total", channelPublishing, channelMeter, stats.Confirm),
	},
		counters("rabbitmq_channel_", channelPublishing, channelMeter, publishing),
		counters("rabbitmq_channel_", "channel_queue_metrics", channelMeter, delivering),
	),
}

func (c *scrape) eachChannel(yield func(*channel) bool) {
	var ch channel
	for _, s := range c.wantedSessions() {
		ch.connection = s.Client().Describe().Name
		for _, ch.ChannelInfo = range s.Client().Channels() {
			if !yield(&ch) {
				return
			}
		}
	}
}

func (c *scrape) writeChannels() error { return channels.write(c, c.eachChannel) }
