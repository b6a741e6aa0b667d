package api

import (
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/wire"
)

// limitValues are by the limit's name.
type limitValues map[string]int64

// limits are those of one vhost or one user.
type limits struct {
	VHost string      `json:"vhost,omitempty"`
	User  string      `json:"user,omitempty"`
	Value limitValues `json:"value" doc:"By name: max-connections, and max-queues or max-channels. A negative value is no limit."`
}

// groupLimits takes them in the catalog's order.
func groupLimits(all []catalog.Limit) listing[limits, limits] {
	var groups []limits
	for i, l := range all {
		if i == 0 || l.VHost != all[i-1].VHost || l.User != all[i-1].User {
			groups = append(groups, limits{l.VHost, l.User, limitValues{}})
		}
		groups[len(groups)-1].Value[l.Name] = l.Value
	}
	return itemsOf(groups, func(l limits) string { return l.VHost + l.User })
}

func (c *call) vhostLimits() ([]catalog.Limit, error) {
	return documentsIn(c, func(l catalog.Limit) string { return l.VHost })
}

func (c *call) listVHostLimits() (listing[limits, limits], error) {
	all, err := c.vhostLimits()
	return groupLimits(all), err
}

// listUserLimits shows others' limits, and whether they exist, only to monitors.
func (c *call) listUserLimits() (l listing[limits, limits], err error) {
	user := c.path["user"]
	if user != "" && c.is(monitors) {
		_, err = document(c, catalog.User{Name: user})
	}
	return groupLimits(keep(catalog.All[catalog.Limit](c.catalog), func(l catalog.Limit) bool {
		return l.User != "" && (user == "" || user == l.User) && c.requireSelfOr(monitors, l.User) == nil
	})), err
}

type limitSetting struct {
	Value looseInt `json:"value" required:"true" doc:"A negative value is no limit."`
}

func (c *call) putLimit(s limitSetting) error {
	_, err := c.catalog.Put(catalog.Limit{User: c.path["user"], VHost: c.path["vhost"], Name: c.path["name"], Value: int64(s.Value)})
	if c.path["user"] != "" && hasCode(err, wire.NotFound) {
		return badRequest("%s", failureOf(err).Reason) // as RabbitMQ does, though a missing vhost is a 404
	}
	return err
}

// deleteLimit succeeds whether or not the limit was set.
func (c *call) deleteLimit() (err error) {
	if user := c.path["user"]; user != "" {
		_, err = document(c, catalog.User{Name: user})
	} else {
		_, err = c.vhost()
	}
	if err == nil {
		_, err = c.catalog.Remove(catalog.Limit{User: c.path["user"], VHost: c.path["vhost"], Name: c.path["name"]})
	}
	return err
}
