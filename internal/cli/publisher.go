package cli

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	amqp "github.com/rabbitmq/amqp091-go"
)

// unconfirmedMax is how many messages may be on their way at once.
const unconfirmedMax = 4096

// fingerprint matches a returned message, which carries no number, to its line.
type fingerprint struct {
	exchange   string
	routingKey string
	body       uint64
}

var fingerprintSeed = maphash.MakeSeed()

func fingerprintOf(exchange, routingKey string, body []byte) fingerprint {
	return fingerprint{exchange, routingKey, maphash.Bytes(fingerprintSeed, body)}
}

// sent is a message whose fate is not known yet.
type sent struct {
	line int
	fingerprint
	// The library's NotifyPublish would be simpler, but it reports a nack as an
	// ack when a later multiple ack overtakes it.
	confirmation *amqp.DeferredConfirmation
}

// publishAll sends messages without waiting for each confirm. At the first
// failure it stops sending, and learns the fate of those already sent.
func publishAll(ctx context.Context, c *client, mandatory bool, messages input) error {
	if err := c.channel.Confirm(false); err != nil {
		return fmt.Errorf("cannot turn confirms on: %w", explain(err))
	}
	// Unbuffered, so that a return is seen before the ack that follows it.
	returns := c.channel.NotifyReturn(make(chan amqp.Return))
	sending, stopSending := context.WithCancel(ctx)
	defer stopSending()

	window := make(chan sent, unconfirmedMax)
	var sendErr error // set before window closes
	go func() {
		defer close(window)
		sendErr = send(sending, c.channel, mandatory, messages, window)
	}()
	report := awaitConfirms(c.channel, window, returns, stopSending)

	report.stoppedEarly = sendErr != nil
	switch {
	case sendErr == nil && len(report.unconfirmed) == 0:
	case ctx.Err() != nil:
		report.cause = errors.New("interrupted")
	case c.channel.IsClosed():
		report.cause = c.closeReason(amqp.ErrClosed)
	case !errors.Is(sendErr, context.Canceled):
		report.cause = explain(sendErr)
	}
	return report.err()
}

// send returns nil if it sent the whole input.
func send(ctx context.Context, channel *amqp.Channel, mandatory bool, messages input, window chan<- sent) error {
	type read struct {
		message
		err error
	}
	reads := make(chan read)
	// Nobody waits for this goroutine: a read of standard input cannot be
	// interrupted, and the process ends soon after send.
	go func() {
		for m, err := range messages {
			select {
			case reads <- read{m, err}:
			case <-ctx.Done():
				return
			}
		}
		close(reads) // only here, so that a cut input never looks whole
	}()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case r, more := <-reads:
			if !more {
				return nil
			}
			if r.err != nil {
				return fmt.Errorf("line %d: %w", r.line, r.err)
			}
			confirmation, err := channel.PublishWithDeferredConfirm(r.exchange, r.routingKey, mandatory, false, r.Publishing)
			if err != nil {
				return fmt.Errorf("line %d: %w", r.line, err)
			}
			window <- sent{r.line, fingerprintOf(r.exchange, r.routingKey, r.Body), confirmation}
		}
	}
}

// awaitConfirms settles the messages of window in order, until it closes. The
// library ends every confirmation, as a nack, when the channel closes.
func awaitConfirms(channel *amqp.Channel, window <-chan sent, returns <-chan amqp.Return, stopSending func()) *publishReport {
	report := &publishReport{returned: map[fingerprint]int{}}
	var oldest sent
	var settled <-chan struct{} // nil while there is no oldest
	next := window              // nil while there is one
	for {
		select {
		case r, open := <-returns:
			stopSending()
			if open {
				report.returned[fingerprintOf(r.Exchange, r.RoutingKey, r.Body)]++
			} else {
				returns = nil
			}
		case s, more := <-next:
			if !more {
				return report
			}
			oldest, settled, next = s, s.confirmation.Done(), nil
		case <-settled:
			acked := oldest.confirmation.Acked()
			if !acked {
				stopSending()
			}
			report.add(oldest, acked, channel.IsClosed())
			settled, next = nil, window
		}
	}
}
