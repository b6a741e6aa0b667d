package api

import (
	"cmp"
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/stats"
)

// A finding is something that an operator should look at.
type finding struct {
	Kind      string `json:"kind" enum:"disk_alarm,blocked,unreadable,no_consumer,stalled,prefetch,falling_behind,paused,dead_letters,letters_kept,unroutable,group_lag"`
	Severity  string `json:"severity" enum:"critical,warning"`
	Node      string `json:"node" doc:"The one that found it."`
	VHost     string `json:"vhost"`
	Name      string `json:"name" doc:"Of the queue, the exchange, the connection or the node."`
	Group     string `json:"group,omitempty"`
	Messages  int64  `json:"messages" doc:"How many it concerns."`
	Growth    int64  `json:"growth" doc:"By how many the ready messages have risen in the last minute."`
	Consumers int    `json:"consumers"`
	Prefetch  int    `json:"prefetch,omitempty" doc:"The largest among the consumers."`
}

// The severities, whose names sort as they should be shown.
const (
	critical = "critical"
	warning  = "warning"
)

const (
	// trendPeriod is how far back growth and stalls are judged.
	trendPeriod = time.Minute
	// unroutablePeriod is how long an unroutable message stays a finding.
	unroutablePeriod = 5 * time.Minute
	// backlogMin is the least backlog that is a finding while consumers work on it.
	backlogMin = 1000
	// utilisationMin is the share of time with room below which a prefetch is the limit.
	utilisationMin = 0.5
)

func compareFindings(a, b finding) int {
	return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(b.Messages, a.Messages),
		cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Group, b.Group))
}

// place follows compareFindings.
func (f finding) place() place {
	return place{{Text: f.Severity}, {Number: -float64(f.Messages)}, {Text: f.VHost}, {Text: f.Name}, {Text: f.Group}}
}

// A survey gathers this node's findings.
type survey struct {
	node    string
	found   []finding
	targets map[*catalog.VHost]map[*catalog.Queue]bool // of dead letters, made when first needed
}

func (s *survey) add(kind, severity string, f finding) {
	f.Kind, f.Severity, f.Node = kind, severity, s.node
	if len(s.found) == cap(s.found) { // append's small steps would copy a long list five times over
		s.found = slices.Grow(s.found, len(s.found))
	}
	s.found = append(s.found, f)
}

func (c *call) listFindings() (l listing[finding, finding], err error) {
	vhosts, err := c.vhosts()
	if err != nil {
		return l, err
	}
	s := survey{node: c.options.Node, targets: map[*catalog.VHost]map[*catalog.Queue]bool{}}
	if c.broker.Blocked() {
		if c.broker.DiskAlarm() { // or else it is another node's, which lists it
			s.add("disk_alarm", critical, finding{Name: s.node})
		}
		for _, session := range keep(c.broker.Connections(), c.mayWatch) {
			if info := session.Client().Describe(); info.Blocked {
				s.add("blocked", critical, finding{VHost: session.VHost().Name(), Name: info.Name})
			}
		}
	}
	for _, row := range c.queuesIn(vhosts...) {
		s.examineQueue(row.QueueView)
	}
	for _, v := range vhosts {
		for x := range v.Exchanges() {
			s.examineExchange(x)
		}
	}
	l = itemsOf(s.found, func(f finding) string { return f.Name })
	l.order = compareFindings
	return l, nil
}

// ago returns a figure as it was a period ago, or as it is if that is not known.
func ago(r *stats.Reading, figure stats.Figure, period time.Duration) int64 {
	points := r.History(figure, period, period)
	return points[len(points)-1].Value
}

func rise(r *stats.Reading, figure stats.Figure, period time.Duration) int64 {
	return r.Values[figure] - ago(r, figure, period)
}

func (s *survey) examineExchange(x *catalog.Exchange) {
	if x.Meter.Count(stats.DropUnroutable)+x.Meter.Count(stats.ReturnUnroutable) == 0 {
		return
	}
	r := x.Meter.Read()
	if n := rise(&r, stats.DropUnroutable, unroutablePeriod) + rise(&r, stats.ReturnUnroutable, unroutablePeriod); n > 0 {
		s.add("unroutable", warning, finding{VHost: x.VHost().Name(), Name: x.Name, Messages: n})
	}
}

func (s *survey) examineQueue(view broker.QueueView) {
	status := view.Status()
	if status.Ready+status.Unacked+status.Letters == 0 {
		return
	}
	q, events := view.Definition(), view.Events()
	about := func(messages int) finding {
		return finding{VHost: q.VHost().Name(), Name: q.Name, Messages: int64(messages), Consumers: status.Consumers}
	}
	if events[broker.Unreadable] > 0 {
		s.add("unreadable", critical, about(status.Ready))
	}
	if status.Letters > 0 && events[broker.LetterKept] > 0 {
		s.add("letters_kept", warning, about(status.Letters))
	}
	if q.Label() == settings.Stream {
		for _, g := range view.Groups() {
			f := about(g.Lag)
			if f.Group, f.Consumers = g.Name, g.View.Status().Consumers; g.Lag >= backlogMin || g.Lag > 0 && f.Consumers == 0 {
				s.add("group_lag", warning, f)
			}
		}
		return
	}
	f, r := about(status.Ready), view.Meter().Read()
	f.Growth = rise(&r, stats.Ready, trendPeriod)
	switch {
	case q.Paused():
		s.add("paused", warning, f)
	case status.Consumers > 0:
		s.examineConsumers(view, status, &r, f)
	case status.Ready > 0:
		s.examineUnconsumed(q, &r, f)
	}
}

func (s *survey) examineConsumers(view broker.QueueView, status shard.Status, r *stats.Reading, f finding) {
	held := status.Unacked > 0 && ago(r, stats.Unacked, trendPeriod) > 0
	switch {
	case held && rise(r, stats.Ack, trendPeriod) == 0:
		severity := warning // it may be one long job
		if status.Ready > 0 {
			severity = critical
		}
		f.Messages = int64(status.Unacked)
		s.add("stalled", severity, f)
	case status.Ready == 0:
	case limitedByPrefetch(view):
		for _, consumer := range view.Consumers() {
			f.Prefetch = max(f.Prefetch, consumer.Prefetch)
		}
		s.add("prefetch", warning, f)
	case f.Growth >= backlogMin:
		s.add("falling_behind", warning, f)
	}
}

func limitedByPrefetch(view broker.QueueView) bool {
	hasRoom := func(c broker.ConsumerInfo) bool {
		return !c.Standing && (c.NoAck || c.Prefetch == 0 || c.Unacked < c.Prefetch)
	}
	return !slices.ContainsFunc(view.Consumers(), hasRoom) && view.Detail().Utilisation < utilisationMin
}

func (s *survey) examineUnconsumed(q *catalog.Queue, r *stats.Reading, f finding) {
	stated := layersOf(q.Arguments, q.Policies())
	_, expires := stated.find("x-message-ttl")
	_, passesOn := deadLetterPathOf(q)
	switch target := s.takesDeadLetters(q); {
	case target && passesOn && expires: // a waiting room between retries has no consumer by design
	case target && !passesOn:
		s.add("dead_letters", warning, f)
	case f.Growth > 0:
		s.add("no_consumer", critical, f)
	case rise(r, stats.Get, trendPeriod)+rise(r, stats.GetNoAck, trendPeriod) == 0: // or it is being polled
		s.add("no_consumer", warning, f)
	}
}

func (s *survey) takesDeadLetters(q *catalog.Queue) bool {
	v := q.VHost()
	if s.targets[v] == nil {
		s.targets[v] = deadLetterTargets(v)
	}
	return s.targets[v][q]
}
