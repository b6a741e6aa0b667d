package migrate

import (
	"context"
	"errors"
	"fmt"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/transfer"
	"github.com/kancilmq/kancil/internal/wire"
)

// Reading a stream takes nothing from it, so the copy itself says how far it has
// come: each message names the cluster that it is from, and its offset there.
const (
	sourceHeader = "x-migrated-from"
	offsetHeader = "x-migrated-offset"
)

const noOffset = -1

func offsetIn(headers wire.Table, name string) int64 {
	v, _ := headers.Get(name)
	if offset, ok := v.Int(); ok {
		return offset
	}
	return noOffset
}

func startingAt(position wire.Value) wire.Table {
	return wire.Table{}.Append(settings.StreamOffset, position)
}

func (m *migration) copyStream(ctx context.Context, q *queue) error {
	end, _, err := m.from.lastOf(ctx, q)
	if err != nil || end == noOffset {
		return err
	}
	if q.next == nil {
		copied, err := m.lastCopied(ctx, q)
		if err != nil {
			return fmt.Errorf("reading the copy: %w", err)
		}
		if copied > end {
			return hopeless{fmt.Errorf("the copy has offset %d, but the stream ends at %d; if the stream was made anew, delete the copy", copied, end)}
		}
		q.next = new(copied + 1)
	}
	start := *q.next
	if start > end {
		return nil
	}
	q.next = nil // after a failure, only the copy knows
	var last int64
	err = m.forward(ctx, q, func(*client.Conn) (transfer.Source, error) {
		return transfer.Source{Arguments: startingAt(wire.Int(start)), Edit: m.editor(q, func(message *transfer.Message, headers wire.Table) wire.Table {
			last = offsetIn(headers, settings.StreamOffset)
			message.Last = last >= end
			return headers.Without(settings.StreamOffset).Without(sourceHeader).Without(offsetHeader).
				Append(sourceHeader, wire.String(m.from.ClusterName)).Append(offsetHeader, wire.Int(last))
		})}, nil
	})
	if err == nil {
		q.next = new(last + 1)
	}
	return err
}

// lastCopied returns the highest offset of the source's that the target has, or
// noOffset. If others have published there since, that takes reading all of it.
func (m *migration) lastCopied(ctx context.Context, q *queue) (copied int64, err error) {
	offsetOf := func(headers wire.Table) int64 {
		if source, _ := headers.Get(sourceHeader); string(source.Data) != m.from.ClusterName {
			return noOffset
		}
		return offsetIn(headers, offsetHeader)
	}
	end, headers, err := m.to.lastOf(ctx, q)
	if copied = offsetOf(headers); err != nil || end == noOffset || copied != noOffset {
		return copied, err
	}
	err = m.to.read(ctx, q, "first", func(headers wire.Table) (last bool) {
		copied = max(copied, offsetOf(headers))
		return offsetIn(headers, settings.StreamOffset) >= end
	})
	return copied, err
}

// lastOf returns the offset and the headers of a stream's last message, or noOffset.
func (b *broker) lastOf(ctx context.Context, q *queue) (offset int64, headers wire.Table, err error) {
	var state wire.QueueDeclareOk
	err = b.visit(ctx, q.vhost, func(c *client.Conn) (err error) {
		state, err = c.InspectQueue(q.name)
		return err
	})
	if offset = noOffset; err != nil || state.MessageCount == 0 && b.isKancil() {
		return offset, nil, err
	}
	// RabbitMQ starts at its last chunk, all of which comes before its answer to a
	// cancel. Its count lags, so there a stream is empty only if nothing comes.
	reading, enough := context.WithCancel(ctx)
	defer enough()
	err = b.read(reading, q, "last", func(h wire.Table) bool {
		offset, headers = offsetIn(h, settings.StreamOffset), append(headers[:0], h...)
		enough()
		return false
	})
	if ctx.Err() == nil && (offset != noOffset || errors.Is(err, errIdle) && state.MessageCount == 0) {
		err = nil
	}
	return offset, headers, err
}

// read shows a stream's headers to visit, until that says that it has seen the last.
func (b *broker) read(ctx context.Context, q *queue, from string, visit func(wire.Table) (last bool)) error {
	var properties wire.Properties
	job := newJob(b, q, new(transfer.Counters), func(*client.Conn) (transfer.Source, error) {
		return transfer.Source{Arguments: startingAt(wire.String(from)), Edit: func(m *transfer.Message) error {
			err := properties.Parse(m.Properties)
			m.Drop, m.Last = true, err == nil && visit(properties.Headers())
			return err
		}}, nil
	})
	job.Prefetch = 1<<16 - 1                                                                                   // more than a chunk
	job.OpenDestination = func(ctx context.Context) (*client.Conn, error) { return b.dial(ctx, q.vhost, nil) } // which gets nothing
	return runWatched(ctx, job)
}
