package kancil

import (
	"fmt"
	"log/slog"
	"net"

	"github.com/kancilmq/kancil/internal/amqp"
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/link"
)

// startLinks runs the shovels and the federation links. They must be closed before the server.
func startLinks(b *broker.Broker, messaging *amqp.Server, node string, logger *slog.Logger) *link.Manager {
	options := link.Options{
		Catalog: b.Catalog(), Logger: logger, ClusterName: b.ClusterName,
		Connect: func(userName, name string) (_ net.Conn, err error) {
			user := broker.Owner
			if userName != "" {
				if user, err = b.LoginExternal(userName, true); err != nil {
					return nil, fmt.Errorf("user '%s', who made the link, is gone; set its parameter again", userName)
				}
			}
			return messaging.DialAs(user, name, node), nil
		},
	}
	if member := b.Cluster(); member != nil {
		options.Mine = func(vhost, name string) bool { return member.Assigned("link\x00" + vhost + "\x00" + name) }
		options.Reassigned = member.Changed
	}
	return link.Start(options)
}
