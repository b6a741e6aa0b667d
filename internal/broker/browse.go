package broker

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// A Shown message is one for an operator. It is valid during the call that gets it.
type Shown struct {
	Exchange, RoutingKey []byte
	Properties           []byte // encoded, as a consumer would get them
	BodySize             int
	Redelivered          bool
	State                shard.State
	PublishedAt          time.Time
	DueAt                time.Time // if it is waiting
	Left                 int       // the ready messages in its queue, once it is taken or as it is looked at
	Offset               *uint64   // nil unless it is in a stream

	body  []byte
	large *store.Body
}

func show(c *shard.Copy, left int, inStream bool, visit func(*Shown) error) error {
	m := Shown{BodySize: c.Message.BodySize(), Redelivered: c.Redelivered, State: c.State, Left: left, large: c.Large,
		PublishedAt: time.UnixMilli(c.Message.PublishedMillis())}
	if m.Exchange, m.RoutingKey, m.Properties, m.body = c.Message.Parts(); c.Deliveries > 0 {
		m.Properties = WithDeliveryCount(m.Properties, c.Deliveries)
	}
	if c.State == shard.Waiting {
		m.DueAt = time.UnixMilli(c.Message.Extra().At)
	}
	if inStream {
		m.Offset = new(uint64(c.Seq))
	}
	return visit(&m)
}

// WriteBody writes up to limit bytes of the body, a piece at a time. It may be
// called more than once.
func (m *Shown) WriteBody(w io.Writer, limit int) error {
	limit = min(limit, m.BodySize)
	if m.large == nil {
		_, err := w.Write(m.body[:limit])
		return err
	}
	var piece []byte
	for number := 0; limit > 0; number, limit = number+1, limit-len(piece) {
		if err := m.large.ReadPiece(number, func(p []byte) { piece = append(piece[:0], p[:min(len(p), limit)]...) }); err != nil {
			return storageError(err)
		}
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// Peek shows up to count messages after the first skip, and changes nothing. The
// holder of a delayed exchange has the name that a passive declare takes.
func (s *Session) Peek(name string, skip, count int, visit func(*Shown) error) error {
	q, err := s.findQueue(catalog.Read, name)
	if locked := s.vhost.Find(name); locked != nil && locked.Owner != 0 { // a look disturbs no owner
		q, err = s.broker.hosted(locked)
		err = cmp.Or(s.AllowQueue(catalog.Read, name), err)
	}
	if holder := s.vhost.Hidden(name); holder != nil && holder.Holds() != nil {
		q, err = s.broker.hosted(holder)
		err = cmp.Or(s.AllowExchange(catalog.Read, holder.Holds().Name), err)
	}
	if err != nil {
		return err
	}
	return s.showAll(q, q.Browse(skip), count, visit)
}

// PeekStream is Peek from a position in a stream.
func (s *Session) PeekStream(name string, from settings.Position, skip, count int, visit func(*Shown) error) error {
	q, err := s.findStream(name)
	if err != nil {
		return err
	}
	offset, err := q.Locate(from, s.due)
	if err != nil {
		return q.refusal(err)
	}
	return s.showAll(q, q.BrowseFrom(offset+store.Seq(skip)), count, visit)
}

func (s *Session) showAll(q *queue, browser *shard.Browser, count int, visit func(*Shown) error) error {
	for ready := q.Status().Ready; count > 0; {
		copies, err := browser.Next(count, s.due)
		if len(copies) == 0 {
			return q.refusal(err)
		}
		for i := range copies {
			if err == nil {
				err = show(&copies[i], ready, q.isStream, visit)
			}
			copies[i].Release()
		}
		if count -= len(copies); err != nil {
			return err
		}
	}
	return nil
}

// Take gets up to count messages and shows them. Once done has succeeded too, it
// settles them with an outcome. After any error they go back to the queue.
func (s *Session) Take(name string, count int, outcome shard.Outcome, visit func(*Shown) error, done func() error) (err error) {
	var held []shard.Settlement
	for more := true; more && err == nil && len(held) < count; {
		var c shard.Copy
		var ready int
		more, err = s.Get(name, false, func(from *shard.Consumer, e *store.Entry, left int) {
			c, ready = shard.CopyOf(e, shard.Unacknowledged), left
			held = append(held, shard.Settlement{From: from, Messages: store.Ranges{}.Add(e.Seq)})
		})
		if s.due.Run(); more {
			err = show(&c, ready, false, visit)
			c.Release()
		}
	}
	if err == nil {
		err = done()
	}
	for i := range held {
		if held[i].Outcome = outcome; err != nil {
			held[i].Outcome = shard.Released
		}
	}
	shard.Settle(held, s.due)
	if s.due.Run(); s.broker.member != nil { // or the next request, to another node, might come first
		err = cmp.Or(err, s.Sync())
	}
	return err
}

// ErrBlocked is the answer to PublishNow during an alarm.
var ErrBlocked = wire.Errorf(wire.ResourceError, "publishing is blocked: the broker is %s", BlockedReason)

// PublishNow publishes one message, whose body may be of any size, and waits
// until it is safe. If the context ends first, the message may still arrive.
func (s *Session) PublishNow(ctx context.Context, m Message) (routed bool, err error) {
	if s.broker.Blocked() {
		return false, ErrBlocked
	}
	if limit := s.broker.options.MaxMessageBytes; int64(len(m.Body)) > limit {
		return false, refuse("message size %d is larger than configured max size %d", len(m.Body), limit)
	}
	if len(m.RoutingKey) > wire.ShortStringMax || len(m.Properties.Raw()) > s.broker.options.PropertiesBytesMax {
		return false, refuse("a routing key may have 255 bytes, and properties %d", s.broker.options.PropertiesBytesMax)
	}
	if s.Admit(); len(m.Body) > InlineBytesMax {
		m.Large = s.NewBody(m.Properties.Persistent())
		defer m.Large.Release()
		for ; len(m.Body) > 0; s.Admit() {
			n := min(len(m.Body), 1<<20)
			m.Large.Write(m.Body[:n])
			m.Body = m.Body[n:]
		}
		m.Large.Finish()
	}
	var outcome tally
	p := s.NewPublisher(nil)
	p.staging.confirms = outcome.confirms()
	defer context.AfterFunc(ctx, outcome.abandon)()
	routed, err = p.Publish(&m)
	if p.Flush(); !outcome.await(&p.staging) {
		return false, cmp.Or(context.Cause(ctx), refuse("the message was nacked: a queue is full, or storage failed"))
	}
	return routed, err
}

// SetPaused stops or restarts a queue's deliveries.
func (s *Session) SetPaused(name string, paused bool) error {
	definition, err := s.findDefinition(catalog.Configure, name)
	if err != nil {
		return err
	}
	return definition.SetPaused(paused)
}

// Explain shows where a message would go.
func (s *Session) Explain(exchange string, key []byte, properties *wire.Properties) (catalog.Explanation, error) {
	x, err := s.vhost.Exchange([]byte(exchange))
	if err != nil {
		return catalog.Explanation{}, err
	}
	keys, _, err := appendCopyKeys([][]byte{key}, properties.Headers())
	if err != nil {
		return catalog.Explanation{}, err
	}
	return x.Explain(keys, properties), nil
}
