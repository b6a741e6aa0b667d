package amqp

import (
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/stats"
)

// Describe implements broker.Client.
func (c *connection) Describe() broker.ClientInfo {
	info := c.info
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	info.Channels, info.Blocked = len(c.channels), c.blocked.Load()
	return info
}

// Channels implements broker.Client.
func (c *connection) Channels() (all []broker.ChannelInfo) {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	for _, ch := range c.channels {
		info := broker.ChannelInfo{
			Number: ch.number, Consumers: len(ch.subscriptions), Unacked: ch.unacked.len(),
			Prefetch: ch.prefetch, GlobalPrefetch: ch.window.Limit(),
			Confirming: ch.confirming, Transactional: ch.transaction != nil, Meter: &ch.meter,
		}
		info.Unconfirmed = int(max(0, ch.meter.Count(stats.PublishConfirming)-ch.meter.Count(stats.Confirm)))
		all = append(all, info)
	}
	return all
}

// show makes a change that Describe or Channels may be looking at.
func (c *connection) show(change func()) {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	change()
}
