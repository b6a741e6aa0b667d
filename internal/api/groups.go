package api

import (
	"bytes"
	"encoding/json"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/settings"
)

type streamGroup struct {
	Name      string         `json:"name"`
	Offset    uint64         `json:"offset" doc:"The first that the group has neither settled nor sent to wait for a retry."`
	Lag       int            `json:"lag" doc:"Messages that are yet to be delivered, or to be delivered again."`
	Pending   int            `json:"pending" doc:"Messages that are unacknowledged, or wait for a retry."`
	Members   []consumer     `json:"members"`
	Arguments amqpjson.Table `json:"arguments" doc:"The group's rules, as its latest member gave them."`
	Events    queueEvents    `json:"events,omitzero" doc:"What has befallen the group's messages since the broker started. Zeros are left out."`
}

func (c *call) groupItem(g broker.GroupInfo) streamGroup {
	return streamGroup{g.Name, g.Offset, g.Lag, g.Pending, each(g.View.Consumers(), c.consumerItem), amqpjson.Table(g.Arguments), eventsOf(g.View)}
}

func (c *call) listGroups() (l listing[broker.GroupInfo, streamGroup], err error) {
	view, err := c.queueView()
	if err != nil {
		return l, err
	}
	if q := view.Definition(); q.Label() != settings.Stream {
		return l, badRequest("%s is not a stream", q)
	}
	l.rows, l.name, l.item = view.Groups(), func(g broker.GroupInfo) string { return g.Name }, c.groupItem
	return l, nil
}

// A position is a place in a stream, as a number or a string.
type position settings.Position

func (p *position) UnmarshalJSON(data []byte) error {
	text := string(data)
	if bytes.HasPrefix(data, []byte(`"`)) {
		if err := json.Unmarshal(data, &text); err != nil {
			return err
		}
	}
	parsed, err := settings.ParsePosition(text)
	*p = position(parsed)
	return err
}

type groupPlacement struct {
	Offset position `json:"offset" required:"true" doc:"An offset, first, last, next, an age such as 1h, or an RFC 3339 time."`
}

func (c *call) putGroup(p groupPlacement) (created bool, err error) {
	if err := checkNewName(c.path["group"]); err != nil {
		return false, err
	}
	err = c.onQueue(func(s *broker.Session, name string) (err error) {
		created, err = s.SeekGroup(name, c.path["group"], settings.Position(p.Offset))
		return err
	})
	return created, err
}

func (c *call) deleteGroup() error {
	return c.onQueue(func(s *broker.Session, name string) error {
		found, err := s.DeleteGroup(name, c.path["group"])
		if err == nil && !found {
			return errNotFound
		}
		return err
	})
}
