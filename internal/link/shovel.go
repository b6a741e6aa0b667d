package link

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/linkspec"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/transfer"
	"github.com/kancilmq/kancil/internal/wire"
)

// tapExpiry is how long the queue of a shovel from an exchange outlasts the shovel's absence.
const tapExpiry = 7 * 24 * time.Hour

type shovel struct{ *link }

// prepareQueue checks or declares an end's queue, and returns how many messages are ready.
func prepareQueue(c *client.Conn, e linkspec.End) (int64, error) {
	if e.Predeclared {
		state, err := c.InspectQueue(e.Queue)
		return int64(state.MessageCount), err
	}
	state, err := c.EnsureQueue(wire.QueueDeclare{Queue: e.Queue, Durable: true, Arguments: e.Arguments})
	return int64(state.MessageCount), err
}

func (s *shovel) openDestination(ctx context.Context) (*client.Conn, error) {
	to := s.shovel.Destination
	return s.destination.dial(ctx, func(c *client.Conn) (err error) {
		if to.Queue != "" {
			_, err = prepareQueue(c, to)
		} else if text(to.Exchange) != "" {
			err = c.InspectExchange(*to.Exchange)
		}
		return err
	})
}

func (s *shovel) openSource(ctx context.Context) (source transfer.Source, err error) {
	from := s.shovel.Source
	source = transfer.Source{Queue: from.Queue, Tag: "shovel", Arguments: s.shovel.ConsumerArguments}
	var ready int64
	source.Conn, err = s.source.dial(ctx, func(c *client.Conn) (err error) {
		if from.Queue == "" {
			source.Queue, ready, err = s.tap(c)
		} else {
			ready, err = prepareQueue(c, from)
		}
		return err
	})
	if err != nil {
		return source, err
	}
	if from.Queue == "" && source.Queue == s.tapName() { // no other connection could bind an exclusive one
		control, err := s.source.dial(ctx, nil)
		if err != nil {
			source.Conn.Close()
			return source, err
		}
		source.Beside, source.Release = func(ctx context.Context) error { return s.keepBound(ctx, control) }, control.Close
	}
	s.mu.Lock()
	switch count := s.shovel.DeleteAfter; {
	case s.limit != nil:
	case count == linkspec.QueueLength:
		s.limit = &ready
	case count >= 0:
		s.limit = &count
	}
	s.mu.Unlock()
	source.Limit, source.Edit = s.remaining(), s.editor()
	return source, nil
}

func (s *shovel) tapName() string {
	return fitName(fmt.Sprintf("shovel: %s -> %s:%s:%s %.8s", *s.shovel.Source.Exchange, s.cluster, s.vhost, s.name, s.declares))
}

// tap binds a queue to the source's exchange. It is durable, so that a lost
// connection loses no message, unless the user may declare only server-named ones.
func (s *shovel) tap(c *client.Conn) (queue string, ready int64, err error) {
	from := s.shovel.Source
	if err := c.InspectExchange(*from.Exchange); err != nil {
		return "", 0, err
	}
	arguments := wire.Table{}.Append("x-expires", wire.Int(tapExpiry.Milliseconds())).Append(settings.InternalPurpose, wire.String("shovel"))
	state, err := c.EnsureQueue(wire.QueueDeclare{Queue: s.tapName(), Durable: true, Arguments: arguments})
	if client.Refused(err, wire.AccessRefused) {
		s.logger.Warn("a shovel reads through an exclusive queue, which loses its messages with the connection; let its user declare a durable one", "error", err)
		err = c.Call(&wire.QueueDeclare{Exclusive: true}, &state)
	}
	if err == nil {
		err = s.bind(c, state.Queue)
	}
	return state.Queue, int64(state.MessageCount), err
}

func (s *shovel) bind(c *client.Conn, queue string) error {
	from := s.shovel.Source
	return c.Call(&wire.QueueBind{Queue: queue, Exchange: *from.Exchange, RoutingKey: text(from.Key)}, &wire.QueueBindOk{})
}

// keepBound binds the tap now and then, since an exchange that is declared anew has lost it.
func (s *shovel) keepBound(ctx context.Context, c *client.Conn) (err error) {
	for err == nil && transfer.Sleep(ctx, repairPeriod) == nil {
		err = c.During(ctx, func() error { return s.bind(c, s.tapName()) })
	}
	return err
}

func (s *shovel) removeDeclared(ctx context.Context) error {
	if s.shovel.Source.Queue != "" {
		return nil
	}
	return s.source.visit(ctx, func(c *client.Conn) error {
		if _, err := c.InspectQueue(s.tapName()); client.Refused(err, wire.NotFound) {
			return nil
		}
		return c.Call(&wire.QueueDelete{Queue: s.tapName()}, &wire.QueueDeleteOk{})
	})
}

// finish deletes the parameter, unless it has been replaced meanwhile.
func (s *shovel) finish() error {
	like := catalog.Parameter{VHost: s.vhost, Component: linkspec.ShovelComponent, Name: s.name}
	if p, _ := catalog.Get(s.options.Catalog, like); string(p.Value) != s.parameter {
		return nil
	}
	s.logger.Info("a shovel has reached its src-delete-after, and deletes itself", "forwarded", s.counters.Forwarded.Load())
	_, err := s.options.Catalog.Remove(like)
	return err
}

func (s *shovel) editor() func(*transfer.Message) error {
	spec, to := s.shovel, s.shovel.Destination
	if to.Queue != "" {
		to.Exchange, to.Key = new(""), &to.Queue
	}
	exchange, key := []byte(text(to.Exchange)), []byte(text(to.Key))
	hop := s.hop()
	var own, upper wire.Properties
	_ = upper.Parse(spec.Properties) // they were encoded here
	var single, overlaid, marked []byte
	toOneQueue, copiesName := to.Exchange != nil && len(exchange) == 0 && to.Key != nil, []byte("\x02CC")
	return func(m *transfer.Message) error {
		if to.Exchange != nil {
			m.Exchange = exchange
		}
		if to.Key != nil {
			m.RoutingKey = key
		}
		if toOneQueue && bytes.Contains(m.Properties, copiesName) { // which spares nearly all messages the parsing
			if err := own.Parse(m.Properties); err != nil {
				return err
			}
			single = own.AppendWithHeaders(single[:0], transfer.WithoutCopies(own.Headers()))
			m.Properties = single
		}
		if spec.Properties != nil {
			if err := own.Parse(m.Properties); err != nil {
				return err
			}
			overlaid = own.AppendOverlaid(overlaid[:0], &upper)
			m.Properties = overlaid
		}
		if !spec.ForwardHeaders && !spec.TimestampHeader {
			return nil
		}
		if err := own.Parse(m.Properties); err != nil {
			return err
		}
		headers := own.Headers()
		if spec.ForwardHeaders {
			headers = withHop(headers, "x-shovelled", hop)
		}
		if spec.TimestampHeader {
			const name = "x-shovelled-timestamp"
			headers = headers.Without(name).Append(name, wire.Int(time.Now().Unix()))
		}
		marked = own.AppendWithHeaders(marked[:0], headers)
		m.Properties = marked
		return nil
	}
}

// hop returns the shovel's entry in x-shovelled.
func (s *shovel) hop() (hop wire.Table) {
	add := func(name, value string) { hop = hop.Append(name, wire.String(value)) }
	add("shovelled-by", s.options.ClusterName())
	add("shovel-type", "dynamic")
	add("shovel-name", s.name)
	add("shovel-vhost", s.vhost)
	add("src-uri", s.source.current().String())
	add("dest-uri", s.destination.current().String())
	describe := func(prefix string, e linkspec.End) {
		if e.Queue != "" {
			add(prefix+"queue", e.Queue)
		}
		if e.Exchange != nil {
			add(prefix+"exchange", *e.Exchange)
		}
		if e.Key != nil {
			add(prefix+"exchange-key", *e.Key)
		}
	}
	describe("src-", s.shovel.Source)
	describe("dest-", s.shovel.Destination)
	return hop
}
