package api

import (
	"errors"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/wire"
)

// A holder is the user and the vhost that a permission is for.
type holder struct {
	User  string `json:"user"`
	VHost string `json:"vhost"`
}

type patterns struct {
	Configure string `json:"configure" required:"true" doc:"A regular expression for names. The empty one allows nothing."`
	Write     string `json:"write" required:"true"`
	Read      string `json:"read" required:"true"`
}

type permission struct {
	holder
	patterns
}

type topicPatterns struct {
	Exchange string `json:"exchange" required:"true"`
	Write    string `json:"write" required:"true" doc:"A regular expression for routing keys, in which {username} and {vhost} are expanded."`
	Read     string `json:"read" required:"true" doc:"The same for binding keys."`
}

type topicPermission struct {
	holder
	topicPatterns
}

func permissionItem(p catalog.Permission) permission {
	return permission{holder{p.User, p.VHost}, patterns{p.Configure, p.Write, p.Read}}
}

func topicPermissionItem(p catalog.TopicPermission) topicPermission {
	return topicPermission{holder{p.User, p.VHost}, topicPatterns{p.Exchange, p.Write, p.Read}}
}

func (h holder) heldBy() holder { return h }

// held lists the items for the path's user and vhost, if it names either.
func held[T interface{ heldBy() holder }](c *call, items []T) (listing[T, T], error) {
	user, vhost := c.path["user"], c.path["vhost"]
	var noUser, noVHost error
	if user != "" {
		_, noUser = document(c, catalog.User{Name: user})
	}
	if vhost != "" {
		_, noVHost = c.vhost()
	}
	items = keep(items, func(item T) bool {
		h := item.heldBy()
		return (user == "" || user == h.User) && (vhost == "" || vhost == h.VHost)
	})
	return itemsOf(items, func(item T) string { return item.heldBy().User }), errors.Join(noUser, noVHost)
}

// putHeld puts a permission. For a missing user or vhost RabbitMQ answers 400.
func (c *call) putHeld(d catalog.Document) (created bool, err error) {
	if created, err = c.catalog.Put(d); hasCode(err, wire.NotFound) {
		return false, badRequest("vhost_or_user_not_found")
	}
	return created, err
}

func (c *call) listPermissions() (listing[permission, permission], error) {
	return held(c, each(catalog.All[catalog.Permission](c.catalog), permissionItem))
}

func (c *call) permission(p patterns) catalog.Permission {
	return catalog.Permission{User: c.path["user"], VHost: c.path["vhost"], Configure: p.Configure, Write: p.Write, Read: p.Read}
}

func (c *call) showPermission() (permission, error) {
	p, err := document(c, c.permission(patterns{}))
	return permissionItem(p), err
}

func (c *call) putPermission(p patterns) (created bool, err error) { return c.putHeld(c.permission(p)) }

func (c *call) deletePermission() error { return c.remove(c.permission(patterns{})) }

func (c *call) listTopicPermissions() (listing[topicPermission, topicPermission], error) {
	return held(c, each(catalog.All[catalog.TopicPermission](c.catalog), topicPermissionItem))
}

// showTopicPermissions treats all that a user has in a vhost as one thing, as
// RabbitMQ does: it exists once there is any.
func (c *call) showTopicPermissions() ([]topicPermission, error) {
	l, err := c.listTopicPermissions()
	if err == nil && len(l.rows) == 0 {
		err = errNotFound
	}
	return l.rows, err
}

func (c *call) topicPermission(p topicPatterns) catalog.TopicPermission {
	return catalog.TopicPermission{User: c.path["user"], VHost: c.path["vhost"], Exchange: p.Exchange, Write: p.Write, Read: p.Read}
}

func (c *call) putTopicPermission(p topicPatterns) (created bool, err error) {
	_, missing := c.showTopicPermissions()
	_, err = c.putHeld(c.topicPermission(p))
	return missing != nil, err
}

func (c *call) deleteTopicPermissions() error {
	all, err := c.showTopicPermissions()
	exchange, onlyOne := c.path["exchange"]
	for _, p := range all {
		if err == nil && (!onlyOne || p.Exchange == exchange) {
			_, err = c.catalog.Remove(c.topicPermission(p.topicPatterns))
		}
	}
	return err
}
