package api

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
)

type channel struct {
	Name           string          `json:"name"`
	Number         uint16          `json:"number"`
	VHost          string          `json:"vhost"`
	User           string          `json:"user"`
	Node           string          `json:"node"`
	State          string          `json:"state" enum:"running"`
	Connection     connectionBrief `json:"connection_details"`
	Confirm        bool            `json:"confirm"`
	Transactional  bool            `json:"transactional"`
	Consumers      int             `json:"consumer_count"`
	Prefetch       int             `json:"prefetch_count"`
	GlobalPrefetch int             `json:"global_prefetch_count"`
	Unacked        int             `json:"messages_unacknowledged"`
	Unconfirmed    int             `json:"messages_unconfirmed"`
	Stats          messageStats    `json:"message_stats"`
}

type channelRow struct {
	connection *connectionRow
	broker.ChannelInfo
}

func channelName(connection string, number uint16) string {
	return fmt.Sprintf("%s (%d)", connection, number)
}

func (r channelRow) name() string { return channelName(r.connection.info.Name, r.Number) }

func (r channelRow) place() place {
	p := r.connection.place()
	p[len(p)-1].Number = float64(r.Number)
	return p
}

func (c *call) channelItem(r channelRow) channel {
	return channel{
		Name: r.name(), Number: r.Number, VHost: r.connection.VHost().Name(), User: r.connection.User().Name(), Node: c.options.Node,
		State: "running", Connection: briefOf(r.connection.info), Confirm: r.Confirming, Transactional: r.Transactional,
		Consumers: r.Consumers, Prefetch: r.Prefetch, GlobalPrefetch: r.GlobalPrefetch, Unacked: r.Unacked, Unconfirmed: r.Unconfirmed,
		Stats: readings{r.Meter.Read()}.messageStats(c.history),
	}
}

func channelsOf(connections ...*connectionRow) (rows []channelRow) {
	for _, connection := range connections {
		for _, info := range connection.Client().Channels() {
			rows = append(rows, channelRow{connection, info})
		}
	}
	return rows
}

func (c *call) listChannels() (l listing[channelRow, channel], err error) {
	connections, err := c.connections()
	if err != nil {
		return l, err
	}
	l.rows, l.name, l.item = channelsOf(connections...), channelRow.name, c.channelItem
	l.order = func(a, b channelRow) int { return comparePlaces(a.place(), b.place()) }
	return l, nil
}

type channelDetail struct {
	channel
	ConsumerDetails []consumer `json:"consumer_details"`
}

func (c *call) showChannel() (channelDetail, error) {
	connection, err := c.findConnection(c.connectionName())
	if err != nil {
		return channelDetail{}, err
	}
	for _, r := range channelsOf(connection) {
		if r.name() == c.path["channel"] {
			found, err := consumersInquiry.askAll(c, connection.VHost().Name())
			consumers := append([]consumer{}, slices.Concat(found...)...)
			slices.SortFunc(consumers, func(a, b consumer) int {
				return cmp.Or(cmp.Compare(a.Queue.Name, b.Queue.Name), cmp.Compare(a.Tag, b.Tag))
			})
			return channelDetail{c.channelItem(r), consumers}, err
		}
	}
	return channelDetail{}, errNotFound
}

// consumersInquiry finds the consumers of the path's channel, in a vhost, where their queues run.
var consumersInquiry = inquiry[string, []consumer]{"consumers", func(c *call, vhost string) ([]consumer, error) {
	v := c.catalog.VHost(vhost)
	if v == nil {
		return nil, errNotFound
	}
	return each(keep(c.consumersIn(v), func(info broker.ConsumerInfo) bool {
		client := info.Session.Client()
		return client != nil && c.mayWatch(info.Session) && channelName(client.Describe().Name, info.Channel) == c.path["channel"]
	}), c.consumerItem), nil
}}

type consumer struct {
	Tag         string         `json:"consumer_tag"`
	Queue       queueBrief     `json:"queue"`
	Channel     channelBrief   `json:"channel_details"`
	AckRequired bool           `json:"ack_required"`
	Exclusive   bool           `json:"exclusive"`
	Prefetch    int            `json:"prefetch_count"`
	Unacked     int            `json:"messages_unacknowledged"`
	Active      bool           `json:"active" doc:"False while it stands by on a queue with a single active consumer."`
	Activity    string         `json:"activity_status" enum:"up,single_active,waiting"`
	Arguments   amqpjson.Table `json:"arguments"`
}

type queueBrief struct {
	Name  string `json:"name"`
	VHost string `json:"vhost"`
}

type channelBrief struct {
	Name       string `json:"name"`
	Number     uint16 `json:"number"`
	Connection string `json:"connection_name"`
	PeerHost   string `json:"peer_host"`
	PeerPort   uint16 `json:"peer_port"`
	User       string `json:"user"`
	Node       string `json:"node"`
}

func (c *call) consumerItem(info broker.ConsumerInfo) consumer {
	s := info.Session
	item := consumer{
		Tag: info.Tag, Queue: queueBrief{info.Queue, s.VHost().Name()}, AckRequired: !info.NoAck, Exclusive: info.Exclusive,
		Prefetch: info.Prefetch, Unacked: info.Unacked, Active: !info.Standing, Activity: "up", Arguments: amqpjson.Table(info.Arguments),
	}
	if client := s.Client(); client != nil {
		described := client.Describe()
		peer, node := briefOf(described), cmp.Or(described.Node, c.options.Node)
		item.Channel = channelBrief{channelName(peer.Name, info.Channel), info.Channel, peer.Name, peer.PeerHost, peer.PeerPort, s.User().Name(), node}
	}
	if info.Standing {
		item.Activity = "waiting"
	} else if info.Single {
		item.Activity = "single_active"
	}
	return item
}

func (c *call) consumersIn(vhosts ...*catalog.VHost) (all []broker.ConsumerInfo) {
	for _, q := range c.queuesIn(vhosts...) {
		all = append(all, q.Consumers()...)
	}
	return all
}

func consumerPlace(info broker.ConsumerInfo) place {
	return placeOf(info.Session.VHost().Name(), info.Queue, info.Tag)
}

func (c *call) listConsumers() (l listing[broker.ConsumerInfo, consumer], err error) {
	vhosts, err := c.vhosts()
	if err != nil {
		return l, err
	}
	l.rows = keep(c.consumersIn(vhosts...), func(info broker.ConsumerInfo) bool { return c.mayWatch(info.Session) })
	l.name, l.item = func(info broker.ConsumerInfo) string { return info.Tag }, c.consumerItem
	return l, nil
}
