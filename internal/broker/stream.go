package broker

import (
	"errors"
	"log/slog"
	"slices"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/wire"
)

// readStream attaches a part to its stream, alone or as a member of a group.
func (p *part) readStream(options shard.ConsumerOptions) error {
	s, stream, spec := p.sub.session, p.queue, &p.sub.spec
	switch {
	case options.NoAck:
		return wire.Errorf(wire.NotImplemented, "automatic acknowledgement not supported by stream %s", stream.definition)
	case options.Prefetch == 0 && !options.Window.Limited():
		return refuse("consumer prefetch count is not set for stream %s", stream.definition)
	}
	tag := spec.Tag
	if !spec.Named {
		tag = ""
	}
	reader, err := stream.definition.ReaderSettings(spec.Arguments, tag)
	if err != nil {
		return err
	}
	s.broker.notices.idle("consumer argument", reader.IdleArguments(spec.Arguments), slog.String("queue", spec.Queue))
	if reader.Group == "" {
		if p.sub.Shared() {
			return refuse("a consumer of the super stream '%s' needs the argument x-stream-group", spec.Queue)
		}
		if at := p.sub.readFrom; at != nil {
			reader.From = settings.Position{Kind: settings.AtOffset, Value: int64(*at)}
		}
		from, err := stream.Locate(reader.From, s.due)
		if p.sub.readFrom = &from; err == nil {
			p.Consumer, err = stream.Read(from, reader.Rules, options)
		}
		return stream.refusal(err)
	}

	if rule := reader.Rules.DeadLetter; rule.On {
		if err := s.AllowExchange(catalog.Write, rule.Exchange); err != nil {
			return err
		}
	}
	if options.Exclusive && (reader.Rules.SingleActive || p.sub.Shared()) || stream.excludes(reader.Group, options.Exclusive) {
		return stream.refusal(shard.ErrExclusiveUse)
	}
	arguments := append(wire.Table{}, settings.GroupArguments(spec.Arguments)...)
	current, inUse := stream.rulesInUse(reader.Group)
	if inUse && len(arguments) == 0 {
		arguments = append(arguments, current...)
	}
	if p.sub.Shared() {
		p.sub.alliance.group = reader.Group
		arguments = arguments.Without(settings.SingleActive).Append(settings.SingleActive, wire.Bool(true))
	}
	if old, now := settings.ForGroup(current), settings.ForGroup(arguments); inUse && (old.Filter != now.Filter || old.SingleActive != now.SingleActive) {
		return refuse("group '%s' of %s is in use with another filter or %s; give the same, or no rules at all", reader.Group, stream.definition, settings.SingleActive)
	}
	for {
		if p.queue, err = s.placeGroup(stream, reader.Group, arguments, reader.From, true); err != nil {
			return err
		}
		if p.Consumer, err = p.queue.Consume(options); !errors.Is(err, shard.ErrDeleted) { // or else the group is made anew
			return p.queue.refusal(err)
		}
	}
}

// rulesInUse returns a group's rules if a member or a dead letter relies on them.
func (q *queue) rulesInUse(group string) (arguments wire.Table, inUse bool) {
	if definition := q.definition.FindGroup(group); definition != nil {
		if g := q.broker.queue(definition); g != nil {
			status := g.Status()
			return definition.GroupArguments(), status.Consumers+status.Letters > 0
		}
	}
	return nil, false
}

// excludes foresees that a group will refuse a member, before that member's rules
// have become the group's.
func (q *queue) excludes(group string, exclusive bool) bool {
	definition := q.definition.FindGroup(group)
	if definition == nil {
		return false
	}
	g := q.broker.queue(definition)
	return g != nil && slices.ContainsFunc(g.Consumers(), func(c shard.ConsumerStatus) bool { return exclusive || c.Exclusive })
}

// placeGroup makes a group if need be, and moves it, durably.
func (s *Session) placeGroup(stream *queue, name string, arguments wire.Table, to settings.Position, unlessPlaced bool) (*queue, error) {
	for {
		s.due.Run()
		definition, err := stream.definition.JoinGroup(name, arguments)
		if err != nil {
			return nil, err
		}
		g := s.broker.queue(definition)
		if g == nil || g.Status().Deleted {
			if stream.Status().Deleted {
				return nil, stream.definition.NotFound()
			}
			if err := s.broker.finishDeletion(definition); err != nil {
				return nil, err
			}
			continue
		}
		if unlessPlaced && g.Placed() {
			return g, nil
		}
		offset, err := stream.Locate(to, s.due)
		if err == nil {
			err = g.Seek(offset, unlessPlaced, s.due)
		}
		if !errors.Is(err, shard.ErrDeleted) {
			return g, stream.refusal(err)
		}
	}
}

func (s *Session) findStream(name string) (*queue, error) {
	q, err := s.findQueue(catalog.Read, name)
	if err == nil && !q.isStream {
		return nil, refuse("%s is not a stream", q.definition)
	}
	return q, err
}

// SeekGroup moves a group of a stream, which it makes if need be. Like consuming,
// that takes the right to read the stream.
func (s *Session) SeekGroup(stream, group string, to settings.Position) (created bool, err error) {
	q, err := s.findStream(stream)
	if err != nil {
		return false, err
	}
	created = q.definition.FindGroup(group) == nil
	_, err = s.placeGroup(q, group, nil, to, false)
	return created, err
}

// DeleteGroup removes a group of a stream, and cancels its members.
func (s *Session) DeleteGroup(stream, group string) (found bool, err error) {
	q, err := s.findStream(stream)
	if err != nil {
		return false, err
	}
	definition := q.definition.FindGroup(group)
	if definition == nil {
		return false, s.vhost.Sync()
	}
	if g := s.broker.queue(definition); g != nil {
		_, err = s.deleteHosted(g, false, false)
	}
	return true, err
}

// GroupInfo is a group of a stream at one moment.
type GroupInfo struct {
	Name      string
	Offset    uint64 // the first that it has not settled or sent to wait for a retry
	Lag       int    // messages that are yet to be delivered, or to be delivered again
	Pending   int    // unacknowledged, waiting for a retry, or dead letters not yet taken
	Arguments wire.Table
	View      QueueView // for its Consumers, Events and Status
}

// Groups returns the groups of a stream, in order of name.
func (v QueueView) Groups() (all []GroupInfo) {
	if !v.q.isStream {
		return nil
	}
	for _, definition := range v.q.definition.Groups() {
		if g := v.q.broker.queue(definition); g != nil {
			_, name := definition.Group()
			status := g.Status()
			all = append(all, GroupInfo{name, uint64(g.Offset()), status.Ready, status.Unacked + status.Waiting + status.Letters, definition.GroupArguments(), QueueView{g}})
		}
	}
	return all
}

// Offsets returns a stream's first offset, and the one that its next message gets.
func (v QueueView) Offsets() (first, next uint64) {
	a, b := v.q.Offsets()
	return uint64(a), uint64(b)
}
