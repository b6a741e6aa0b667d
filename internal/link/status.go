package link

import (
	"time"

	"github.com/kancilmq/kancil/internal/linkspec"
	"github.com/kancilmq/kancil/internal/transfer"
)

// A Status is a link at one moment.
type Status struct {
	ID          string
	Kind        Kind
	VHost, Name string // of the shovel, or of what is federated
	MadeBy      string

	State   transfer.State
	Problem string // why it waits, or has failed
	Since   time.Time

	SourceURI, DestinationURI   string // without their logins
	Forwarded, Pending, Refused int64

	// Of a shovel.
	Source, Destination linkspec.End // without URIs
	Remaining           *int64       // before it deletes itself

	// Of federation.
	Upstream    string
	Remote      string // the exchange or the queue there
	ConsumerTag string
}

// Word returns the state as RabbitMQ calls it for this kind of link.
func (s Status) Word() string {
	switch {
	case s.State == transfer.Starting:
		return "starting"
	case s.State == transfer.Failed && s.Kind == Shovel:
		return "terminated"
	case s.State == transfer.Failed:
		return "error"
	case s.State == transfer.Waiting && s.Kind == Shovel:
		return "blocked"
	}
	return "running"
}

func (l *link) status() Status {
	s := Status{ID: l.digest(), Kind: l.kind, VHost: l.vhost, Name: l.name, MadeBy: l.madeBy, Upstream: l.upstream, Remote: l.remote,
		Forwarded: l.counters.Forwarded.Load(), Pending: l.counters.Pending.Load(), Refused: l.counters.Refused.Load(), Remaining: l.remaining()}
	if len(l.source.uris) > 0 {
		s.SourceURI, s.DestinationURI = l.source.current().String(), l.destination.current().String()
	}
	switch l.kind {
	case Shovel:
		s.Source, s.Destination = l.shovel.Source, l.shovel.Destination
		s.Source.URIs, s.Destination.URIs = nil, nil
	case Queue:
		s.ConsumerTag = federated{l}.consumerTag()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s.State, s.Problem, s.Since = l.state, l.problem, l.since
	return s
}

// remaining returns nil unless the link has a count to reach.
func (l *link) remaining() *int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.limit == nil {
		return nil
	}
	return new(max(0, *l.limit-l.counters.Settled.Load()))
}
