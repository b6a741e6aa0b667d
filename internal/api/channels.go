package api

import (
	"cmp"
	"fmt"
	"strings"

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
	l.order = func(a, b channelRow) int {
		return cmp.Or(compareConnections(a.connection, b.connection), cmp.Compare(a.Number, b.Number))
	}
	return l, nil
}

type channelDetail struct {
	channel
	ConsumerDetails []consumer `json:"consumer_details"`
}

func (c *call) showChannel() (channelDetail, error) {
	connectionName, _, _ := strings.Cut(c.path["channel"], " (")
	connection, err := c.findConnection(connectionName)
	if err != nil {
		return channelDetail{}, err
	}
	for _, r := range channelsOf(connection) {
		if r.name() == c.path["channel"] {
			consumers := keep(c.consumersIn(connection.VHost()), func(info broker.ConsumerInfo) bool {
				return info.Session == connection.Session && info.Channel == r.Number
			})
			return channelDetail{c.channelItem(r), each(sortedRange(consumers, nil, compareConsumers, false, 0, len(consumers)), c.consumerItem)}, nil
		}
	}
	return channelDetail{}, errNotFound
}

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
		peer := briefOf(client.Describe())
		item.Channel = channelBrief{channelName(peer.Name, info.Channel), info.Channel, peer.Name, peer.PeerHost, peer.PeerPort, s.User().Name(), c.options.Node}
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

func compareConsumers(a, b broker.ConsumerInfo) int {
	return cmp.Or(cmp.Compare(a.Session.VHost().Name(), b.Session.VHost().Name()), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Tag, b.Tag))
}

func (c *call) listConsumers() (l listing[broker.ConsumerInfo, consumer], err error) {
	vhosts, err := c.vhosts()
	if err != nil {
		return l, err
	}
	l.rows = keep(c.consumersIn(vhosts...), func(info broker.ConsumerInfo) bool { return c.mayWatch(info.Session) })
	l.order, l.name, l.item = compareConsumers, func(info broker.ConsumerInfo) string { return info.Tag }, c.consumerItem
	return l, nil
}
