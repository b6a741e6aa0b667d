// Command kancil is a RabbitMQ-compatible AMQP 0-9-1 broker and its client tools.
package main

import (
	"os"

	"github.com/kancilmq/kancil/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
