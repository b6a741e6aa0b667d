package wire

// Kancil's additions to the protocol. Each is an argument of a passive
// queue.declare, whatever its value. RabbitMQ ignores such arguments.
const (
	// RestoreArgument has all that is published on the channel from then on go to
	// that queue alone, with the exchange and the routing key that it names. It is
	// for administrators.
	RestoreArgument = "x-kancil-restore"
	// DemandArgument has the reply count no consumers, unless one whose priority is
	// not negative has room for a message.
	DemandArgument = "x-kancil-demand"
)
