package transfer

import "github.com/kancilmq/kancil/internal/wire"

// WithoutCopies renames the header CC, as RabbitMQ's federation does. On the
// default exchange it would send a message to further queues.
func WithoutCopies(headers wire.Table) wire.Table {
	const name, renamed = "CC", "x-original-cc"
	if keys, has := headers.Get(name); has {
		return headers.Without(name).Without(renamed).Append(renamed, keys)
	}
	return headers
}
