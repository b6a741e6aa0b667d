package perf

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/internal/client"
)

// dial logs in and runs setUp on the channel. The caller closes the connection.
func dial(ctx context.Context, uri amqp.URI, setUp func(*client.Conn) error) (*client.Conn, error) {
	target := client.URI{URI: uri}
	ctx, cancel := context.WithTimeout(ctx, target.Timeout())
	defer cancel()
	c, err := client.Dialer{Name: "kancil perf"}.Dial(ctx, target, setUp)
	if errors.Is(err, client.ErrUnreachable) {
		return nil, fmt.Errorf("%w; start a broker with kancil serve, or name one with --uri", err)
	}
	return c, err
}
